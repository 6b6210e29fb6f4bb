"""The one scheduler: which stages are left, and what became of each, whichever executor runs them."""

import shutil
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from suffice import progress, storage
from suffice.errors import SufficeError
from suffice.studies.planning import Plan
from suffice.studies.stages import DISK_FULL, Folder, Stage

Executor = Callable[[Sequence[Stage]], Generator[tuple[Stage, str]]]
"""Attempts each stage after its needs have ended, and yields it with the cause of its failure or ""."""


def remaining(plan: Plan, study: Folder | None) -> list[Stage]:
    """Each after its needs. A dataset that was deleted is made again only if something still needs it."""
    done = study.finished(set(plan.stages)) if study else set()
    wanted = {stage for cell in plan.cells for stage in cell.stages} - done
    for stage in reversed(plan.stages.values()):
        if stage.name in wanted:
            wanted.update(need for need in stage.needs.values() if need not in done)
    return [stage for name, stage in plan.stages.items() if name in wanted]


def run_stages(stages: Sequence[Stage], study: Folder, executor: Executor) -> None:
    for work in study.root.glob("work/*/*"):
        if study.result(f"{work.parent.name}/{work.name}").exists():
            shutil.rmtree(work, ignore_errors=True)
    if not stages:
        return
    with closing(executor(stages)) as ended, progress.track("stages", len(stages)) as show:
        for count, (stage, cause) in enumerate(ended, 1):
            # A worker can die after storing its result.
            if cause := "" if study.result(stage.name).exists() else cause:
                if cause == DISK_FULL:
                    study.failure(stage.name).unlink(missing_ok=True)
                    raise SufficeError(cause)
                storage.write_text(study.failure(stage.name), cause)
            progress.console.print(
                f"[{count}/{len(stages)}] {stage.title}: {f'FAILED. {cause}' if cause else 'done'}"
            )
            if progress.is_live():
                show(count)
