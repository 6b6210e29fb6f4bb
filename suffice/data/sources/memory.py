"""Arrays in memory: a mapping of them, or a list with a mapping for each episode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from suffice.data.sources.base import DEEPEST, Arrays, Unreadable
from suffice.errors import SufficeError

_UNEVEN = Unreadable("has rows of different lengths. Pass a list with a mapping of arrays for each episode")


def arrays(given: Any) -> Arrays:
    if isinstance(given, Sequence) and all(hasattr(episode, "items") for episode in given):
        return _flattened(dict(enumerate(given)), ())
    if not hasattr(given, "items"):
        raise SufficeError(
            "Expected a path, a mapping of arrays or a list with a mapping for each episode, "
            f"but got a {type(given).__name__}."
        )
    found = _flattened(given, ())
    uneven = [key for key, array in found.items() if array is _UNEVEN and key in given]
    if uneven and len({len(value) if isinstance(value, list) else None for _, value in given.items()}) == 1:
        return arrays([{key: given[key][index] for key in given} for index in range(len(given[uneven[0]]))])
    return found


def _flattened(value: Any, path: tuple[str, ...]) -> Arrays:
    if len(path) > DEEPEST:
        raise SufficeError(f"{path[0]} is nested more than {DEEPEST} deep. Flatten it.")
    if isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value):
        # Infos, whose keys may come and go.
        names = dict.fromkeys(name for row in value for name in row)
        value = {name: [row.get(name, np.nan) for row in value] for name in names}
    if hasattr(value, "items") and not hasattr(value, "dtype"):
        branches = (_flattened(branch, (*path, str(name))) for name, branch in value.items())
        return {key: array for branch in branches for key, array in branch.items()}
    try:
        return {"/".join(path): np.asarray(value)}
    except ValueError:
        return {"/".join(path): _UNEVEN}
