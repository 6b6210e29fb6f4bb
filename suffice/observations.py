"""How outside observations become our one array. Datasets and live worlds share it, so that they agree."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from suffice.errors import SufficeError
from suffice.spaces import Observations

Channels = Literal["first", "last"]
MOST_CLASSES = 2**16
_ROUNDING = 1e-3
_DIMMEST_BYTES = 100
"""Floats that stay below this are depths or features more often than pixels, and rounding would ruin them."""


@dataclass(frozen=True)
class Member:
    """An observation, or one leaf of a Dict or a Tuple."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: float = -math.inf
    high: float = math.inf
    """The extremes over all entries: declared, or else observed."""
    classes: int | None = None
    """Of a Discrete, whose first value is `low` (0 if that is not given)."""
    channels: Channels | None = None
    """Where the shape does not tell."""
    pixels: tuple[float, float] | Literal["none"] | None = None
    """The values of black and white, where the range does not tell; "none" keeps the numbers as they are."""

    @property
    def channel_axis(self) -> Channels | None:
        """The odd one out beside a square, or else the shorter end. None if the ends are alike."""
        if self.channels or len(self.shape) < 3:
            return self.channels or "last"
        first, middle, last = self.shape[-3:]
        if first == last:
            return None
        return "last" if first == middle or (middle != last and last < first) else "first"

    @property
    def channels_last(self) -> tuple[int, ...]:
        if len(self.shape) < 3 or self.channel_axis != "first":
            return self.shape
        return (*self.shape[:-3], *self.shape[-2:], self.shape[-3])

    @property
    def frame(self) -> tuple[int, int, int] | None:
        """[height, width, channels] with any stack folded in, if the shape could be an image's."""
        if not 2 <= len(self.shape) <= 4:
            return None
        grey = len(self.shape) == 2
        height, width = self.shape if grey else self.channels_last[-3:-1]
        # A small grid of floats is more likely a table of features.
        shortest = (8 if grey else 4) * (2 if self.dtype.kind == "f" else 1)
        if min(height, width) < shortest:
            return None
        return height, width, math.prod(self.shape) // (height * width)

    @property
    def black_and_white(self) -> tuple[float, float] | None:
        """None unless this is an image."""
        if self.frame is None or self.pixels == "none":
            return None
        if self.pixels or self.dtype == np.uint8:
            return self.pixels or (0, 255)
        if self.dtype == bool or (self.dtype.kind == "f" and self._within(1)):
            return 0, 1
        bright = self.dtype.kind != "f" or self.high >= _DIMMEST_BYTES
        return (0, 255) if bright and self._within(255) else None

    def _within(self, white: float) -> bool:
        return self.low >= -_ROUNDING and self.high <= white + _ROUNDING


def leaves(tree: Any, name: str = "") -> dict[str, Any]:
    """Nested mappings and tuples by member name: "arm/angle", "0", or "" for a bare observation."""
    if not isinstance(tree, Mapping | tuple):
        return {name: tree}
    branches = tree.items() if isinstance(tree, Mapping) else enumerate(tree)
    prefix = f"{name}/" if name else ""
    return {path: leaf for key, branch in branches for path, leaf in leaves(branch, f"{prefix}{key}").items()}


class Conversion:
    """Call it on a batch of each member, [batch, *shape] by name, for the array that `space` describes.

    Members go in sorted order, a Tuple's by index. Images of one size are joined on their channels. Beside
    anything else they lead one float32 vector, in [0, 1]; images of a smaller size follow as numbers.
    """

    def __init__(self, members: Mapping[str, Member]) -> None:
        self.members = {name: members[name] for name in sorted(members, key=_position)}
        for name, member in self.members.items():
            if (member.classes or 0) > MOST_CLASSES:
                raise SufficeError(
                    f"The observation {name} has {member.classes:,} classes, and one-hot vectors stop at "
                    f"{MOST_CLASSES:,}. Split it into its factors."
                )
        frames = {name: own.frame for name, own in self.members.items() if own.frame and own.black_and_white}
        largest = max((frame[:2] for frame in frames.values()), key=math.prod, default=(0, 0))
        self._images = [name for name, frame in frames.items() if frame[:2] == largest]
        self._others = [name for name in self.members if name not in self._images]
        image = (*largest, sum(frames[name][2] for name in self._images)) if frames else None
        size = sum(member.classes or math.prod(member.shape) for member in self.members.values())
        if image and not self._others:
            self.space = Observations(shape=image, dtype="uint8")
        else:
            self.space = Observations(shape=(size,), image=image)

    @property
    def shapes(self) -> dict[str, list[int]]:
        """Each member's own shape, with images channels last."""
        return {
            name: [] if own.classes else list(own.channels_last if own.black_and_white else own.shape)
            for name, own in self.members.items()
        }

    def __call__(self, batch: Mapping[str, Any]) -> np.ndarray:
        parts = [_numbers(self.members[name], np.asarray(batch[name])) for name in self._others]
        if self._images:
            images = [_pixels(self.members[name], np.asarray(batch[name])) for name in self._images]
            image = np.concatenate(images, -1)
            if not parts:
                return image
            parts.insert(0, _scaled(image))
        return np.concatenate(parts, -1)


def shown(space: Observations, observations: np.ndarray) -> np.ndarray:
    """A batch as a person would look at it: the image alone, where there is one among other numbers."""
    if space.image is None:
        return observations
    return np.rint(255 * observations[:, : math.prod(space.image)]).astype(np.uint8).reshape(-1, *space.image)


def _position(name: str) -> list[tuple[int, str]]:
    return [(int(part) if part.isdecimal() else -1, part) for part in name.split("/")]


def _pixels(member: Member, values: np.ndarray) -> np.ndarray:
    assert member.black_and_white and member.frame
    black, white = member.black_and_white
    if (values.dtype, black, white) != (np.uint8, 0, 255):
        levels = (values.astype(np.float32) - black) * (255 / (white - black))
        values = np.rint(levels).clip(0, 255).astype(np.uint8)
    if member.channel_axis == "first" and values.ndim > 3:
        values = np.moveaxis(values, -3, -1)
    if values.ndim == 5:
        values = np.moveaxis(values, 1, -2)
    return values.reshape(len(values), *member.frame)


def _scaled(image: np.ndarray) -> np.ndarray:
    return image.reshape(len(image), -1) / np.float32(255)


def _numbers(member: Member, values: np.ndarray) -> np.ndarray:
    if member.black_and_white:
        return _scaled(_pixels(member, values))
    flat = values.reshape(len(values), -1)
    if not member.classes:
        return flat.astype(np.float32, copy=False)
    first = int(member.low) if math.isfinite(member.low) else 0
    hot = flat == np.arange(first, first + member.classes)[None]
    if not hot.any(1).all():
        raise SufficeError(
            f"An observation is {flat[~hot.any(1)][0, 0]}, outside its space of {member.classes} classes "
            f"from {first}. Correct the space or the observation."
        )
    return hot.astype(np.float32)
