"""Running cells in single-thread worker processes.

Thread count changes the low bits of a sum, so even one worker is its own process. Workers start from a
module, not from `multiprocessing`, which would run the calling script again.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psutil

from suffice.studies.cells import Cell

_WORKER_BYTES = 1.75 * 2**30
_ENVIRONMENT = {
    **dict.fromkeys(["PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def default_workers() -> int:
    """One for each physical core that this process may use, as far as free memory allows."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    fitting = int(psutil.virtual_memory().available / _WORKER_BYTES)
    return max(min(allowed, psutil.cpu_count(logical=False) or allowed, fitting), 1)


class _Worker:
    def __init__(self, plugins: Sequence[Path]) -> None:
        # -P keeps the current folder, where a file could shadow a library, off the import path.
        self.command = [sys.executable, "-P", "-m", "suffice.studies.worker", *map(str, plugins)]
        self.process = self._start()
        self.latest: Cell | None = None

    def _start(self) -> "subprocess.Popen[str]":
        pipe = subprocess.PIPE
        return subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, text=True, env=os.environ | _ENVIRONMENT
        )

    def run(self, job: dict[str, Any]) -> str:
        if self.process.poll() is not None:
            self.process = self._start()
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(job), file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return str(json.loads(answer))
        return f"The worker died with status {self.process.wait()}. If memory ran out, use fewer --workers."

    def stop(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()


def _choose(waiting: Sequence[Cell], worker: _Worker, crew: Sequence[_Worker]) -> Cell:
    """Seeds share compiled code, so a worker stays with its kind of cell, and then takes one that is free."""

    def kind(cell: Cell | None) -> object:
        return cell and (cell.env, cell.representation)

    taken = [kind(other.latest) for other in crew]
    return min(waiting, key=lambda cell: (kind(cell) != kind(worker.latest), kind(cell) in taken))


def run_cells(
    cells: Sequence[Cell], procedure: dict[str, Any], plugins: Sequence[Path], study: Path, workers: int
) -> Generator[tuple[Cell, str]]:
    """Yield each cell as it ends, with the cause of its failure or an empty string."""
    crew = [_Worker(plugins) for _ in range(min(workers, len(cells)))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in crew:
        idle.put(worker)
    waiting, choosing = list(cells), threading.Lock()

    def run_next() -> tuple[Cell, str]:
        worker = idle.get()
        with choosing:
            cell = worker.latest = _choose(waiting, worker, crew)
            waiting.remove(cell)
        try:
            return cell, worker.run({"cell": asdict(cell), "procedure": procedure, "study": str(study)})
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(workers)
    try:
        for finished in as_completed([threads.submit(run_next) for _ in cells]):
            yield finished.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in crew:
            worker.stop()
        for worker in crew:
            worker.process.wait()
