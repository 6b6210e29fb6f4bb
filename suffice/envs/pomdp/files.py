"""From a .pomdp file to its tables."""

import os

import numpy as np
from scipy.sparse import csr_array

from suffice.envs.pomdp.grammar import ROUNDING, Statements
from suffice.envs.pomdp.model import MOST_ENTRIES, POMDP, Moves, Names, require_entries
from suffice.envs.pomdp.tokens import tokens_of


def load_pomdp(path: str | os.PathLike[str]) -> POMDP:
    """Read Cassandra's format. Costs become negative rewards, and an MDP's observation is its state."""
    with tokens_of(path) as tokens:
        said = Statements(tokens)
    states, actions = tuple(said.lists["states"]), tuple(said.lists["actions"])
    transitions = _distributions(said, "T").tocoo()
    row, following = (own.astype(int) for own in transitions.coords)
    if "O" in said.tables:
        emissions = _distributions(said, "O")
    else:
        pairs = np.arange(len(states) * len(actions))
        emissions = csr_array((np.ones(len(pairs)), (pairs, pairs // len(actions))))

    state, action = np.divmod(row, len(actions))
    table, cells = said.tables["R"], [own[:, None] for own in (action, state, following)]
    if "O" in said.tables and table.names(axis=3):
        require_entries(len(row) * table.shape[3], f"{path}, whose rewards depend on the observation,")
        cells.append(np.arange(table.shape[3])[None])
    return POMDP(
        Moves(row, following, transitions.data, said.sign * np.take(table.values, table.latest(cells)) + 0.0),
        emissions,
        said.start,
        said.discount,
        Names(states, actions, tuple(said.lists.get("observations", states))),
        tokens.path.name,
        from_costs=said.sign < 0,
    )


def _distributions(said: Statements, head: str) -> csr_array:
    """T or O, with a row for each state and action."""
    table = said.tables[head]
    actions, states, outcomes = table.shape
    try:
        (action, state, outcome), chance = table.cells(MOST_ENTRIES)
    except OverflowError as error:
        cause = f"{head} is too large. The limit is {MOST_ENTRIES:,} entries that are not zero."
        raise said.tokens.error(cause, error.args[0]) from None
    row = state * actions + action
    sums = np.bincount(row, chance, states * actions)
    if len(bad := np.flatnonzero(abs(sums - 1) > ROUNDING)):
        place = divmod(int(bad[0]), actions)[::-1]
        name = f"'{head}: {list(said.lists['actions'])[place[0]]} : {list(said.lists['states'])[place[1]]}'"
        line = table.lines[table.latest((*place, np.arange(outcomes))).max()]
        fault = f"{name} sums to {sums[bad[0]]:.8g}, not 1" if line else f"the file ends without {name}"
        others = f" ({len(bad) - 1:,} more rows are wrong too)" * (len(bad) > 1)
        hint = " Write more decimals." * bool(abs(sums[bad[0]] - 1) < 0.02)
        raise said.tokens.error(f"{fault}{others}.{hint}", line)
    return csr_array((chance, (row, outcome)), shape=(states * actions, outcomes))
