"""What a dry run shows: a study's cells, and which are done."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from suffice.studies.planning import Plan
from suffice.studies.stages import Folder, Stage


class Listing:
    def __init__(self, plan: Plan, folder: Folder | None, remaining: Sequence[Stage]) -> None:
        done, failed = folder.statuses(plan.cells) if folder else (set(), {})
        self.title, self.cells = plan.study.title, plan.cells
        self.statuses = [
            "done" if done.issuperset(cell.stages) else "failed" if cell.name in failed else "to do"
            for cell in plan.cells
        ]
        self.stages = dict(Counter(stage.kind for stage in remaining))
        """How many of each kind are left to run."""

    @property
    def heading(self) -> str:
        left = ", ".join(f"{kind} {count:,}" for kind, count in self.stages.items())
        done = self.statuses.count("done")
        progress = f"{self.title}: {done:,} of {len(self.cells):,} cells done"
        return f"{progress}; left to run: {left}" if left else progress

    def to_json(self) -> dict[str, Any]:
        cells = [
            own._asdict() | {"status": status} for own, status in zip(self.cells, self.statuses, strict=True)
        ]
        return {"cells": cells, "remaining": self.stages}

    def __repr__(self) -> str:
        lines = (f"{status:<7}{cell}" for cell, status in zip(self.cells, self.statuses, strict=True))
        return "\n".join([*lines, self.heading])
