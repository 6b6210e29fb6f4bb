"""One attempt at one stage, in a worker or in a Slurm job."""

import os
import shutil
import sys
import traceback
from contextlib import suppress
from functools import cache
from inspect import ismodule
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from suffice import progress, registry, storage
from suffice.errors import SufficeError
from suffice.process import make_room_to_compile
from suffice.studies.fingerprints import code_digest, hashed, stamp
from suffice.studies.stages import DISK_FULL, Folder, Stage, is_disk_full

SINGLE_THREAD = {
    **dict.fromkeys(["PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
"""Thread count changes the low bits of a sum, so every stage runs in a process with this environment."""
_CHANGED = "has changed since the study began. Run the same command again."


class Run(NamedTuple):
    """What all stages of a run share."""

    folder: str
    plugins: list[str]
    sources: list[str]
    """The plug-ins, and the user's modules that they import."""
    code: str


class _InheritedError(Exception):
    """The cause of a need's failure, which names that one's log."""


def attempt(run: Run, stage: Stage) -> str:
    """Finish the stage, with its output in its log. Returns the cause of failure, or an empty string."""
    study = Folder(Path(run.folder))
    work = study.work(stage.name)
    try:
        # A killed run's worker, or a Slurm job from an earlier one, may still be at it.
        with FileLock(work / "lock"):
            if not study.result(stage.name).exists():
                _finish(run, stage, study)
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        cause = str(error) if isinstance(error, _InheritedError) else with_log(_described(error), stage.name)
        cause = DISK_FULL if is_disk_full(error) else cause
        with suppress(OSError):
            storage.write_text(study.failure(stage.name), cause)
        return cause
    shutil.rmtree(work, ignore_errors=True)
    return ""


def with_log(cause: str, stage: str) -> str:
    return f"{cause} (Log: {Folder(Path()).log(stage)})"


def _finish(run: Run, stage: Stage, study: Folder) -> None:
    # Imported here, so that the process that schedules need not.
    from suffice.resuming import checkpoints_in
    from suffice.studies.pipeline import make

    study.failure(stage.name).unlink(missing_ok=True)
    _log_to(study.log(stage.name))
    for need in stage.needs.values():
        if not study.result(need).exists():
            raise _InheritedError(
                study.cause(need) or with_log(f"It needs {need}, whose job ended early.", need)
            )
    make_room_to_compile()
    loaded = _loaded(tuple(run.plugins), tuple(run.sources), run.code)
    work, result = study.work(stage.name), study.result(stage.name)
    for left in [work / "made", *work.rglob(f"{storage.DRAFT}*")]:
        shutil.rmtree(left, ignore_errors=True)
    _require_unchanged(stage, loaded)
    try:
        with checkpoints_in(work / "checkpoints"), storage.new_folder(work / "made", "stage") as draft:
            make(stage, study, draft)
    finally:
        _require_unchanged(stage, loaded, spoiled=work / "checkpoints")
    result.parent.mkdir(exist_ok=True)
    (work / "made").rename(result)


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, SufficeError) else f"{type(error).__name__}: {error}"


def _log_to(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    progress.print_every_note = True
    with path.open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())


@cache
def _loaded(plugins: tuple[str, ...], sources: tuple[str, ...], code: str) -> dict[str, str]:
    """The hash of each source that this process has run. Editing one later does not reach it."""
    if code_digest() != code:
        raise SufficeError(f"suffice or a library {_CHANGED}")
    before = {file: hashed(Path(file)) for file in sources if Path(file).exists()}
    for plugin in plugins:
        registry.load_plugin(Path(plugin))
    run = {*plugins, *(vars(module).get("__file__") for module in sys.modules.values() if ismodule(module))}
    return {file: own for file, own in before.items() if file in run}


def _require_unchanged(stage: Stage, loaded: dict[str, str], spoiled: Path | None = None) -> None:
    """Or the result would be kept under the old content's name."""
    for file, (planned, *times) in stage.watched.items():
        now, path = loaded.get(file), Path(file)
        if now is None and path.exists():
            now = planned if stamp(path) == times else hashed(path)
        if now != planned:
            if spoiled:
                shutil.rmtree(spoiled, ignore_errors=True)
            raise SufficeError(f"{file} {_CHANGED}")
