from pathlib import Path

import pytest
from support import run_python

SCRIPT = Path(__file__).with_name("everyday.py")
NAMES = [
    "convnet_with_scaler",
    "accumulation_with_checkpoints_and_ema",
    "policy_gradient",
    "ragged_batches",
    "wave_equation_in_doubles",
    "integer_automaton_on_two_streams",
]
STEPS = 24


@pytest.mark.parametrize("name", NAMES)
def test_every_step_keeps_its_bits(name):
    plain = run_python(SCRIPT, name, STEPS, shim=False)
    for settings in {}, {"TGSHIM_POLICY": "measured", "TGSHIM_HOLD_US": 100}:
        shimmed = run_python(SCRIPT, name, STEPS, env=settings)
        assert shimmed.result == plain.result
        totals = shimmed.stats["totals"]
        assert totals["held_ops"] > 0
        assert settings or totals["fused_ops"] > totals["ops"] / 10
