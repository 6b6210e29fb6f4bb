"""Coloured circles that change the picture and nothing else."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

Motion = Literal["frame", "episode", "drift"]
SMALLEST, LARGEST = 2.0, 6.0
TOP_SPEED = 2.0


class Circles(NamedTuple):
    centre: Array  # [circles, 2]: x and y
    velocity: Array  # [circles, 2]
    radius: Array  # [circles]
    colour: Array  # [circles]: 0xRRGGBB


def scatter(key: Array, count: int, size: int) -> Circles:
    draws = jax.random.uniform(key, (count, 8))
    red, green, blue = (256 * draws[:, 5:]).astype(jnp.int32).T
    return Circles(
        centre=size * draws[:, :2],
        velocity=TOP_SPEED * (2 * draws[:, 2:4] - 1),
        radius=SMALLEST + (LARGEST - SMALLEST) * draws[:, 4],
        colour=red << 16 | green << 8 | blue,
    )


def move(circles: Circles, motion: Motion, key: Array, size: int) -> Circles:
    if motion == "frame":
        return scatter(key, len(circles.radius), size)
    if motion == "episode":
        return circles
    ahead = circles.centre + circles.velocity
    velocity = jnp.where((ahead < 0) | (ahead > size), -circles.velocity, circles.velocity)
    return circles._replace(centre=circles.centre + velocity, velocity=velocity)


def paint(circles: Circles, size: int) -> Array:
    """The circles on black, as 0xRRGGBB [size, size]."""
    index = jnp.arange(size)
    pixels = jnp.zeros((size, size), jnp.int32)
    for (x, y), radius, colour in zip(circles.centre, circles.radius, circles.colour, strict=True):
        inside = ((index - y) ** 2)[:, None] + ((index - x) ** 2)[None, :] <= radius**2
        pixels = jnp.where(inside, colour, pixels)
    return pixels
