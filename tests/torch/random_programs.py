"""Runs seeded random pointwise programs: `random_programs.py FIRST COUNT`.

Prints one JSON object, with each seed's source and a digest of all its steps' results. The last
steps change a scalar, move a window, keep a temporary and change a size, in that order.
"""

import hashlib
import json
import random
import sys

import torch
from workloads import fingerprint

STEPS = 12
LINES = 14
TYPES = ["float32"] * 5 + ["bfloat16", "bfloat16", "float16", "float64", "int32", "int64", "uint8"]
SHAPES = [(8, 16), (8, 16), (12, 12), (5, 7), (33, 40), (4, 6, 8), (3, 1, 5), (1031,), (1,), (0, 4)]

UNARY = [
    "-{a}", "{a}.abs()", "{a}.tanh()", "{a}.sigmoid()", "{a}.relu()", "{a} * k", "{a} + k",
    "{a} * 3", "{a} > k", "{a}.clamp(-1, 2)", "{a} ** 2", "{a}.clone()", "{a}.contiguous()",
    "{a}.to({type})", "{a}.to({type})", "torch.zeros_like({a})", "torch.full_like({a}, 2)",
    "{a}.floor()", "{a}.nan_to_num().view(torch.int32)",
    "{a}.int().view(torch.float32).nan_to_num()",
]  # fmt: skip
BINARY = [
    "{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} / {b}", "{a}.maximum({b})", "{a} == {b}",
    "{a}.add({b}, alpha=3)", "torch.where({a} > 0, {a}, {b})", "{a}.addcmul({b}, {b})",
    "torch._foreach_add([{a}, {b}], 2)[{bit}]", "torch._foreach_mul([{a}, {b}], [{b}, {a}])[{bit}]",
]  # fmt: skip
VIEWS = [
    "{a}.transpose(0, -1)", "{a}.transpose(0, -1)", "{a}[1:]", "{a}[:-1]", "{a}[..., 1:]",
    "{a}[..., ::2]", "{a}.chunk(2, -1)[{bit}]", "{a}[:1]", "{a}[..., :1]", "{a}[0]", "{a}.view(-1)",
    "{a}.view({b}.shape)", "{a}.expand_as({b})", "{a}.view(-1)[o : o + {a}.numel() // 2]",
]  # fmt: skip
WRITES = [
    "{a}.add_({b})", "{a}.mul_({b})", "{a}.copy_({b})", "{a}.mul_(2)", "{a}.zero_()",
    "{a}.fill_(k)", "{a}[1:].copy_({b}[:-1])", "{a}.chunk(2, -1)[{bit}].neg_()",
    "{a}[..., {bit} :: 2].add_(1)", "torch._foreach_add_([{a}], [{b}])",
]  # fmt: skip


def shares_memory(left, right):
    return left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr()


def random_line(rng, scope, names):
    """Recent values are likeliest, so that there are chains."""
    a, b = (rng.choice(names[-3:] if rng.random() < 0.6 else names) for _ in range(2))
    words = {"a": a, "b": b, "bit": rng.randrange(2), "type": f"torch.{rng.choice(TYPES)}"}
    forms = rng.choice([UNARY, UNARY, BINARY, BINARY, BINARY, VIEWS, VIEWS, WRITES, WRITES, None])
    if forms is None:
        return f"keep({a}); del {a}" if len(names) > 3 else "pass"
    if forms is WRITES:
        if shares_memory(scope[a], scope[b]):  # one op must not race with itself
            words["b"] = f"{b}.clone()"
        return rng.choice(forms).format(**words)
    value = rng.choice(forms).format(**words)
    if forms is not VIEWS and rng.random() < 0.5:  # a temporary with no name
        value = rng.choice(UNARY[:9]).format(a=f"({value})")
    return f"{a if rng.random() < 0.4 else f'v{rng.randrange(6)}'} = {value}"


def tensor_names(scope):
    return [name for name, value in scope.items() if isinstance(value, torch.Tensor)]


def new_scope(inputs, step, kept):
    scope = {name: value[1:] if step >= 10 else value for name, value in inputs.items()}
    scope = {name: value.to("cuda") for name, value in scope.items()}
    keep = kept.append if step in (8, 9) else id
    return {**scope, "torch": torch, "k": 0.5 + (step >= 5), "o": 3 * (step >= 6), "keep": keep}


def attempt(line, scope):
    """A line that PyTorch refuses is passed over, as a size that changes may make it so."""
    try:
        exec(line, scope)
    except (RuntimeError, IndexError, NameError):
        return False
    return True


def write_program(rng, inputs):
    scope, lines = new_scope(inputs, 0, []), []
    while len(lines) < LINES:
        line = random_line(rng, scope, tensor_names(scope))
        if attempt(line, scope):
            lines.append(line)
    return lines


def run(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape, main_type = rng.choice(SHAPES), rng.choice(TYPES)
    shapes = [shape, shape, shape[::-1], rng.choice([shape[-1:], (1,), rng.choice(SHAPES)])]
    inputs = {
        f"x{index}": (torch.randn(own) * 3).to(getattr(torch, rng.choice([main_type] * 24 + TYPES)))
        for index, own in enumerate(shapes)
    }
    lines = write_program(rng, inputs)
    digest = hashlib.sha256()
    for step in range(STEPS):
        kept = []
        scope = new_scope(inputs, step, kept)
        for line in lines:
            attempt(line, scope)
        torch.cuda.synchronize()
        for tensor in [scope[name] for name in tensor_names(scope)] + kept:
            digest.update(fingerprint(on_host(tensor)) if tensor.numel() else b"")
        scope.clear()
    return {"source": "\n".join(lines), "digest": digest.hexdigest()[:16]}


def on_host(tensor):
    """A copy of the whole storage launches no kernel, and shows a stray store too."""
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().cpu())


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(json.dumps({seed: run(seed) for seed in range(first, first + count)}))
