from collections.abc import Callable

import flax.linen as nn
import jax
import numpy as np
import pytest
from worlds import Clock, Lamp, Trio

import suffice
from suffice import SufficeError
from suffice.encoders import Foreign
from suffice.encoders.foreign import as_encoder
from suffice.encoders.hosted import encoded
from suffice.envs import host
from suffice.policy import RandomPolicy


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Clock(), 300)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda batch: batch[:, :2], lambda x: x[:, :2]),
        (lambda one: one[:2], lambda x: x[:, :2]),
        (lambda one: one[:3] ** 2, lambda x: x**2),
        (lambda one: one[::-1], lambda x: x[:, ::-1]),
        (lambda one: one - one.max(), lambda x: x - x.max(1, keepdims=True)),
        (lambda either: np.negative(either, out=either), lambda x: -x),
    ],
)
def test_a_callable_takes_a_batch_or_one_observation(data, function, expected):
    np.testing.assert_array_equal(suffice.encode(function, data), expected(data.observations))


def test_a_recurrent_callable_is_told_the_same_online_and_offline(data):
    def echo(seen, observation, action, reward):
        seen.append(observation)
        return seen, [len(seen) - 1, action, reward, observation[1]]

    def expected(observations):
        _, time, action = observations.T
        return np.stack([time, action, time, time], 1)

    foreign = Foreign(echo, start=list)
    np.testing.assert_array_equal(suffice.encode(foreign, data), expected(data.observations))
    run = host.Run(encoded(Clock(), as_encoder(foreign, data.spec)), 3, jax.random.key(0))
    for _ in range(20):
        _, move = run.step(RandomPolicy(data.spec.actions))
        for own, raw in ((move.after, move.raw.after), (move.current, move.raw.current)):
            np.testing.assert_array_equal(own.observation, expected(raw.observation))


def test_the_reward_is_passed_by_its_name(data):
    only_reward = Foreign(lambda memory, seen, previous_reward=None: (memory, previous_reward), start=tuple)
    np.testing.assert_array_equal(suffice.encode(only_reward, data), data.observations[:, 1:2])


def test_a_named_callable_gets_sac_and_is_stored_with_its_policy(tmp_path):
    suffice.register("encoder", "corner")(lambda: lambda frames: frames[:, 0, 0])
    suffice.control("corner", Lamp(), steps=3000).save(tmp_path / "policy")
    played = suffice.collect(Lamp(), 20, policy=suffice.load_policy(tmp_path / "policy"))
    assert (played.rewards.tolist(), played.observations.shape[1:]) == ([1] * 20, (6, 10, 1))


def test_an_encoder_that_mixes_rows_is_refused(data):
    with pytest.raises(SufficeError, match=r"call \.eval"):
        suffice.encode(lambda batch: batch - batch.mean(0)[None, :], data)


class Mine(nn.Module):
    widths: tuple[int, ...] = (4,)
    activation: Callable = nn.relu

    @nn.compact
    def __call__(self, x):
        for width in self.widths:
            x = self.activation(nn.Conv(width, (3, 3))(x))
        return x


def test_a_flax_module_trains_saves_and_loads(tmp_path):
    data, network = suffice.collect(Lamp(), 100), Mine([3, 2], nn.tanh)
    encoder = suffice.train("supervised", data, network=network, steps=60)
    assert encoder.log.final("held_out_loss") < 0.05
    encoder.save(tmp_path / "z")
    with pytest.raises(SufficeError, match="Pass it as network="):
        suffice.load_encoder(tmp_path / "z")
    with pytest.raises(SufficeError, match="and you gave"):
        suffice.load_encoder(tmp_path / "z", network=Mine([3, 2], nn.gelu))
    loaded = suffice.load_encoder(tmp_path / "z", network=network)
    np.testing.assert_array_equal(suffice.encode(loaded, data), suffice.encode(encoder, data))

    suffice.register("network", "mine")(Mine)
    suffice.train("random", data, network="mine(widths=[5])").save(tmp_path / "named")
    assert list(suffice.load_encoder(tmp_path / "named").network.module.widths) == [5]


def test_batch_statistics_are_refused():
    with pytest.raises(SufficeError, match="not BatchNorm"):
        suffice.train("random", suffice.collect(Trio(), 100), network=nn.BatchNorm(False))
