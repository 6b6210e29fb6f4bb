"""The grammar of Cassandra's .pomdp format: a preamble, at most one start, then T, O and R statements."""

import math
from difflib import get_close_matches
from itertools import product

import numpy as np

from suffice.envs.pomdp.model import MOST_ENTRIES, numbered
from suffice.envs.pomdp.tokens import NAME, NUMBER, Tokens, is_whole
from suffice.envs.pomdp.writes import ANY, Writes

MOST_NAMES, MOST_PAIRS = 10**6, 2**22
ROUNDING = 1e-5 + 1e-12
"""How far from 1 a distribution may sum."""
_LISTS = ("states", "actions", "observations")
_PREAMBLE = ("discount", "values", *_LISTS)
_HEADS = {*_PREAMBLE, "start", "T", "O", "R"}
_RESERVED = {*_HEADS, "uniform", "identity", "reward", "cost", "include", "exclude", "reset"}


class Statements:
    """What a file says, with nothing expanded. Without `observations:` it is an MDP, and has no O."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.lists: dict[str, dict[str, int]] = {}
        self._preamble()
        seen = ("observations",) * ("observations" in self.lists)
        self.axes = {"T": ("actions", "states", "states"), "R": ("actions", "states", "states", *seen)}
        if seen:
            self.axes["O"] = ("actions", "states", *seen)
        self.tables = {
            head: Writes(tuple(len(self.lists[axis]) for axis in axes)) for head, axes in self.axes.items()
        }
        self.start = self._start()
        self._firsts = np.flatnonzero(self.start).tolist()
        while tokens.next:
            self._statement()

    def _preamble(self) -> None:
        tokens, given = self.tokens, set()
        while tokens.next in _PREAMBLE:
            if (head := self._head()) in given:
                raise tokens.error(f"'{head}:' is given twice.")
            given.add(head)
            if head == "discount":
                self.discount = self._number("a discount from 0 to 1", chance=True)
            elif head == "values":
                if tokens.next not in ("reward", "cost"):
                    raise tokens.unexpected("'reward' or 'cost'")
                self.sign = 1 if tokens.take() == "reward" else -1
            else:
                self.lists[head] = self._list(head)
        for head in _PREAMBLE[:-1]:
            if head not in given:
                raise tokens.unexpected(f"'{head}:' before any start, T, O or R")

    def _head(self) -> str:
        head = self.tokens.take()
        if not self.tokens.accept(":"):
            raise self.tokens.error(f"expected ':' after '{head}', which is reserved and cannot be a name.")
        return head

    def _list(self, kind: str) -> dict[str, int]:
        tokens, names = self.tokens, dict[str, int]()
        count = int(tokens.take()) if is_whole(tokens.next) else None
        while count is None and _is_name(tokens.next):
            if (name := tokens.take()) in names or tokens.next == ":":
                fault = f"is among the {kind} twice" if name in names else "is not a statement of this format"
                raise tokens.error(f"'{name}' {fault}.")
            names[name] = len(names)
        if count == 0:
            raise tokens.error(f"there must be at least 1 of the {kind}.")
        if not (count or names) or self._continues():
            raise tokens.unexpected(
                f"the {kind} as one count, or as names that start with a letter and are not reserved words"
            )
        sizes = {name: len(own) for name, own in self.lists.items()} | {kind: count or len(names)}
        if sizes[kind] > MOST_NAMES or sizes.get("states", 1) * sizes.get("actions", 1) > MOST_PAIRS:
            raise tokens.error(
                f"{sizes[kind]:,} {kind} are too many. The limits are {MOST_NAMES:,} of each, "
                f"and {MOST_PAIRS:,} pairs of a state and an action."
            )
        return names or {name: index for index, name in enumerate(numbered(sizes[kind]))}

    def _start(self) -> np.ndarray:
        tokens, states = self.tokens, len(self.lists["states"])
        if not tokens.accept("start"):
            return np.full(states, 1 / states)
        line, rule = tokens.line, tokens.take() if tokens.next in ("include", "exclude") else ""
        if not tokens.accept(":"):
            raise tokens.unexpected("':' after 'start', which is reserved and cannot be a name")
        if not rule and tokens.accept("uniform"):
            return np.full(states, 1 / states)
        if rule or _is_name(tokens.next):
            listed = [self._index("states")]
            while self._continues():
                listed.append(self._index("states"))
            chosen = (np.isin(np.arange(states), listed) | (ANY in listed)) != (rule == "exclude")
            if not chosen.any():
                raise tokens.error("the start excludes every state.", line)
            return chosen / chosen.sum()
        first, chances = tokens.next, list[float]()
        while not chances or self._continues():
            chances.append(self._number("the start's probabilities, 'uniform' or a state"))
        if len(chances) == 1 and is_whole(first) and int(first) < states:
            return 1.0 * (np.arange(states) == int(first))
        if len(chances) != states:
            raise tokens.error(f"the start has {len(chances):,} numbers for {states:,} states.", line)
        if min(chances) < 0 or abs(sum(chances) - 1) > ROUNDING:
            fault = "has a negative entry" if min(chances) < 0 else f"sums to {sum(chances):.8g}, not 1"
            raise tokens.error(f"the start {fault}.", line)
        return np.array(chances)

    def _statement(self) -> None:
        tokens = self.tokens
        if tokens.next not in self.tables:
            if tokens.next == "O":
                raise tokens.error("O needs 'observations:' in the preamble.", tokens.next_line)
            if tokens.next in _HEADS:
                raise tokens.error(
                    f"'{tokens.next}' is out of place. The order is preamble, one start, then T, O and R.",
                    tokens.next_line,
                )
            raise tokens.unexpected("'T:', 'O:' or 'R:'")
        head, line = self._head(), tokens.line
        axes, table = self.axes[head], self.tables[head]
        indices = [self._index(axes[0])]
        # A colon after the last index is no part of the format, but one well-known writer puts it there.
        while tokens.accept(":") and len(indices) < len(axes):
            indices.append(self._index(axes[len(indices)]))
        shape = table.shape[len(indices) :]
        if len(shape) > 2:
            raise tokens.unexpected("':' and a state after the action of R")
        if shape:
            table.add(indices, 0, line)
        if not (shape and head != "R" and self._shorthand(head, indices, line)):
            self._numbers(head, indices, line)
        if len(table.values) > MOST_ENTRIES:
            raise tokens.error(f"{head} is too large. The limit is {MOST_ENTRIES:,} numbers.", line)

    def _shorthand(self, head: str, indices: list[int], line: int) -> bool:
        table = self.tables[head]
        if self.tokens.accept("uniform"):
            table.add(indices, 1 / table.shape[-1], line)
        elif head == "T" and len(indices) == 1 and self.tokens.accept("identity"):
            for state in range(table.shape[-1]):
                table.add((*indices, state, state), 1, line)
        elif head == "T" and len(indices) == 2 and self.tokens.accept("reset"):
            for state in self._firsts:
                table.add((*indices, state), self.start[state], line)
        else:
            return False
        return True

    def _numbers(self, head: str, indices: list[int], line: int) -> None:
        tokens, table = self.tokens, self.tables[head]
        shape, kind = table.shape[len(indices) :], "number" if head == "R" else "probability"
        wanted = f"a {kind}" + f" (the {head} of line {line} takes {math.prod(shape):,})" * bool(shape)
        for place in product(*map(range, shape)):
            if (value := self._number(wanted, chance=head != "R")) or not shape:
                table.add((*indices, *place), value, tokens.line)
        if NUMBER.fullmatch(tokens.next) or tokens.next in ("+", "-"):
            cause = f"too many numbers: the {head} of line {line} takes {math.prod(shape):,}."
            raise tokens.error(cause, tokens.next_line)

    def _continues(self) -> bool:
        """Whether the next word still belongs to this statement."""
        return bool(self.tokens.next) and self.tokens.next not in _HEADS

    def _index(self, kind: str) -> int:
        tokens, names = self.tokens, self.lists[kind]
        if tokens.next in names:
            return names[tokens.take()]
        if tokens.accept("*"):
            return ANY
        if is_whole(tokens.next):
            if (index := int(tokens.take())) >= len(names):
                raise tokens.error(f"the {kind} are numbered 0 to {len(names) - 1}, so there is no {index}.")
            return index
        if not _is_name(tokens.next):
            raise tokens.unexpected(f"one of the {kind}, or '*'")
        name = tokens.take()
        hint = "".join(f" Did you mean '{own}'?" for own in get_close_matches(name, list(names)[:5000], n=1))
        raise tokens.error(f"'{name}' is not one of the {kind}.{hint}")

    def _number(self, wanted: str, chance: bool = False) -> float:
        tokens = self.tokens
        sign = tokens.take() if tokens.next in ("+", "-") else ""
        if not NUMBER.fullmatch(tokens.next):
            raise tokens.unexpected(wanted)
        value = float(text := sign + tokens.take())
        if math.isinf(value) or (chance and not 0 <= value <= 1 + 1e-12):
            raise tokens.error(f"expected {wanted}, but {text} is out of range.")
        return min(value, 1) if chance else value


def _is_name(word: str) -> bool:
    return word not in _RESERVED and bool(NAME.fullmatch(word))
