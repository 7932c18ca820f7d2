"""Runs each workload at full size in a forked child, with its record in the folder given. This is
the one script of the audit that runs under a wheel's Python."""

import importlib
import os
import sys

import torch
import workloads

STEPS = 8

# PyTorch Geometric calls this as it is imported, and PyTorch 2.16 no longer has it.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function
for module in ("torch_geometric.nn", "transformers.models.gpt2.modeling_gpt2"):
    importlib.import_module(module)  # once, for all the children


def observe(program):
    os.environ["TGSHIM_TRACE"] = f"{sys.argv[1]}/{program.__name__}.jsonl"
    workload = program(workloads.Config("cuda", full=True, mode="eager"))
    for _ in range(STEPS):
        workload.step()
        torch.cuda.synchronize()


for program in workloads.WORKLOADS:
    if os.fork() == 0:
        observe(program)
        sys.exit()
    if os.wait()[1] != 0:
        sys.exit(f"{program.__name__} failed")
