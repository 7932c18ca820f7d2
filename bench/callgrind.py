"""Reads a callgrind dump for what the shim cost: its own code, and the C library on its behalf."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

OPTIONS = [
    "--tool=callgrind", "--instr-atstart=no", "--separate-threads=yes", "--compress-strings=no",
    "--compress-pos=no",
]  # fmt: skip


@dataclass
class ShimCost:
    instructions: Counter[str] = field(default_factory=Counter)  # by function
    libc_calls: Counter[str] = field(default_factory=Counter)


def read_dump(path: Path) -> ShimCost:
    cost = ShimCost()
    scope: dict[str, str] = {}
    for line in path.read_text(errors="replace").splitlines():
        if not line[:1].isdigit():
            key, _, value = line.partition("=")
            scope[key] = value
            continue
        # After `calls=` comes the inclusive cost of the callee; any other cost is the function's.
        calls, callee_object = scope.pop("calls", None), scope.pop("cob", "")
        fields = line.split()
        if "libtgshim" not in scope.get("ob", "") or len(fields) < 2:
            continue
        if calls is None:
            cost.instructions[scope["fn"]] += int(fields[1])
        elif "/libc.so" in callee_object or "/ld-linux" in callee_object:
            cost.instructions[scope["cfn"]] += int(fields[1])
            cost.libc_calls[scope["cfn"]] += int(calls.split()[0])
    return cost
