"""DSPy's ReAct, which has an HTTP client and a disk cache of its own."""

import dspy
from common import Q, get_weather

dspy.configure(lm=dspy.LM("openai/gpt-4o"))
print(dspy.ReAct("question -> answer", tools=[get_weather])(question=Q).answer)
