"""A worker process: reads one stage a line on standard input, and answers each on standard output."""

import _thread
import importlib
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from suffice.process import repeat_exactly, speed_up, unwind_at_signals


def serve() -> None:
    # Ctrl-C reaches the study, which then closes our input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    unwind_at_signals()
    speed_up()
    repeat_exactly()
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    jobs: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=[jobs], daemon=True).start()
    # While it may still be waiting for a dataset.
    importlib.import_module("suffice.studies.pipeline")
    from suffice.studies.attempting import Run, attempt
    from suffice.studies.stages import Stage

    while line := jobs.get():
        run, stage = json.loads(line)
        print(json.dumps(attempt(Run(*run), Stage(*stage))), file=answers)


def _listen(jobs: SimpleQueue[str]) -> None:
    """Standard input closes when the study ends or is killed. The worker must not outlive it."""
    for line in sys.stdin:
        jobs.put(line)
    _thread.interrupt_main(signal.SIGTERM)
    jobs.put("")


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        serve()
