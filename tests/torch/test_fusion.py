"""Fusion on real PyTorch: random programs, and shapes that keep changing."""

import os

from support import ROOT, run_python, run_workload

# FUSION_SEEDS=FIRST,COUNT tries others.
SEEDS = os.environ.get("FUSION_SEEDS", "0,30").split(",")


def test_random_programs_keep_their_bits():
    program = ROOT / "tests/torch/random_programs.py"
    plain, shimmed = (
        run_python(program, *SEEDS, shim=shim, timeout=3000) for shim in (False, True)
    )
    for seed, expected in plain.result.items():
        assert shimmed.result[seed] == expected, f"seed {seed}:\n{expected['source']}"
    totals = shimmed.stats["totals"]
    assert [v for v in shimmed.stats["verdicts"] if v["reason"] != "none"] == []
    assert totals["fused_ops"] >= 0.5 * totals["replayed_ops"] > 0
    assert totals["fused_ops"] >= 3 * totals["fused_kernels"]


def test_a_growing_cache_compiles_next_to_nothing(tmp_path):
    settings = {"TGSHIM_CACHE_DIR": tmp_path / "cache"}
    warm_up = run_workload("llama_decode", warmup=12, steps=0, env=settings).stats["totals"]
    longer = run_workload("llama_decode", warmup=12, steps=200, env=settings).stats["totals"]
    assert warm_up["compiles"] > 5
    assert longer["compiles"] <= 3
    assert longer["ops_after"] <= 0.8 * longer["ops"]


def test_a_contraction_that_16_bits_almost_always_hide():
    """Only a fused multiply-add leaves anything of -1 + (1 + 2^-23) * (1 - 2^-24)."""
    program = """
        import json, torch
        x = torch.full((64,), -1.0, dtype=torch.bfloat16).cuda()
        values = []
        for step in range(8):
            other, alpha = (1 + 2**-23, 1 - 2**-24) if step == 7 else (0.5, 1)
            values.append((x.add(other, alpha=alpha) * 2).tolist())
        print(json.dumps(values))
    """
    plain, shimmed = (run_python(program, shim=shim) for shim in (False, True))
    assert shimmed.result == plain.result
    assert [group["state"] for group in shimmed.stats["groups"]] == ["none"]


def test_the_allocator_hook_drops_stores_and_still_reaches_the_profiler():
    program = """
        import json, torch
        x = torch.randn(1000).cuda()
        for _ in range(5):
            y = (x * 2 + 1).tanh()
            torch.cuda.synchronize()
        host = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=host, profile_memory=True) as profile:
            y = torch.empty(1024, device="cuda")
        print(json.dumps(sum(e.self_device_memory_usage > 0 for e in profile.events())))
    """
    for lifetimes, tensors_moved in (1, 2), (0, 3):
        run = run_python(program, env={"TGSHIM_LIFETIMES": lifetimes})
        assert [group["bytes_after"] for group in run.stats["groups"]] == [4000 * tensors_moved]
        assert run.result == 1
