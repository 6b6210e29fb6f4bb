from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy.spatial import KDTree
from worlds import Lamp, Trio

import suffice
from suffice import SufficeError
from suffice.actions import no_action
from suffice.analysis.probes.heads import Whitening
from suffice.analysis.reports.comparison import Comparison
from suffice.encoders.particles import ParticleBelief
from suffice.encoders.true_model import true_model
from suffice.spaces import Label

probe = partial(suffice.probe, audit=False)


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Trio(), 20_000)


@pytest.fixture(scope="module")
def catcher():
    """Many episodes of Catcher's labels, without its frames."""
    env = suffice.envs.Catcher()
    return suffice.collect(suffice.encoders.EncodedEnv(env, suffice.encoders.Truth(env.spec)), 30_000)


def relabelled(data, **columns):
    labels = tuple(
        Label(name=name, classes=2 if own.dtype == bool else None) for name, own in columns.items()
    )
    values = np.column_stack(list(columns.values())).astype("f")
    return replace(
        data, spec=data.spec.changed(labels=labels), labels=values, visible=np.ones(values.shape, bool)
    )


@pytest.fixture(scope="module")
def known(data):
    """Features, and labels whose best possible scores follow from their formulas."""
    x, y, noise = np.random.default_rng(0).normal(size=(3, len(data.labels)))
    labels = {"noisy": 100 + 30 * x + 10 * noise, "square": x**2, "xor": x * y > 0, "rare": noise > 1.2816}
    return np.column_stack([x + y, x + 1.05 * y]).astype("f"), relabelled(data, **labels)


def test_scores_match_their_closed_forms(known):
    probes = probe(*known, reference=False)
    expected = {
        ("linear_r2", "noisy"): 0.9,
        ("probe_r2", "noisy"): 0.9,
        ("linear_r2", "square"): 0,
        ("probe_r2", "square"): 1,
        ("probe_accuracy", "xor"): 1,
        ("chance_accuracy", "xor"): 0.5,
        ("probe_accuracy", "rare"): 0.9,
        ("chance_accuracy", "rare"): 0.9,
    }
    assert {key: probes.final(*key) for key in expected} == pytest.approx(expected, abs=0.025)
    assert probes.final("probe_rmse", "noisy") == pytest.approx(10, rel=0.05)
    assert probes.final("linear_accuracy", "xor") < 0.7
    assert probes.verdicts == {"noisy": "kept", "square": "kept", "xor": "kept", "rare": "inconclusive"}


def test_the_linear_probe_reaches_least_squares(known):
    features, data = known
    train, test, x, y = (
        data.rows_in("train"),
        data.rows_in("test"),
        np.insert(features, 0, 1, 1),
        data.labels[:, 0],
    )
    errors = x[test] @ np.linalg.lstsq(x[train].astype(float), y[train])[0] - y[test]
    score = probe(features, data, reference=False).final("linear_r2", "noisy")
    assert score == pytest.approx(1 - (errors**2).mean() / y[test].var(), abs=0.002)


def test_scale_shift_and_a_constant_column_change_no_score(known):
    features, data = known
    plain, moved = (
        probe(each, data, reference=False) for each in (features, np.insert(1000 * features + 5e4, 1, 7, 1))
    )
    assert plain.verdicts == moved.verdicts
    for key in (
        ("probe_r2", "noisy"),
        ("probe_r2", "square"),
        ("probe_accuracy", "xor"),
        ("linear_r2", "noisy"),
    ):
        assert plain.final(*key) == pytest.approx(moved.final(*key), abs=0.015)


def test_a_nearly_dead_column_does_not_hide_what_the_others_keep(data):
    rare = np.zeros(len(data.labels), "f")
    rare[data.rows_in("train")[5]], rare[data.rows_in("test")[5]] = 1e-3, 1
    probes = probe(np.column_stack([data.labels, rare]), data, reference=False)
    assert min(probes.final("probe_r2", label.name) for label in data.spec.labels) > 0.95


def test_features_that_only_identify_the_episode_score_nothing(catcher):
    random = np.random.default_rng(0)
    features = np.repeat(random.normal(size=(len(catcher), 32)), catcher.lengths + 1, 0)
    rows = random.permutation(np.flatnonzero(catcher.visible[:, 2]))
    fruit, (known, unknown) = catcher.labels[:, 2], np.split(rows, [len(rows) - 500])
    nearest = known[KDTree(features[known]).query(features[unknown])[1]]
    assert (fruit[nearest] == fruit[unknown]).mean() > 0.98, "a split by frame would leak"

    probes = probe(features, catcher, reference=False, aligned=True)
    assert probes.final("probe_r2", "fruit_x") <= 0.05
    assert probes.final("linear_r2", "fruit_x") <= 0.05


def test_verdicts_come_from_a_supervised_reference(data):
    moved, drifting, _ = data.labels.T
    hidden = np.random.default_rng(0).normal(size=len(moved))
    data = relabelled(data, moved=moved, drifting=drifting, hidden=hidden, constant=np.ones(len(moved)))
    probes = probe(moved, data)
    assert probes.verdicts == {
        "moved": "kept",
        "drifting": "lost",
        "hidden": "not observable",
        "constant": "inconclusive",
    }
    assert set(probes.to_frame().query("target == 'constant' and metric == 'probe_r2'").status) == {
        "undefined"
    }
    assert "not observable" in str(probes)


def test_labels_are_ignored_where_they_cannot_be_seen(data):
    hidden = np.random.default_rng(0).random(data.labels.shape) < [0.5, 0, 1]
    masked = replace(data, labels=np.where(hidden, np.float32(1e6), data.labels), visible=~hidden)
    probes = probe(data.labels, masked, reference=False)
    assert probes.final("probe_r2", "moved") > 0.99
    assert np.isnan(probes.final("probe_r2", "noise"))


def test_wide_integer_features():
    data = suffice.collect(Lamp(), 500)
    random = np.random.default_rng(0)
    features = np.column_stack(
        [data.observations.reshape(1000, -1), random.integers(256, size=(1000, 1000), dtype="B")]
    )
    probes = probe(features, data, reference=False)
    assert min(probes.final("probe_accuracy", "side"), probes.final("linear_accuracy", "side")) > 0.95


def test_a_faint_direction_of_a_pretrained_models_width_is_found(data):
    random, scales = np.random.default_rng(0), np.arange(1, 1101, dtype="f")
    sources = random.standard_normal((len(data.labels), len(scales)), "f")
    sources[:, 500] = data.labels[:, 0] / data.labels[:, 0].std()
    features = sources / scales @ np.linalg.qr(random.standard_normal((len(scales),) * 2, "f"))[0]
    assert probe(features, data, reference=False, aligned=True).final("probe_r2", "moved") > 0.9


def test_wide_noise_on_little_data_scores_chance_and_not_far_below():
    few = suffice.collect(Trio(), 2000)
    probes = probe(
        np.random.default_rng(0).normal(size=(len(few.labels), 256)), few, reference=False, aligned=True
    )
    assert min(probes.final(f"{kind}_r2", "noise") for kind in ("linear", "probe")) > -0.15


def test_one_test_episode_never_calls_a_label_lost_or_not_observable():
    few = suffice.collect("pendulum", 600, seed=2)
    probes = probe("truth", few, reference=suffice.train("supervised", few, steps=20))
    assert "inconclusive" in probes.verdicts.values()
    assert set(probes.verdicts.values()) <= {"kept", "inconclusive"}
    rows = [replace(row, representation="mine") for row in probes.rows]
    assert "one test episode" in Comparison("", rows).finding("mine")


def test_a_label_that_training_never_shows_has_no_score(data):
    visible = data.visible.copy()
    visible[data.rows_in("train"), 0] = False
    probes = suffice.probe("raw", replace(data, visible=visible), reference=False, audit="aliasing")
    assert np.isnan([probes.final(metric, "moved") for metric in ("probe_r2", "aliased_share")]).all()


def test_the_mean_is_scored_beside_the_sample(data):
    encoder = suffice.train("random", data)
    noisy = encoder.replace(noisy=True, params=encoder.params | {"log_sd": np.full(32, 4, "f")})
    probes = probe(noisy, data, reference=False)
    assert probes.final("probe_r2", "moved") < 0.05
    assert probes.final("mean_r2", "moved") > 0.95


def test_refusals(data):
    with pytest.raises(SufficeError, match="must be a supervised encoder"):
        probe(data.labels, data, reference=suffice.train("raw", data))
    with pytest.raises(SufficeError, match="20000 rows of features for 22000 observations"):
        probe(np.zeros((20_000, 2)), data)
    for split in ("train", "test"):
        features = data.labels.copy()
        features[data.rows_in(split)[0]] = np.nan
        with pytest.raises(SufficeError, match="NaN"):
            probe(features, data)


def test_products_that_a_gpu_would_round_ask_for_full_precision():
    world, features = suffice.envs.LinearGaussian(), np.random.default_rng(0).normal(size=(50, 3)).astype("f")
    model, key = true_model(world), jax.random.key(0)
    belief, (state, first) = ParticleBelief(world.spec, model), world.reset(key)
    action = no_action(world.spec.actions)
    for function in (
        lambda: Whitening.of(features, np.arange(50))(features),
        lambda: world.step(state, action, key),
        lambda: belief.step(belief.start(), first.observation, action, first.reward, key),
    ):
        products = [
            line for line in jax.jit(function).lower().as_text().splitlines() if "dot_general" in line
        ]
        assert products and all("HIGHEST" in line for line in products)
