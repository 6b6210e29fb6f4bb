"""The observations of a table, as members for a `Conversion`."""

import math
from dataclasses import replace

import numpy as np

from suffice.data.columns import Column, Lazy, extent, side_by_side, width
from suffice.data.importing.pairs import Pairs
from suffice.data.importing.table import Table
from suffice.data.reading import option
from suffice.errors import SufficeError
from suffice.observations import Conversion, Member

_MOST_UNDECLARED_CLASSES = 1024

Shape = list[int] | dict[str, list[int]]


def observations(pairs: Pairs) -> tuple[Lazy, Conversion, Shape]:
    """What networks read, how it is made, and its shape in the source."""
    table = pairs.table
    keys, later = table.roles["observations"], table.roles["next_observations"]
    columns: dict[str, Column] = {}
    for index, key in enumerate(keys):
        columns[key] = pairs.states(table.column(key), table.column(later[index]) if later else None)
    scalars = all(len(own.shape) == 1 and "/" not in key for key, own in columns.items())
    if len(keys) > 1 and (scalars or not table.source.typed):
        columns = {keys[0]: side_by_side(list(columns.values()))}
    group = keys[0].partition("/")[0] + "/"
    names = {key: key.removeprefix(group * all(own.startswith(group) for own in keys)) for key in columns}
    conversion = Conversion({names[key]: _member(table, key, own) for key, own in columns.items()})
    converted = Lazy(
        (len(columns[keys[0]]), *conversion.space.shape),
        np.dtype(conversion.space.dtype),
        lambda rows: conversion({names[key]: own[rows] for key, own in columns.items()}),
    )
    named = len(columns) > 1 or (keys[0] in table.source.spaces and "/" in keys[0])
    return converted, conversion, conversion.shapes if named else conversion.shapes[names[keys[0]]]


def _member(table: Table, key: str, column: Column) -> Member:
    reading, declared = table.reading, table.source.spaces.get(key)
    member = replace(
        declared or Member((), column.dtype),
        shape=column.shape[1:],
        dtype=column.dtype,
        channels=reading.channels,
        pixels=reading.pixel_range,
    )
    alone = len(table.roles["observations"]) == 1
    if not declared and (not member.shape or (alone and width(column) == 1)):
        return _scalar(table, member, column)
    if not member.frame or member.pixels == "none":
        return member
    if column.dtype != np.uint8:
        member = _ranged(key, member, column)
    if not member.black_and_white and len(member.shape) > 2 and column.dtype.kind == "f":
        raise SufficeError(
            f"{key} is shaped like images, {list(member.shape)}, but runs from {member.low:g} to "
            f"{member.high:g}. Give black and white with {option('pixel_range=LOW,HIGH')}, or "
            "pixel_range=none to read plain numbers."
        )
    if member.black_and_white and not member.channel_axis:
        raise SufficeError(
            f"{key} is {list(member.shape)}, with its channels at either end. "
            f"Give {option('channels=first')} or channels=last."
        )
    return member


def _scalar(table: Table, member: Member, column: Column) -> Member:
    """A small count from 0 is a Discrete."""
    seen = extent(column)
    integer = column.dtype.kind in "iu" if table.source.typed else seen.whole.all()
    if integer and seen.low[0] >= 0 and seen.high[0] < _MOST_UNDECLARED_CLASSES:
        return replace(member, low=0, classes=int(seen.high[0]) + 1)
    return member


def _ranged(key: str, member: Member, column: Column) -> Member:
    """Declared bounds hold, as they will in the live world, unless they would round the pixels away."""
    seen = extent(column)
    low, high, whole = float(seen.low.min()), float(seen.high.max()), seen.whole.all()
    if isinstance(member.pixels, tuple):
        black, white = member.pixels
        if max(black - low, high - white) > (white - black) / 255:
            raise SufficeError(f"{key} runs from {low:g} to {high:g}, outside pixel_range. Widen that.")
    fits = member.low <= low and high <= member.high and (whole or high > 1 or member.high <= 1)
    if math.isfinite(member.high - member.low) and fits:
        return member
    return replace(member, low=low, high=max(high, 255) if whole and high > 1 else high)
