from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Trio

import suffice
from suffice import SufficeError
from suffice.encoders.neural import information_cost
from suffice.objectives import Objective


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Trio(), 2000)


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_the_seed_decides_everything(data):
    first, again, other = (suffice.train("state", data, steps=20, seed=seed) for seed in (1, 1, 2))
    assert same(first.params, again.params)
    assert first.log == again.log
    assert not same(first.params, other.params)


def test_labels_and_held_out_episodes_never_reach_the_weights(data):
    observations = data.observations.copy()
    for split in ("validation", "test"):
        observations[data.rows_in(split)] += 5
    altered = replace(data, observations=observations, labels=-data.labels)
    first, second = (suffice.train("state", each, steps=20) for each in (data, altered))
    assert same(first.params, second.params)
    assert first.log.final("held_out_loss") != second.log.final("held_out_loss")


def test_supervised_reads_every_label_where_it_is_visible(data):
    hidden = np.random.default_rng(0).random(data.labels.shape) < 0.5
    masked = replace(data, labels=np.where(hidden, np.float32("nan"), data.labels), visible=~hidden)
    encoder = suffice.train("supervised", masked, steps=300, latent=1)
    assert encoder.log.final("held_out_loss") < 0.02
    assert (encoder.spec, encoder.mean(), encoder.record.origin["data"]) == (
        data.spec,
        None,
        masked.fingerprint,
    )


def test_warm_starts_and_frozen_parts(data):
    start = suffice.train("state", data, steps=20)
    heads_only = suffice.train("state", data, steps=20, start=start, frozen=["encoder"])
    assert same(heads_only.params, start.params)
    assert not same(heads_only.record.heads, start.record.heads)
    encoder_only = suffice.train("state", data, steps=20, start=start, frozen=["heads"])
    assert same(encoder_only.record.heads, start.record.heads)
    assert not same(encoder_only.params, start.params)
    with pytest.raises(SufficeError, match="Leave out latent"):
        suffice.train("state", data, start=start, latent=3)


class Lag(Objective):
    uses_target = True

    def heads(self, spec, latent):
        return {}

    def loss(self, heads, z, target, window, key, progress):
        return (z**2).mean(), {"lag": jnp.abs(z - target).mean()}


def test_the_target_is_a_moving_average(data):
    slow, instant = (
        suffice.train(Lag(), data, steps=20, bottleneck=0, target_rate=rate) for rate in (0.01, 1)
    )
    assert slow.log.final("lag", "Lag") > 0.1
    assert instant.log.final("lag", "Lag") == pytest.approx(0, abs=1e-6)


def test_collapse_is_reported(data):
    with pytest.warns(UserWarning, match="collapsed"):
        encoder = suffice.train("state", data, steps=300, bottleneck=100, learning_rate=0.01)
    assert encoder.log.final("active_dimensions") == 0
    assert suffice.train("state", data, steps=300).log.final("active_dimensions") >= 2


class Cliff(Objective):
    def heads(self, spec, latent):
        return {"read": nn.Dense(1)}

    def loss(self, heads, z, target, window, key, progress):
        return heads["read"](z).mean() + jnp.log(jnp.abs(progress - 0.6) - 0.1), {}


def test_a_diverging_term_is_named(data):
    with pytest.raises(SufficeError, match="'Cliff/loss' is not finite at step 21 of seed 3"):
        suffice.train(suffice.objectives.State() + Cliff(), data, steps=40, seed=3)


def test_information_cost_by_hand():
    cost = information_cost(jnp.array([0.0, 2, 0]), jnp.log(jnp.array([1.0, 1, 0.5])))
    assert cost == pytest.approx(2 + np.log(2) - 3 / 8)
