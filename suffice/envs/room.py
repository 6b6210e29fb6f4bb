"""A square room whose walls are found by bumping, shared by Dark Room and Heaven and Hell."""

from collections.abc import Set

import jax
import jax.numpy as jnp
from jax import Array

from suffice.envs import drawing
from suffice.spaces import Continuous, Label

STRIDE, NOISE, RADIUS = 0.25, 0.03, 0.4
ACTIONS = Continuous(low=(-1, -1), high=(1, 1))
POSITION = (Label(name="x", span=(-1, 1)), Label(name="y", span=(-1, 1)))


def move(position: Array, action: Array, key: Array) -> tuple[Array, Array]:
    """The next position in [-1, 1]², and whether it met the right, top, left and bottom wall."""
    aim = position + STRIDE * jnp.clip(action, -1, 1) + NOISE * jax.random.normal(key, (2,))
    return jnp.clip(aim, -1, 1), jnp.concatenate([aim > 1, aim < -1]).astype(jnp.float32)


def is_at(position: Array, place: Array | tuple[float, float]) -> Array:
    return ((position - jnp.asarray(place)) ** 2).sum() < RADIUS**2


def picture(position: Array, *places: tuple[Array | tuple[float, float], drawing.Colour]) -> Array:
    points = drawing.plane(1)
    areas = [(drawing.disc(points, place, RADIUS), colour) for place, colour in places]
    return drawing.painted(*areas, (drawing.disc(points, position, 0.07), drawing.WHITE))


def heading(keys: Set[str]) -> Array:
    return jnp.array([("right" in keys) - ("left" in keys), ("up" in keys) - ("down" in keys)], jnp.float32)
