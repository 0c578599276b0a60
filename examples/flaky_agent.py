"""Record an async agent that looks up cities in parallel, then find out why one trial went wrong.

Run it with `python examples/flaky_agent.py`. It leaves its runs in .tracestore, in the campaign `weather`.
"""

import asyncio
import random

import tracestore
from tracestore import engine

CELSIUS = {"Oslo": 4, "Lisbon": 19, "Cairo": 31}


class WeatherService:
    def __init__(self, misconfigured: bool) -> None:
        self.misconfigured = misconfigured

    @tracestore.tool
    async def temperature(self, city: str) -> dict[str, object]:
        await asyncio.sleep(random.random() / 100)  # Answers come in any order, which `diff` allows for.
        if self.misconfigured and city == "Oslo":
            return {"degrees": 39, "unit": "F"}
        return {"degrees": CELSIUS[city], "unit": "C"}


async def warmest(service: WeatherService) -> str:
    """The bug: it compares degrees without looking at their unit."""
    answers = await asyncio.gather(*map(service.temperature, CELSIUS))
    return max(zip((answer["degrees"] for answer in answers), CELSIUS, strict=True))[1]


async def main() -> None:
    with tracestore.open() as store:
        for trial in range(5):
            async with store.run("forecaster", campaign="weather", task="Which city is warmest?", trial=trial) as run:
                city = await warmest(WeatherService(misconfigured=trial == 4))
                run.output(city)
                run.score("correct", city == "Cairo")

        summary = engine.summarize(store, store.select(campaign="weather"))
        print(f"pass^1 is {summary.pass_hat_k['1']:.2f}, and pass^3 is {summary.pass_hat_k['3']:.2f}")

        failing = store.trace(summary.flaky[0].failing_run)
        first = engine.diff(engine.nearest_passing(store, failing), failing).first
        print(f"The failure parts from a pass in {first.b_step}, at event {first.b_seq}:")
        for change in first.changes:
            print(f"  {change.path}: {change.a} -> {change.b}")


if __name__ == "__main__":
    asyncio.run(main())
