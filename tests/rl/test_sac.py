import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from worlds import Aim, Lamp, Treadmill

import suffice
from suffice import SufficeError
from suffice.encoders import Raw
from suffice.rl import SAC, mean_return
from suffice.rl.actor import squashed_log_density
from suffice.rl.loop import learn


def test_pendulum_is_solved_within_20_000_steps():
    result = suffice.control(None, "pendulum", episodes=100)
    assert result.steps == 20_000
    assert result.final("return") > -200
    assert result.final("uniform_return") < -1000


class Critic(SAC):
    """Yields the critics' values in place of the greedy policy."""

    def policy(self, state, *, greedy):
        if greedy:
            return state.shell.values(state.params["critics"], jnp.zeros((1, 1)), None)
        return super().policy(state, greedy=False)


@pytest.mark.parametrize(
    ("terminates", "value"),
    # Through a time limit, Q = 1 + 0.8 Q. When one step in three ends, Q = 1 + (2/3) 0.8 Q.
    [(False, 5), (True, 15 / 7)],
)
def test_values_bootstrap_through_a_time_limit_and_not_through_an_end(terminates, value):
    agent = Critic(steps=32_000, discount=0.8, lookahead=1, learning_rate=0.01, hidden=(8,))
    [(_, values)] = learn(agent, Treadmill(terminates=terminates), seed=0, checkpoints=1)
    np.testing.assert_allclose(values, value, rtol=0.03)


@pytest.mark.parametrize(("low", "high"), [(-0.05, 0.05), (100, 500)])
def test_any_action_scale_is_learned_in_the_worlds_units(low, high):
    env = Aim(low=low, high=high)
    policy = suffice.control(None, env, steps=2000, episodes=1).policy
    _, action = policy.act((), env.reset(None)[1], jax.random.key(0))
    assert (action[0] - low) / (high - low) == pytest.approx(0.75, abs=0.04)


def test_the_squashed_density_by_hand():
    zero, one = jnp.zeros(1), jnp.ones(1)
    assert squashed_log_density(one, zero, one) == pytest.approx(-0.551377, abs=1e-5)
    assert squashed_log_density(10 * one, 10 * one, one) == pytest.approx(18.613706 - 0.918939, abs=1e-4)


def test_end_to_end_from_pixels(tmp_path):
    first, again = (suffice.control(None, Lamp(), steps=4000, episodes=100) for _ in range(2))
    assert first.rows == again.rows
    assert (first.rows[0].representation, first.final("return")) == ("end-to-end", 1)
    first.save(tmp_path / "policy")
    assert mean_return(Lamp(), suffice.load_policy(tmp_path / "policy"), 100) == 1
    with pytest.raises(SufficeError, match="The policy reads observations of"):
        suffice.collect("pendulum", 10, policy=first.policy)


def test_the_torso_learns_from_the_critics():
    (_, early), (_, late) = learn(SAC(steps=4000), Lamp(), seed=0, checkpoints=2)
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, early.torso, late.torso)))


def test_an_encoder_stays_frozen_and_travels_with_its_policy(catcher_encoder, tmp_path):
    before = jax.tree.map(np.copy, catcher_encoder.params)
    result = suffice.control(catcher_encoder, "catcher-grip", steps=3000, episodes=100)
    result.save(tmp_path / "policy")
    loaded = suffice.load_policy(tmp_path / "policy")
    for encoder in (catcher_encoder, result.policy.encoder, loaded.encoder):
        assert jax.tree.map(lambda w: w.tobytes(), encoder.params) == jax.tree.map(
            lambda w: w.tobytes(), before
        )
    first, second = (
        suffice.collect("catcher-grip", 100, policy=policy) for policy in (result.policy, loaded)
    )
    assert first.fingerprint == second.fingerprint
    with pytest.raises(SufficeError, match="takes 6 discrete actions, but this world has 3"):
        suffice.collect("catcher", 10, policy=loaded)


class Rescaled(Raw):
    gain: float = struct.field(default=1.0)

    @property
    def features(self):
        return suffice.spaces.Observations(shape=(60,))

    def step(self, carry, observation, action, reward, key):
        return carry, self.gain * (observation.ravel() / 255 + 7)


@pytest.mark.parametrize("gain", [1e-4, 1000.0])
def test_the_features_scale_offset_and_constant_columns_do_not_matter(gain):
    assert suffice.control(Rescaled(Lamp().spec, gain), Lamp(), steps=4000, episodes=100).final("return") == 1


class Exploding(Treadmill):
    def step(self, time, action, key):
        time, timestep = super().step(time, action, key)
        return time, timestep._replace(reward=jnp.float32(1e30))


def test_divergence_is_named():
    with pytest.raises(SufficeError, match="'critic loss' is not finite at step 1024 of seed 4"):
        suffice.control(None, Exploding(terminates=True), steps=4000, seed=4)


def test_other_seeds_and_rates_compile_nothing_and_take_effect(caplog, monkeypatch):
    # Or the code that earlier tests compiled could have it all dropped midway.
    monkeypatch.setattr("suffice.process._MOST_MAPS", 60_000)

    def run(**settings):
        return suffice.control(None, Treadmill(terminates=True), steps=400, episodes=100, **settings)

    def weights(result):
        return b"".join(own.tobytes() for own in jax.tree.leaves(result.policy.critics))

    changes = [{}, {"seed": 1}, {"learning_rate": 0.01}, {"discount": 0.5}, {"target_rate": 0.5}]
    run()
    with jax.log_compiles():
        results = [run(**own) for own in changes]
    assert "Compiling" not in caplog.text
    assert len(set(map(weights, results))) == len(changes)
