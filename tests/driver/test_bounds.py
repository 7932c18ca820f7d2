"""Programs that never repeat cost no more memory, and no more for an op, as they go on.

`make bounds` gives every program ten million ops, and counts the instructions of a million.
"""

import re
import shutil

import pytest
from driver.harness import EXHAUSTIVE, PROGRAMS, cases_in, compare, run_preloaded
from support import LIBRARY
from support.environment import new_folder

CASES = cases_in("bounds")
NEVER_REPEATS = "sequences_that_never_repeat"
IDLE = {"TGSIM_EXECUTE": 0}


@pytest.mark.parametrize("case", CASES)
def test_results_beyond_the_limits(case):
    assert compare(case).stats["totals"]["graph_launches"] > 0


@pytest.mark.sim_only
@pytest.mark.parametrize("case", CASES)
def test_memory_stays_flat(case):
    ops = 10_000_000 if EXHAUSTIVE or case == NEVER_REPEATS else 1_500_000
    result = run_preloaded([LIBRARY], "cases", case, ops, env=IDLE, timeout=600)
    megabytes = [int(size) / 1024 for size in re.findall(r"resident (\d+)", result.stderr)]
    print(f"{case}: {megabytes[4]:.0f} MB halfway, {megabytes[-1]:.0f} MB at the end")
    assert max(megabytes) < 256
    # One sample may fall into the moment in which the whole record is written.
    halfway, end = min(megabytes[3:5]), min(megabytes[-2:])
    assert end - halfway < 1 + halfway / 10
    assert result.record.stat().st_size < 50 << 20
    if case == "one_sequence_without_an_end":
        assert "limit" in {cut["reason"] for cut in result.stats["cuts"]}
    if case in ("sequences_that_go_hot_and_never_return", "hot_sequences_with_large_arguments"):
        assert "limit" in {aside["reason"] for aside in result.stats["asides"]}


@pytest.mark.sim_only
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
@pytest.mark.parametrize("case", CASES if EXHAUSTIVE else [NEVER_REPEATS])
def test_an_op_costs_no_more_instructions_later(case):
    counts = new_folder() / "counts"
    options = ["--tool=callgrind", "--dump-before=print_resident", f"--callgrind-out-file={counts}"]
    options.append("--separate-threads=yes")  # the watchdog writes the record by the clock
    command = [shutil.which("valgrind"), *options, PROGRAMS / "cases", case]
    ops = 1_000_000 if EXHAUSTIVE else 100_000
    run_preloaded([LIBRARY], *command, ops, env={**IDLE, "TGSIM_MEMORY_MB": 64}, timeout=3000)
    dumps = (counts.with_suffix(f".{number}-01").read_text() for number in range(1, 11))
    tenths = [int(re.search(r"summary: (\d+)", dump)[1]) for dump in dumps]
    early, late = sum(tenths[2:5]), sum(tenths[7:])
    print(f"{case}: instructions late / early = {late / early:.3f}")
    assert late < 1.05 * early
