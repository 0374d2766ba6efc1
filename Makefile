PYTHON ?= python3
VENV ?= .venv
OUT ?= results
EL_KERAS_DATA ?= $(CURDIR)/data
export EL_KERAS_DATA

BIN := $(VENV)/bin
EL_KERAS_FEATURETOOLS ?= $(abspath $(VENV))/featuretools/bin/python
export EL_KERAS_FEATURETOOLS
option = $(if $($(2)),--$(1) "$($(2))")
DRAWING = --out "$(OUT)" $(call option,splits,SPLITS) $(call option,jobs,JOBS) $(call option,scheduler,SCHEDULER)
RUNNING = $(DRAWING) $(call option,methods,METHODS)
REPRODUCE := $(BIN)/el-keras-reproduce
# The stamps of the package and of the named extras.
installed = $(addprefix $(VENV)/.installed-,base $(1) $(if $(SCHEDULER),dask))
INSTALL = $(BIN)/python -m pip install --quiet $(call option,constraint,CONSTRAINTS) --editable
# gensim has no wheel for Python 3.14, and TensorFlow none for Intel Macs or for 32 bits.
SUPPORTED := el_keras needs Python 3.11, 3.12 or 3.13, on Linux (x86-64 or ARM64; on Windows, in WSL) or on a Mac \
	with Apple silicon. Name another Python like this: make PYTHON=python3.12
CHECK_PYTHON := import platform, sys; here = platform.system(), platform.machine(); \
	fits = (3, 11) <= sys.version_info[:2] <= (3, 13) and sys.maxsize > 2**32 \
	and here in [("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")]; \
	sys.exit(0 if fits else "This is Python %d.%d on %s %s." % (sys.version_info[:2] + here))
WHICH_PYTHON := import sys; print(sys.version, sys.base_prefix)
TESTED := test docs postgres mysql encoder dask notebooks peers

.PHONY: demo test pytest test-lowest docs reproduce-table2 reproduce-table3 compare labelling reliability ablations benchmark benchmark-tables replay figures notebooks lab data publish help

demo: $(call installed) ## Table 2's pipeline on digits, and a fit on links, attributes and texts (the default)
	$(REPRODUCE) demo $(RUNNING)

test: $(call installed,$(TESTED)) ## The linters, the type checker and the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(MAKE) --no-print-directory pytest

pytest: $(call installed,$(TESTED)) ## The tests alone
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

test-lowest: build/lowest.txt ## The tests on the lowest versions that setup.cfg allows; needs Python 3.11
	$(MAKE) pytest VENV=$(VENV)/lowest CONSTRAINTS=$<

docs: $(call installed,docs) ## The manual as a site, in build/site; fails on a broken link
	$(BIN)/mkdocs build --config-file docs/site/mkdocs.yml
	@echo "Open build/site/index.html"

reproduce-table2: $(call installed) ## Table 2, in $(OUT)/table2; LABEL=0 for another label
	$(REPRODUCE) table2 $(RUNNING) $(call option,label,LABEL)

reproduce-table3: $(call installed) ## Table 3, in $(OUT)/table3; VECTORS=sample, full or a file
	$(REPRODUCE) table3 $(RUNNING) $(call option,vectors,VECTORS)

compare: $(call installed,peers gnn encoder-torch setfit skrub catboost groceries) $(EL_KERAS_FEATURETOOLS) ## The fair comparison, in $(OUT)/compare, compare-tables and compare-plain; TASKS=a,b for some tasks
	$(REPRODUCE) compare $(RUNNING) $(call option,vectors,VECTORS) $(call option,tasks,TASKS)

labelling: $(call installed,encoder cleanlab) ## The labelling loop's measures, in $(OUT)/labelling
	$(REPRODUCE) labelling $(DRAWING) $(call option,tasks,TASKS)

reliability: $(call installed) ## Whether a fit's own figures are true, in $(OUT)/reliability
	$(REPRODUCE) reliability $(DRAWING)

ablations: $(call installed,encoder) ## What each of the learner's defaults is worth, in $(OUT)/ablations
	$(REPRODUCE) ablations $(DRAWING)

benchmark: $(call installed,peers encoder-torch) ## Time and memory, in $(OUT)/benchmark, daily and layer; ONLY=a,b for some groups
	$(REPRODUCE) benchmark --out "$(OUT)" $(call option,groups,ONLY) $(call option,limit,LIMIT) $(if $(REDO),--redo) \
		$(call option,release-python,RELEASE_PYTHON)

benchmark-tables: $(call installed,groceries) $(EL_KERAS_FEATURETOOLS) ## Time and memory on related tables, in $(OUT)/tables
	$(REPRODUCE) tables --out "$(OUT)"

replay: $(call installed,groceries) ## The groceries, asked about churn and spending as of past dates, in $(OUT)/replay
	$(REPRODUCE) replay --out "$(OUT)"

figures: $(call installed) ## The paper's figures and the simulations, in $(OUT)/figures
	$(REPRODUCE) figures --out "$(OUT)"

notebooks: $(call installed,notebooks) ## Execute every notebook in place
	PATH="$(abspath $(BIN)):$$PATH" PYTHONWARNINGS="ignore:IProgress not found" \
		jupyter nbconvert --to notebook --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

lab: $(call installed,lab) ## Open the notebooks in JupyterLab
	PATH="$(abspath $(BIN)):$$PATH" jupyter lab notebooks

data: $(call installed) ## Fetch and check every data set, in EL_KERAS_DATA
	$(REPRODUCE) data

publish: $(call installed) ## Copy complete results from $(OUT) to docs/
	$(REPRODUCE) publish --out "$(OUT)"

help: ## This list
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "make %-17s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
	@echo
	@echo "Variables: SPLITS (50), OUT (results), JOBS, METHODS, SCHEDULER, EL_KERAS_DATA (data), PYTHON (python3),"
	@echo "and CONSTRAINTS=docs/results/constraints.txt for the versions behind the published results."

$(VENV)/.installed-base: setup.cfg $(CONSTRAINTS)
	@$(PYTHON) -c '$(CHECK_PYTHON)' || { echo "$(SUPPORTED)" >&2; exit 1; }
	@# A first attempt that failed may have left another Python's environment, which venv would not replace.
	$(PYTHON) -m venv $$(test -f $(VENV)/pyvenv.cfg && test "$$($(BIN)/python -c '$(WHICH_PYTHON)' 2>&1)" != \
		"$$($(PYTHON) -c '$(WHICH_PYTHON)')" && echo --clear) $(VENV)
	@echo "Installing el_keras and TensorFlow into $(VENV); the first time takes a few minutes."
	$(INSTALL) .
	@touch $@

# Each lower bound as a pin, so a bound must name a version that exists.
build/lowest.txt: setup.cfg
	mkdir -p build
	sed -nE 's/^ +([a-z0-9_-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< >$@

# Featuretools needs older libraries than el_keras may have, so it gets an environment of its own.
$(abspath $(VENV))/featuretools/bin/python: | $(VENV)/.installed-base
	$(PYTHON) -m venv $(VENV)/featuretools
	$@ -m pip install --quiet featuretools==1.31.0 'pandas<3' 'setuptools<81' pyarrow || { rm $@; exit 1; }

.NOTPARALLEL:
$(VENV)/.installed-%: $(VENV)/.installed-base
	$(INSTALL) '.[$*]'
	@touch $@
