"""Steers PyTorch, as it is imported, away from the libraries that the simulator cannot run."""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def configure(torch: Any) -> None:
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    if os.environ.get("TGSIM_EXECUTE") != "0":  # these run where a program asks for them by name
        torch.backends.cuda.enable_flash_sdp(False)
        torch.backends.cuda.enable_mem_efficient_sdp(False)


class TorchFinder:
    """Finds nothing itself; it adds `configure` to the loader that the usual finders choose."""

    searching = False

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_configure(module: ModuleType) -> None:
                execute(module)
                configure(module)

            loader.exec_module = execute_and_configure
        return spec


sys.meta_path.insert(0, TorchFinder())
