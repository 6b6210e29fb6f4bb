"""Continuous Heaven and Hell, after Thrun (1999). Sizes, noise and rewards are ours."""

from collections.abc import Set
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice.envs import drawing, room
from suffice.envs.base import HAND_WRITTEN, World
from suffice.policy import Policy, Rule, TimeStep
from suffice.spaces import Label, Observations, Spec

PRIEST = (1.0, 1.0)
_LEG = 10  # steps that surely cross the room


class HeavenHellState(NamedTuple):
    position: Array
    side: Array  # 0 if heaven is upper left, 1 if lower right
    told: Array

    @property
    def heaven(self) -> Array:
        return jnp.array([1.0, -1.0]) * (2 * self.side - 1)


class HeavenHell(World):
    """From the lower left of a dark room, reach heaven (+1) and not hell (-1). Either ends the episode.

    They lie at the upper left and the lower right, in random order. The observation is the four walls'
    bumps, and two signs that show heaven's side only beside the priest, at the upper right.
    """

    horizon: PositiveInt = 30

    @property
    def spec(self) -> Spec:
        return Spec(
            observations=Observations(shape=(6,)),
            actions=room.ACTIONS,
            labels=(*room.POSITION, Label(name="heaven", classes=2)),
            horizon=self.horizon,
        )

    @property
    def exploration(self) -> Policy:
        """A walk at random seldom passes the priest, so this one staggers from corner to corner."""
        return Rule(room.ACTIONS, _stagger, memory=(0.0, 0.0, 0.0))

    @property
    def yardsticks(self) -> dict[str, Policy]:
        return {HAND_WRITTEN: Rule(room.ACTIONS, _by_priest, memory=(0.0, 0.0))}

    def reset(self, key: Array) -> tuple[HeavenHellState, TimeStep]:
        position_key, side_key = jax.random.split(key)
        position = jax.random.uniform(position_key, (2,), minval=-1, maxval=-0.6)
        state = HeavenHellState(position, jax.random.randint(side_key, (), 0, 2), jnp.array(False))
        return self._arrive(state, jnp.zeros(4))

    def step(self, state: HeavenHellState, action: Array, key: Array) -> tuple[HeavenHellState, TimeStep]:
        position, bumps = room.move(state.position, action, key)
        return self._arrive(state._replace(position=position), bumps)

    def picture(self, state: HeavenHellState) -> Array:
        places = (state.heaven, drawing.GREEN), (-state.heaven, drawing.RED), (PRIEST, drawing.AMBER)
        return room.picture(state.position, *places)

    def keyboard(self, keys: Set[str]) -> Array:
        return room.heading(keys)

    def _arrive(self, state: HeavenHellState, bumps: Array) -> tuple[HeavenHellState, TimeStep]:
        listening = room.is_at(state.position, PRIEST)
        state = state._replace(told=state.told | listening)
        reward = 1.0 * room.is_at(state.position, state.heaven) - room.is_at(state.position, -state.heaven)
        observation = jnp.concatenate([bumps, listening * jax.nn.one_hot(state.side, 2)])
        timestep = self.timestep(observation, reward, (*state.position, state.side))
        return state, timestep._replace(terminated=reward != 0, visible={"heaven": state.told})


def _stagger(memory: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    """Keeps a heading and the time. Each leg is to a random corner; the first is most often the priest's."""
    time, (corner, wobble) = memory[2], jax.random.normal(key, (2, 2))
    heading = jnp.where(time % _LEG == 0, jnp.sign(corner + 1.2 * (time == 0)), memory[:2])
    return jnp.append(heading, time + 1), jnp.clip(heading + 0.7 * wobble, -1, 1)


def _by_priest(signs: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    signs = jnp.maximum(signs, observation[4:])
    return signs, 1 - 2 * signs
