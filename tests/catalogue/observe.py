"""Runs each workload at full size in a forked child, with its record in the folder given. This is
the one script of the audit that runs under a wheel's Python."""

import os
import sys

import torch
import torch_geometric.nn  # noqa: F401 (imported once, for all the children)
import workloads
from transformers import GPT2LMHeadModel  # noqa: F401

STEPS = 8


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
