"""The demo's agent as a program, to replay and fork. It takes an order's number."""

import sys

import tracestore
from tracestore.engine.demo import agent, model

with model.scripted_model() as url:
    print(agent.record(tracestore.open(), url, int(sys.argv[1])))
