import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import suffice
from suffice import SufficeError
from suffice.envs import DarkRoom, HeavenHell, LinearGaussian, MountainHike, PendulumMass
from suffice.envs.mountain_hike import terrain
from suffice.policy import RandomPolicy, Rule
from suffice.rl import mean_return


def constant(world, *action):
    return Rule(world.spec.actions, lambda memory, observation, key: (memory, jnp.array(action)))


def test_dark_room_costs_match_an_independent_implementation():
    world = DarkRoom()
    policies = [constant(world, 0.0, 0.0), RandomPolicy(world.spec.actions), world.exploration]
    costs = [-mean_return(world, policy, 6000) for policy in (*policies, *world.yardsticks.values())]
    assert costs == pytest.approx([26.2, 26.5, 28.1, 9.9, 7.8], abs=0.3)


def test_a_bump_is_felt_exactly_at_its_wall():
    data = suffice.collect("dark-room", 3000)
    np.testing.assert_array_equal(data.observations, np.concatenate([data.labels == 1, data.labels == -1], 1))


@pytest.mark.parametrize(
    ("place", "reward"),
    [
        ((-0.85, -0.85), -4.913870),
        ((-0.375, -0.5), -1.276059),
        ((0.0, 0.0), -0.669760),
        ((0.7, 0.5), -0.240572),
        ((1.0, -1.0), -4.499996),
        ((1.01, 0.0), -6),
    ],
)
def test_the_mountains_terrain(place, reward):
    assert terrain(jnp.array(place)) == pytest.approx(reward, abs=1e-5)


def test_the_hikers_motion_and_noise():
    world = MountainHike(noise=0)
    straight = Rule(
        world.spec.actions,
        lambda memory, seen, key: (
            memory,
            (way := jnp.array([0.7, 0.5]) - seen / 10) / jnp.maximum(20 * jnp.hypot(*way), 1),
        ),
    )
    assert mean_return(world, constant(world, 0.0, 0.0), 4000) == pytest.approx(-370.5, abs=4)
    assert mean_return(world, straight, 2000) == pytest.approx(-115.1, abs=1.5)
    data = suffice.collect(MountainHike(noise=0.3), 7500)
    assert (data.observations - 10 * data.labels).std() == pytest.approx(3, rel=0.03)


def test_the_hidden_mass_acts_as_in_gymnasium():
    world, other = PendulumMass(noise=0), gymnasium.make("Pendulum-v1").unwrapped
    state, _ = world.reset(jax.random.key(3))
    other.reset()
    other.state, other.m = np.array(state.rod[:2], float), float(state.mass)
    assert abs(other.m - 1) > 0.05
    for action in np.random.default_rng(0).uniform(-2, 2, (10, 1)).astype("f"):
        state, timestep = jax.jit(world.step)(state, action, jax.random.key(0))
        (_, first, *_), (seen, second, *_) = other.step(action), other.step(action)
        np.testing.assert_allclose(
            [*timestep.observation, timestep.reward], [*seen, first + second], atol=1e-3
        )


def test_only_the_priest_tells_heaven_from_hell():
    world = HeavenHell()
    assert mean_return(world, world.yardsticks["hand-written"], 500) == 1
    assert mean_return(world, constant(world, 1.0, -1.0), 4000) == pytest.approx(0, abs=0.05)
    data = suffice.collect(world, 5000)
    beside = np.hypot(*(data.labels[:, :2] - 1).T) < 0.4
    np.testing.assert_array_equal(
        data.observations[:, 4:], beside[:, None] * np.eye(2)[data.labels[:, 2].astype(int)]
    )
    last = data.first_row + data.lengths
    np.testing.assert_array_equal(data.visible[last, 2], np.logical_or.reduceat(beside, data.first_row))
    assert (data.visible[last, 2] & data.terminated).mean() > 0.3


@pytest.mark.parametrize("name", ["dark-room", "mountain-hike", "pendulum-mass", "heaven-hell"])
def test_exploration_covers_every_label(name):
    assert {own.covered for own in suffice.inspect(suffice.collect(name, 10_000)).coverage.values()} == {1}


@pytest.mark.parametrize(
    "settings", [{"A": [[1, 0], [0, 1]]}, {"Q": [1, 2]}, {"A": [[1, 0], [0]]}, {"A": [[]]}]
)
def test_a_linear_system_must_fit_together(settings):
    with pytest.raises(SufficeError, match="do not fit together"):
        LinearGaussian(**settings)
