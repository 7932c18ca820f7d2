# `make test`. A part of the tree joins in with prerequisites alone:
#   test-programs: FILE...   build these before pytest runs tests/*/test_*.py
#   test: TARGET             run this too
.PHONY: test test-programs pytest

test: unit pytest

test-programs: all sim

TEST_ENV = TGSHIM_TEST_BUILD=$(abspath $(BUILD)) CUDA_INCLUDE=$(CUDA_INCLUDE) CUDA_LIB=$(CUDA_LIB)

pytest: test-programs
	$(TEST_ENV) $(TORCH_ENV)/bin/python -m pytest $(PYTEST_ARGS)
