import json

import numpy as np
import pytest

import suffice
from suffice.envs import Catcher
from suffice.objectives import Forward, Inverse


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: suffice.train(Inverse, data), r"Call it to make one: Inverse\(\)"),
        (lambda data: suffice.collect(Catcher, 10), r"Call it to make one: Catcher\(\)"),
        (lambda data: suffice.collect("catcher", 10, policy="runs/policy"), "load_policy"),
        (lambda data: suffice.train("inverse", "runs/data"), "Expected a dataset"),
        (lambda data: suffice.train("inverse", data, start=suffice.train("raw", data)), "to start from"),
        (lambda data: suffice.probe("runs/encoder", data), "load_encoder"),
        (lambda data: suffice.probe(data, suffice.train("raw", data)), "Expected a dataset"),
        (lambda data: suffice.control("runs/encoder", "pendulum"), "load_encoder"),
        (lambda data: suffice.control(None, data), "Expected a world"),
    ],
)
def test_a_slip_says_what_was_expected(pendulum_data, call, message):
    with pytest.raises(suffice.SufficeError, match=message):
        call(pendulum_data)


def test_numpy_seeds_and_variant_names_reach_the_rows(pendulum_data, tmp_path):
    suffice.train(sum([Forward(), Inverse()]), pendulum_data, seed=np.int64(3), steps=2).save(tmp_path / "z")
    assert {row.seed for row in suffice.load_encoder(tmp_path / "z").log.rows} == {3}
    result = suffice.control("truth", Catcher(gripper=True), seed=np.int64(3), steps=64, episodes=100)
    row = json.loads(json.dumps(result.to_json()))["rows"][0]
    assert (row["env"], row["representation"], row["seed"]) == ("catcher(gripper=True)", "truth", 3)
    # Returns are 1 or -1, so their spread follows from their mean.
    assert result.final("return_error") == pytest.approx(((1 - result.final("return") ** 2) / 99) ** 0.5)
