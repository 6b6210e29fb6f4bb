"""What a controller is asked to do: a world, and the criterion that it is judged by."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import seeds
from suffice.encoders.belief import Belief
from suffice.encoders.controllers import Tables
from suffice.encoders.online import EncodedEnv
from suffice.envs import host
from suffice.envs.base import Env
from suffice.envs.driver import play_episodes
from suffice.envs.host import AnyEnv, HostEnv
from suffice.envs.lookup import AWorld, as_env, title_of
from suffice.envs.pomdp.model import POMDP
from suffice.envs.pomdp.world import PartlyObserved
from suffice.errors import SufficeError, unknown
from suffice.policy import Policy, TimeStep
from suffice.rl.controllers import chains
from suffice.rl.controllers.joint import Joint, Situations
from suffice.rl.controllers.observed import average_is_blind, for_discount

Criterion = Literal["average", "discounted"]
_USUAL_DISCOUNT, _NEGLECTED = 0.99, 1e-4
_SETTLING, _WINDOW = 500, 2000
_STEPS, _HOSTED_EPISODES = 2**20, 100


class Value(NamedTuple):
    mean: float
    error: float = 0.0
    """The standard error of a simulated value."""
    exact: bool = True


class _BeliefWorld(EncodedEnv):
    """It pays the reward that the belief expects. That has the same mean, and far less noise."""

    rewards: Any

    def step(self, state: tuple[Any, Any], action: Array, key: Array) -> tuple[tuple[Any, Any], TimeStep]:
        following, timestep = super().step(state, action, key)
        reward = jnp.dot(state[1], jnp.asarray(self.rewards)[:, action], precision="highest")
        return following, timestep._replace(reward=reward, terminated=jnp.array(False))


@dataclass(frozen=True)
class Task:
    world: AnyEnv
    title: str
    discount: float
    """1 for the average reward."""
    belief: Belief | None = None
    """What the controller sees in place of the observation."""

    @classmethod
    def of(cls, env: AWorld, criterion: Criterion | None = None, discount: float | None = None) -> Task:
        """By default the average reward, or the discounted return if episodes end or `discount` is given."""
        world = as_env(env)
        title, model = title_of(env, world), world.model if isinstance(world, PartlyObserved) else None
        if criterion not in (None, "average", "discounted"):
            raise unknown("criterion", str(criterion), ["average", "discounted"])
        episodic = model is None or bool(model.ends.any())
        if isinstance(world, PartlyObserved) and not (criterion or episodic or discount is not None):
            episodic = average_is_blind(world.model) and world.model.discount <= chains.HIGHEST_DISCOUNT
            if episodic and world.continuing and not world.tables().absorbing.any():
                raise SufficeError(f"{title} has no absorbing state to restart from. Leave out continuing.")
        if criterion == "average" or not (criterion or episodic or discount is not None):
            if discount is not None:
                raise SufficeError("The average reward has no discount. Remove it, or change the criterion.")
            if model and episodic:
                raise SufficeError(
                    f"{title} is episodic, so its long-run average reward is that of doing nothing. Make it "
                    "restart at the goal with --continuing, or use --criterion discounted."
                )
            return cls(world, title, 1)
        discount = (model.discount if model else _USUAL_DISCOUNT) if discount is None else discount
        if not 0 <= discount <= chains.HIGHEST_DISCOUNT:
            raise SufficeError(
                f"A discounted return needs a discount from 0 to {chains.HIGHEST_DISCOUNT}, and here it is "
                f"{discount}. Give one with --set discount=0.95, or use --criterion average"
                + " --continuing" * episodic
                + "."
            )
        return cls(world, title, discount)

    @property
    def criterion(self) -> Criterion:
        return "average" if self.discount == 1 else "discounted"

    @property
    def has_model(self) -> bool:
        return isinstance(self.world, PartlyObserved)

    @property
    def has_tables(self) -> bool:
        """Whether the controller sees a POMDP's own observations."""
        return self.has_model and self.belief is None

    @property
    def model(self) -> POMDP:
        assert isinstance(self.world, PartlyObserved)
        return for_discount(self.world.model, self.discount)

    @cached_property
    def situations(self) -> Situations:
        return Situations(self.model)

    def steps_that_count(self, neglected: float) -> int:
        """After this many, only that share of the discounted weight is left."""
        return max(math.ceil(math.log(neglected) / math.log(self.discount)), 1) if self.discount else 1

    def lasting(self, horizon: int) -> AnyEnv:
        """The world as the controller sees it. A POMDP has no time limit of its own, and gets this one."""
        if not isinstance(self.world, PartlyObserved):
            return self.world
        world = self.world.changed(horizon=horizon)
        return _BeliefWorld(world, self.belief, self.model.rewards) if self.belief else world

    def value(self, policy: Policy, seed: int = 0, purpose: str = "evaluation") -> Value:
        """Exact for tables that draw their nodes. Any other policy is simulated."""
        if self.has_tables and isinstance(policy, Tables) and not policy.expected:
            return Value(chains.value(Joint(self.situations, policy), self.discount))
        return self.simulated(policy, seed, purpose)

    def simulated(self, policy: Policy, seed: int = 0, purpose: str = "evaluation") -> Value:
        horizon = _SETTLING + _WINDOW if self.discount == 1 else self.steps_that_count(_NEGLECTED)
        rewards = _rewards(self.lasting(horizon), policy, seeds.key(seed, purpose))
        weights = np.ones(len(rewards))
        if self.discount < 1:
            totals = np.array([own @ self.discount ** np.arange(len(own)) for own in rewards])
        elif self.has_model:
            # With sharp ends, a window would favour some phases of a policy that cycles.
            totals = np.average(np.array(rewards)[:, _SETTLING:], 1, np.hanning(_WINDOW))
        else:
            totals, weights = np.array([(own.sum(), len(own)) for own in rewards]).T
        mean = totals.sum() / weights.sum()
        error = (totals - mean * weights).std(ddof=1) / weights.mean() / len(totals) ** 0.5
        return Value(float(mean), float(error), exact=False)


def _rewards(world: AnyEnv, policy: Policy, key: Array) -> list[np.ndarray]:
    """Of whole episodes."""
    if isinstance(world, HostEnv):
        with closing(host.episodes(world, policy, key, host.LANES, rewards_only=True)) as played:
            return [np.asarray(own.rewards, float) for own in islice(played, _HOSTED_EPISODES)]
    count = int(np.clip(_STEPS // world.spec.horizon, 100, 5000))
    rewards, lengths = jax.device_get(_played(world, policy, key, np.arange(count)))
    return [own[:length] for own, length in zip(rewards.astype(float), lengths, strict=True)]


@jax.jit
def _played(world: Env, policy: Policy, key: Array, numbers: Array) -> tuple[Array, Array]:
    """Returning no observations lets the compiler drop them."""
    played = play_episodes(world, policy, key, numbers)
    return played.rewards, played.length
