"""A controller beside its baselines: printed, drawn and stored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from suffice import storage
from suffice.analysis.controllers.diagram import Diagram
from suffice.analysis.controllers.values import Values, spelled
from suffice.analysis.reports.tables import Table
from suffice.encoders.controllers import Controller, Memory, Tables
from suffice.rl.controllers.ascent import Run
from suffice.rl.controllers.graphs import PolicyGraph
from suffice.rl.controllers.task import Value
from suffice.rl.stored import save_policy


@dataclass(frozen=True, repr=False)
class Finding(Values):
    policy: Controller
    """It acts in the world itself."""
    account: tuple[str, ...]
    """How it was come by."""
    origin: dict[str, Any]
    runs: tuple[Run, ...] = ()
    """Every restart at this number of nodes, the best first."""
    swept: Mapping[int, Value] | None = None

    @property
    def nodes(self) -> int:
        return self.policy.nodes

    @property
    def encoder(self) -> Memory:
        return Memory(self.policy.spec, self.policy)

    @cached_property
    def diagram(self) -> Diagram:
        return Diagram.of(self.task, self.policy, self.origin["seed"])

    @cached_property
    def graph(self) -> PolicyGraph | None:
        """The likeliest choices, if the controller is made of tables."""
        return PolicyGraph.of(self.policy, self.task.model) if isinstance(self.policy, Tables) else None

    @property
    def notes(self) -> list[str]:
        notes = [*self.account, *super().notes]
        if self.graph and not math.isclose(self._graph_value, self.value, rel_tol=1e-7, abs_tol=1e-12):
            notes.append(
                "The controller is stochastic. A .pg file holds only its likeliest choices, which are worth "
                f"{spelled(Value(self._graph_value))}."
            )
        return notes

    @property
    def sweep_table(self) -> Table:
        rows = [(str(nodes), spelled(own)) for nodes, own in (self.swept or {}).items()]
        return Table("Sweep", ("nodes", self.unit), rows)

    def page(self) -> dict[str, Any]:
        from suffice.analysis.controllers import figures

        return super().page() | {"drawn": figures}

    def write_extras(self, folder: Path) -> None:
        from suffice.analysis.controllers import figures

        figures.save_graph(self.diagram, folder / "graph.png")
        storage.write_text(folder / "graph.dot", self.diagram.to_dot())
        if self.graph:
            self.graph.save(folder / "graph.pg")
        save_policy(self.policy, folder / "policy", {"origin": self.origin}, force=False)
        self.encoder.save(folder / "encoder")

    def to_json(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "nodes": self.nodes,
            "graph_value": self._graph_value if self.graph else None,
            "restarts": [{"start": run.start, "value": run.value.mean} for run in self.runs],
            "sweep": self.swept and {str(nodes): own.mean for nodes, own in self.swept.items()},
        }
        common = super().to_json()
        return {"value": common["value"], **own, **common}

    def __repr__(self) -> str:
        swept = [self.sweep_table.text] if self.swept else []
        return "\n".join([*self.setting, "", str(self.diagram), *swept, self.table.text, *self.notes])

    @cached_property
    def _graph_value(self) -> float:
        assert self.graph
        return self.graph.value(self.task.model, self.task.discount, start=0)
