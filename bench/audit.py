"""Does every kernel of NVIDIA's libraries pass through the shim, and which calls come in between?

Writes calls-NAME.jsonl (each kernel's name and arguments, and a histogram of driver calls) and
audit-NAME.jsonl (the shim's record, with TGSHIM_PROFILE=1) into the given folder.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workers import BUILD, DETERMINISTIC, Worker, WorkerFailed, torch_python

# Each program, and whether it runs at full size.
PROGRAMS = {"vendor_libraries": True, "gpt2_amp": False, "finetune": False, "llama_decode": False}


def histogram(name: str, args: argparse.Namespace) -> str:
    path = args.folder / f"calls-{name}.jsonl"
    with Worker(torch_python(args.rehearse)) as worker:
        worker.call("load", name, PROGRAMS[name] and not args.rehearse, "eager")
        worker.call("run_logged", str(BUILD / "bench/call_log.so"), str(path), 3)
    calls = json.loads(path.read_text().splitlines()[-1])["calls"]
    return "driver calls in one step: " + ", ".join(f"{c} {n}" for c, n in sorted(calls.items()))


def audit(name: str, args: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as cache:
        settings = {**DETERMINISTIC, "TGSHIM_PROFILE": "1", "TGSHIM_CACHE_DIR": cache}
        with Worker(torch_python(args.rehearse), settings) as worker:
            worker.call("load", name, PROGRAMS[name] and not args.rehearse, "eager")
            worker.call("run", 10)
            stats = worker.finish()
            (args.folder / f"audit-{name}.jsonl").write_bytes(worker.record.read_bytes())
    cuts = ", ".join(f"{cut['call']} {cut['count']}" for cut in stats["cuts"])
    if not stats["profile"]:
        raise WorkerFailed(f"no profile: {stats['asides']}")
    if stats["profile"]["unseen"]:
        raise WorkerFailed(f"kernels went around the shim: {stats['profile']}")
    return f"audit: {json.dumps(stats['profile'])}\n  cuts: {cuts or 'none'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="one program, on the simulator")
    args = parser.parse_args()
    names = list(PROGRAMS)[:1] if args.rehearse else list(PROGRAMS)
    failed = False
    with ThreadPoolExecutor() as pool:
        jobs = [
            (name, pool.submit(job, name, args)) for name in names for job in (histogram, audit)
        ]
        for name, job in jobs:
            try:
                print(f"{name}: {job.result()}")
            except WorkerFailed as failure:
                print(f"{name}: FAILED: {failure}")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
