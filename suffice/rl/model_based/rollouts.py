"""Running a model of the dynamics forward."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from suffice.spaces import Spec

Propagation = Literal["ts1", "tsinf"]


class Outcome(NamedTuple):
    observation: Array
    """A draw of the next one, if the episode goes on."""
    reward: Array
    """Expected, over whether it does."""
    ending: Array
    """The chance that it does not."""


class Path(NamedTuple):
    """One particle's, [steps, ...]."""

    observations: Array
    rewards: Array
    """Weighted by the chance that the episode lasts to earn them."""
    survival: Array
    """The chance that it is still running after each step."""


class Model(Protocol):
    """A pytree of equally likely accounts of a world, which are numbered from 0 to `elites` - 1."""

    @property
    def spec(self) -> Spec: ...

    @property
    def elites(self) -> int: ...

    def luck(self, key: Array) -> Array:
        """All that is random in one step. Drawing it outside a compiled loop is several times faster."""

    def step(self, member: Array, observation: Array, action: Array, luck: Array) -> Outcome: ...


@jax.tree_util.register_static
@dataclass(frozen=True)
class TrueDynamics:
    """A world as its own model. It needs `state_of(observation)`, so its observations must hide nothing."""

    world: Any
    elites = 1

    @property
    def spec(self) -> Spec:
        return self.world.spec

    def luck(self, key: Array) -> Array:
        return key

    def step(self, member: Array, observation: Array, action: Array, luck: Array) -> Outcome:
        _, after = self.world.step(self.world.state_of(observation), action, luck)
        return Outcome(after.observation, after.reward, jnp.float32(after.terminated))


def assigned(model: Model, propagation: Propagation, particles: int, steps: int, key: Array) -> Array:
    """[particles, steps]: whom each particle follows. TS1 deals the members anew at each step; TS∞, once."""
    deal_key, shuffle_key = jax.random.split(key)
    dealt = jax.random.permutation(deal_key, model.elites)[jnp.arange(particles) % model.elites]
    members = jnp.repeat(dealt[:, None], steps, 1)
    if propagation == "tsinf":
        return members
    return (members + jax.random.randint(shuffle_key, (1, steps), 0, model.elites)) % model.elites


def rollout(
    model: Model, start: Array, choose: Callable[[Array, Array], Array], members: Array, key: Array
) -> Path:
    """Under `choose(step, observation)`, with one of `members` for each step."""

    def step(carry: tuple[Array, Array], now: tuple[Array, Array, Array]) -> tuple[Any, Any]:
        (observation, running), (time, member, luck) = carry, now
        after = model.step(member, observation, choose(time, observation), luck)
        reward = jnp.where(running == 0, 0, running * after.reward)
        path = Path(after.observation, reward, running * (1 - after.ending))
        return (path.observations, path.survival), path

    steps = jnp.arange(len(members)), members, jax.vmap(model.luck)(jax.random.split(key, len(members)))
    return jax.lax.scan(step, (start.astype(jnp.float32), jnp.float32(1)), steps)[1]
