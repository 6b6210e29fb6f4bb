"""Named values from an outside world, as labels: one for each column of each."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from suffice.errors import SufficeError, unknown
from suffice.observations import leaves
from suffice.spaces import Label

_MOST = 4096


def columns(values: Mapping[str, Any], xp: Any = np) -> Iterator[tuple[str, Any]]:
    """`qpos[0]`, as the importer names them. A value of None is left out."""
    for name, value in values.items():
        # A world may keep its state as an array at one step, and as a tuple of numbers at the next.
        if isinstance(value, Mapping) or (isinstance(value, tuple) and any(map(_is_nested, value))):
            yield from columns(leaves(value, name), xp)
        elif value is not None:
            flat = xp.ravel(xp.asarray(value))
            yield from (
                (f"{name}[{index}]" if len(flat) > 1 else name, own) for index, own in enumerate(flat)
            )


def labels_in(examples: list[Any], classes: Mapping[str, int]) -> tuple[Label, ...]:
    """Booleans are categories, and so is whatever `classes` names."""
    if not all(isinstance(own, Mapping) for own in examples):
        raise SufficeError('A label function must return a dict, such as {"angle": 0.3}.')
    found = {name: value for own in examples for name, value in columns(own)}
    for name, value in found.items():
        if value.dtype.kind not in "biuf":
            raise SufficeError(
                f"The label {name} is {value!r}, and labels are numbers. Leave it out, or number it."
            )
    if len(found) > _MOST:
        raise SufficeError(f"There are {len(found):,} labels, and the limit is {_MOST:,}. Choose fewer.")
    for name in classes.keys() - found.keys():
        raise unknown("label", name, found)
    return tuple(
        Label(name=name, classes=classes.get(name, 2 if own.dtype == bool else None))
        for name, own in found.items()
    )


def _is_nested(value: Any) -> bool:
    return isinstance(value, Mapping) or np.ndim(value) > 0
