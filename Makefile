# Each target makes .venv on first use, and needs only the Python that .python-version names.
PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
RENDER := $(BIN)/python stages/render_reports.py && $(BIN)/python docs/update_tables.py

.PHONY: demo test lint repro status relock reference tables table row compare bench

demo: .venv/.installed
	$(BIN)/dvc repro report@moons evaluate@digits
	@# The analyses of digits take minutes, so its page shows the committed ones.
	$(BIN)/python stages/report.py digits
	@echo "Open reports/moons.html and reports/digits.html"

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

repro: .venv/.installed
	$(BIN)/dvc repro --keep-going

# Lists the stages that the edits in the working tree would rerun.
status: .venv/.installed
	@$(BIN)/python tools/status.py

# After a refactor, records the committed results under the new code keys.
relock: .venv/.installed
	@$(BIN)/python tools/relock.py

reference: .venv/.installed
	$(BIN)/python docs/build_reference.py

tables: .venv/.installed
	$(RENDER)

# Trains and scores one method, and adds its row to the committed ones.
row: .venv/.installed
	$(if $(and $(BENCHMARK),$(METHOD)),,$(error usage: make row BENCHMARK=digits METHOD=dann))
	stage=$$($(BIN)/python stages/find_train_stage.py '$(BENCHMARK)' '$(METHOD)') && $(BIN)/dvc repro "$$stage"
	$(BIN)/python stages/evaluate.py $(BENCHMARK) $(METHOD)
	$(RENDER)

# Trains only the rows of one table of a paper, and writes it to data/tables.
table: .venv/.installed
	@$(BIN)/python stages/build_table.py "$$TABLE" "$$ROWS" "$$COLS" "$$BENCHMARK"

compare: .venv/.installed
	@$(BIN)/python stages/compare_methods.py $(BENCHMARK) $(METHOD) $(RIVAL)

bench: .venv/.installed-bench
	$(BIN)/python perf/run.py

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[pipeline]"
	touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e ".[pipeline,$*]"
	touch $@
