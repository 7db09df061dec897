PYTHON ?= python3
BIN := .venv/bin
NEWEST := 3.13

.PHONY: demo test lint docs site newest bench gpu

demo: .venv/installed
	$(BIN)/ppl-topics demo

test: .venv/with-test .venv/with-embeddings .venv/wordnet
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Fails if a public name is undocumented, a link or the table of models is stale, or an example does not run.
docs: .venv/with-docs .venv/with-test .venv/with-embeddings .venv/wordnet
	$(BIN)/python scripts/docstrings.py
	$(BIN)/python scripts/model_table.py --check
	$(BIN)/mkdocs build --strict
	$(BIN)/python scripts/doc_examples.py
	$(BIN)/python scripts/notebooks.py

# The manual with its search and its reference, at the address that it prints.
site: .venv/with-docs
	$(BIN)/mkdocs serve

# ArviZ 1.x needs a newer Python than the oldest that is supported. conda-forge has both that and a small build of torch.
newest: .venv/newest/installed
	.venv/newest/bin/python -m pytest -q tests/test_loo.py tests/test_export.py -k "arviz or loo_is or compare or ppc or refused"

.venv/newest/installed: pyproject.toml | .venv/installed
	micromamba create -q -y -p $(CURDIR)/.venv/newest -c conda-forge python=$(NEWEST) pip "pytorch=*=cpu*"
	.venv/newest/bin/pip install -q --no-compile -e . "arviz>=1" hypothesis pytest
	touch $@

# The peers that benchmarks/ measures against.
bench: .venv/with-bench .venv/with-embeddings .venv/wordnet .venv/topmost

# The tests that need CUDA, and SVI's speed beside TopMost. With STAND_IN=1 it only checks their code, without a GPU.
gpu: .venv/with-test .venv/topmost
	$(BIN)/pytest -q -n 2 tests/test_deep_models.py -k test_cuda $(if $(STAND_IN),--stand-in)
	$(BIN)/python -m benchmarks.gpu $(if $(STAND_IN),--stand-in)

# Its model classes need only torch.
.venv/topmost: | .venv/installed
	$(BIN)/pip install -q -c constraints.txt --no-deps topmost
	touch $@

.venv/wordnet: | .venv/installed
	bash scripts/wordnet.sh $(CURDIR)/$(BIN)/python
	touch $@

# One of the extras in pyproject.toml. The demonstration needs none.
.venv/with-%: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[$*]"
	touch $@

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e .
	touch $@
