"""Mountain Hike, with the terrain and motion of Igl et al. (2018). The observation noise is ours."""

from collections.abc import Set

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import NonNegativeFloat, PositiveInt

from suffice.envs import drawing, room
from suffice.envs.base import HAND_WRITTEN, World
from suffice.policy import Policy, Rule, TimeStep
from suffice.spaces import Continuous, Observations, Spec

START, START_NOISE, STRIDE, MOTION_NOISE, ZOOM, OUTSIDE = -0.85, 0.1, 0.05, 0.025, 10, -6.0
ACTIONS = Continuous(low=(-STRIDE, -STRIDE), high=(STRIDE, STRIDE))
_RIDGES = (  # height, centre, and standard deviations
    (1.0, (0.5, 0.5), (0.75, 0.1)),
    (0.8, (0.0, 0.2), (0.1, 0.75)),
    (0.55, (-0.375, -0.5), (0.75, 0.1)),
)
_TRAIL = ((-0.7, -0.5), (0.0, -0.45), (0.02, 0.48), (0.7, 0.5))


class MountainHike(World):
    """Walk along three ridges to the summit, seeing ten times your position through noise."""

    noise: NonNegativeFloat = 0.15
    """The standard deviation of the observed position, in a box from -1 to 1."""
    horizon: PositiveInt = 75

    @property
    def spec(self) -> Spec:
        observations = Observations(shape=(2,))
        return Spec(observations=observations, actions=ACTIONS, labels=room.POSITION, horizon=self.horizon)

    @property
    def exploration(self) -> Policy:
        """A walk at random stays near the start or leaves the box, so this one heads for random places."""
        return Rule(ACTIONS, _wander, memory=(0.0, 0.0))

    @property
    def yardsticks(self) -> dict[str, Policy]:
        return {HAND_WRITTEN: Rule(ACTIONS, _follow_trail, memory=(START, START, 0.0))}

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        start, blur = jax.random.normal(key, (2, 2))
        position = START + START_NOISE * start
        return position, self.timestep(ZOOM * (position + self.noise * blur), 0, position)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, TimeStep]:
        slip, blur = jax.random.normal(key, (2, 2))
        position = state + _stride(action) + MOTION_NOISE * slip
        reward = terrain(position) - 0.1 * _length(action)
        return position, self.timestep(ZOOM * (position + self.noise * blur), reward, position)

    def picture(self, state: Array) -> Array:
        points = drawing.plane(1.1)
        height = 1 - jax.vmap(jax.vmap(terrain, 1), 1)(points) / OUTSIDE
        land = height[..., None] * jnp.array([[drawing.GREEN]])
        return drawing.painted((drawing.disc(points, state, 0.05), drawing.WHITE), background=land)

    def keyboard(self, keys: Set[str]) -> Array:
        return STRIDE * room.heading(keys)


def terrain(position: Array) -> Array:
    """-0.5 - 4 (1 - Z)⁴ + (x + y) / 4 inside the box, where Z is the highest ridge there."""
    heights, centres, spreads = map(jnp.array, zip(*_RIDGES, strict=True))
    ridges = heights / 3 * jax.scipy.stats.norm.pdf(position[None], centres, spreads).prod(1)
    inside = -0.5 - 4 * (1 - ridges.max()) ** 4 + position.sum() / 4
    return jnp.where(jnp.abs(position).max() > 1, OUTSIDE, inside)


def _length(vector: Array) -> Array:
    """With a finite gradient at zero."""
    return jnp.sqrt((vector**2).sum() + 1e-20)


def _stride(vector: Array) -> Array:
    return vector * STRIDE / jnp.maximum(_length(vector), STRIDE)


def _wander(aim: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    draws = jax.random.uniform(key, (5,), minval=-1)
    aim = jnp.where((draws[0] > 0.94) | ~aim.any(), 1.2 * draws[1:3] + 0.2, aim)
    return aim, jnp.clip(_stride(aim - observation / ZOOM) + STRIDE * draws[3:], -STRIDE, STRIDE)


def _follow_trail(memory: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    """Keeps a fixed-gain estimate of the position, and the number of the next turn of the trail."""
    position, turn = memory[:2] + 0.2 * (observation / ZOOM - memory[:2]), memory[2]
    way = jnp.array(_TRAIL)[turn.astype(int)] - position
    turn = jnp.minimum(turn + (_length(way) < 2 * STRIDE), len(_TRAIL) - 1)
    return jnp.append(position + _stride(way), turn), _stride(way)
