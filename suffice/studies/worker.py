"""A worker process: reads one job a line on standard input, and answers each on standard output."""

import _thread
import json
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from suffice import registry
from suffice.errors import SufficeError


def serve(plugins: list[str]) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # SIGINT would not do: a shell starts background jobs with it ignored.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jobs: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=[jobs], daemon=True).start()
    for plugin in plugins:
        registry.load_plugin(Path(plugin))
    while line := jobs.get():
        print(json.dumps(_attempt(json.loads(line))), file=answers)


def _listen(jobs: SimpleQueue[str]) -> None:
    """Standard input closes when the study ends or is killed. The worker must not outlive it."""
    for line in sys.stdin:
        jobs.put(line)
    _thread.interrupt_main(signal.SIGTERM)
    jobs.put("")


def _attempt(job: dict[str, Any]) -> str:
    """Run a cell with all output going to its log. Returns the cause of failure, or an empty string."""
    # Imported here, so that an interruption during these slow imports ends the worker quietly too.
    from suffice.studies.cells import Cell
    from suffice.studies.definition import Procedure
    from suffice.studies.pipeline import run_cell

    cell, study = Cell(**job["cell"]), Path(job["study"])
    with cell.log(study).open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())
    try:
        run_cell(cell, Procedure(**job["procedure"]), study)
    except Exception as error:
        traceback.print_exc()
        return str(error) if isinstance(error, SufficeError) else f"{type(error).__name__}: {error}"
    return ""


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        serve(sys.argv[1:])
