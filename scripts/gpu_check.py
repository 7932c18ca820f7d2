"""`make gpu-check`: everything that only a GPU can say, from programs that were built elsewhere.

Each job is a process group with a time limit, so one failure or hang stops nothing else. Each part
ends within 8 minutes. Results are rewritten after every job: report.md, and logs.tar.gz.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PART_SECONDS = 450
EXCERPT_LINES = 45
LARGEST_KEPT_FILE = 4 << 20
PEERS = "shim,compile,reduce-overhead"
PROBES = [
    "costs", "node_memory", "running_graph", "cluster_node", "wide_arguments", "short_extra",
    "legacy_stream",
]  # fmt: skip


@dataclass
class Job:
    name: str
    command: list[str | Path]
    seconds: float = 60
    env: dict[str, str] = field(default_factory=dict)


class Plan:
    """The jobs of each part. A rehearsal runs the same ones, smaller, on the simulator."""

    def __init__(self, build: Path, logs: Path, rehearse: bool) -> None:
        self.build, self.logs, self.rehearse = build, logs, rehearse
        self.device: list[str | Path] = [build / "simrun"] if rehearse else []

    def pytest(self, name: str, seconds: float, rehearsed: str, *arguments: str) -> Job:
        """A rehearsal collects everything, and runs only the tests that `rehearsed` names."""
        command: list[str | Path] = [sys.executable, "-m", "pytest", "-q", "--tb=short"]
        command += ["-p", "no:cacheprovider", "--continue-on-collection-errors", *arguments]
        if self.rehearse:
            command += ["-k", rehearsed] if rehearsed else ["--collect-only", "-q"]
        elif importlib.util.find_spec("xdist"):
            command += ["-n", str(min(os.cpu_count() or 1, 8)), "--dist", "loadgroup"]
        kept = self.logs / name
        kept.mkdir(exist_ok=True)
        device = "sim" if self.rehearse else "gpu"
        return Job(
            name, command, seconds, {"TGSHIM_TEST_DEVICE": device, "TGSHIM_TEST_KEEP": str(kept)}
        )

    def bench(self, name: str, variants: str, workloads: str, rehearsed: int = 0) -> Job:
        """A rehearsal checks every name, and runs the first `rehearsed` workloads."""
        command: list[str | Path] = [sys.executable, ROOT / "bench/gpu.py", *workloads.split()]
        command += ["--variants", variants, "--json", self.logs / f"{name}.jsonl"]
        if self.rehearse:
            command += ["--rehearse", "--rounds", "2", "--warm-up", "0", "--limit", str(rehearsed)]
        else:
            command += ["--warm-up", "3"]
        return Job(name, command, PART_SECONDS)

    def first(self) -> Iterator[Job]:
        """The open questions, the digests and one speed."""
        if not self.rehearse:
            yield Job("nvidia-smi", ["nvidia-smi"])
        yield Job("doctor", [*self.device, self.build / "tgshim", "doctor"])
        for probe in PROBES:
            yield Job(f"probe-{probe}", [*self.device, self.build / "bench/probes", probe], 20)
        yield self.pytest("workloads", 200, "digest and max_add", "tests/torch/test_workloads.py")
        yield Job("verdicts", [sys.executable, ROOT / "bench/verdicts.py", self.logs / "workloads"])
        audit: list[str | Path] = [sys.executable, ROOT / "bench/audit.py", self.logs]
        yield Job("audit", audit + (["--rehearse"] if self.rehearse else []), 120)
        names = "c_loop gelu_chain device_copy"
        yield self.bench("bench-first", "shim,warm-cache,replay", names, rehearsed=2)

    def speed(self) -> Iterator[Job]:
        """The workloads against eager."""
        names = "gpt2_amp optimizer_step lstm_cell llama_decode heat_stencil max_add finetune mlp"
        yield self.bench("bench-speed", "shim,replay", names)

    def torch(self) -> Iterator[Job]:
        """The other PyTorch tests, and those beside libraries that the simulator cannot run."""
        yield self.pytest("catalogue", 150, "", "tests/torch/test_catalogue.py")
        yield Job("verdicts-all", [sys.executable, ROOT / "bench/verdicts.py", self.logs])
        done = [f"--ignore=tests/torch/test_{name}.py" for name in ("workloads", "catalogue")]
        yield self.pytest("torch-tests", PART_SECONDS, "", "-m", "torch", *done, "tests")

    def driver(self) -> Iterator[Job]:
        """The tests in C, and last those that inject faults, which are many."""
        faults = "tests/driver/test_faults.py"
        others = ["-m", "not torch", f"--ignore={faults}", "tests"]
        yield self.pytest("driver-tests", PART_SECONDS, "test_modes", *others)
        yield self.pytest("faults", PART_SECONDS, "", faults)

    def peers(self) -> Iterator[Job]:
        """The shim against torch.compile."""
        names = "gelu_chain heat_stencil max_add mlp lstm_cell bert_tiny gpt2_amp"
        yield self.bench("bench-peers", PEERS, names)

    def rest(self) -> Iterator[Job]:
        """The other workloads against eager."""
        names = "branch nested_modules bert_tiny mlp_pinned arma_gnn finetune_fused_adamw"
        yield self.bench("bench-rest", "shim,warm-cache,replay", names)

    def peers_rest(self) -> Iterator[Job]:
        """The other workloads against torch.compile, for as long as the time lasts."""
        names = "branch nested_modules mlp_pinned arma_gnn llama_decode optimizer_step finetune"
        yield self.bench("bench-peers-rest", PEERS, f"{names} finetune_fused_adamw")


PARTS: dict[str, Callable[[Plan], Iterator[Job]]] = {
    "first": Plan.first,
    "speed": Plan.speed,
    "torch": Plan.torch,
    "driver": Plan.driver,
    "peers": Plan.peers,
    "rest": Plan.rest,
    "peers-rest": Plan.peers_rest,
}


def run(job: Job, log: Path, seconds: float) -> str:
    if seconds < 5:
        log.write_text("")
        return "NOT RUN: no time left"
    with log.open("w") as output:
        try:
            process = subprocess.Popen(
                job.command, cwd=ROOT, env={**os.environ, **job.env}, stdin=subprocess.DEVNULL,
                stdout=output, stderr=subprocess.STDOUT, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            return f"FAILED: {error}"
    try:
        status = process.wait(seconds)
        return "passed" if status == 0 else f"FAILED: status {status}"
    except subprocess.TimeoutExpired:
        # An interrupt first: pytest then stops the programs that it started, and names failures.
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        return "TIMED OUT"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def write_report(out: Path, logs: Path, title: str, outcomes: dict[str, str]) -> None:
    lines = [f"# {title}", "", "| job | outcome |", "| --- | --- |"]
    lines += [f"| {name} | {outcome} |" for name, outcome in outcomes.items()]
    for name in outcomes:
        excerpt = (logs / f"{name}.log").read_text(errors="replace").splitlines()[-EXCERPT_LINES:]
        lines += ["", f"## {name}", "", *(f"    {line[:240]}" for line in excerpt)]
    (logs / "outcomes.json").write_text(json.dumps(outcomes))
    (out / "report.md").write_text("\n".join(lines) + "\n")

    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if entry.size > LARGEST_KEPT_FILE or entry.name.endswith("/cache") else entry

    with tarfile.open(out / "logs.tar.gz", "w:gz", compresslevel=3) as archive:
        archive.add(logs, "logs", filter=wanted)


def resume(out: Path, logs: Path) -> dict[str, str]:
    """Takes up the results of earlier parts, so that parts run one by one still make one report."""
    if not (out / "logs.tar.gz").exists():
        return {}
    subprocess.run(["tar", "-xf", out / "logs.tar.gz", "--strip-components=1", "-C", logs])
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads((logs / "outcomes.json").read_text()))
    return {}


def parse_arguments() -> argparse.Namespace:
    parts = "\n".join(f"  {name:<12}{part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"parts:\n{parts}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS))
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rehearse", action="store_true", help="on the simulator")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part named {unknown.pop()}; there are {', '.join(PARTS)}")
    if not (args.build / "bench/probes").exists():
        parser.error(f"{args.build} holds no programs; run `make gpu-kit` first, on any machine")
    return args


def main() -> int:
    args = parse_arguments()
    build = args.build.resolve()
    os.environ.update(TGSHIM_TEST_BUILD=str(build), PYTHONUNBUFFERED="1")
    # The python that runs this has PyTorch; `tgshim doctor` should ask the same one.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    args.out.mkdir(parents=True, exist_ok=True)
    title = "Rehearsal on the simulator: no time here is a GPU's" if args.rehearse else "GPU check"

    failed = False
    with tempfile.TemporaryDirectory(prefix="tgshim-gpu-check-") as folder:
        logs = Path(folder)
        outcomes = resume(args.out, logs)
        plan = Plan(build, logs, args.rehearse)
        for part in args.parts:
            deadline = time.monotonic() + PART_SECONDS
            for job in PARTS[part](plan):
                began = time.monotonic()
                outcome = run(job, logs / f"{job.name}.log", min(job.seconds, deadline - began))
                outcomes[job.name] = f"{outcome} ({time.monotonic() - began:.0f} s, {time.ctime()})"
                failed |= outcome != "passed"
                print(f"{part}: {job.name}: {outcomes[job.name]}", flush=True)
                write_report(args.out, logs, title, outcomes)
    print(f"see {args.out / 'report.md'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
