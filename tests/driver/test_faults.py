"""Whichever of the shim's own allocations and calls fails, the program's result is right.

Here each place that makes such a call fails once. `make faults` fails every call in turn, and
then every call from each one onwards.
"""

import re

import pytest
from driver.harness import EXHAUSTIVE, PROGRAMS, plain, run_preloaded, shared_cache
from support import LIBRARY
from support.environment import new_folder

FOR_EVER = 1 << 40
OUT_OF_MEMORY = 2

# If the driver will not take the program's own op, or its context, the program must hear of it.
PROGRAMS_OWN = re.compile(r"cuLaunchKernel|cuMemcpyDtoDAsync|cuMemsetD32Async|cuCtxPushCurrent")


def inject(kind, warm, **limits):
    cache = shared_cache() if warm else {"TGSHIM_CACHE_DIR": new_folder() / "cache"}
    env = {"FAULT_KIND": kind, **limits, **cache}
    preload = [LIBRARY, PROGRAMS / "faults.so"]
    result = run_preloaded(preload, "cases", "everything", env=env, check=False)
    return result, re.findall(r"^fault (\d+) (\w+) (\w+)$", result.stderr, re.MULTILINE)


def check(kind, warm, first, last):
    result, faults = inject(kind, warm, FAULT_FIRST=first, FAULT_LAST=last)
    expected = plain("everything").stdout
    story = f"{kind} calls {first} to {last}, cache {'warm' if warm else 'cold'}:\n"
    story += result.stderr[:500] + result.stderr[-1500:]
    if f"returned {OUT_OF_MEMORY}" in result.stderr:
        assert any(PROGRAMS_OWN.match(name) for _, name, _ in faults), story
        assert expected.startswith(result.stdout), story
    else:
        assert (result.returncode, result.stdout) == (0, expected), story
    return bool(faults)


@pytest.mark.parametrize("kind", ["memory", "driver", "nvrtc", "file"])
def test_failed_call(kind):
    inject(kind, warm=True)
    seen = set()
    tried = failed = 0
    for warm in (True, False):  # a cold run costs a compile, so it gets only the places left
        survey, calls = inject(kind, warm)
        assert survey.stats["totals"]["fused_ops"] > 0
        for number, _, stack in calls:
            if EXHAUSTIVE or stack not in seen:
                seen.add(stack)
                for last in (number, FOR_EVER) if EXHAUSTIVE or len(seen) % 8 == 0 else (number,):
                    tried += 1
                    failed += check(kind, warm, number, last)
    print(f"{kind}: {failed} runs with a failure, at {len(seen)} places")
    assert failed > 0.9 * tried
