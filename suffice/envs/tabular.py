"""A finite MDP as a world."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from pydantic import InstanceOf, PlainSerializer, PositiveInt

from suffice.envs.base import World
from suffice.envs.mdp import MDP, sampling
from suffice.policy import TimeStep
from suffice.spaces import Discrete, Label, Observations, Spec


class Tabular(World):
    """The labels are the state's factors, and the observation is each one-hot. Nothing terminates."""

    horizon: PositiveInt = 50

    @abstractmethod
    def tables(self) -> MDP: ...

    @cached_property
    def mdp(self) -> MDP:
        return self.tables()

    @property
    def spec(self) -> Spec:
        return Spec(
            observations=Observations(shape=(sum(self.mdp.factors.values()),)),
            actions=Discrete(count=self.mdp.actions),
            labels=tuple(Label(name=name, classes=size) for name, size in self.mdp.factors.items()),
            horizon=self.horizon,
        )

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        start = sampling(self.mdp).states if self.mdp.start is None else self.mdp.start
        return self._at(jax.random.choice(key, self.mdp.states, p=jnp.asarray(start)), 0)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, TimeStep]:
        # Only possible successors enter the compiled code, so its size follows the number of edges.
        transitions = self.mdp.transitions
        successors = np.argsort(transitions == 0, stable=True)[..., : (transitions > 0).sum(-1).max()]
        chances = jnp.asarray(np.take_along_axis(transitions, successors, -1))[state, action]
        following = jax.random.choice(key, jnp.asarray(successors)[state, action], p=chances)
        rewards = jnp.asarray(self.mdp.rewards)
        return self._at(following, rewards[following] if rewards.ndim == 1 else rewards[state, action])

    def _at(self, state: Array, reward: ArrayLike) -> tuple[Array, TimeStep]:
        sizes = tuple(self.mdp.factors.values())
        factors = jnp.unravel_index(state, sizes)
        return state, self.timestep(
            jnp.concatenate(list(map(jax.nn.one_hot, factors, sizes, strict=True))), reward, factors
        )


class Given(Tabular):
    """A user's own tables."""

    given: Annotated[InstanceOf[MDP], PlainSerializer(lambda mdp: mdp.fingerprint)]

    @property
    def spelling(self) -> str:
        return self.given.name

    def tables(self) -> MDP:
        return self.given
