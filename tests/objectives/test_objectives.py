from dataclasses import replace

import numpy as np
import pytest
from worlds import Trio

import suffice
from suffice import SufficeError
from suffice.objectives import Forward, Inverse, State
from suffice.objectives.base import parse_objective

SMALL = {
    "steps": 600,
    "latent": 4,
    "network": "dense(hidden=[], width=32)",
    "learning_rate": 0.01,
    "bottleneck": 0.03,
}


def linear_r2(encoder, data):
    z = np.column_stack([suffice.encode(encoder, data), np.ones(len(data.labels))])
    return 1 - np.linalg.lstsq(z, data.labels.astype(float))[1] / len(z) / data.labels.var(0)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", ["forward", "inverse", "state"])
def test_each_objective_keeps_what_its_information_needs(name, continuous):
    data = suffice.collect(Trio(continuous=continuous), 10_000)
    encoder = suffice.train(name, data, **SMALL)
    moved, drifting, noise = linear_r2(encoder, data)
    assert noise < 0.1
    if name != "state":
        assert moved > 0.8
    assert drifting < 0.1 if name == "inverse" else drifting > 0.8
    curve = [row.value for row in encoder.log.rows if row.metric == "training_loss"]
    assert curve[-1] < curve[0]


def test_the_inverse_estimate_is_the_entropy_of_a_revealed_action_and_fades_with_k():
    data = suffice.collect(Trio(), 10_000)
    log = suffice.train(Inverse() + Inverse(k=8), data, **SMALL | {"bottleneck": 0}).log
    assert log.final("information_estimate", "inverse") == pytest.approx(np.log(3), abs=0.03)
    assert log.final("information_estimate", "inverse(k=8)") == pytest.approx(0, abs=0.05)


def test_an_action_that_the_state_gives_away_carries_no_inverse_information():
    data = suffice.collect(Trio(), 10_000)
    before = np.delete(data.observations, data.first_row + data.lengths, 0)
    log = suffice.train("inverse", replace(data, actions=(before[:, 1] > 0).astype("i4")), **SMALL).log
    assert log.final("information_estimate", "inverse") == pytest.approx(0, abs=0.05)


def test_with_memory_an_objective_keeps_what_no_observation_shows():
    data = suffice.collect(Trio(), 10_000)
    blind = replace(data, observations=data.observations * np.float32([0, 1, 1]))
    assert linear_r2(suffice.train("forward + state(k=2)", blind, steps=300, memory=16), blind)[0] > 0.5
    assert linear_r2(suffice.train("supervised", blind, steps=300, memory=16), blind)[0] > 0.8


def test_a_sum_is_weighted():
    data = suffice.collect(Trio(), 300)
    log = suffice.train(2 * State() + State() * 0.5 + Forward(), data, steps=2, bottleneck=0).log
    parts = [log.final("held_out_loss", term) for term in ("state", "state #2", "forward")]
    assert log.final("held_out_loss") == pytest.approx(np.dot(parts, [2, 0.5, 1]), rel=1e-5)


def test_sums_as_text():
    total = parse_objective("forward+1e+1 * inverse(k=3) + .5*state")
    assert total == Forward() + 10 * Inverse(k=3) + 0.5 * State()
    assert (total.window, total.name) == (3, "forward + 10*inverse(k=3) + 0.5*state")
    with pytest.raises(SufficeError, match="Cannot read the objective"):
        parse_objective("forward +")
