"""Running a study into its folder, or resuming it there."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from suffice import progress, storage
from suffice.errors import SufficeError
from suffice.settings import listed
from suffice.studies import planning
from suffice.studies.attempting import Run
from suffice.studies.definition import read_study
from suffice.studies.fingerprints import Files
from suffice.studies.listing import Listing
from suffice.studies.outcome import Outcome
from suffice.studies.pool import default_workers, run_locally
from suffice.studies.reporting import set_aside, write_report
from suffice.studies.scheduling import Executor, remaining, run_stages
from suffice.studies.slurm import require_slurm, run_on_slurm
from suffice.studies.stages import Folder, clear_when_full

APath = str | os.PathLike[str]
_HASHES = "logs/hashes.json"


def study(
    source: APath,
    out: APath | None = None,
    *,
    seeds: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    tune: bool = False,
    plugins: Sequence[APath] = (),
    dry_run: bool = False,
    workers: int | None = None,
    slurm: bool = False,
    force: bool = False,
) -> Outcome | Listing:
    """Run a preset or a TOML file into `out`, and write `results.csv` and `report.html` there.

    `settings`, such as {"training.steps": 500}, replace the file's. `tune` stands for an empty `[tuning]`
    table. Finished stages are reused, and others go on from their checkpoints. A cell that fails is reported
    as failed while the others go on. A `dry_run` only checks the study, and lists which cells are done.
    """
    if workers is not None and workers < 1:
        raise SufficeError(f"A study needs at least 1 worker; got workers={workers}.")
    # Planning computes a little, and would otherwise reserve most of a GPU that the workers need.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    folder = None if out is None else Folder(Path(out))
    changes = dict(settings or {}) | ({} if seeds is None else {"seeds": list(seeds)})
    definition, files = read_study(source, changes, listed(plugins), tune), Files({})
    with suppress(OSError, ValueError):
        files = Files(json.loads((folder.root / _HASHES).read_bytes()) if folder else {})
    planned = planning.plan(definition, files)
    if dry_run:
        return Listing(planned, folder, remaining(planned, folder))
    if folder is None:
        raise SufficeError("Give the folder to write with --out, or list the cells with --dry-run.")
    if slurm:
        require_slurm(folder.root)
    manifest: dict[str, Any] = {
        "title": definition.title,
        "mode": definition.mode,
        "code": planned.code,
        "settings": planned.shared,
        "cells": [cell._asdict() for cell in planned.cells],
    }
    with clear_when_full():
        if storage.kind_at(folder.root) != "study":
            with storage.new_folder(folder.root, "study", force) as draft:
                storage.write_manifest(draft, "study", manifest)
        with _only_run(folder.root):
            _record(folder.root, manifest)
            if files.seen != files.known:
                storage.write_text(folder.root / _HASHES, json.dumps(files.seen))
            stages = remaining(planned, folder)
            run = Run(
                str(folder.root.resolve()), list(map(str, definition.plugins)), planned.sources, planned.code
            )
            if slurm:
                executor: Executor = partial(run_on_slurm, run, settings=definition.slurm, workers=workers)
            else:
                workers = workers or (default_workers() if stages else 1)
                executor = partial(run_locally, run, workers=workers)
            place = "on Slurm" if slurm else f"{workers} at a time"
            progress.console.print(Listing(planned, folder, stages).heading + f"; {place}" * bool(stages))
            run_stages(stages, folder, executor)
            return write_report(folder.root, if_stale=True)


def _only_run(folder: Path) -> Any:
    try:
        return FileLock(folder / "logs" / "study.lock", timeout=0).acquire()
    except Timeout:
        raise SufficeError(
            f"Another study is running in {folder}. Wait for it, or choose another --out."
        ) from None


def _record(folder: Path, manifest: dict[str, Any]) -> None:
    """Results that the new study leaves out are first set aside, so that none is lost."""
    earlier = Outcome(folder)
    if all(earlier.manifest[key] == value for key, value in manifest.items()):
        return
    kept = {stage for cell in manifest["cells"] for stage in cell["stages"]}
    if dropped := earlier.finished - kept:
        cause = " (suffice or a library has changed)" * (earlier.manifest["code"] != manifest["code"])
        progress.console.print(
            f"{len(dropped)} finished stages are no part of this study{cause}. The results as they stood are "
            f"kept in {set_aside(folder)}."
        )
    storage.write_manifest(folder, "study", manifest)
