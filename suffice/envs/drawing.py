"""Pictures of small planar worlds, for people. No encoder sees them."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Colour = tuple[int, int, int]
SIDE = 128
WHITE, GREEN, RED, AMBER, NIGHT = (255, 255, 255), (40, 150, 90), (190, 60, 50), (230, 160, 30), (24, 28, 38)


def plane(reach: float) -> Array:
    """[2, side, side]: the x and y of each pixel, out to `reach` each way, with y upward."""
    axis = jnp.linspace(-reach, reach, SIDE)
    return jnp.stack(jnp.meshgrid(axis, -axis))


def disc(points: Array, centre: ArrayLike | tuple[float, float], radius: float) -> Array:
    return jnp.linalg.norm(points - jnp.asarray(centre)[:, None, None], axis=0) < radius


def rod(points: Array, start: Any, reach: Array, radius: float) -> Array:
    """From `start` to `start` + `reach`."""
    offsets, reach = points - jnp.asarray(start)[:, None, None], reach[:, None, None]
    along = jnp.clip((offsets * reach).sum(0, keepdims=True) / (reach**2).sum(), 0, 1)
    return disc(offsets - along * reach, (0, 0), radius)


def painted(*layers: tuple[Array, Colour], background: Array | None = None) -> Array:
    """uint8 [side, side, 3]: each mask in its colour, later ones on top."""
    picture = jnp.array([[NIGHT]]) if background is None else background
    for mask, colour in layers:
        picture = jnp.where(mask[..., None], jnp.array([[colour]]), picture)
    return picture.astype(jnp.uint8)
