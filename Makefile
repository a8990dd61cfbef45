# Each target makes its own virtual environment, from python3 alone.
PYTHON ?= python3
SOURCES = lasserre superres designs highdim latent

.PHONY: demo test docs notebooks package bench

demo: .venv-demo/ready
	.venv-demo/bin/python examples/quickstart.py

test: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports
	.venv-test/bin/pytest -q -n 2

docs: .venv-docs/ready
	.venv-docs/bin/sphinx-build -q -W --keep-going docs build/html

# Runs each notebook and keeps the copy in build/. To refresh the stored outputs: NOTEBOOK_OUTPUT=--inplace
NOTEBOOK_OUTPUT ?= --output-dir build/notebooks
notebooks: .venv-docs/ready
	PATH="$(CURDIR)/.venv-docs/bin:$$PATH" jupyter nbconvert --to notebook --execute \
		--ExecutePreprocessor.record_timing=False $(NOTEBOOK_OUTPUT) notebooks/*.ipynb

# The wheel is built from the sdist, then installed and run outside the checkout.
package: .venv-docs/ready
	rm -rf dist && .venv-docs/bin/python -m build
	place=$$(mktemp -d) && trap 'rm -rf "$$place"' EXIT && cp examples/quickstart.py "$$place" && \
	$(PYTHON) -m venv "$$place/env" && "$$place/env/bin/pip" install -q dist/*.whl && cd "$$place" && \
	env/bin/python quickstart.py && for name in $(SOURCES); do \
		test -f env/lib/python*/site-packages/$$name/py.typed && env/bin/python -c "from $$name import *" || exit 1; \
	done

bench: .venv-peers/ready .venv-pyoptex/ready
	@ldd "$$(command -v csdp)" | grep -q openblas || \
		{ echo "CSDP is needed, on OpenBLAS: apt-get install coinor-csdp libopenblas0"; exit 1; }
	for name in core core.field control superres designs highdim latent; do \
		PYOPTEX_PYTHON=.venv-pyoptex/bin/python .venv-peers/bin/python -m benchmarks.$$name || exit 1; \
	done

.venv-demo/ready: INSTALL = -e .
.venv-test/ready: INSTALL = -e '.[test]'
.venv-docs/ready: INSTALL = -e '.[docs]'
.venv-peers/ready: INSTALL = -e '.[peers]'
# pyoptex pins older libraries than the rest.
.venv-pyoptex/ready: INSTALL = pyoptex==1.2.1

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install -q --disable-pip-version-check $(INSTALL)
	touch $@
