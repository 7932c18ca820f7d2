"""PyTorch's own ways of doing odd things, each while the shim holds its ops."""

import textwrap

import pytest
from support import run_python

PRELUDE = """
import ctypes, hashlib, json
import torch

held_ops = getattr(ctypes.CDLL(None), "tgshim_held_ops", None)
digest = hashlib.sha256()
torch.manual_seed(0)


def note(*tensors):
    for tensor in tensors:
        digest.update(tensor.cpu().numpy().tobytes())


def chain(x):
    x.copy_((x * 0.5 + 1).tanh() * 3 - x)


def hold(x):
    '''Makes a step hot, and leaves its first ops held.'''
    for _ in range(6):
        chain(x)
        x.add_(x.mean())
        torch.cuda.synchronize()
    chain(x)
    assert held_ops is None or held_ops() > 0


x = torch.randn(3000).cuda()
"""

OWN_GRAPH = """
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
graph = torch.cuda.CUDAGraph()
with torch.cuda.stream(side):
    hold(x)
with torch.cuda.graph(graph, stream=side):
    chain(x)
    x.add_(x.mean())
    kept = x * 2 + 1
    assert held_ops is None or held_ops() == 0
note(x)
for _ in range(3):
    hold(x)
    graph.replay()
    note(x, kept)
"""

WORKERS = """
batches = torch.utils.data.TensorDataset(torch.randn(6, 3000))
loader = torch.utils.data.DataLoader(batches, num_workers=2, pin_memory=True)
for _ in range(2):
    hold(x)
    for (batch,) in loader:
        x.add_(batch[0].cuda(non_blocking=True))
        chain(x)
    note(x)
"""

STREAMS = """
side, main = torch.cuda.Stream(), torch.cuda.current_stream()
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
hold(x)
for _ in range(8):
    start.record()
    shared = x * 2 + 1
    side.wait_stream(main)
    with torch.cuda.stream(side):
        other = shared.tanh() * shared
    shared.record_stream(side)
    del shared
    chain(x)
    main.wait_stream(side)
    x.add_(other * 0.25)
    end.record()
    note(x)
    assert start.elapsed_time(end) >= 0
"""

# The stand-in for CUPTI is enough for the profiler to start; its memory events need the report
# that the shim interposes.
PROFILER = """
hold(x)
with torch.profiler.profile(profile_memory=True) as profile:
    hold(x)
note(x)
events = profile.key_averages()
assert any(event.self_device_memory_usage for event in events)
digest.update(repr(sorted((e.key, e.count) for e in events if "aten::" in e.key)).encode())
"""

OUT_OF_MEMORY = """
hold(x)
try:
    torch.empty(1 << 42, device="cuda")
except torch.OutOfMemoryError:
    digest.update(b"refused")
else:
    raise AssertionError("the allocation succeeded")
hold(x)
note(x)
"""

GROWING_AND_SHRINKING = """
for size in (1 << 10, 1 << 23, 1 << 12):
    block = torch.empty(size, device="cuda")
    view = block[-1000:].copy_(x[:1000])
    hold(view)
    x[:1000] += view
    del block, view
    torch.cuda.empty_cache()
    note(x)
"""


def compare(*bodies, env=None, fused=True):
    ending = "print(json.dumps(digest.hexdigest()))"
    program = "\n".join(map(textwrap.dedent, [PRELUDE, *bodies, ending]))
    plain, shimmed = (
        run_python(program, shim=shim, env=env, fresh=env is not None) for shim in (False, True)
    )
    assert shimmed.result == plain.result
    assert shimmed.stats["totals"]["replayed_ops"] > 0
    assert not fused or shimmed.stats["totals"]["fused_ops"] > 0


@pytest.mark.parametrize(
    "body",
    [OWN_GRAPH, WORKERS, STREAMS, PROFILER, OUT_OF_MEMORY, GROWING_AND_SHRINKING],
    ids=["own_graph", "workers", "streams", "profiler", "out_of_memory", "empty_cache"],
)
def test_same_bits(body):
    compare(body)


def test_expandable_segments():
    compare(GROWING_AND_SHRINKING, STREAMS, env={"PYTORCH_ALLOC_CONF": "expandable_segments:True"})


def test_stream_ordered_allocator():
    """Each allocation is a cut, so only work in place is held."""
    in_place = """
    def chain(x):
        x.mul_(0.5).add_(1).tanh_()
    """
    env = {"PYTORCH_ALLOC_CONF": "backend:cudaMallocAsync"}
    compare(in_place, GROWING_AND_SHRINKING, STREAMS, env=env)
