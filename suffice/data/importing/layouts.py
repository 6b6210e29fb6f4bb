"""Telling flat, grouped and padded layouts apart, and cutting each into blocks."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from suffice.data import keys
from suffice.data.columns import Column, Lazy, held, joined, per_row, side_by_side, taken, width
from suffice.data.importing.table import Table, readable
from suffice.data.reading import Reading, option
from suffice.data.sources.base import DEEPEST, Arrays, Source, Unreadable
from suffice.errors import SufficeError

_FLAGS = ("terminated", "truncated", "done")
_FEWEST_UNFILLED = 8


def tabulate(source: Source, reading: Reading) -> Table:
    if not source.arrays:
        raise SufficeError("It is empty: there are no arrays, and so no episodes.")
    blocks = _grouped(source, reading)
    # A declared member is observed now, even if it is named like next_piece.
    declared = reading.observations is None and any(key.startswith("observations/") for key in source.spaces)
    chosen = reading.changed(observations="observations/*", next_observations="none") if declared else reading
    roles = keys.assign(list(dict.fromkeys(key for block in blocks.values() for key in block)), chosen)
    if "" not in blocks:
        return Table(source, reading, blocks, roles | {"lengths": [], "offsets": []}, "episode")
    if reading.first_axis or _is_padded(blocks[""], roles):
        return _unpadded(source, reading, blocks[""], roles)
    return _filled(Table(source, reading, blocks, roles, "everything"))


def _filled(table: Table) -> Table:
    """Without the rows of zeros that end a buffer which was saved before it was full."""
    seen = [table.column(key) for key in table.roles["observations"]]
    others = [table.column(key) for role in ("actions", "rewards", *_FLAGS) for key in table.roles[role]]
    columns, last = seen + others, slice(max(table.steps - _FEWEST_UNFILLED, 0), table.steps)
    if sum(map(width, seen)) < 2 or any(len(own) != table.steps or own[last].any() for own in columns):
        return table
    rows = np.flatnonzero(~np.all([per_row(np.logical_not, own) for own in columns], 0))
    if not len(rows):
        return table
    kept = np.arange(rows[-1] + 1)
    arrays = {
        key: own if isinstance(own, Unreadable) or own.shape[:1] != (table.steps,) else taken(own, kept)
        for key, own in table.groups[""].items()
    }
    note = f"The last {table.steps - len(kept):,} rows are all zeros, and were left out as unfilled."
    return Table(table.source, table.reading, {"": arrays}, table.roles, "everything", [note])


def _grouped(source: Source, reading: Reading) -> dict[str, Arrays]:
    """The groups that hold actions, in numeric order. A flat layout is one group with no name."""
    paths = {key: key.split("/") for key in source.arrays}
    numbered = {key: match for key in paths if (match := re.fullmatch(r"([^/]+)_(\d+)", key))}
    stems = {match[1] for match in numbered.values()}
    if source.typed and keys.find("rewards", stems, reading) and not keys.find("rewards", paths, reading):
        # With rewards_0 and rewards_1, the numbers count episodes and not columns.
        paths = {key: [match[2], match[1]] for key, match in numbered.items()}
    for depth in range(DEEPEST):
        groups: dict[str, Arrays] = defaultdict(dict)
        for key, path in paths.items():
            if len(path) > depth:
                groups["/".join(path[:depth])]["/".join(path[depth:])] = source.arrays[key]
        inner = dict.fromkeys(key for group in groups.values() for key in group)
        actions, seen = (keys.find(role, inner, reading) for role in ("actions", "observations"))
        if actions and seen:
            marks = {*actions, *seen}
            names = sorted((name for name in groups if marks & groups[name].keys()), key=keys.natural)
            if len(names) == 1 and not names[0][-1:].isdigit():
                return {"": {key: array for group in groups.values() for key, array in group.items()}}
            return {name: groups[name] for name in names}
    return {"": source.arrays}


def _is_padded(arrays: Arrays, roles: keys.Roles) -> bool:
    """Whether what is one number a step has a second axis, or there is a length for each row of actions."""
    shapes = {
        role: readable(own[0], arrays[own[0]]).shape
        for role, own in roles.items()
        if own and role != "labels"
    }
    actions = shapes["actions"]
    if len(actions) < 2 or actions[1] < 2:
        return False
    scalars = [shapes[role] for role in ("rewards", "mask", *_FLAGS) if role in shapes]
    if scalars:
        return any(shape[:2] == actions[:2] for shape in scalars)
    return shapes.get("lengths", ())[:1] == actions[:1] or _has_a_step_more(shapes["observations"], actions)


def _has_a_step_more(observations: tuple[int, ...], actions: tuple[int, ...]) -> bool:
    return len(observations) > 2 and len(actions) > 2 and observations[:2] == (actions[0], actions[1] + 1)


def _unpadded(source: Source, reading: Reading, arrays: Arrays, roles: keys.Roles) -> Table:
    time_first, key = reading.first_axis == "time", roles["actions"][0]
    shape = readable(key, arrays[key]).shape
    if len(shape) < 2:
        raise SufficeError(f"first_axis is for arrays with two leading axes, and {key} is {list(shape)}.")
    count, steps = shape[1::-1] if time_first else shape[:2]
    if not count * steps:
        raise SufficeError(f"It is empty: {key} is {list(shape)}, so there is no episode.")
    needed = {key for own in roles.values() for key in own}
    arrays = {
        key: held(own) if key in needed and isinstance(own, Lazy) else own for key, own in arrays.items()
    }

    def cut(key: str, lengths: np.ndarray) -> Column | Unreadable:
        array = arrays[key]
        if isinstance(array, Unreadable):
            return array
        if array.shape in ((count,), (count, 1)) and steps > 1:
            return array
        for surplus in (0, 1):
            if array.shape[:2] == ((steps + surplus, count) if time_first else (count, steps + surplus)):
                return _end_to_end(array, lengths + surplus, time_first)
        return Unreadable(
            f"is {list(array.shape)}, whose lengths do not fit actions of {list(shape)}. "
            f"If time is the first axis, give {option('first_axis=time')}"
        )

    def table(lengths: np.ndarray, streams: bool) -> Table:
        groups = {"": {key: cut(key, lengths) for key in arrays}}
        return Table(
            source, reading, groups, dict(roles), "stream" if streams else "episode", lengths=lengths
        )

    whole = table(np.full(count, steps), True)
    lengths = _stated_lengths(whole, count, steps)
    roles = roles | {"lengths": [], "mask": []}
    if lengths is None and reading.first_axis in ("worlds", "time"):
        return whole
    return table(_evident_lengths(whole, count, steps) if lengths is None else lengths, False)


def _stated_lengths(whole: Table, count: int, steps: int) -> np.ndarray | None:
    lengths = whole.values("lengths", count)
    if lengths is not None:
        if (odd := ~np.isin(lengths, np.arange(steps + 1))).any():
            raise SufficeError(
                f"{whole.roles['lengths'][0]} gives a length of {lengths[odd][0]}, but there is room for "
                f"{steps} actions an episode. Lengths count actions."
            )
        return lengths.astype(int)
    mask = whole.flags("mask", count * steps, count * (steps + 1))
    if mask is None:
        return None
    mask = mask.reshape(count, -1)
    if (mask[:, 1:] > mask[:, :-1]).any():
        raise SufficeError(
            f"{whole.roles['mask'][0]} is not 1 for an episode's steps and 0 for the padding after. Give "
            f"{option('continues=KEY')} if it is 0 at terminations, or leave it out with mask=none."
        )
    return np.maximum(mask.sum(1) - (mask.shape[1] - steps), 0)


def _evident_lengths(whole: Table, count: int, steps: int) -> np.ndarray:
    """Up to the first end flag, or else up to the observations that are all zero or NaN."""
    ends = np.zeros((count, steps), bool)
    for role in _FLAGS:
        flags = whole.flags(role, count * steps, count)
        if flags is not None and len(flags) > count:
            ends |= flags.reshape(count, steps)
    seen = side_by_side([whole.column(key) for key in whole.roles["observations"]])
    whole.require_rows(whole.roles["observations"][0], count * steps, count * (steps + 1))
    blank = per_row(lambda rows: (rows == 0) | (rows != rows), seen).reshape(count, -1)
    repeated = per_row(np.equal, seen, taken(seen, np.arange(len(seen)).clip(1) - 1)).reshape(count, -1)
    time, flagged, surplus = np.arange(blank.shape[1]), ends.sum(1) > 0, blank.shape[1] - steps
    lengths = np.where(flagged, ends.argmax(1) + 1, ((time + 1) * ~blank).max(1) - surplus).clip(0)
    goes_on = (flagged[:, None] & (time >= lengths[:, None] + surplus) & ~blank & ~repeated).any()
    # A lone 0 is as likely a state as padding.
    doubtful = width(seen) == 1 and (lengths < steps)[~flagged].any()
    if (goes_on or doubtful) and not whole.reading.first_axis:
        raise SufficeError(
            "No lengths tell where episodes end, and what follows an ending may not be padding. Give "
            f"{option('first_axis=episodes')} for padded [episodes, time] arrays, or first_axis=worlds for "
            "[worlds, time] and first_axis=time for [time, worlds] where worlds reset and go on."
        )
    return lengths


def _end_to_end(array: Column, counts: np.ndarray, time_first: bool) -> Lazy:
    """The first rows of each episode or world in an array of several."""
    starts, shape = np.cumsum(counts) - counts, array.shape[2:]

    def pick(block: Any, time: Any) -> np.ndarray:
        return array[time, block] if time_first else array[block, time]

    def gathered(index: slice) -> np.ndarray:
        rows = np.arange(*index.indices(counts.sum()))
        blocks = starts.searchsorted(rows, "right") - 1
        return pick(blocks, rows - starts[blocks])

    if isinstance(array, np.ndarray):
        return Lazy((int(counts.sum()), *shape), array.dtype, gathered)
    # A file can only be read in slices.
    return joined(
        [Lazy((own, *shape), array.dtype, partial(pick, at)) for at, own in enumerate(counts.tolist())]
    )
