import jax
import jax.numpy as jnp
import numpy as np
import pytest

from suffice import SufficeError
from suffice.envs.driver import Transition
from suffice.rl import Ensemble
from suffice.rl.model_based.batches import Resamples
from suffice.rl.model_based.dynamics import bounded_variance
from suffice.spaces import Continuous, Observations, Spec

SPEC = Spec(observations=Observations(shape=(4,)), actions=Continuous(low=(-1,), high=(1,)), horizon=1)
SETTINGS, ROWS = Ensemble(), 10_000
fit, untrained = jax.jit(SETTINGS.fit), jax.jit(lambda: SETTINGS.untrained(SPEC, jax.random.key(0)))


def noise_of(x):
    """Growing with x, far below the soft bound's first floor, large, and none in a constant."""
    return np.column_stack([0.2 + 0.1 * x, 1e-4 + 0 * x, 50 + 0 * x, 0 * x])


def transitions(seed, ending=True):
    random = np.random.default_rng(seed)
    x, action = random.uniform(-1, 1, (2, ROWS))
    now = np.column_stack([x, random.normal(0, 1e-3, ROWS), random.normal(1000, 100, ROWS), 7.3 + 0 * x])
    change = np.column_stack([np.sin(2 * x) + action, 1e-4 * action, 100 * x, 0 * x])
    later = now + change + noise_of(x) * random.normal(size=now.shape)
    ended = (random.random(ROWS) < 0.3 * (x > 0)) & ending
    later[ended, :3] = -999
    reward = np.where(ended, 5, action + 0.5 * random.normal(size=ROWS))
    parts = now, action[:, None], reward, later
    return Transition(*map(np.float32, parts), ended, ended), now + change


def fitted(data, train=None):
    held_out = np.arange(ROWS) % 5 == 0
    return fit(untrained(), data, ~held_out if train is None else train, held_out, jax.random.key(1))


@pytest.fixture(scope="module")
def model():
    return fitted(transitions(0)[0])[0]


def test_the_soft_bounds_by_hand():
    variances = bounded_variance(jnp.array([0.0, -20, 20]), -10.0, 0.5)
    np.testing.assert_allclose(np.log(variances), [-0.474004, -9.999955, 0.500028], atol=1e-5)


def test_known_noise_is_recovered_within_a_tenth_at_any_scale(model):
    fresh, mean = transitions(1)
    found, x = model.uncertainty(fresh.observation, fresh.action), fresh.observation[:, 0]
    for part in (x < -0.5, np.abs(x) < 0.5, x > 0.5):
        ratios = np.sqrt(found.aleatoric[part, :3]) / noise_of(x[part])[:, :3]
        np.testing.assert_allclose(ratios.mean(0), 1, atol=0.1)
    assert np.sqrt(found.aleatoric[x < -0.2, -1]).mean() == pytest.approx(0.5, rel=0.1)
    assert np.abs((found.mean[:, :3] - mean[:, :3]) / noise_of(x)[:, :3]).mean() < 0.15


def test_epistemic_uncertainty_rises_away_from_the_data(model):
    fresh, _ = transitions(1)

    def at(x):
        observations = jnp.asarray(fresh.observation).at[:, 0].set(x)
        return model.uncertainty(observations, fresh.action).epistemic[:, 0].mean()

    assert at(0.5) < 0.05 * 0.25**2
    assert 3 * at(0.5) < at(2) < at(4) / 2 < at(8) / 4
    assert 3 * at(-0.5) < at(-2) < at(-4) / 2


def test_a_constant_dimension_is_predicted_exactly_and_harms_nothing(model):
    fresh, _ = transitions(1)
    found = model.uncertainty(fresh.observation, fresh.action)
    assert all(np.isfinite(own).all() for own in found)
    np.testing.assert_allclose(found.mean[:, 3], 7.3, rtol=1e-6)
    assert not found.aleatoric[:, 3].any()
    nudged = model.uncertainty(fresh.observation + np.float32([0, 0, 0, 1e-3]), fresh.action)
    np.testing.assert_allclose(nudged.mean[:, 0], found.mean[:, 0], atol=1e-3)


def test_termination_and_its_reward_are_learned(model):
    fresh, _ = transitions(1)
    found, x = model.uncertainty(fresh.observation, fresh.action), fresh.observation[:, 0]
    assert found.ending[x > 0.3].mean() == pytest.approx(0.3, abs=0.03)
    assert found.ending[x < -0.3].mean() < 0.01
    expected = 0.7 * fresh.action[:, 0] + 0.3 * 5
    assert np.abs(found.mean[:, -1] - expected)[x > 0.3].mean() < 0.2


def test_a_world_that_never_terminated_offers_no_way_out():
    data, _ = transitions(0, ending=False)
    assert not fitted(data)[0].uncertainty(100 * data.observation, data.action).ending.any()


def test_early_stopping_keeps_weights_that_hold_up_and_the_best_members_come_first():
    data, _ = transitions(0, ending=False)
    rows = np.arange(ROWS)
    few, held_out = (rows < 250) & (rows % 5 != 0), rows % 5 == 0
    model, _ = fitted(data, few)
    own = jax.vmap(jax.vmap(model.predict, (None, 0, 0)), (0, None, None))(
        np.arange(7), data.observation[held_out], data.action[held_out]
    )
    misses = (own.mean[..., :3] - data.next_observation[None, held_out, :3]) ** 2 / own.variance[..., :3]
    # Left to run on 200 rows, a member learns their noise by heart and claims a tenth of the true variance.
    assert misses.mean() < 3
    rewards = (own.reward - data.reward[None, held_out]) ** 2 / own.reward_variance + np.log(
        own.reward_variance
    )
    losses = (misses + np.log(own.variance[..., :3])).mean((1, 2)) + rewards.mean(1) / 2
    assert losses[:5].mean() < losses[5:].mean()


def test_rows_outside_both_masks_are_never_read():
    data, _ = transitions(0)
    train = np.arange(ROWS) % 5 == 1
    unused = np.arange(ROWS) % 5 > 1
    spoiled = data._replace(reward=np.where(unused, 1e6, data.reward).astype("f"))
    assert fitted(data, train)[1] == fitted(spoiled, train)[1]


def test_batches_hold_rare_terminations_yet_stay_unbiased_and_each_member_has_its_own_resample():
    rows = np.arange(1000)
    train, terminated = rows % 5 != 0, rows % 100 == 1
    resamples = Resamples.of(train, terminated, 3, jax.random.key(0))
    drawn, weights = resamples.batches(500, 64, jax.random.key(1))
    assert train[drawn].all()
    assert terminated[drawn].mean() == 0.25
    assert np.mean(terminated[drawn] * np.asarray(weights)) == pytest.approx(10 / 800)
    first, second, _ = (set(np.unique(drawn[:, member])) for member in range(3))
    # A resample holds 1 - 1/e of the rows.
    assert len(first) / 800 == pytest.approx(0.632, abs=0.04)
    assert len(first & second) / 800 == pytest.approx(0.632**2, abs=0.05)


def test_more_elites_than_members_is_refused():
    with pytest.raises(SufficeError, match="3 members cannot give 5 elites"):
        Ensemble(members=3)
