"""Rows that parallel worlds interleaved, or that were sorted another way, put back into episodes."""

import numpy as np

from suffice.data.importing.table import Table, first_seen
from suffice.data.reading import option
from suffice.errors import SufficeError


def counter(table: Table, role: str) -> np.ndarray | None:
    """The episode, world or step of each row."""
    if table.holds != "everything" or not table.roles[role]:
        return None
    key = table.roles[role][0]
    if getattr(table.reading, role) is None and len(table.column(key)) != table.steps:
        table.roles[role] = []  # A total, such as a number of episodes.
        return None
    values = table.values(role, table.steps)
    assert values is not None
    if role == "step" and np.isnan(values).any():
        # The row of a final observation may have no number. It is known by the count starting again.
        earlier, later = np.append(np.nan, values[:-1]), np.append(values[1:], -np.inf)
        values = np.where(np.isnan(values) & (later <= earlier), earlier + 1, values)
    if np.isnan(values).any():
        raise SufficeError(
            f"{key} is blank or NaN in row {np.isnan(values).argmax():,}. "
            f"Fill it, or leave it out with {option(f'{role}=none')}."
        )
    return values if values.dtype.kind == "f" else values.astype(np.int64)


def restore_order(table: Table) -> None:
    world, episode, step = (counter(table, role) for role in ("world", "episode", "step"))
    world = np.zeros(table.steps, int) if world is None else first_seen(world)
    order = np.argsort(world, kind="stable")
    if episode is not None:
        by_episode = np.lexsort((world if step is None else step, episode, world))
        inside, together = (
            (np.diff(world[own]) == 0) & (np.diff(episode[own]) == 0) for own in (order, by_episode)
        )
        scattered = inside.sum() < together.sum()
        if step is not None and (np.diff(step[by_episode]) > 0)[together].all():
            order = by_episode if scattered or (np.diff(step[order]) < 0)[inside].any() else order
        elif scattered and (step is None or inside.mean() < 0.5):
            raise SufficeError(
                f"The rows of one episode in {table.roles['episode'][0]} are not together, and nothing tells "
                f"their order. Name the column of steps with {option('step=KEY')}, or that of parallel "
                "worlds or runs with world=KEY."
            )
    if (np.diff(order) < 0).any():
        table.order = order
        table.notes.append("Rows were sorted into episodes.")
