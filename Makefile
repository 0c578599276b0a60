.PHONY: demo quick test thorough prepared bytecode agents lint bench compat clean

SETUP = pyproject.toml environment/constraints.txt environment/setup.sh
PYTEST = .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

demo: .venv/.installed
	@echo "To type the commands that follow, first: . .venv/bin/activate"
	@.venv/bin/tracestore demo

quick: bytecode
	$(PYTEST) -m "not slow"

test:
	$(MAKE) --jobs 3 prepared
	$(PYTEST)

thorough:
	TRACESTORE_THOROUGH=1 $(MAKE) test

prepared: bytecode agents

# The tests start many processes, and where PYTHONDONTWRITEBYTECODE is set each would compile all that it imports.
bytecode: .venv/.compiled
	.venv/bin/python -m compileall -qq -j 0 tracestore engine cli

# Some packages hold files that do not compile, which pip ignores too. Nothing imports their tests.
.venv/.compiled: .venv/.installed-test
	.venv/bin/python -m compileall -qq -j 0 -x /tests/ .venv/lib || true
	@touch $@

# The coding agents that the tests record. Claude Code and smolagents come with the test extra.
agents: .venv/agents/.installed-npm .venv/agents/.installed-mini

lint: .venv/.installed-test
	environment/lint.sh

bench: .venv/.installed-bench .venv/agents/.installed-ccusage
	.venv/bin/python -m benchmarks $(ONLY)

# Real agents, on libraries that are too heavy for CI, and then the lowest versions that we declare.
compat: bytecode $(addprefix .venv/compat/.installed-,frameworks crewai litellm clients lowest)
	compat/offline.sh .venv/bin/python -m compat $(if $(DRIVERS),--drivers $(DRIVERS))
	compat/offline.sh $(PYTEST) compat/frameworks
	compat/offline.sh compat/lowest.sh

clean:
	rm -rf .venv .tracestore build dist *.egg-info

.venv/bin/python:
	environment/venv.sh

.venv/.installed: $(SETUP) | .venv/bin/python
	environment/setup.sh
	@touch $@

# pip compiles on one core, which takes as long as the rest of the install.
.venv/.installed-test: PIP_OPTIONS = --no-compile

.venv/.installed-%: $(SETUP) | .venv/bin/python
	environment/setup.sh $* $(PIP_OPTIONS)
	@touch $@

.venv/agents/.installed-%: $(wildcard environment/agents/*) | .venv/bin/python
	environment/agents/install.sh $*
	@touch $@

.venv/compat/.installed-%: pyproject.toml $(wildcard environment/compat/*) | .venv/bin/python
	environment/compat/install.sh $*
	@touch $@
