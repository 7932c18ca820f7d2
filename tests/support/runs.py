"""One run of a program: its output, the simulator's counts and the shim's record."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import environment
from support.environment import BUILD, ROOT


@dataclass
class Run:
    returncode: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def record(self):
        return self.folder / "record.jsonl"

    @functools.cached_property
    def counts(self):
        """What TGSIM_REPORT wrote. A GPU has no counts, so mark such a test `sim_only`."""
        return json.loads((self.folder / "counts.json").read_text())

    @functools.cached_property
    def stats(self):
        """The record, as `tgshim-stats --json` gives it."""
        return json.loads(subprocess.check_output([BUILD / "tgshim-stats", "--json", self.record]))

    @functools.cached_property
    def result(self):
        """The last line of the output, as JSON."""
        return json.loads(self.stdout.splitlines()[-1])


def run(*command, shim=True, env=None, timeout=120, check=True):
    """Runs a command on the device, with the deterministic settings and a cache of its own.

    `env` adds variables; a value of None removes one. With `check`, a failure raises.
    """
    env = {**environment.nvrtc_search_path(), **(env or {})}
    command = [*environment.DEVICE_PREFIX, *command]
    return _run(_spawn, command, environment.new_folder(), shim, env, timeout, check)


def run_python(program, *args, shim=True, env=None, timeout=300, check=True, fresh=False):
    """Like `run`, for a Python that has PyTorch. `program` is a Path, or source text.

    `fresh` insists on a new interpreter, for tests of start-up and exit.
    """
    folder = environment.new_folder()
    if isinstance(program, str):
        source, program = program, folder / "program.py"
        program.write_text(textwrap.dedent(source))
    command = [*environment.TORCH_PYTHON, program, *args]
    return _run(_spawn, command, folder, shim, env or {}, timeout, check)


def run_workload(name, *, warmup=10, steps=5, script="workloads.py", **options):
    """Runs one program of tests/torch/workloads.py or hazards.py; see `Run.result`."""
    path = ROOT / "tests/torch" / script
    return run_python(path, name, "--warmup", warmup, "--steps", steps, **options)


def _run(start, command, folder, shim, changes, timeout, check):
    command = [str(word) for word in command]
    env = {**environment.base_environment(shim), **environment.run_settings(folder), **changes}
    env = {name: str(value) for name, value in env.items() if value is not None}
    (folder / "command").write_text(" ".join(command) + "\n")
    returncode = start(command, env, folder, timeout)
    stdout, stderr = ((folder / name).read_text(errors="replace") for name in ("stdout", "stderr"))
    if returncode is None or (check and returncode != 0):
        outcome = f"ran for over {timeout} s" if returncode is None else f"exited with {returncode}"
        raise AssertionError(f"{' '.join(command)} {outcome}\n{stdout[-3000:]}\n{stderr[-6000:]}")
    return Run(returncode, stdout, stderr, folder)


def _spawn(command, env, folder, timeout):
    """Returns the exit status, or None after a timeout. Nothing outlives the run."""
    with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
