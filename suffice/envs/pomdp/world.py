"""A finite POMDP as a world."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import InstanceOf, PlainSerializer, PositiveInt

from suffice import registry
from suffice.envs.base import World
from suffice.envs.pomdp.model import POMDP
from suffice.policy import TimeStep
from suffice.spaces import Discrete, Label, Observations, Spec


class PartlyObserved(World):
    """The label is the hidden state. The observation is one-hot, and all zeros before the first action.

    An episode terminates in an absorbing state where no action pays or costs, unless it is `continuing`.
    """

    horizon: PositiveInt = 100
    continuing: bool = False
    penalties: bool = True
    """Without them, a negative reward becomes 0."""

    @abstractmethod
    def tables(self) -> POMDP: ...

    @cached_property
    def model(self) -> POMDP:
        model = self.tables().continuing() if self.continuing else self.tables()
        return model if self.penalties else model.without_penalties()

    @property
    def spec(self) -> Spec:
        return Spec(
            observations=Observations(shape=(self.model.observations,)),
            actions=Discrete(count=self.model.actions),
            labels=(Label(name="state", classes=self.model.states),),
            horizon=self.horizon,
        )

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        firsts = np.flatnonzero(self.model.start)
        drawn = _draw(np.array([0, len(firsts)]), self.model.start[firsts], 0, jax.random.uniform(key))
        state = jnp.asarray(firsts)[drawn]
        return state, self.timestep(jnp.zeros(self.model.observations), 0, [state])

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, TimeStep]:
        model, (first, second) = self.model, jax.random.uniform(key, (2,))
        moves, emissions = model.moves, model.emissions
        edges = np.searchsorted(moves.row, np.arange(model.states * model.actions + 1))
        move = _draw(edges, moves.chance, state * model.actions + action, first)
        state = jnp.asarray(moves.following)[move]
        emitted = _draw(emissions.indptr, emissions.data, state * model.actions + action, second)
        seen = jnp.asarray(emissions.indices)[emitted]
        reward = jnp.asarray(moves.reward)[move, seen % moves.reward.shape[1]]
        timestep = self.timestep(jax.nn.one_hot(seen, model.observations), reward, [state])
        return state, timestep._replace(terminated=jnp.asarray(model.ends & ~model.rewards.any(1))[state])


class GivenPOMDP(PartlyObserved):
    """A user's own tables."""

    given: Annotated[InstanceOf[POMDP], PlainSerializer(lambda model: model.fingerprint)]

    @property
    def spelling(self) -> str:
        return registry.call(self.given.name, self.model_dump(exclude={"given"}, exclude_defaults=True))

    def tables(self) -> POMDP:
        return self.given


def _draw(edges: np.ndarray, chances: np.ndarray, row: Array | int, uniform: Array) -> Array:
    """An entry of a sparse row, by bisection. Row i holds the `chances` from edges[i] up to edges[i + 1]."""
    lengths, total = np.diff(edges), np.append(0, np.cumsum(chances))
    before, within = (np.repeat(own, lengths) for own in (total[edges[:-1]], np.diff(total[edges])))
    reached = jnp.asarray((total[1:] - before) / within)
    low, high = jnp.asarray(edges[:-1])[row], jnp.asarray(edges[1:] - 1)[row]
    for _ in range(int(lengths.max() - 1).bit_length()):
        middle = (low + high) // 2
        beyond = uniform >= reached[middle]
        low, high = jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)
    return low
