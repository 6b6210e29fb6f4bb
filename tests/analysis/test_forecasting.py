from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Lamp, Trio

import suffice
from suffice import SufficeError
from suffice.analysis.planning.agents import agents
from suffice.analysis.reports.comparison import Comparison
from suffice.envs import World
from suffice.results import Row
from suffice.spaces import Discrete, Label, Observations, Spec

QUICK = {
    "members": 3,
    "elites": 3,
    "model_hidden": (32, 32),
    "model_updates": 2000,
    "population": 16,
    "horizon": 5,
}


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Trio(), 20_000)


@pytest.fixture(scope="module")
def found(data):
    return suffice.forecast("raw", data, env=Trio(), **QUICK)


def curve(result, metric, target):
    return [row.value for row in result.rows if (row.metric, row.target) == (metric, target) and row.step]


def test_errors_against_horizon_are_the_worlds_own_noise(found):
    steps = np.arange(1, 6)
    np.testing.assert_allclose(curve(found, "forecast_rmse", "drifting"), 0.1 * steps**0.5, rtol=0.12)
    np.testing.assert_allclose(curve(found, "forecast_rmse", "noise"), 1, rtol=0.1)
    np.testing.assert_allclose(curve(found, "unchanged_rmse", "noise"), 2**0.5, rtol=0.1)
    assert max(curve(found, "forecast_rmse", "moved")) < 0.05
    assert found.final("guess_rmse", "noise") == pytest.approx(1, rel=0.1)


def test_a_right_model_is_calibrated_and_keeps_its_promises(found):
    for label in ("drifting", "noise"):
        np.testing.assert_allclose(curve(found, "forecast_coverage", label), 0.9, atol=0.04)
    # Of three dimensions one is all noise, one is 1% noise, and one has none.
    assert found.final("model_r2", "z") == pytest.approx(2 / 3, abs=0.02)
    assert found.final("model_uncertainty", "aleatoric") == pytest.approx(1 / 3, abs=0.03)
    assert found.final("model_uncertainty", "epistemic") < 0.01
    assert found.final("model_r2", "reward") > 0.99
    assert np.isnan(found.final("model_r2", "ending"))
    # Uniform actions lose about 4 in five steps.
    assert abs(found.final("exploitation", "offline")) < 0.5


def test_features_in_other_units_give_the_same_errors_and_a_lost_label_shows(data):
    features = data.observations * [1000, 0, 1e-3] + [5, 7, 0]
    found = suffice.forecast(features, data, **QUICK)
    assert max(curve(found, "forecast_rmse", "moved")) < 0.05
    assert found.final("forecast_rmse", "drifting") == pytest.approx(
        found.final("guess_rmse", "drifting"), rel=0.1
    )
    assert "Exploitation needs an encoder and its world" in str(found)
    assert "training data is unknown" in str(found)


def test_noise_that_only_the_test_episodes_have_shows_as_overconfidence(data):
    observations, test = data.observations.copy(), data.rows_in("test")
    observations[test, 2] *= 2
    found = suffice.forecast("raw", replace(data, observations=observations), **QUICK)
    # A 90% interval of N(0, 1) holds 59% of N(0, 4).
    assert found.final("forecast_coverage", "noise") == pytest.approx(0.59, abs=0.05)


def test_the_page_is_written(found, tmp_path):
    found.save(tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    assert all(
        own in page
        for own in ("Forecasts of the labels", "One step ahead", "Return of plans, in up to 5 steps", "<img")
    )


def test_episodes_of_one_step_still_score_the_reward(tmp_path):
    found = suffice.forecast("truth", suffice.collect(Lamp(), 500), env=Lamp(), **QUICK)
    assert found.final("model_r2", "reward") > 0.95
    assert found.final("paid_return", "offline") == 1
    assert "forecast_horizon" not in {row.metric for row in found.rows}
    found.save(tmp_path / "report")


def test_what_cannot_be_modelled_is_refused(catcher_data, data):
    with pytest.raises(SufficeError, match="vectors of up to 4,096 numbers"):
        suffice.forecast("raw", catcher_data)
    with pytest.raises(SufficeError, match="NaN or infinite"):
        suffice.forecast(np.where(data.observations > 4, np.nan, data.observations), data, aligned=True)


def test_agents_are_compared_by_their_curves():
    def rows(agent, metric, curves):
        return [
            Row(representation="z", agent=agent, seed=seed, step=step, metric=metric, value=value)
            for seed, own in enumerate(curves)
            for step, value in [*zip((100, 200, 300, 400), own, strict=False), (None, own[-1])]
        ]

    uniform = [Row(representation="z", seed=0, metric="uniform_return", value=0)]
    mbpo = rows("mbpo", "return", [[9, 1, 9, 10], [8, 8, 9, 10]])
    control = rows("mbpo", "control_return", [[0, 1, 2, 5.0], [0, 1, 2, 5.1]])
    sac = rows("sac", "return", [[0, 0, 0, 9], [0, 0, 0, 7]])
    [group] = agents(
        [
            Comparison("w", own + uniform, {"agent": own[0].agent}, own[0].agent)
            for own in (sac, mbpo + control)
        ]
    )
    assert group.goal == 8
    assert {row[1]: row[5] for row in group.table.rows} == {
        "sac": "400 never",
        "mbpo": "300 ≤100",
        "mbpo's control": "never never",
    }
    [sentence] = group.findings
    assert sentence.startswith("mbpo on z, against its control: better (4.95 ± 0.64) at the end")

    failed = Row(representation="z", seed=1, metric="return", value=None, status="failed")
    [group] = agents(
        [
            Comparison("w", own + uniform, {"agent": name}, name)
            for name, own in (("sac", sac), ("mbpo", [*mbpo[:5], failed]))
        ]
    )
    assert [row[4:6] for row in group.table.rows] == [("9.00 7.00", "- -"), ("failed on seed 1", "- -")]


class Plank(World):
    """A random walk that ends at either edge."""

    @property
    def spec(self):
        return Spec(
            observations=Observations(shape=(1,)),
            actions=Discrete(count=1),
            labels=(Label(name="x"),),
            horizon=50,
        )

    def reset(self, key):
        return self.step(jnp.zeros(1), None, key)

    def step(self, x, action, key):
        x += 0.25 * jax.random.normal(key, (1,))
        return x, self.timestep(x, 0, x)._replace(terminated=jnp.abs(x[0]) > 1)


def test_stretches_that_last_are_compared_with_particles_that_last():
    """Unweighted particles wander off the plank, and their interval then holds 96% of the survivors."""
    found = suffice.forecast("raw", suffice.collect(Plank(), 40_000), **QUICK | {"horizon": 10})
    assert found.final("forecast_horizon") >= 6
    assert found.final("forecast_coverage", "x") == pytest.approx(0.9, abs=0.035)
