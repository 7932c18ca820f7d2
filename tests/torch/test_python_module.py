"""`import tgshim`: regions that the shim leaves alone, and marked steps."""

import pytest
from support import run_python

PROGRAM = """
    import json, torch, tgshim

    x = torch.linspace(-2, 2, 512).cuda()

    def step():
        x.copy_((x * 0.5 + 1).tanh())
        torch.cuda.synchronize()

    def fails():
        step()
        raise KeyError

    def in_block():
        with tgshim.disable():
            step()

    def nested():
        with tgshim.disable():
            in_block()
            step()

    def after_a_failure():
        try:
            tgshim.disable(fails)()
        except KeyError:
            step()

    def by_hand():
        tgshim.pause()
        step()
        tgshim.resume()

    def marked():
        step()
        tgshim.mark_step()

    for _ in range(12):
        ({body})()
    print(json.dumps([tgshim.is_loaded(), x.tolist()]))
"""


def totals_of(body):
    """Also checks that the program runs the same without the shim."""
    plain, shimmed = (run_python(PROGRAM.format(body=body), shim=shim) for shim in (False, True))
    assert plain.result == [False, shimmed.result[1]]
    assert shimmed.result[0] is True
    return shimmed.stats["totals"]


@pytest.mark.parametrize(
    "body", ["in_block", "nested", "by_hand", "tgshim.disable(step)", "tgshim.disable()(step)"]
)
def test_disable_leaves_a_hot_loop_alone(body):
    totals = totals_of(body)
    assert totals["ops"] >= 36
    assert totals["held_ops"] == 0


def test_an_exception_ends_the_pause():
    totals = totals_of("after_a_failure")
    assert 0 < totals["fused_ops"] <= totals["ops"] / 2


def test_marked_steps_are_counted():
    totals = totals_of("marked")
    assert totals["steps"] == 12
    assert totals["fused_ops"] > 0
