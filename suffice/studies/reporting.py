"""Writing a study's tables, page, figures and curves into its folder."""

import json
import math
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from suffice import storage
from suffice.errors import SufficeError
from suffice.results import csv_text
from suffice.studies.fingerprints import digest
from suffice.studies.outcome import Outcome
from suffice.studies.stages import Folder, clear_when_full, kind_of

MOST_CELLS, MOST_SECTIONS, MOST_FIGURES = 300, 4, 12
"""With more cells or comparisons than this, the page draws only its main figures, and at most so many."""
_RECORD, _SUMMARY = "logs/report.json", "summary.txt"


def report(path: str | os.PathLike[str], *, full: bool = False) -> Outcome:
    """Write a study's tables, page and figures again, from the stages that have finished so far.

    It needs no dataset and no plug-in. A large study draws only its main figures, until `full` is asked for.
    """
    with clear_when_full():
        return write_report(Path(path), full=full)


def write_report(folder: Path, *, full: bool = False, if_stale: bool = False) -> Outcome:
    with storage.reading(folder, "study"):
        pass
    if not os.access(folder, os.W_OK):
        raise SufficeError(f"{folder} is read-only. Open its report.html, or copy it to write that again.")
    # Or a slow report could replace a later one.
    with FileLock(folder / "logs" / "report.lock"):
        outcome, earlier = Outcome(folder), _written(folder)
        state = digest([outcome.manifest, sorted(outcome.finished), outcome.failures])
        if if_stale and earlier["state"] == state and earlier["sizes"] == _sizes(folder, earlier["sizes"]):
            outcome.text = (folder / _SUMMARY).read_bytes().decode()
            return outcome
        # A paper may already include the further figures.
        full = full or earlier["full"]
        files, links = _documents(outcome, full) | _curves(outcome), _links(outcome)
        _remember(folder, "", full, dict.fromkeys([*earlier["sizes"], *files, *links]))
        storage.write_files(folder, files)
        for name, target in links.items():
            # It may be there already, and some file systems have no links.
            with suppress(OSError):
                (folder / name).symlink_to(Path("..", "..", target))
        _remove(folder, earlier["sizes"].keys() - files.keys() - links.keys())
        _remember(folder, state, full, _sizes(folder, [*files, *links]))
        return outcome


def set_aside(folder: Path) -> Path:
    """Move the report to a folder of its own, with the manifest that names its stages."""
    write_report(folder, if_stale=True)
    written = _written(folder)
    kept = folder / "earlier" / written["state"][:12]
    if not kept.exists():
        with storage.new_folder(kept, "report") as draft:
            for name in (own for own in written["sizes"] if not own.startswith("cells/")):
                (draft / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(folder / name, draft / name)
            shutil.copyfile(folder / storage.MANIFEST, draft / "study.json")
            storage.write_manifest(draft, "report", {})
    _remove(folder, set(written["sizes"]))
    return kept


def _documents(outcome: Outcome, full: bool) -> dict[str, bytes]:
    # Matplotlib takes a while to import.
    from suffice.analysis.reports.exhibits import Exhibits
    from suffice.analysis.reports.page import render_page
    from suffice.analysis.reports.paper import Paper
    from suffice.analysis.reports.sweeps import sweeps

    sections, manifest, files = outcome.sections, outcome.manifest, dict[str, bytes]()
    # The encoders' pictures are the same for every agent, so only the first has them.
    repeats = {own.title for group in sections.agents for own in group.comparisons[1:]}
    few = len(sections.all) - len(repeats) <= (MOST_SECTIONS if sections.mode == "offline" else MOST_FIGURES)
    detailed = full or (few and len(outcome.cells) <= MOST_CELLS)
    # A section of agents draws two figures.
    most_agents = min(len(sections.agents), MOST_FIGURES // 4)
    room = MOST_FIGURES - 2 * most_agents
    swept = sweeps(sections.comparisons)[: None if detailed else room]
    page = render_page(
        "report",
        manifest["title"],
        Paper(files),
        mode=sections.mode,
        shared=manifest["settings"] | {"versions": manifest["versions"]},
        agents=sections.agents,
        most_agents=most_agents,
        sweeps=swept,
        sections=sections.all,
        detailed=detailed,
        room=math.inf if detailed else room - len(swept),
        exhibits={
            own.title: sections.exhibits(own) if detailed and own.title not in repeats else Exhibits()
            for own in sections.comparisons
        },
        failures=outcome.failures,
        cells=len(outcome.cells),
        unfinished=sum(not outcome.finished.issuperset(own.stages) for own in outcome.cells)
        - len(outcome.failures),
    )
    texts = {"results.csv": outcome.to_csv(), "statistics.csv": csv_text(*sections.statistics)}
    return {
        name: text.encode() for name, text in (texts | {"report.html": page, _SUMMARY: outcome.text}).items()
    } | files


def _curves(outcome: Outcome) -> dict[str, bytes]:
    return {
        f"cells/{cell.name}/curves.csv": csv_text(
            ("metric", "target", "step", "value"),
            [
                (row.metric, row.target, row.step, row.value)
                for rows in blocks.values()
                for row in rows
                if row.step is not None
            ],
        ).encode()
        for cell, blocks in zip(outcome.cells, outcome.blocks, strict=True)
    }


def _links(outcome: Outcome) -> dict[str, str]:
    """From each cell to its logs, its encoder and its policy. A read-out comes after its model, and wins."""
    links, study = {}, Folder(Path())
    for cell in outcome.cells:
        for stage in cell.stages:
            if (outcome.folder / study.log(stage)).exists():
                links[f"cells/{cell.name}/{kind_of(stage)}.log"] = str(study.log(stage))
            parts = outcome.stage(stage)["parts"] if stage in outcome.finished else ()
            links |= {
                f"cells/{cell.name}/{own}": f"{stage}/{own}"
                for own in parts
                if own in ("encoder", "policy", "report")
            }
    return links


def _written(folder: Path) -> dict[str, Any]:
    """The last report's state, and its files. Only these are ever removed."""
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / _RECORD).read_bytes()))
    return {"state": "", "full": False, "sizes": {}}


def _remember(folder: Path, state: str, full: bool, sizes: dict[str, Any]) -> None:
    storage.write_text(folder / _RECORD, json.dumps({"state": state, "full": full, "sizes": sizes}))


def _sizes(folder: Path, names: Any) -> dict[str, int]:
    return {name: (folder / name).lstat().st_size for name in names if os.path.lexists(folder / name)}


def _remove(folder: Path, names: set[str]) -> None:
    for path in (folder / name for name in names):
        if path.parent.resolve().is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()
