PYTHON ?= python3

.PHONY: demo serve test lint generate bench installs
.NOTPARALLEL:

demo serve test lint generate bench:
	$(PYTHON) tasks.py $@

installs:
	PYTHON=$(PYTHON) .ci/installs
