"""Gymnasium's spaces as ours."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium import Space, spaces

from suffice.errors import SufficeError
from suffice.observations import Conversion, Member, leaves
from suffice.spaces import Actions, Continuous, Discrete

_MOST_COMBINATIONS = 4096


def conversion_of(space: Space[Any]) -> Conversion:
    return Conversion({name: _member(leaf) for name, leaf in leaves(_tree(space)).items()})


def converted(conversion: Conversion, observations: list[Any]) -> np.ndarray:
    members = [leaves(observation) for observation in observations]
    return conversion({name: [own[name] for own in members] for name in conversion.members})


def require_as_declared(conversion: Conversion, observation: Any) -> None:
    for name, values in leaves(observation).items():
        if (
            conversion.members[name].black_and_white == (0, 255)
            and np.max(values) <= 1
            and np.any(values % 1)
        ):
            raise SufficeError(
                "The world declares pixels up to 255 and shows fractions of 1, which would be rounded away. "
                "Correct its observation_space."
            )


def actions_of(space: Space[Any]) -> tuple[Actions, Callable[[np.ndarray], Any]]:
    """Our space, and a function from one of our actions to theirs."""
    if isinstance(space, spaces.Discrete):
        return Discrete(count=int(space.n)), lambda action: int(space.start + action)
    if isinstance(space, spaces.Box):
        if not space.is_bounded():
            raise SufficeError(
                f"The actions, {space}, have no bounds. Give the world a bounded action space."
            )
        low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
        rounded: Any = np.rint if np.issubdtype(space.dtype, np.integer) else np.asarray
        return Continuous(low=low, high=high), (
            lambda action: np.clip(rounded(action.reshape(space.shape)), space.low, space.high).astype(
                space.dtype
            )
        )
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        sizes = _sizes(space)
        if math.prod(sizes) <= _MOST_COMBINATIONS:
            return Discrete(count=math.prod(sizes)), lambda action: (
                np.reshape(np.unravel_index(action, sizes), space.shape) + getattr(space, "start", 0)
            ).astype(space.dtype)
    raise SufficeError(
        f"The actions, {space}, are neither a Discrete, a Box, nor up to {_MOST_COMBINATIONS:,} combinations "
        "of choices. Wrap the world in a gymnasium.ActionWrapper that makes them one."
    )


def class_counts(space: Space[Any]) -> Any:
    """Shaped as one of its values: each entry's number of classes, or 0."""
    return jax.tree.map(
        lambda own: (
            own.n * (own.start == 0) if isinstance(own, spaces.Discrete) else np.zeros(own.shape, int)
        ),
        _tree(space),
    )


def our_action(space: Space[Any], action: Any) -> np.ndarray:
    if isinstance(space, spaces.Box):
        return np.asarray(action, np.float32).ravel()
    counted, sizes = np.ravel(action - getattr(space, "start", 0)), _sizes(space)
    return np.asarray(np.ravel_multi_index(tuple(counted.astype(int)), sizes), np.int32)


def _sizes(space: Any) -> list[int]:
    sizes = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2)
    return np.broadcast_to(sizes, space.shape).ravel().tolist()


def _tree(space: Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _tree(own) for name, own in space.spaces.items()}
    return tuple(map(_tree, space.spaces)) if isinstance(space, spaces.Tuple) else space


def _member(space: Space[Any]) -> Member:
    if isinstance(space, spaces.Discrete):
        return Member((), np.dtype(int), low=int(space.start), classes=int(space.n))
    if isinstance(space, spaces.Box):
        span = float(space.low.min()), float(space.high.max())
        centred = span == (-1, 1) and len(space.shape) > 2
        return Member(space.shape, np.dtype(space.dtype), *span, pixels=span if centred else None)
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return Member(space.shape, np.dtype(space.dtype))
    raise SufficeError(
        f"An observation is a {type(space).__name__}, which has no fixed array of numbers. Leave it out with "
        "gymnasium.wrappers.FilterObservation."
    )
