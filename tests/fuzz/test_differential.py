"""A few hundred of the differential fuzzer's programs; `make fuzz` runs as many as asked."""

from fuzz.differential import SETTINGS, fuzz


def test_deterministic_settings():
    totals = fuzz(0, 400, chains=6, settings=SETTINGS[:1])
    assert totals["replayed_ops"] > totals["ops"] / 5
    assert min(totals[name] for name in ("fused_ops", "node_updates", "side_exits")) > 100


def test_watchdog_compiler_and_policy_at_work():
    assert fuzz(400, 200, chains=6, settings=SETTINGS[1:])["replayed_ops"] > 0


def test_unbounded_chains_that_fuse_with_their_neighbours():
    assert fuzz(600, 15, chains=0, settings=SETTINGS[:1])["fused_ops"] > 50
