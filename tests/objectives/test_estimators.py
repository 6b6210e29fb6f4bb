import jax
import jax.numpy as jnp
import numpy as np
import pytest

from suffice.fitting import fit
from suffice.objectives.estimators import categorical_surprise, closeness, gaussian_surprise, info_nce


@pytest.mark.parametrize(("dimensions", "correlation"), [(1, 0.0), (1, 0.8), (4, 0.7)])
def test_a_trained_critic_recovers_the_information_of_correlated_gaussians(dimensions, correlation):
    def sample(random, count=256):
        x, noise = random.normal(size=(2, count, dimensions)).astype("f")
        return x, correlation * x + (1 - correlation**2) ** 0.5 * noise

    def loss(params, average, given, batch, key, progress):
        x, y = batch
        scores = closeness(x @ params[0], y @ params[1])
        return info_nce(scores, jnp.ones(len(x), bool))

    start = 0.3 * jax.random.normal(jax.random.key(0), (2, dimensions, dimensions))
    *_, last = fit(loss, start, None, sample, steps=400, learning_rate=0.05, seed=0, checkpoints=1)
    _, metrics = loss(last.params, None, None, sample(np.random.default_rng(1), 6000), None, None)
    assert metrics["information_bound"] == pytest.approx(
        -dimensions / 2 * np.log(1 - correlation**2), abs=0.05
    )


def test_a_perfect_critic_stops_at_the_ceiling():
    _, metrics = info_nce(100 * jnp.eye(8), jnp.ones(8, bool))
    assert metrics["information_bound"] == metrics["information_ceiling"] == pytest.approx(np.log(8))


def test_masked_pairs_take_no_part():
    scores = jnp.array([[1.0, 50, 0], [9, 9, 9], [0, 50, 1]])
    loss, metrics = info_nce(scores, jnp.array([True, False, True]))
    assert loss == pytest.approx(np.log(1 + np.exp(-1)))
    assert metrics["information_ceiling"] == pytest.approx(np.log(2))
    assert np.isfinite(jax.grad(lambda s: info_nce(s, jnp.zeros(3, bool))[0])(scores)).all()


def test_surprises_by_hand():
    assert categorical_surprise(jnp.log(jnp.array([1.0, 3])), jnp.array([1, 0])) == pytest.approx(np.log(4))
    # A raw value of 0 is the middle of the range of log sd: -1.
    expected = 0.5 * np.log(2 * np.pi) - 1 + 0.5 * np.e**2
    assert gaussian_surprise(jnp.array([2.0, 0]), jnp.array([3.0])) == pytest.approx(expected)
