"""What a new user has: a copy of the sources, and a shell that make did not start."""

import os
import shutil

from support.environment import ROOT

_NOT_SOURCES = shutil.ignore_patterns(".git", "build", "build-*", "dist", "__pycache__", ".*_cache")


def copy_checkout(destination):
    return shutil.copytree(ROOT, destination, ignore=_NOT_SOURCES)


def user_environment():
    inherited = ("MAKE", "MFLAGS", "TGSHIM_", "PYTEST_", "PYTHONPATH", "WERROR", "BUILD")
    return {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
