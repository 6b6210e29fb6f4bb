"""Progress on standard error: a bar on a terminal, an occasional line anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 10
print_every_note = False
"""Notes are the points of a training curve, and a log wants them all."""
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Report(Protocol):
    def __call__(self, done: int, note: str = "") -> None: ...


def is_live() -> bool:
    return console.is_terminal or console.is_jupyter


@contextmanager
def track(task: str, total: int) -> Iterator[Report]:
    """Yield a function to call with how much of `total` is done."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    live = is_live()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    handle = bar.add_task(task, total=total, note="")
    last_line = time.monotonic()

    def report(done: int, note: str = "") -> None:
        nonlocal last_line
        bar.update(handle, completed=done, note=note)
        due = (note and print_every_note) or time.monotonic() - last_line > SECONDS_BETWEEN_LINES
        if due and not live:
            last_line = time.monotonic()
            console.print(f"{task} {done}/{total} {note}")

    if live:
        with bar:
            yield report
    else:
        yield report
