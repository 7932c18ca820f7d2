"""Decides which tests can run here. The markers are described in pyproject.toml."""

import os

import pytest
from support.environment import ON_GPU, ROOT, has_torch


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(ROOT / "tests/torch"):
            item.add_marker("torch")


def pytest_runtest_setup(item):
    if ON_GPU and item.get_closest_marker("sim_only"):
        pytest.skip("needs the simulator")
    if not ON_GPU and item.get_closest_marker("gpu_only"):
        pytest.skip("needs a GPU")
    if item.get_closest_marker("torch") and not has_torch():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PyTorch is not installed; `make sim` installs it")
