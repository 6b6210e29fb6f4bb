"""Distributions over what a world shows: Gaussian in continuous columns, and categorical in the rest.

A Gaussian fitted to a column of a few exact values earns any likelihood it likes by narrowing, so such
columns (contact bits, a reward of 0 or 1, an ending) are found in the data and given proper probabilities.
"""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from suffice.scaling import Scaling

Levels = tuple[tuple[float, ...], ...]
"""For each column, the values that it takes; none if it is continuous."""

MOST_LEVELS = 16
NOISE_FLOOR = 0.01
"""The least standard deviation: of a latent, and of an emission as a share of its column's spread."""
_FIRST_ROWS = 1000


def find_levels(values: np.ndarray) -> Levels:
    """From [rows, columns]. The first rows settle most continuous columns."""

    def levels(column: np.ndarray) -> tuple[float, ...]:
        for rows in (column[:_FIRST_ROWS], column):
            if len(distinct := np.unique(rows)) > MOST_LEVELS:
                return ()
        return tuple(distinct.astype(float).tolist())

    return tuple(map(levels, values.T))


def positive(raw: Array) -> Array:
    return NOISE_FLOOR + jax.nn.softplus(raw)


@dataclass(frozen=True)
class Columns:
    """How a network's outputs become a distribution over one row of values."""

    levels: Levels = ()
    pixels: int = 0
    """In place of `levels`: this many continuous columns with one standard deviation between them.

    With one each, a model would call a small object's pixels noise, and never learn it.
    """

    @cached_property
    def continuous(self) -> np.ndarray:
        return np.arange(self.pixels) if self.pixels else np.flatnonzero([not own for own in self.levels])

    @cached_property
    def discrete(self) -> np.ndarray:
        return np.flatnonzero([bool(own) for own in self.levels])

    @cached_property
    def table(self) -> np.ndarray:
        """[discrete columns, most levels], padded with NaN."""
        widest = max([1, *map(len, self.levels)])
        rows = [(*own, *[np.nan] * (widest - len(own))) for own in self.levels if own]
        return np.array(rows, np.float32).reshape(-1, widest)

    @property
    def outputs(self) -> int:
        return self.pixels + 1 if self.pixels else 2 * len(self.continuous) + self.table.size

    def fit_scaling(self, values: Array, real: Array) -> Scaling:
        """From a first batch, [rows, columns] and [rows]."""
        centre, variance = values.mean(0, where=real[:, None]), values.var(0, where=real[:, None])
        variance = jnp.full_like(variance, variance.mean()) if self.pixels else variance
        return {"centre": centre, "gain": jnp.where(variance > (2e-7 * centre) ** 2, variance, 1) ** -0.5}

    def of_continuous(self, values: Array) -> Array:
        return values[self.continuous] if len(self.discrete) else values

    def emission(self, outputs: Array, scaling: Scaling) -> Emission:
        centre, gain = (self.of_continuous(scaling[name]) for name in ("centre", "gain"))
        mean, raw, logits = jnp.split(outputs, [len(centre), self.outputs - self.table.size])
        logits = jnp.where(np.isnan(self.table), -1e9, logits.reshape(self.table.shape))
        return Emission(centre + mean / gain, positive(raw) / gain, jax.nn.log_softmax(logits), self)


class Emission(struct.PyTreeNode):
    """Independent columns, in the data's own units."""

    mean: Array  # [continuous]
    sd: Array  # [continuous]
    log_chances: Array  # [discrete, levels]
    columns: Columns = struct.field(pytree_node=False)

    def log_density(self, values: Array) -> Array:
        """In nats. A value that is none of its column's levels is passed over."""
        chosen = values[self.columns.discrete, None] == self.columns.table
        gaussian = jax.scipy.stats.norm.logpdf(self.columns.of_continuous(values), self.mean, self.sd)
        return gaussian.sum() + jnp.where(chosen, self.log_chances, 0).sum()

    def expected(self) -> Array:
        return self._joined(self.mean, jnp.exp(self.log_chances))

    def sample(self, key: Array) -> Array:
        """Categories are exact draws, with the gradient of their Gumbel-softmax (straight-through)."""
        count = len(self.mean)
        uniform = jax.random.uniform(key, (count + self.log_chances.size,), minval=1e-7, maxval=1 - 1e-7)
        scores = self.log_chances - jnp.log(-jnp.log(uniform[count:].reshape(self.log_chances.shape)))
        return self._joined(self.mean + self.sd * jax.scipy.special.ndtri(uniform[:count]), hardened(scores))

    def _joined(self, continuous: Array, weights: Array) -> Array:
        columns = self.columns
        if not len(columns.discrete):
            return continuous
        both = jnp.concatenate([continuous, (weights * np.nan_to_num(columns.table)).sum(-1)])
        return both[np.argsort(np.concatenate([columns.continuous, columns.discrete]))]


def hardened(scores: Array) -> Array:
    """One-hot at the highest score, with the gradient of the softmax."""
    soft = jax.nn.softmax(scores)
    return jax.nn.one_hot(scores.argmax(-1), scores.shape[-1]) + (soft - jax.lax.stop_gradient(soft))
