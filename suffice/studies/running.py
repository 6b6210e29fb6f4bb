"""Running a study into its folder, or resuming it there."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from suffice import progress, storage
from suffice.errors import SufficeError
from suffice.studies.cells import Cell, plan, procedure_of
from suffice.studies.definition import Study, read_study
from suffice.studies.outcome import Outcome, report
from suffice.studies.pool import default_workers, run_cells


def study(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seeds: Sequence[int] | None = None,
    workers: int | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
    force: bool = False,
) -> Outcome:
    """Run a preset or a TOML file into `out`, and write `results.csv` and `report.html` there.

    Finished cells are reused. A cell that fails is reported as failed while the others go on.
    """
    if workers is not None and workers < 1:
        raise SufficeError(f"A study needs at least 1 worker; got workers={workers}.")
    files = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
    definition, folder = read_study(source, seeds, [Path(plugin) for plugin in files]), Path(out)
    cells = plan(definition)
    manifest: dict[str, Any] = {
        "study": definition.model_dump(mode="json"),
        "cells": [asdict(cell) for cell in cells],
    }
    if storage.kind_at(folder) != "study":
        with storage.new_folder(folder, "study", force) as draft:
            storage.write_manifest(draft, "study", manifest)
    try:
        lock = FileLock(folder / "logs" / "study.lock", timeout=0).acquire()
    except Timeout:
        raise SufficeError(
            f"Another study is running in {folder}. Wait for it, or choose another --out."
        ) from None
    with lock:
        if not force:
            _require_nothing_dropped(folder, manifest)
        storage.write_manifest(folder, "study", manifest)
        _run_unfinished(definition, cells, folder, workers or default_workers())
        return report(folder)


def _require_nothing_dropped(folder: Path, manifest: dict[str, Any]) -> None:
    """A rerun may add to a folder's results, but must not replace any."""
    with storage.reading(folder, "study") as stored:
        finished = {cell["name"] for cell in stored["cells"] if Cell(**cell).folder(folder).exists()}
        changed = [key for key, value in manifest["study"].items() if stored["study"].get(key) != value]
    if dropped := finished - {cell["name"] for cell in manifest["cells"]}:
        cause = (
            ", ".join(key for key in changed if key != "title")
            or "its plug-ins' content, or the version of suffice or a library"
        )
        raise SufficeError(
            f"{folder} holds a study that differs in {cause}; {len(dropped)} finished cells would leave its "
            "results. Choose another --out, or allow that with --force."
        )


def _run_unfinished(definition: Study, cells: list[Cell], folder: Path, workers: int) -> None:
    waiting = [cell for cell in cells if not cell.folder(folder).exists()]
    reused = len(cells) - len(waiting)
    progress.console.print(
        f"{definition.title}: {len(cells)} cells, {reused} already done, {workers} at a time"
    )
    for cell in waiting:
        cell.failure(folder).unlink(missing_ok=True)
    ended = run_cells(waiting, procedure_of(definition), definition.plugins, folder, workers)
    with closing(ended), progress.track("cells", len(cells)) as show:
        show(reused)
        for done, (cell, cause) in enumerate(ended, reused + 1):
            if cause:
                storage.write_text(cell.failure(folder), cause)
            progress.console.print(f"[{done}/{len(cells)}] {cell}: {f'FAILED. {cause}' if cause else 'done'}")
            if progress.is_live():
                show(done)
