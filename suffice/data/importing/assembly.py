"""The import from end to end: settle everything, then stream the arrays into our own format."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from suffice import progress
from suffice.data import keys, scratch, stored
from suffice.data.columns import Column, Lazy, chunks, nbytes
from suffice.data.episodes import Episodes
from suffice.data.importing.actions import actions
from suffice.data.importing.boundaries import find_boundaries
from suffice.data.importing.labels import Labelled, labels
from suffice.data.importing.layouts import tabulate
from suffice.data.importing.observed import Shape, observations
from suffice.data.importing.pairs import Pairs, finite_rows
from suffice.data.reading import Reading, option
from suffice.data.sources.base import Source
from suffice.data.summary import Held
from suffice.errors import SufficeError
from suffice.spaces import Spec


def assemble(source: Source, reading: Reading, out: Path | None, force: bool) -> Episodes:
    table = tabulate(source, reading)
    ends = find_boundaries(table)
    for key in table.roles["actions"] + table.roles["rewards"]:
        table.require_rows(key, table.steps)
    for key in table.roles["observations"]:
        table.require_rows(key, len(table.column(table.roles["observations"][0])))
    pairs, spoiled = Pairs(table, ends, np.flatnonzero(ends.followed)).finite()
    if not len(pairs.rows):
        raise SufficeError(
            "It is empty of transitions: no episode has two finite observations in a row. "
            "Check the keys that mark where episodes end."
        )
    rewards = table.values("rewards")
    if rewards is None:
        table.notes.append(f"There are no rewards, so all are 0; name them with {option('rewards=KEY')}.")
    seen, conversion, shape = observations(pairs)
    taken, space = actions(pairs)
    labelled = labels(pairs)
    hidden = {key: int((~finite_rows(table.column(key))).sum()) for key in labelled.keys}
    spoiled |= {key: count for key, count in hidden.items() if count}
    values, size = labelled.values, labelled.values.shape
    arrays: dict[str, Column] = {
        "observations": seen,
        "labels": Lazy(
            size, values.dtype, lambda rows: np.where(np.isnan(own := values[rows]), np.float32(0), own)
        ),
        "visible": Lazy(size, np.dtype(bool), lambda rows: ~np.isnan(values[rows])),
        "actions": taken,
        "rewards": pairs.steps(np.zeros(table.steps) if rewards is None else rewards)[:].astype(np.float32),
        "lengths": pairs.lengths.astype(np.int64),
        "terminated": pairs.terminated,
    }
    horizon = int(pairs.lengths.max())
    spec = Spec(observations=conversion.space, actions=space, labels=labelled.labels, horizon=horizon)
    origin = {
        "name": reading.name or source.name,
        "reading": reading.model_dump(mode="json", exclude_none=True),
        "source": asdict(_held(pairs, rewards, shape, labelled, spoiled)),
    }

    scratch.require_room(sum(map(nbytes, arrays.values())), out)
    with progress.track("importing", len(seen)) as report:

        def pieces(name: str) -> Iterator[np.ndarray]:
            done = 0
            for chunk in chunks(arrays[name]):
                yield chunk
                if name == "observations":
                    report(done := done + len(chunk))

        if out is None:
            return Episodes(spec, **{name: scratch.spool(pieces(name)) for name in arrays}, origin=origin)
        with stored.writing(out, force) as (append, describe):
            for name in arrays:
                for chunk in pieces(name):
                    append(name, chunk)
            describe(spec, origin)
    return stored.load(out)


def _held(
    pairs: Pairs, rewards: np.ndarray | None, shape: Shape, labelled: Labelled, spoiled: dict[str, int]
) -> Held:
    table, ends = pairs.table, pairs.ends
    is_step = {"steps": np.ones_like(ends.last), "final": ~ends.last, "arrivals": ~np.roll(ends.last, 1)}[
        ends.rows
    ]
    episodes = int(ends.last.sum()) + int((table.sizes == 0).sum())
    earned = None if rewards is None else rewards[is_step & np.isfinite(rewards)].sum(dtype=np.float64)
    read = {role: own for role, own in (table.roles | {"labels": labelled.keys}).items() if own}
    used = {key for own in read.values() for key in own} | {
        *keys.successors(labelled.keys, table.keys).values()
    }
    return Held(
        episodes=episodes,
        terminated=int(ends.terminal.sum()),
        mean_return=None if earned is None else float(earned) / episodes,
        observation_shape=shape,
        dropped={
            "pairs": int(is_step.sum()) - len(pairs.rows),
            "terminations": int(ends.terminal.sum() - pairs.terminated.sum()),
            "episodes": episodes
            - len(np.unique((np.cumsum(ends.last) - ends.last)[pairs.rows[pairs.closing]])),
        },
        non_finite=spoiled,
        lossy_images=table.lossy,
        keys=read,
        unused=[key for key in table.keys if key not in used],
        notes=table.notes,
    )
