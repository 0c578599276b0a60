.PHONY: demo test bytecode lint bench clean

SETUP = pyproject.toml environment/constraints.txt environment/setup.sh

demo: .venv/.installed
	@echo "To type the commands that follow, first: . .venv/bin/activate"
	@.venv/bin/tracestore demo

test: bytecode
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The tests start many processes, and where PYTHONDONTWRITEBYTECODE is set each would compile all that it imports.
# Some packages hold files that do not compile, which pip ignores too.
bytecode: .venv/.installed-test
	.venv/bin/python -m compileall -qq -j 0 .venv/lib tracestore engine cli || true

lint: .venv/.installed-test
	environment/lint.sh

bench: .venv/.installed-bench
	.venv/bin/python -m benchmarks $(ONLY)

clean:
	rm -rf .venv .tracestore build dist *.egg-info

.venv/.installed: $(SETUP)
	environment/setup.sh
	@touch $@

# pip compiles on one core, which takes as long as the rest of the install.
.venv/.installed-test: PIP_OPTIONS = --no-compile

.venv/.installed-%: $(SETUP)
	environment/setup.sh $* $(PIP_OPTIONS)
	@touch $@
