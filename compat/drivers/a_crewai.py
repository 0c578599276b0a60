"""CrewAI."""

from common import Q, get_weather
from crewai import Agent, Crew, Task
from crewai.tools import tool

tools = [tool("get_weather")(get_weather)]
agent = Agent(role="Forecaster", goal="Tell the weather", backstory="b", llm="gpt-4o", tools=tools)
print(Crew(agents=[agent], tasks=[Task(description=Q, expected_output="text", agent=agent)]).kickoff())
