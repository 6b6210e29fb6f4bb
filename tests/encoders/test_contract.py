from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Clock, Lamp, Trio

import suffice
from suffice import SufficeError, registry
from suffice.actions import no_action
from suffice.data import WindowSampler
from suffice.data.windows import in_order
from suffice.encoders import EncodedEnv, Encoder
from suffice.envs.driver import play_episodes
from suffice.policy import RandomPolicy
from suffice.spaces import Observations


@pytest.fixture(scope="module")
def data():
    return suffice.collect("catcher-grip", 150)


KINDS = {f"random {name}": ("random", {"network": name}) for name in registry.names("network")}
KINDS |= {
    "stack": ("random", {"frames": 3}),
    "recurrent": ("random", {"frames": 2, "memory": 8, "clock": True}),
    "raw": ("raw", {}),
}


@pytest.mark.parametrize(("name", "settings"), KINDS.values(), ids=KINDS)
@jax.default_matmul_precision("highest")
def test_encoder_contract(data, name, settings, tmp_path):
    encoder = suffice.train(name, data, **settings)
    z = suffice.encode(encoder, data)
    assert (z.shape[1:], z.dtype) == (encoder.features.shape, encoder.features.dtype)

    # Stepping through the second episode alone, blind to its future and to the first, gives the same z.
    carry, step = encoder.start(), jax.jit(type(encoder).step)
    for row in range(data.first_row[1], data.first_row[1] + 20):
        action = data.actions[row - 2] if row > data.first_row[1] else no_action(data.spec.actions)
        carry, own = step(encoder, carry, data.observations[row], action, 0.0, jax.random.key(0))
        np.testing.assert_allclose(own, z[row], atol=1e-4)

    encoder.save(tmp_path / "encoder")
    np.testing.assert_array_equal(suffice.encode(suffice.load_encoder(tmp_path / "encoder"), data), z)
    with pytest.raises(
        SufficeError, match=r"reads observations of uint8 \[64, 64, 3\], but these are float32 \[3\]"
    ):
        encoder.check(Clock().spec)


class Echo(Encoder):
    """Gives the steps it has counted, the action and the reward it was told, and the clock it saw."""

    features = Observations(shape=(4,))

    def start(self):
        return jnp.float32(0)

    def step(self, count, observation, action, reward, key):
        return count + 1, jnp.array([count, action, reward, observation[1]], jnp.float32)


def test_an_encoder_with_memory_is_told_the_same_online_and_offline():
    env = Clock()
    data = suffice.collect(env, 900)
    _, time, action = data.observations.T
    np.testing.assert_array_equal(
        suffice.encode(Echo(env.spec), data), np.stack([time, action, time, time], 1)
    )

    world = EncodedEnv(env, Echo(env.spec))
    played = play_episodes(world, RandomPolicy(env.spec.actions), jax.random.key(0), np.arange(1))
    time, action = np.arange(7), [-1, *played.actions[0]]
    np.testing.assert_array_equal(played.observations[0], np.stack([time, action, time, time], 1))


@jax.default_matmul_precision("highest")
def test_a_frame_stack_trains_on_what_it_is_later_given():
    data = suffice.collect(Trio(), 300)
    encoder = suffice.train("random", data, frames=3)
    window = WindowSampler(data, "train", steps=1, batch=64, history=2)(np.random.default_rng(0))
    rows = (window.observations[:, :, None] == data.observations[None, None]).all(-1).argmax(-1)
    z, _, _ = encoder.sequences(window, jax.random.key(0))
    np.testing.assert_allclose(z, suffice.encode(encoder, data)[rows], atol=1e-5)


@jax.default_matmul_precision("highest")
def test_a_recurrent_encoder_trains_on_what_it_is_later_given():
    data = suffice.collect("heaven-hell", 600)
    encoder = suffice.train("random", data, frames=2, memory=8, clock=True)
    [(window, real)] = in_order(data, np.arange(len(data)), history=1)
    z, _, _ = encoder.sequences(window, jax.random.key(0))
    np.testing.assert_allclose(z[real], suffice.encode(encoder, data), atol=1e-5)
    with pytest.raises(SufficeError, match="is made for continuous actions"):
        encoder.check(data.spec.changed(actions=Clock().spec.actions))


def test_truth_is_the_labels_with_categories_one_hot(data, tmp_path):
    suffice.train("truth", data).save(tmp_path / "truth")
    z = suffice.encode(suffice.load_encoder(tmp_path / "truth"), data)
    np.testing.assert_array_equal(
        z, np.column_stack([data.labels[:, :4], 1 - data.labels[:, 4], data.labels[:, 4]])
    )
    with pytest.raises(SufficeError, match="reads the labels"):
        suffice.control(suffice.train("truth", data), "catcher")


def test_a_bottlenecked_encoder_gives_samples_with_its_own_noise(catcher_encoder, data, tmp_path):
    noise = suffice.encode(catcher_encoder, data) - suffice.encode(catcher_encoder.mean(), data)
    np.testing.assert_allclose(noise.std(0), np.exp(catcher_encoder.params["log_sd"]), rtol=0.25)

    catcher_encoder.save(tmp_path / "encoder")
    loaded = suffice.load_encoder(tmp_path / "encoder")
    np.testing.assert_array_equal(suffice.encode(loaded, data), suffice.encode(catcher_encoder, data))
    assert (loaded.name, loaded.log, loaded.record.origin) == (
        "forward",
        catcher_encoder.log,
        catcher_encoder.record.origin,
    )
    jax.tree.map(np.testing.assert_array_equal, loaded.record.heads, catcher_encoder.record.heads)


@pytest.mark.parametrize("network", registry.names("network"))
def test_networks_take_small_grey_oblong_images(network):
    data = suffice.collect(Lamp(), 20)
    z = suffice.encode(suffice.train("random", data, network=network), data)
    assert len(np.unique(z.round(4), axis=0)) == 2


def test_vector_observations_are_standardised():
    data = suffice.collect(Trio(), 300)
    other = replace(
        data, observations=data.observations * np.float32([1000, 1, 0.001]) + np.float32([50, 3, 0])
    )
    first, second = (suffice.encode(suffice.train("random", each), each) for each in (data, other))
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_network_for_images_refuses_vectors():
    with pytest.raises(SufficeError, match="Use network=dense"):
        suffice.train("random", suffice.collect(Trio(), 300), network="patches")
