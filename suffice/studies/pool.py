"""The local executor: single-thread worker processes, one for each core, or a few for each GPU.

Workers start from a module, not from `multiprocessing`, which would run the calling script again.
"""

import json
import os
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import jax
import psutil

from suffice import progress
from suffice.process import cores
from suffice.studies.attempting import SINGLE_THREAD, Run, with_log
from suffice.studies.stages import Folder, Stage

_WORKER_BYTES, _WORKERS_A_GPU, _SECONDS_OF_SILENCE = 1.75 * 2**30, 4, 30
_WINDOW = 64
"""Stages go in batches of about this many, so that the first comparisons of a long study finish early."""


def gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    count = jax.local_device_count() if jax.default_backend() == "gpu" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def default_workers() -> int:
    """One for each physical core, as far as free memory allows. A small cell leaves most of a GPU idle."""
    fitting = int(psutil.virtual_memory().available / _WORKER_BYTES)
    sharing = _WORKERS_A_GPU * len(gpus())
    return max(min(cores(), psutil.cpu_count(logical=False) or cores(), sharing or cores(), fitting), 1)


class _Worker:
    def __init__(self, gpu: str) -> None:
        self.environment = dict(os.environ) | SINGLE_THREAD | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
        self._start()

    def _start(self) -> None:
        # -P keeps the current folder, where a file could shadow a library, off the import path.
        command, pipe = [sys.executable, "-P", "-m", "suffice.studies.worker"], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=self.environment)
        self.families: set[str] = set()

    def send(self, run: Run, stage: Stage) -> None:
        if self.process.poll() is not None:
            self._start()
        self.families.add(stage.family)
        assert self.process.stdin
        with suppress(BrokenPipeError):
            print(json.dumps([run, stage]), file=self.process.stdin, flush=True)

    def answer(self, stage: Stage) -> str:
        assert self.process.stdout
        if answer := self.process.stdout.readline():
            return str(json.loads(answer))
        died = f"The worker died with status {self.process.wait()}. If memory ran out, use fewer --workers."
        return with_log(died, stage.name)

    def stop(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()


def run_locally(run: Run, stages: Sequence[Stage], workers: int) -> Generator[tuple[Stage, str]]:
    """Yield each stage as it ends, with the cause of its failure or an empty string."""
    places, devices = {stage.name: place for place, stage in enumerate(stages)}, gpus() or [""]
    order = TopologicalSorter({own.name: places.keys() & own.needs.values() for own in stages})
    order.prepare()
    crew = [_Worker(devices[index % len(devices)]) for index in range(min(workers, len(stages)))]
    idle, ready = crew[::-1], list[Stage]()
    busy: dict[Future[str], tuple[_Worker, Stage]] = {}

    def priority(worker: _Worker, stage: Stage) -> tuple[int, ...]:
        """Long chains first, so that none is left for the end; then code that this worker has compiled."""
        place, known = places[stage.name], stage.family in worker.families
        taken = not known and any(stage.family in other.families for other in crew)
        return place // (_WINDOW * len(crew)), taken, stage.depth, not known, place

    with ThreadPoolExecutor(workers) as threads:
        try:
            while order.is_active():
                ready += [stages[places[name]] for name in order.get_ready()]
                while idle and ready:
                    worker = idle.pop()
                    ready.remove(stage := min(ready, key=partial(priority, worker)))
                    worker.send(run, stage)
                    busy[threads.submit(worker.answer, stage)] = worker, stage
                while not (done := wait(busy, _SECONDS_OF_SILENCE, FIRST_COMPLETED).done):
                    for _, stage in busy.values():
                        progress.console.print(
                            f"  {stage.title}: {Folder(Path(run.folder)).latest(stage.name)}"
                        )
                for ended in done:
                    worker, stage = busy.pop(ended)
                    idle.append(worker)
                    yield stage, ended.result()
                    order.done(stage.name)
        finally:
            for worker in crew:
                worker.stop()
            for worker in crew:
                worker.process.wait()
