import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

from suffice import registry
from suffice.envs import CartPoleSwingUp
from suffice.envs.driver import play_episodes
from suffice.policy import RandomPolicy

CART, POLE, HALF, INERTIA = 10.47198, 5.01859, 0.3, 0.188749
step = jax.jit(lambda state, push: CartPoleSwingUp().step(jnp.array(state), jnp.array([push]), None))


def lagrangian(place, speed):
    """From the geometry alone: the pole's centre is at (x - l sin a, -l cos a)."""
    centre, velocity = jax.jvp(
        lambda q: jnp.array([q[0] - HALF * jnp.sin(q[1]), -HALF * jnp.cos(q[1])]), (place,), (speed,)
    )
    kinetic = CART * speed[0] ** 2 + POLE * velocity @ velocity + INERTIA * speed[1] ** 2
    return kinetic / 2 - POLE * 9.81 * centre[1]


momentum = jax.jit(jax.grad(lagrangian, 1))


@jax.jit
def rates(state, push):
    place, speed = state[:2], state[2:]
    by_place, mass = jax.jacobian(momentum, (0, 1))(place, speed)
    forces = jnp.array([100 * push, 0]) - speed + jax.grad(lagrangian)(place, speed) - by_place @ speed
    return jnp.concatenate([speed, jnp.linalg.solve(mass, forces)])


def test_a_step_follows_the_lagrangian():
    for *state, push in np.random.default_rng(0).uniform(-1, 1, (10, 5)) * [1.5, 3, 4, 8, 3]:
        exact = scipy.integrate.solve_ivp(
            lambda _, own, push: rates(own, push), (0, 0.04), state, args=(push,), rtol=1e-6, atol=1e-7
        )
        np.testing.assert_allclose(step(state, push)[0], exact.y[:, -1], atol=2e-3)


@pytest.mark.parametrize(
    ("state", "reward"), [([0, np.pi], 1), ([0, 0], np.exp(-4)), ([0.6, np.pi], 1 / np.e)]
)
def test_the_reward_at_rest(state, reward):
    assert step([*state, 0.0, 0.0], 0.0)[1].reward == pytest.approx(reward, rel=1e-4)


def test_the_rail_stops_the_cart_and_the_pole_keeps_its_momentum():
    before = jnp.array([2.499, 0, 5, 0])
    after, _ = step(before, 0.0)
    assert after[0] == pytest.approx(2.5, abs=0.01)
    assert after[1] < 0
    np.testing.assert_allclose(
        momentum(after[:2], after[2:])[1], momentum(before[:2], before[2:])[1], rtol=0.1
    )


@pytest.mark.parametrize("name", registry.names("reward"))
def test_a_world_can_be_its_own_model(name):
    world = registry.build("env", name)
    played = play_episodes(world, RandomPolicy(world.spec.actions), jax.random.key(0), np.arange(1))
    now, actions, later = played.observations[0, :-1], played.actions[0], played.observations[0, 1:]
    again = jax.vmap(lambda own, action: world.step(world.state_of(own), action, None)[1])(now, actions)
    np.testing.assert_allclose(again.observation, later, atol=1e-3)
    known = jax.vmap(registry.factory("reward", name))(now, actions, later)
    np.testing.assert_allclose(known, played.rewards[0], atol=1e-4)
