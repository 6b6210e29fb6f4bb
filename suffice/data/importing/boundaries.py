"""Where episodes end, and how."""

from dataclasses import dataclass

import numpy as np

from suffice.data.columns import per_row, taken
from suffice.data.importing.order import counter, restore_order
from suffice.data.importing.table import Table
from suffice.data.keys import plain
from suffice.data.reading import Rows, option
from suffice.errors import SufficeError

_ROWS_ARE_STATES = ("is_first", "is_last", "step_type", "step_types")
"""Tools that use these keys store the final observation as a row, and disagree on where its action goes."""


@dataclass(frozen=True)
class Boundaries:
    """Each array has an entry for each row of actions."""

    last: np.ndarray
    """The row ends an episode."""
    terminal: np.ndarray
    """The row ends an episode that terminated."""
    followed: np.ndarray
    """The observation after the row's own is stored, and belongs to its episode."""
    block: np.ndarray
    """How many final observations come before the row's own, in arrays that hold them."""
    rows: Rows


def find_boundaries(table: Table) -> Boundaries:
    restore_order(table)
    observed = len(table.column(table.roles["observations"][0]))
    stated = _stated_ends(table, observed)
    terminated, flagged = _flags(table, stated)
    marked, blank = _marked_ends(table), per_row(np.isnan, table.column(table.roles["actions"][0]))
    known = _block_ends(table) | marked if stated is None else stated
    rows = _convention(table, blank, known | (flagged & (stated is None)), observed)
    if _resets_a_step_late(table, flagged, stated):
        # An ending in a world's last row has no final observation, and the step before it did not end.
        rows, late = "final", ~(_block_ends(table) | _world_ends(table))
        terminated = terminated & late
    else:
        # Where the final observation has a row, the flag may be there or on the step before.
        late = np.roll(known | blank, -1) & ~known & (rows == "final")
    terminated, flagged = _delayed(terminated, late), _delayed(flagged, late)
    last = known | (flagged if stated is None else _with_flags(table, stated, flagged))
    last = _limited(table, last | marked | _gaps(table, last | marked), rows)
    if not (table.roles["terminated"] or table.roles["continues"] or table.roles["truncated"]):
        terminated = terminated & ~_at_the_limit(table, last, rows)
    block_ends = last if table.holds == "everything" else _block_ends(table)
    blocks = int(last.sum()) if table.holds == "everything" else len(table.sizes)

    followed = ~last
    if observed == table.steps + blocks and rows == "steps":
        # What follows an ending in a stream is the next episode's first frame.
        followed |= block_ends & ~(flagged & (table.holds == "stream"))
        table.roles["next_observations"] = []
    else:
        table.require_rows(table.roles["observations"][0], table.steps)
        if table.roles["next_observations"] and rows == "steps":
            last, followed = _by_successors(table, last, terminated, flagged, stated is not None)
        elif stated is None and not marked.any():
            _require_every_end_flagged(table, flagged)
    if table.holds == "everything":
        block = np.cumsum(last) - last
    else:
        block = np.repeat(np.arange(blocks), table.sizes)
    return Boundaries(last, last & terminated, followed, block, rows)


def _at(table: Table, stops: np.ndarray) -> np.ndarray:
    """Marks the row before each stop."""
    last = np.zeros(table.steps, bool)
    last[stops[stops > 0].astype(int) - 1] = last[-1] = True
    return last


def _block_ends(table: Table) -> np.ndarray:
    return _at(table, np.cumsum(table.sizes))


def _world_ends(table: Table) -> np.ndarray:
    world = counter(table, "world")
    return np.zeros(table.steps, bool) if world is None else _changes(world)


def _delayed(flags: np.ndarray, late: np.ndarray) -> np.ndarray:
    return (flags & ~late) | np.roll(flags & late, 1)


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(values[1:] != values[:-1], True)


def _stated_ends(table: Table, observed: int) -> np.ndarray | None:
    """From what delimits whole episodes: blocks, names, lengths or offsets."""
    if table.holds != "everything":
        return _block_ends(table) if table.holds == "episode" else None
    if (episode := counter(table, "episode")) is not None:
        return _changes(episode) | _world_ends(table)
    for role in ("lengths", "offsets"):
        if (values := table.values(role)) is None:
            continue
        if role == "offsets" and len(values) == table.steps and values.max() <= 1:
            return _at(table, np.flatnonzero(values) + 1)
        stops = values.astype(float)
        if role == "lengths":
            stops = np.cumsum(stops - (stops.sum() == observed == table.steps + len(values)))
        edges = np.concatenate([[0], stops, [table.steps]])
        fits = role == "offsets" or edges[-2] == table.steps
        if not (
            fits and (np.diff(edges) >= 0).all() and (edges % 1 == 0).all() and len(values) < table.steps
        ):
            raise SufficeError(
                f"{table.roles[role][0]} does not give the episode lengths of {table.steps:,} rows. "
                f"Correct it, or leave it out with {option(f'{role}=none')}."
            )
        return _at(table, stops)
    return None


def _flags(table: Table, stated: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows flagged as terminations, and as endings of any kind. A flag may be stored once an episode."""
    mask = table.values("mask")
    if mask is not None and not mask.all():
        key = table.roles["mask"][0]
        raise SufficeError(
            f"{key} is 0 in places, which may mean a termination or a row to skip. Give "
            f"{option(f'continues={key}')} for the first; else remove those rows, or give mask=none."
        )

    def per_step(role: str) -> np.ndarray:
        counts = (table.steps,) if stated is None else (table.steps, int(stated.sum()))
        if role == "continues":
            going = table.values(role, *counts, 1)
            flags = None if going is None or len(going) not in counts else going == 0
        else:
            flags = table.flags(role, *counts)
        spread = np.zeros(table.steps, bool)
        if flags is not None:
            spread[slice(None) if len(flags) == table.steps else stated] = flags
        return spread

    terminated, truncated, done, stops = map(per_step, ("terminated", "truncated", "done", "continues"))
    if not table.roles["terminated"]:
        terminated = stops if table.roles["continues"] else done & ~truncated
    return terminated, terminated | truncated | done


def _convention(table: Table, blank: np.ndarray, ends: np.ndarray, observed: int) -> Rows:
    """A blank action in the first or the last row of every episode tells it."""
    if table.reading.rows or observed != table.steps:
        return table.reading.rows or "steps"
    if blank[np.roll(ends, 1)].all():
        return "arrivals"
    # The last episode may have been cut off.
    closed = (blank | np.roll(blank, -1))[ends]
    if closed[0] and closed[:-1].all():
        return "final"
    telling = [key for own in table.roles.values() for key in own if plain(key) in _ROWS_ARE_STATES]
    if telling and not table.roles["next_observations"]:
        raise SufficeError(
            f"With {telling[0]}, tools disagree on which action shares a row with an observation. Give "
            f"{option('rows=arrivals')} if it is the one that led there (Dreamer, V-D4RL), or rows=final if "
            "it is the one taken there (RLDS)."
        )
    return "steps"


def _resets_a_step_late(table: Table, flagged: np.ndarray, stated: np.ndarray | None) -> bool:
    """Gymnasium's vector worlds spend a step of reward 0 on each reset."""
    if table.reading.autoreset or table.reading.rows or stated is not None:
        return table.reading.autoreset == "next_step"
    rewards, after = table.values("rewards", table.steps), np.flatnonzero(flagged & ~_block_ends(table)) + 1
    if rewards is not None and len(after) and not rewards[after].any():
        # Parallel worlds were most likely a vector, so there zeros need not be rare to be suspect.
        parallel = (table.holds == "stream" or table.roles["world"]) and not table.roles["next_observations"]
        if parallel or (rewards[0] and (rewards == 0).mean() ** len(after) < 0.01):
            raise _which_autoreset("Every row after an ending has a reward of 0")
    return False


def _which_autoreset(sign: str) -> SufficeError:
    return SufficeError(
        f"{sign}, so that row may be a reset and not a step. Give {option('autoreset=next_step')} if it "
        "holds the final observation (Gymnasium's vector default), or autoreset=same_step if it starts an "
        "episode."
    )


def _marked_ends(table: Table) -> np.ndarray:
    """From what marks first rows: a flag, a step type, or a count of steps that starts again."""
    marks = [np.zeros(table.steps, bool)]
    if (starts := table.flags("starts", table.steps)) is not None:
        marks.append(np.roll(starts, -1))
    if (kinds := table.values("step_type", table.steps)) is not None:
        marks.append(np.roll(kinds == 0, -1))
    if (step := counter(table, "step")) is not None and (np.diff(step) <= 0).any():
        marks.append(np.append(np.diff(step) <= 0, True))
        stuck = ~_changes(step) & (step > step.min())
        if (episode := counter(table, "episode")) is not None:
            stuck = ~_changes(step) & ~_changes(episode)
        if stuck.any():
            raise SufficeError(
                f"Step {step[stuck][0]:g} comes twice. Remove the repeat, give {option('world=KEY')} for "
                f"parallel worlds, or step=none if {table.roles['step'][0]} does not count steps."
            )
    return np.asarray(np.any(marks, 0))


def _gaps(table: Table, last: np.ndarray) -> np.ndarray:
    """Where a count of steps shows that rows are missing."""
    step = counter(table, "step")
    if step is None or last.all() or (step % 1).any():
        return np.zeros_like(last)
    rise = np.diff(step, append=0)
    gaps = ~last & (rise > 1.5 * np.median(rise[~last]))
    if gaps.any():
        table.notes.append(f"Steps are missing in {gaps.sum():,} places, and episodes were cut there.")
    return np.asarray(gaps)


def _with_flags(table: Table, stated: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """A flag that stays on to the end of its episode, as one of success does, is no boundary."""
    inner = flagged & ~stated & ~np.roll(flagged, -1)
    if inner.any() and not table.reading.inner_flags:
        raise SufficeError(
            f"An end flag is set inside episode {stated[: inner.argmax()].sum():,}. Give "
            f"{option('inner_flags=cut')} if the world was reset there, or inner_flags=ignore if it went on."
        )
    return stated | flagged if table.reading.inner_flags == "cut" else stated


def _limited(table: Table, last: np.ndarray, rows: Rows) -> np.ndarray:
    last = last | _world_ends(table)
    return last | _at_the_limit(table, last, rows)


def _at_the_limit(table: Table, last: np.ndarray, rows: Rows) -> np.ndarray:
    if not isinstance(table.reading.step_limit, int):
        return np.zeros_like(last)
    row = np.arange(table.steps)
    so_far = row + 1 - np.maximum.accumulate(row * np.roll(last, 1))
    return np.asarray(so_far % (table.reading.step_limit + (rows != "steps")) == 0)


def _require_every_end_flagged(table: Table, flagged: np.ndarray) -> None:
    if table.reading.step_limit or table.roles["done"] or table.roles["truncated"]:
        return
    if terminations := table.roles["terminated"] + table.roles["continues"]:
        raise SufficeError(
            f"Only {terminations[0]} marks where episodes end, so those that ran out of time may be merged. "
            f"Give {option('step_limit=N')}, or step_limit=none if every ending is flagged. If it marks the "
            f"row of each final observation, as in OGBench, give "
            f"{option(f'truncated={terminations[0]}', 'rows=final')}."
        )
    if table.holds == "everything":
        raise SufficeError(
            "Nothing marks where episodes end: no flags, episode numbers, lengths or next observations. Name "
            f"a key with {option('episode=KEY')}, done=KEY or lengths=KEY, give step_limit=N if all have N "
            "steps, or first_axis=episodes for [episodes, time] arrays."
        )


def _by_successors(
    table: Table, last: np.ndarray, terminated: np.ndarray, flagged: np.ndarray, stated: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Next observations show the endings that nothing flags, and may themselves be a reset's first frame."""
    chained, fractional = np.ones(table.steps, bool), np.zeros(table.steps, bool)
    for key, later in zip(table.roles["observations"], table.roles["next_observations"], strict=True):
        table.require_rows(later, table.steps)
        now, then = table.column(key), table.column(later)
        if now.shape != then.shape:
            raise SufficeError(
                f"{key} is {list(now.shape)}, but {later} is {list(then.shape)}. Save them alike."
            )
        chained &= per_row(_same, taken(now, np.arange(1, table.steps + 1).clip(max=table.steps - 1)), then)
        if then.dtype.kind == "f":
            fractional[last] |= ~per_row(
                lambda rows: np.floor(rows) == rows, taken(then, np.flatnonzero(last))
            )
    breaks = int((~chained & ~last).sum())
    if 2 * breaks > (~last).sum():
        raise SufficeError(
            f"{table.roles['next_observations'][0]} is mostly not the following row's observation, so the "
            "rows are shuffled or come from parallel worlds, and form no episodes. Save them in order, or "
            f"give {option('world=KEY')}; if they are in order, give next_observations=none."
        )
    if breaks:
        table.notes.append(f"{breaks:,} unflagged endings were found where next observations break off.")

    inner = last & (np.arange(table.steps) < table.steps - 1)
    if table.holds == "stream":
        inner &= ~_block_ends(table)
    # Whole numbers can match by chance, so there it takes every ending of a kind.
    borrowed = inner & chained & fractional
    for kind in (terminated, ~terminated):
        witnesses = inner & kind if (inner & kind).any() else inner
        if witnesses.any() and chained[witnesses].all():
            borrowed |= last & kind & (inner | flagged | stated)
    if borrowed.any():
        rewards = table.values("rewards", table.steps)
        silent = rewards is None or not rewards[np.flatnonzero(borrowed & inner) + 1].any()
        if silent and not stated and not table.reading.autoreset:
            raise _which_autoreset("At endings, the next observation is that of the following row")
        table.notes.append(f"{borrowed.sum():,} final observations were the next episode's first frame.")
    return last | ~chained, ~borrowed


def _same(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    if one.dtype != other.dtype:
        one, other = one.astype(np.float32), other.astype(np.float32)
    return np.asarray((one == other) | ((one != one) & (other != other)))
