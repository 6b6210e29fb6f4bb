"""From a study to its cells and their stages. What would fail in every cell is refused here."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from suffice import registry
from suffice.errors import SufficeError
from suffice.studies.checks import check_sweeps
from suffice.studies.definition import Study
from suffice.studies.fingerprints import Files
from suffice.studies.procedure import USED, Procedure
from suffice.studies.stages import Cell, Stage
from suffice.studies.staging import Stager
from suffice.studies.sweeping import points, swept, with_values
from suffice.studies.tuning import check_tuning

MOST_CELLS = 200_000


@dataclass(frozen=True)
class Plan:
    study: Study
    code: str
    sources: list[str]
    """Of the plug-ins."""
    cells: list[Cell]
    stages: dict[str, Stage]
    """By name, each after its needs."""
    shared: dict[str, dict[str, Any]]
    """The settings, for the report."""


def plan(study: Study, files: Files) -> Plan:
    stager = Stager(study, files)
    for text in study.agents:
        stager.parts.agent(text)
    lists = swept(study.procedure, stager.calls)
    size = math.prod(len(own) for own in (stager.envs, study.representations, study.agents, study.seeds))
    if (size := size * math.prod(map(len, lists.values()))) > MOST_CELLS:
        raise SufficeError(
            f"This study has {size:,} cells, and the limit is {MOST_CELLS:,}. Sweep fewer values."
        )
    if study.tuning:
        check_tuning(study.tuning, lists, stager.calls["agent"])
    procedures = [(point, Procedure(**with_values(study.procedure, point))) for point in points(lists)]
    cells = [cell for title, own in product(stager.envs, procedures) for cell in stager.cells(title, *own)]
    check_sweeps(cells, lists)
    shared = _shared(stager, procedures[0][1], lists)
    return Plan(study, stager.code, stager.parts.plugins.sources, cells, stager.stages, shared)


def _shared(stager: Stager, first: Procedure, lists: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """With the defaults filled in, and each sweep as its list."""
    study, dump = stager.study, with_values(first.model_dump(mode="json"), lists)
    tables = {key: dump[key] for key in USED[study.mode] if isinstance(dump[key], dict) and key != "agent"}
    tables["cells"] = {key: dump[key] for key in USED[study.mode] if not isinstance(dump[key], dict)}
    if study.mode == "loop":
        for key in ("training", "backpropagation"):
            tables[key] |= {"steps": None, "bottleneck": None}
    elif study.mode == "offline":
        for text in study.agents:
            own = registry.describe(stager.parts.agent(stager.calls["agent"].spelled(text, first.agent)).made)
            tables[text] = {key: lists.get(f"agent.{key}", value) for key, value in own.items()}
        tables["tuning"] = study.tuning.model_dump(mode="json") if study.tuning else {}
    return {key: own for key, own in tables.items() if own}
