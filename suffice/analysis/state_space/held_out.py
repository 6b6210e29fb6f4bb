"""Running a model's figures over test episodes."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from suffice.data.episodes import Episodes
from suffice.data.windows import Window, in_order

_ROWS, _VALUES, _FEWEST = 2**15, 2**22, 8


def scored_episodes(data: Episodes) -> np.ndarray:
    """The first test episodes, up to 32,768 observations, or fewer of wide ones."""
    episodes = np.flatnonzero(data.episodes_in("test"))
    rows = min(_ROWS, _VALUES // data.spec.observations.size)
    return episodes[: max(np.searchsorted(np.cumsum(data.lengths[episodes] + 1), rows), _FEWEST)]


def over_episodes(
    figure: Callable[[Window, Array], Any], data: Episodes, key: Array, history: int = 0
) -> Any:
    """Join a function's arrays, each [batch, ...], over the scored episodes."""
    parts = []
    for index, (window, real) in enumerate(in_order(data, scored_episodes(data), history)):
        parts.append(_first(figure(window, jax.random.fold_in(key, index)), real[:, 0].sum()))
    return jax.tree.map(lambda *own: np.concatenate(own, dtype=np.float64), *parts)


def _first(arrays: Any, count: int) -> Any:
    return jax.tree.map(lambda own: np.asarray(own)[:count], arrays)
