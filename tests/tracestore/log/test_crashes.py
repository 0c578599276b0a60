"""Real processes, killed and racing."""

import json
import subprocess
import sys

import pytest

from support import THOROUGH, python

_KILLS = """
import json, os, random, signal, sys, time, tracestore
from tracestore.log import segment

segment.FRAME_BYTES = 20_000  # So that kills also land on the ends of frames.
tracestore.open().close()
rng = random.Random(0)

@tracestore.tool
def work(number):
    return os.urandom(rng.choice([10, 300, 3000])).hex()

acknowledged = {}
for trial in range(int(sys.argv[1])):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        with tracestore.open().run(trial=trial):
            for number in range(10**6):
                work(number)
                os.write(writing, b".")
    os.close(writing)
    with open(reading, "rb") as pipe:
        pipe.read(1)
        time.sleep(rng.random() * 0.01)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        acknowledged[trial] = 1 + len(pipe.read())
print(json.dumps(acknowledged))
"""


@pytest.mark.slow
def test_kills_lose_no_acknowledged_event(store):
    kills = 200 if THOROUGH else 20
    acknowledged = json.loads(python(_KILLS, kills))
    traces = list(store.traces())
    assert len(traces) == kills
    for trace in traces:
        numbers = [call.args["number"] for call in trace.tool_calls if call.ok]
        assert numbers == list(range(len(numbers)))
        assert len(numbers) - acknowledged[str(trace.trial)] in (0, 1)
        assert (trace.terminal_reason, trace.lost_events) == ("incomplete", 0)
    result = store.verify()
    assert (result.ok, len(result.unsealed)) == (True, kills)


_RECORDER = """
import sys, time, tracestore
work = tracestore.tool(lambda number: "x" * 500, name="work")
for _ in range(3):
    with tracestore.open() as store:
        for _ in range(10):
            with store.run(sys.argv[1]):
                for number in range(10):
                    work(number)
                    time.sleep(0.01)
"""

_QUERIER = """
import os, warnings, tracestore
warnings.simplefilter("error")
seen, rounds = 0, 0
while not os.path.exists("done"):
    [(rows, distinct, results)] = tracestore.open().sql(
        "SELECT count(*), count(DISTINCT (run_id, seq)), count(result) + count(*) FILTER (ok IS NULL) FROM tool_calls"
    )
    assert seen <= rows == distinct == results, (seen, rows, distinct, results)
    rounds, seen = rounds + (rows > seen), rows
print(rounds)
"""


@pytest.mark.slow
def test_eight_recorders_and_two_queriers(store, tmp_path):
    def start(script, *arguments):
        return subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True)

    queriers = [start(_QUERIER) for _ in range(2)]
    try:
        recorders = [start(_RECORDER, f"agent {number}") for number in range(8)]
        assert [recorder.communicate(timeout=100) and recorder.returncode for recorder in recorders] == [0] * 8
    finally:
        (tmp_path / "done").touch()
    for querier in queriers:
        assert int(querier.communicate(timeout=100)[0]) >= 1
    query = (
        "SELECT count(*), count(DISTINCT run_id), bool_and(ok) FROM tool_calls JOIN runs USING (run_id) GROUP BY agent"
    )
    assert store.sql(query).fetchall() == [(300, 30, True)] * 8
    assert store.verify().ok


@pytest.mark.slow
def test_a_kill_during_indexing_or_import_leaves_nothing_half_done(store, tmp_path):
    line = '{"messages": [{"role": "user", "content": "%d"}]}\n'
    (tmp_path / "chat.jsonl").write_text("".join(line % number for number in range(3000)))
    script = """
        import os, sys, tracestore
        from tracestore.index.parts import Parts
        from tracestore.log.segment import Segment
        if os.fork() == 0:
            owner, name = {"import": (Segment, "seal"), "index": (Parts, "finish_part")}[sys.argv[1]]
            store = tracestore.open()
            store.select()
            setattr(owner, name, lambda *_: os.kill(os.getpid(), 9))
            store.import_files("chat.jsonl")
        assert os.wait()[1] == 9
    """
    python(script, "import")
    assert store.select() == []
    python(script, "index")
    assert len(store.select()) == 3000
