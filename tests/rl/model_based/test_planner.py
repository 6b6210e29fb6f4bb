import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from suffice import TimeStep
from suffice.envs import World
from suffice.envs.driver import play_episodes
from suffice.rl import Planner, Planning, TrueDynamics, mean_return
from suffice.rl.model_based.rollouts import Outcome, assigned
from suffice.spaces import Continuous, Discrete, Observations, Spec

A, B, Q, R = np.array([[1, 0.2], [0, 1]]), np.array([[0.02], [0.2]]), np.diag([1, 0.1]), 0.1


class Seen(World):
    def state_of(self, observation):
        return observation

    def at(self, state, reward=0.0, terminated=False):
        return state, self.timestep(state, reward, ())._replace(terminated=jnp.asarray(terminated))


class Regulator(Seen):
    """A double integrator with quadratic costs. The best actions stay inside the bounds."""

    @property
    def spec(self):
        return Spec(
            observations=Observations(shape=(2,)), actions=Continuous(low=(-4,), high=(4,)), horizon=40
        )

    def reset(self, key):
        return self.at(jax.random.uniform(key, (2,), minval=-1))

    def step(self, state, action, key):
        return self.at(A @ state + B @ action, -(state @ Q @ state + R * action[0] ** 2))


def test_the_planner_comes_within_5_percent_of_the_lqr_optimum():
    world, cost_to_go = Regulator(), np.zeros((2, 2))
    for _ in range(40):
        gain = B.T @ cost_to_go @ A / (R + B.T @ cost_to_go @ B)
        cost_to_go = Q + A.T @ cost_to_go @ (A - B @ gain)
    played = play_episodes(world, Planner(TrueDynamics(world)), jax.random.key(0), np.arange(50))
    starts = np.asarray(played.observations[:, 0])
    ratio = -played.rewards.sum() / np.einsum("ni,ij,nj", starts, cost_to_go, starts)
    print(f"cost over the optimum: {ratio:.3f}")
    assert 1 <= ratio < 1.05


class Cliff(Seen):
    """All returns are negative. They rise toward an action of 0.5, and past `edge` they are `beyond`."""

    edge: float
    beyond: str

    @property
    def spec(self):
        return Spec(
            observations=Observations(shape=(1,)), actions=Continuous(low=(-1,), high=(1,)), horizon=1
        )

    def reset(self, key):
        return self.at(jnp.zeros(1))

    def step(self, state, action, key):
        return self.at(
            state, jnp.where(action[0] > self.edge, float(self.beyond), -10 - (action[0] - 0.5) ** 2)
        )


@pytest.mark.parametrize(
    ("edge", "beyond", "low", "high"),
    # In the third, nearly all of the first population is NaN; in the last, all of every one.
    [(0.2, "nan", 0.1, 0.2), (0.2, "inf", 0.1, 0.2), (-0.7, "nan", -1, -0.69), (-2, "nan", 0, 0)],
)
def test_a_rollout_that_is_not_finite_never_wins(edge, beyond, low, high):
    world = Cliff(edge=edge, beyond=beyond)
    planner = Planner(TrueDynamics(world), Planning(horizon=1))
    actions = play_episodes(world, planner, jax.random.key(0), np.arange(20)).actions
    assert low <= actions.min() <= actions.max() <= high


class Lock(Seen):
    """Action 0 pays 1 and ends it. Turning the dial 2, 1, 2 pays 10, and a wrong turn starts over."""

    @property
    def spec(self):
        return Spec(observations=Observations(shape=(1,)), actions=Discrete(count=3), horizon=50)

    def reset(self, key):
        return self.at(jnp.zeros(1))

    def step(self, state, action, key):
        turns = jnp.where(action == 2 - state % 2, state + 1, 0)
        return self.at(turns, (action == 0) + 10 * (turns[0] == 3), (action == 0) | (turns[0] == 3))


@pytest.mark.parametrize(("horizon", "earned"), [(1, 1), (3, 10), (20, 10)])
def test_discrete_plans_look_ahead_and_earn_nothing_after_an_ending(horizon, earned):
    """If rewards went on after an ending, twenty times action 0 would seem the best."""
    planner = Planner(TrueDynamics(Lock()), Planning(horizon=horizon, population=256))
    assert mean_return(Lock(), planner, 10) == earned


class Split(struct.PyTreeNode):
    """One member moves up by 1 and the other down. The reward is the squared distance."""

    spec = Cliff(edge=0, beyond="0").spec
    elites = 2

    def luck(self, key):
        return key

    def step(self, member, observation, action, luck):
        after = observation + 2 * member - 1
        return Outcome(after, after[0] ** 2, jnp.float32(0))


@pytest.mark.parametrize(("propagation", "total"), [("tsinf", 1 + 4 + 9 + 16), ("ts1", 1 + 2 + 3 + 4)])
def test_a_particle_keeps_its_member_or_draws_again(propagation, total):
    planner = Planner(Split(), Planning(horizon=4, particles=2, propagation=propagation))
    keys = jax.random.split(jax.random.key(0), 2000)
    scores = jax.vmap(planner.scores, (None, None, 0))(jnp.zeros(1), jnp.zeros((1, 4, 1)), keys)
    assert scores.mean() == pytest.approx(total, rel=0.05)
    members = assigned(Split(), propagation, 6, 4, keys[0])
    assert (members.sum(0) == 3).all()


def test_the_carry_is_the_rest_of_the_plan():
    world = Cliff(edge=1, beyond="0")
    planner = Planner(TrueDynamics(world), Planning(horizon=3, iterations=10))
    (carry, _), action = planner.act(planner.start(), TimeStep.first(jnp.zeros(1)), jax.random.key(0))
    np.testing.assert_allclose([*action, *carry[:, 0]], [0.5, 0.5, 0.5, 0], atol=0.1)
