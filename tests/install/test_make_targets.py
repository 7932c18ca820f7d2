"""The commands that the manual gives, and a rehearsal of those that need a GPU."""

import re
import subprocess
import sys
import tarfile

import pytest
from support import BUILD, ROOT
from support.checkout import user_environment

pytestmark = pytest.mark.sim_only


def make(*arguments, env=None):
    command = ["make", "--no-print-directory", f"BUILD={BUILD.relative_to(ROOT)}", *arguments]
    env = {**user_environment(), **(env or {})}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def before_and_after(output, what):
    return map(int, re.search(rf"^{what} +(\d+) -> (\d+)$", output, re.MULTILINE).groups())


@pytest.mark.torch
def test_demo(tmp_path):
    output = make("demo", env={"XDG_STATE_HOME": tmp_path})
    assert "results are identical" in output
    assert "train.py:" in output
    before, after = before_and_after(output, "ops")
    assert after < 0.6 * before


def test_demo_without_pytorch(tmp_path):
    output = make("demo", "TORCH=no", env={"XDG_STATE_HOME": tmp_path})
    assert "No PyTorch" in output and "results are identical" in output
    before, after = before_and_after(output, "submissions")
    assert after < 0.2 * before


def test_a_missing_compiler_is_named():
    with pytest.raises(AssertionError, match="no C compiler 'no-such-cc': install gcc"):
        make("CC=no-such-cc")


@pytest.mark.torch
def test_gpu_check_rehearsal(tmp_path):
    kit, results = tmp_path / "kit", tmp_path / "results"
    make("--old-file=test-programs", "gpu-kit", f"GPU_KIT={kit}")
    assert sum(path.lstat().st_size for path in kit.rglob("*")) < 48 << 20

    settings = [f"GPU_KIT={kit}", f"GPU_RESULTS={results}", f"PYTHON={sys.executable}"]
    try:
        make("gpu-check", "PART=--rehearse", "CC=no-such-cc", *settings)
    finally:
        report = (results / "report.md").read_text()
        print(report)
    assert '"works": true' in report and '"works": false' not in report
    assert "DIFFER" not in report
    assert re.search(r"fused kernels: [1-9]\d* certified, 0 refused", report)
    assert re.search(r"cuLaunchKernel\w* [1-9]", report)
    with tarfile.open(results / "logs.tar.gz") as logs:
        assert b"elementwise_kernel" in logs.extractfile("logs/calls-vendor_libraries.jsonl").read()
