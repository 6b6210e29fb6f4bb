"""Dark Room, after Kayalibay et al. (2021). The paper gives no constants, so these are ours."""

from collections.abc import Set

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice.envs import drawing, room
from suffice.envs.base import HAND_WRITTEN, World
from suffice.policy import HeldActions, Policy, Rule, TimeStep
from suffice.spaces import Observations, Spec

CENTRE = (0.0, 0.0)
_ACROSS, _BACK = 8, 4  # steps from wall to wall, and from a corner to the centre


class DarkRoom(World):
    """Find the centre of a room from an unknown start, seeing only which walls you bump.

    Each step that ends away from the centre pays -1.
    """

    horizon: PositiveInt = 30

    @property
    def spec(self) -> Spec:
        observations = Observations(shape=(4,))
        return Spec(
            observations=observations, actions=room.ACTIONS, labels=room.POSITION, horizon=self.horizon
        )

    @property
    def exploration(self) -> Policy:
        return HeldActions(room.ACTIONS, redraw=0.2)

    @property
    def yardsticks(self) -> dict[str, Policy]:
        """Walls funnel the position, so a clock does well blind. Only beating it shows use of the bumps."""
        return {"blind clock": Rule(room.ACTIONS, _by_clock), HAND_WRITTEN: Rule(room.ACTIONS, _by_corner)}

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        position = jax.random.uniform(key, (2,), minval=-1)
        return position, self.timestep(jnp.zeros(4), 0, position)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, TimeStep]:
        position, bumps = room.move(state, action, key)
        return position, self.timestep(bumps, room.is_at(position, CENTRE) - 1.0, position)

    def picture(self, state: Array) -> Array:
        return room.picture(state, (CENTRE, drawing.GREEN))

    def keyboard(self, keys: Set[str]) -> Array:
        return room.heading(keys)


def _by_clock(time: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    return time + 1, jnp.full(2, jnp.select([time < _ACROSS, time < _ACROSS + _BACK], [1.0, -1.0]))


def _by_corner(time: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    """The same clock, which waits at zero and jumps to the way back on feeling the corner."""
    time = jnp.where(time >= _ACROSS, time, _ACROSS * observation[0] * observation[1])
    return _by_clock(time, observation, key)
