"""Imports PyTorch once, and runs each requested script in a fork made before CUDA starts.

For each JSON request on stdin it answers with two lines: the child's pid, then its exit status.
"""

import atexit
import ctypes
import importlib
import json
import os
import runpy
import sys
import threading
import traceback
from unittest import mock

import torch


def preload(modules):
    # Libraries ask these as they are imported, and the true answers would start the driver.
    with mock.patch.multiple(torch._C, _cuda_getDeviceCount=lambda: 1, _show_config=lambda: ""):
        for module in modules:
            importlib.import_module(module)
    assert not torch.cuda.is_initialized(), f"one of {modules} started CUDA"


def run_script(argv):
    sys.argv = argv
    sys.path[0] = os.path.dirname(argv[0])
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def become(request):
    os.setsid()
    for descriptor, name in enumerate(["stdout", "stderr"], start=1):
        os.dup2(os.open(f"{request['folder']}/{name}", os.O_WRONLY | os.O_CREAT), descriptor)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.environ.update(request["env"])
    status = run_script(request["argv"])
    # Exit as the interpreter would, less the slow teardown of its modules.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).exit(status)


def serve():
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        preload(request["modules"])
        child = os.fork()
        if child == 0:
            replies.close()
            become(request)
        print(child, file=replies)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=replies)


if __name__ == "__main__":
    serve()
