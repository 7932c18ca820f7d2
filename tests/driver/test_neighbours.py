"""Other libraries in the process: interposers, drivers of other ages, and NVIDIA's own."""

import os
import re
from pathlib import Path

import pytest
from driver.harness import PROGRAMS, compare, run_preloaded
from support import LIBRARY, ROOT


def test_dlsym_behaves_as_the_c_library_does():
    for preload in ([], [LIBRARY]):
        lines = run_preloaded(preload, "unlinked", "lookups", PROGRAMS / "plugin.so").stdout
        assert lines
        assert [line for line in lines.splitlines() if not line.startswith("1 ")] == []


def test_the_allocators_reports_reach_a_renamed_library():
    lines = run_preloaded([LIBRARY], "unlinked", "reports", PROGRAMS / "libc10-renamed.so").stdout
    assert [line[:2] for line in lines.splitlines()] == ["1 ", "1 "]


@pytest.mark.parametrize("name", ["interposer.so", "chaining_interposer.so"])
@pytest.mark.parametrize("ours_first", [True, False])
def test_second_dlsym_interposer(name, ours_first):
    preload = [LIBRARY, PROGRAMS / name] if ours_first else [PROGRAMS / name, LIBRARY]
    result = compare("launches_through_dlsym", preload=preload)
    assert int(re.search(r"interposer saw (\d+)", result.stderr)[1]) > 0
    if ours_first or name.startswith("chaining"):
        assert result.stats["totals"]["graph_launches"] > 0
    else:
        assert result.stats["inactive"]["reason"] == "bypassed"


@pytest.mark.sim_only
def test_newer_driver():
    driver = PROGRAMS / "future/libcuda.so.1"
    plain, shimmed = (
        run_preloaded(
            preload, "cases", "calls_of_a_newer_driver", env={"TGSIM_DRIVER_VERSION": 14000}
        )
        for preload in ([driver], [LIBRARY, driver])
    )
    assert shimmed.stdout == plain.stdout
    assert "unknown_call" in {cut["reason"] for cut in shimmed.stats["cuts"]}


@pytest.mark.sim_only
@pytest.mark.parametrize(("version", "active"), [(12020, False), (12040, True)])
def test_older_driver(version, active):
    stats = compare("launches_through_dlsym", env={"TGSIM_DRIVER_VERSION": version}).stats
    assert (stats["totals"]["graph_launches"] > 0) == active
    assert active or stats["inactive"]["reason"] == "old_driver"


@pytest.mark.parametrize(
    ("client", "library"), [("runtime", "libcudart"), ("blas", "libcublas"), ("fft", "libcufft")]
)
def test_nvidia_library_gets_the_wrappers(client, library):
    folder = Path(os.environ.get("CUDA_LIB", "/usr/local/cuda/lib64"))
    paths = sorted(folder.glob(f"{library}.so.??"))
    if not paths:
        pytest.skip(f"{library} is not installed")
    pointers = run_preloaded([LIBRARY], "unlinked", client, paths[-1]).stdout.splitlines()
    table = (ROOT / "shim/driver/entry_points.def").read_text()
    harmless = set(re.findall(r"HARMLESS\((\w+)\)", table))
    unwrapped = {line.split()[1] for line in pointers if line.startswith("libcuda.")}
    assert "libtgshim.so cuLaunchKernel" in pointers
    assert unwrapped
    assert unwrapped <= harmless
