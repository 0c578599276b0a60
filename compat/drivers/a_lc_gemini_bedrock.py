"""A LangChain agent on the model that its argument names."""

import sys

from common import Q, get_weather
from langchain.agents import create_agent

print(create_agent(sys.argv[1], [get_weather]).invoke({"messages": Q})["messages"][-1].content)
