"""Standardising columns, so that no result depends on the units or the offset of its inputs."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice.errors import SufficeError
from suffice.spaces import Observations

Scaling = dict[str, Any]
"""`centre` and `gain`, each shaped as one row."""

_VALUES_AT_ONCE = 2**17
"""Few enough to stay in the cache."""


def require_all_finite(values: np.ndarray) -> None:
    # The extremes are NaN or infinite if any value is, and finding them copies nothing.
    if not np.isfinite([values.min(), values.max()]).all():
        raise SufficeError("The observations or features hold NaN or infinite values. Remove or fill them.")


def fit_scaling(values: np.ndarray, rows: np.ndarray) -> Scaling:
    """Zero mean and unit variance over `rows`, read in chunks. A constant column gets the smallest gain."""
    chunks = chunks_of(values, rows)
    require_all_finite(values)
    centre = sum(values[chunk].sum(0, dtype=np.float64) for chunk in chunks) / len(rows)
    spread = np.sqrt(sum(((values[chunk] - centre) ** 2).sum(0) for chunk in chunks) / len(rows))
    return standardising(centre, spread)


def standardising(centre: Any, spread: Any, xp: Any = np) -> Scaling:
    # Variation at the level of float32 rounding is not information.
    varies = spread > 2e-7 * xp.abs(centre)
    gain = 1 / xp.where(varies, spread, xp.where(varies.any(), (spread * varies).max(), 1))
    return {"centre": xp.asarray(centre, np.float32), "gain": xp.asarray(gain, np.float32)}


def scaling_for(space: Observations, values: np.ndarray, rows: np.ndarray) -> Scaling | None:
    """Observations are standardised, except for pixels."""
    if space.is_image:
        return None
    scaling, pixels = fit_scaling(values, rows), math.prod(space.image or [0])
    scaling["centre"][:pixels], scaling["gain"][:pixels] = 0, 1
    return scaling


def chunks_of(values: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, min(-(-len(rows) * values[0].size // _VALUES_AT_ONCE), len(rows)))


def scaled(scaling: Scaling | None, x: Array) -> Array:
    """Standardise rows, with any leading axes. Without a scaling they are unchanged."""
    if scaling is None:
        return x
    return (x - jnp.broadcast_to(scaling["centre"], x.shape)) * jnp.broadcast_to(scaling["gain"], x.shape)
