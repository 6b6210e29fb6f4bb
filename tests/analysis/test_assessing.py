"""The learned machinery against Kalman's answers, on a model whose weights are the truth."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import suffice
from suffice import SufficeError
from suffice.analysis import kalman_log_likelihood, log_likelihood
from suffice.analysis.state_space.beliefs import beliefs
from suffice.analysis.state_space.held_out import scored_episodes
from suffice.encoders import true_model
from suffice.envs import LinearGaussian

WORLD = LinearGaussian()


@pytest.fixture(scope="module")
def data():
    return suffice.collect(WORLD, 9 * 30_000)


@pytest.fixture(scope="module")
def smoother(data):
    return suffice.train("smoother", data, model=true_model(WORLD), steps=4000)


@pytest.fixture(scope="module")
def assessment(smoother, data):
    return suffice.assess(smoother, data)


def sequences(data, rows=None):
    return (data.observations if rows is None else rows).reshape(len(data), 10, -1)


def exact(world, data):
    return kalman_log_likelihood(world, sequences(data)[scored_episodes(data)]).sum(1).mean()


def kalman(data):
    """The filter's means [episodes, time] and variances [time], for A = 0.9, Q = 0.1 and R = 1."""
    mean, variance, means, variances = 0, 1, [], []
    for seen in sequences(data)[..., 0].T:
        gain = variance / (variance + 1)
        means.append(mean + gain * (seen - mean))
        variances.append(gain)
        mean, variance = 0.9 * means[-1], 0.81 * gain + 0.1
    return np.stack(means, 1), np.array(variances)


def test_the_smoother_closes_the_gap_and_the_filter_cannot(assessment, smoother, data):
    jax.tree.map(np.testing.assert_array_equal, smoother.model.params, true_model(WORLD).params)
    truth = exact(WORLD, data)
    assert assessment.final("exact_log_likelihood") == pytest.approx(truth)
    assert assessment.final("log_likelihood") == pytest.approx(truth, abs=0.03)
    assert truth - 0.1 < assessment.final("elbo") < truth + 0.01
    error = assessment.final("conditioning_gap_error")
    assert error < 0.02
    assert 1.0897 - 3 * error < truth - assessment.final("refitted_elbo", "filter") < 1.0897 + 0.1
    assert assessment.final("conditioning_gap") == pytest.approx(1.0897, abs=0.1)


def test_prediction_error_is_kalmans(assessment, data):
    found = [
        row.value for row in assessment.rows if (row.metric, row.target) == ("prediction_rmse", "observation")
    ]
    decay = 0.81 ** np.arange(1, 10)
    starts = kalman(data)[1][-2::-1]
    np.testing.assert_allclose(found, np.sqrt(starts * decay + 0.1 * (1 - decay) / 0.19 + 1), rtol=0.04)


def test_both_causal_encoders_hold_kalmans_belief(smoother):
    data = suffice.collect(WORLD, 9 * 1000, seed=1)
    means, variances = kalman(data)
    particles = sequences(data, suffice.encode(smoother.read_out("particles"), data))
    assert (particles[..., 0] - means).std() < 0.1
    np.testing.assert_allclose(particles[..., 1].mean(0), np.sqrt(variances), rtol=0.05)
    z = np.column_stack([suffice.encode(smoother, data), np.ones(means.size)])
    assert (z @ np.linalg.lstsq(z, means.ravel())[0] - means.ravel()).std() < 0.03


def test_a_drawn_belief_is_kalmans_in_the_labels_units(smoother):
    data = suffice.collect(WORLD, 9 * 3000, seed=1)
    true, low, mean, high = beliefs(smoother.source.inferrer, data)[..., 0]
    episode, (means, variances) = scored_episodes(data)[0], kalman(data)
    np.testing.assert_array_equal(true, sequences(data, data.labels)[episode, :, 0])
    np.testing.assert_allclose(mean, means[episode], atol=0.2)
    assert ((high - low) / (2 * 1.645 * np.sqrt(variances))).mean() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    "world",
    [LinearGaussian(R=0.001), LinearGaussian(A=[[1, 0.5], [0, 1]], C=[[1, 0]], Q=[0.01, 0.04], R=0.25)],
    ids=["sharp", "hidden velocity"],
)
def test_the_likelihood_holds_where_a_bootstrap_filter_fails(world):
    data = suffice.collect(world, 9 * 2000)
    found = log_likelihood(true_model(world), data)
    assert found.trusted
    assert found.episodes.mean() == pytest.approx(exact(world, data), abs=0.1)


def test_an_estimate_that_is_far_off_says_so(smoother):
    data = suffice.collect(WORLD, 9 * 300)
    jumps = replace(data, observations=data.observations * np.float32(30))
    assert log_likelihood(smoother.model, jumps).episodes.mean() < exact(WORLD, jumps) - 5
    assessment = suffice.assess(smoother, jumps, gap=False)
    assert np.isnan(assessment.final("log_likelihood"))
    assert assessment.final("log_likelihood_bound") < exact(WORLD, jumps)
    assert "cannot be trusted" in str(assessment)


def test_refusals(smoother, data):
    with pytest.raises(SufficeError, match=r"reward takes only the values \[0.0\]"):
        suffice.assess(smoother, replace(data, rewards=data.rewards + 1))
    with pytest.raises(SufficeError, match="Rescale its state"):
        true_model(LinearGaussian(A=2))
    with pytest.raises(SufficeError, match="Only the objectives filter and smoother"):
        suffice.train("forward", data, model=smoother.model)
    with pytest.raises(SufficeError, match="one state-space model"):
        suffice.train("filter + smoother", data)
