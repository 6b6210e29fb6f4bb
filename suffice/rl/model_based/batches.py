"""Which transitions each member of an ensemble is fitted to, and scored on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_HELD_OUT_ROWS = 4096


class Resamples(NamedTuple):
    """A bootstrap resample for each member, with as many terminations as the data has, placed first."""

    rows: Array
    """[members, capacity]. Only the first `total` are meant."""
    endings: Array
    total: Array

    @classmethod
    def of(cls, train: Array, terminated: Array, members: int, key: Array) -> Resamples:
        order = jnp.argsort(jnp.where(train, ~terminated, 2))
        whole = cls(order[None], (train & terminated).sum(), train.sum())
        places = whole._places(jnp.arange(len(train)) < whole.endings, (members, len(train)), key)
        return whole._replace(rows=order[places])

    def batches(self, updates: int, batch: int, key: Array) -> tuple[Array, Array]:
        """Rows, [updates, members, batch]; and each slot's weight, which keeps a batch's mean unbiased.

        Terminations fill at least a quarter of a batch. They may be one step in a thousand, and all that
        tells actions apart.
        """
        share, members = self.endings / self.total, len(self.rows)
        slots = jnp.where(self.endings > 0, jnp.maximum(batch // 4, jnp.floor(batch * share)), 0)
        ends = jnp.arange(batch) < slots
        places = self._places(ends, (updates, members, batch), key)
        weights = batch * jnp.where(ends, share / slots, (1 - share) / (batch - slots))
        return self.rows[jnp.arange(members)[None, :, None], places], weights

    def _places(self, ends: Array, shape: tuple[int, ...], key: Array) -> Array:
        """Along the last axis: among the terminations where `ends` holds, and else among the rest."""
        bounds = jnp.where(ends, 0, self.endings), jnp.where(ends, self.endings, self.total)
        return jax.random.randint(key, shape, *(jnp.broadcast_to(own, shape) for own in bounds))


def spread_over(mask: Array) -> Array:
    """A fixed number of rows, evenly spaced over those in the mask."""
    size = min(_HELD_OUT_ROWS, len(mask) // 4 + 1)
    return jnp.flatnonzero(mask, size=len(mask))[((jnp.arange(size) + 0.5) / size * mask.sum()).astype(int)]
