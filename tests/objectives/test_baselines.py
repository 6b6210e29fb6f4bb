from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Lamp, Trio

import suffice
from suffice import SufficeError
from suffice.data import WindowSampler
from suffice.objectives import Curl, Objective, check_objective, masked_mean

SMALL = {"steps": 600, "latent": 4, "network": "dense(hidden=[], width=32)", "learning_rate": 0.01}
VECTORS = suffice.spaces.Spec(observations={"shape": (3,)}, actions={"count": 2}, horizon=1)


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Trio(), 10_000)


def test_the_built_in_objectives_conform():
    check_objective(
        "forward + inverse(k=2) + state(k=2) + multi-step-inverse(k=2) + self-prediction(k=2)", VECTORS
    )
    check_objective("reward + curl + vae")


@pytest.mark.parametrize(
    ("name", "kept", "dropped"),
    [
        ("multi-step-inverse", ["moved"], ["drifting", "noise"]),
        ("self-prediction", ["drifting"], ["noise"]),
        ("reward", ["moved"], ["drifting", "noise"]),
        ("curl", ["moved", "drifting", "noise"], []),
        ("vae(weight=1)", ["moved", "drifting", "noise"], []),
    ],
)
def test_each_keeps_what_it_is_meant_to(data, name, kept, dropped):
    # The world pays for the size of `moved` alone; here it pays for its sign too.
    paid = replace(data, rewards=np.delete(data.labels[:, 0], data.first_row + data.lengths))
    z = np.insert(suffice.encode(suffice.train(name, paid, **SMALL, bottleneck=0.03), data), 0, 1, 1)
    scores = 1 - np.linalg.lstsq(z, data.labels.astype(float))[1] / len(z) / data.labels.var(0)
    scores = dict(zip(("moved", "drifting", "noise"), scores, strict=True))
    assert all(scores[label] > (0.5 if name == "curl" else 0.8) for label in kept), scores
    assert all(scores[label] < 0.1 for label in dropped), scores


def test_a_view_moves_all_frames_of_a_window_together():
    data = suffice.collect(Lamp(), 30)
    window = WindowSampler(data, "train", steps=1, batch=50, scaling={"observations": None})(
        np.random.default_rng(0)
    )
    frames = np.zeros((50, 2, 9, 11, 1), "B")
    frames[:, :, 4, 5] = 1
    _, _, rows, columns, _ = np.nonzero(np.array(Curl(shift=2).augment(frames, window, jax.random.key(0))))
    assert (set(rows), set(columns)) == ({2, 3, 4, 5, 6}, {3, 4, 5, 6, 7})
    np.testing.assert_array_equal([rows[::2], columns[::2]], [rows[1::2], columns[1::2]])


def test_reward_prediction_refuses_data_without_rewards(data):
    with pytest.raises(SufficeError, match="needs rewards"):
        suffice.train("inverse + reward", replace(data, rewards=0 * data.rewards))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda z, target, window: (z[:, 0].sum(-1), {}), "must return a scalar"),
        (lambda z, target, window: z[:, 0].sum(), "must return a scalar"),
        (lambda z, target, window: (z[:, 3].sum(), {}), "past its window|out of bounds"),
        (lambda z, target, window: ((z[:, 2] ** 2).mean(), {}), "past the end of an episode"),
        (lambda z, target, window: (target[:, 0].mean(), {}), "no gradient"),
        (lambda z, target, window: (jnp.log(z[:, 0]).mean(), {}), "not finite"),
        (lambda z, target, window: (masked_mean(np.asarray(z[:, 2, 0]), window.mask[:, 1]), {}), "fails on"),
    ],
)
def test_conformance_names_each_fault(formula, message):
    class Faulty(Objective):
        @property
        def window(self):
            return 2

        def heads(self, spec, latent):
            return {}

        def loss(self, heads, z, target, window, key, progress):
            return formula(z, target, window)

    with pytest.raises(SufficeError, match=message):
        check_objective(Faulty(), VECTORS)
