"""Long loops that go on after a kill from where they were, with the same results."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any, Protocol
from zipfile import BadZipFile

import jax
import numpy as np

from suffice import progress, storage
from suffice.process import make_room_to_compile

SECONDS_BETWEEN_SAVES, SECONDS_WORTH_KEEPING, BYTES_A_SECOND = 15, 1, 5e6
"""A large state waits a further second for each 5 MB, so that saving stays a small share of the time."""

_paths: ContextVar[Iterator[Path] | None] = ContextVar("paths", default=None)


class Counted(Protocol):
    """A pytree of arrays and numbers."""

    @property
    def done(self) -> int: ...


@contextmanager
def checkpoints_in(folder: Path) -> Iterator[None]:
    """Loops are numbered as they start, so the block must do the same work each time that it runs."""
    token = _paths.set(folder / f"loop-{number}" for number in count())
    try:
        yield
    finally:
        _paths.reset(token)


def in_stretches[State: Counted, Shown](
    state: State, stops: Sequence[int], advance: Callable[[State, int], State], show: Callable[[State], Shown]
) -> Iterator[Shown]:
    """Yield `show(state)` at each stop. `advance` goes some way toward the stop that it is given.

    Under `checkpoints_in`, a resumed loop first yields all that it had yielded, so callers store nothing.
    """
    make_room_to_compile()
    paths = _paths.get()
    journal = paths and _Journal(next(paths))
    earlier: list[Shown] = []
    if journal:
        state, earlier = journal.restore(state, show)
    yield from earlier
    for stop in stops[len(earlier) :]:
        while state.done < stop:
            state = advance(state, stop)
            if journal:
                journal.offer(state, last=state.done == stops[-1])
        shown = show(state)
        if journal:
            journal.unsaved.append(shown)
        yield shown


class _Journal:
    """One loop's files: its latest state, and each thing that it had shown by then."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.since = folder, time.monotonic()
        self.saved, self.unsaved = 0, list[Any]()

    def restore[State: Counted, Shown](
        self, state: State, show: Callable[[State], Shown]
    ) -> tuple[State, list[Shown]]:
        try:
            saved, latest = _read(self.folder / "state.npz", (0, state))
            earlier = [_read(self.folder / f"{index}.npz", show(state)) for index in range(saved)]
        except FileNotFoundError, BadZipFile, EOFError, ValueError:
            # A checksum finds what a power cut tore. Starting over gives the same result.
            return state, []
        progress.console.print(f"Resuming from the checkpoint at {latest.done:,}.")
        self.saved = saved
        return latest, earlier

    def offer(self, state: Any, last: bool) -> None:
        overdue = time.monotonic() - self.since - (SECONDS_WORTH_KEEPING if last else SECONDS_BETWEEN_SAVES)
        sizes = (getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(state if overdue >= 0 else ()))
        if overdue >= sum(sizes) / BYTES_A_SECOND:
            while self.unsaved:
                _write(self.folder / f"{self.saved}.npz", self.unsaved.pop(0))
                self.saved += 1
            _write(self.folder / "state.npz", (self.saved, state))
            self.since = time.monotonic()


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _write(path: Path, tree: Any) -> None:
    leaves = (jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in jax.tree.leaves(tree))
    with storage.new_file(path, durable=False) as draft, draft.open("wb") as file:
        np.savez(file, *leaves)


def _read(path: Path, example: Any) -> Any:
    def like(leaf: Any, array: Any) -> Any:
        if _is_key(leaf):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        if isinstance(leaf, jax.Array):
            return jax.device_put(array.view(leaf.dtype))
        return array.item() if isinstance(leaf, int | float) else array

    leaves, structure = jax.tree.flatten(example)
    with path.open("rb") as file, np.load(file) as arrays:
        return jax.tree.unflatten(
            structure, [like(*own) for own in zip(leaves, arrays.values(), strict=True)]
        )
