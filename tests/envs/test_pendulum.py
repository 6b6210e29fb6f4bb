import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from suffice.envs import Pendulum


@pytest.mark.parametrize("seed", range(4))
def test_matches_gymnasium_step_for_step(seed):
    theirs, ours, key = gymnasium.make("Pendulum-v1"), Pendulum(), jax.random.key(0)
    theirs.reset(seed=seed)
    state, _ = ours.reset(key)
    step, random = jax.jit(ours.step), np.random.default_rng(seed)
    for _ in range(200):
        # The motion is chaotic, so each step starts from their float64 state, and rounding cannot build up.
        angle, velocity = theirs.unwrapped.state
        wrapped = np.arctan2(np.sin(angle), np.cos(angle))
        state = state._replace(angle=jnp.float32(wrapped), velocity=jnp.float32(velocity))
        # Odd seeds pump the swing up to the speed limit; both kinds exceed the torque limit.
        action = np.float32([3 * np.sign(velocity) if seed % 2 else random.uniform(-3, 3)])
        observation, reward, terminated, truncated, _ = theirs.step(action)
        state, timestep = step(state, action, key)
        np.testing.assert_allclose(timestep.observation, observation, atol=1e-5)
        assert timestep.reward == pytest.approx(reward, abs=1e-5)
        assert (timestep.terminated, timestep.truncated) == (terminated, truncated)
    assert truncated


def test_starts_as_gymnasium_does():
    theirs = gymnasium.make("Pendulum-v1")
    expected = np.array([theirs.reset(seed=seed)[0] for seed in range(2000)])
    _, first = jax.vmap(Pendulum().reset)(jax.random.split(jax.random.key(0), 2000))
    shares = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(
        np.quantile(first.observation, shares, 0), np.quantile(expected, shares, 0), atol=0.12
    )
