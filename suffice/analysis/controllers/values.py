"""Values of policies on one task, as a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from suffice.analysis.reports.reported import Reported
from suffice.analysis.reports.tables import Table
from suffice.results import Row, measured
from suffice.rl.controllers.baselines import FULLY_OBSERVED
from suffice.rl.controllers.task import Task, Value

METRICS = {"average": "average_reward", "discounted": "discounted_return"}


@dataclass(frozen=True, repr=False)
class Values(Reported):
    task: Task
    name: str
    """Of the policy that is judged."""
    outcome: Value
    baselines: Mapping[str, Value]

    @property
    def value(self) -> float:
        return self.outcome.mean

    @property
    def unit(self) -> str:
        return METRICS[self.task.criterion].replace("_", " ")

    @property
    def setting(self) -> list[str]:
        task = self.task
        world = repr(replace(task.model, name=task.title)) if task.has_model else task.title
        if task.discount == 1:
            return [world, "Values are the average reward of a step, in the long run."]
        return [world, f"Values are returns from the start, discounted by {task.discount:g}."]

    @property
    def table(self) -> Table:
        header = "policy", self.unit, *["of fully observed"] * (self._ceiling > 0)
        values = {self.name: self.outcome, **self.baselines}
        return Table("Values", header, [self._line(*own) for own in values.items()])

    @property
    def notes(self) -> list[str]:
        simulated = not all(own.exact for own in (self.outcome, *self.baselines.values()))
        return [
            "A value with ± is simulated, and that is its standard error. Any other is exact."
        ] * simulated

    def page(self) -> dict[str, Any]:
        return {
            "template": "controller",
            "title": f"{self.task.title}: {self.name}",
            "c": self,
            "drawn": None,
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "value": self.value,
            "error": None if self.outcome.exact else self.outcome.error,
            "criterion": self.task.criterion,
            "discount": None if self.task.discount == 1 else self.task.discount,
            "baselines": {name: own.mean for name, own in self.baselines.items()},
            "baseline_errors": {name: own.error for name, own in self.baselines.items() if not own.exact},
            **super().to_json(),
        }

    def __repr__(self) -> str:
        return "\n".join([*self.setting, "", self.table.text, *self.notes])

    @property
    def _ceiling(self) -> float:
        return round(self.baselines.get(FULLY_OBSERVED, Value(0)).mean, 12)

    def _line(self, name: str, value: Value) -> tuple[str, ...]:
        if self._ceiling <= 0:
            return name, spelled(value)
        return name, spelled(value), f"{share:z.1%}" if (share := value.mean / self._ceiling) > -1e-9 else ""


def spelled(value: Value) -> str:
    mean = round(value.mean, 12)
    return f"{mean:z.6g}" if value.exact else f"{mean:z.4g} ± {round(value.error, 12):.2g}"


def rows_of(task: Task, value: Value, prefix: str = "", target: str = "") -> list[Row]:
    metric = prefix + METRICS[task.criterion]
    error = [measured(f"{metric}_error", value.error, target=target)] * (not value.exact)
    return [measured(metric, value.mean, target=target), *error]
