"""Controllers and their baselines on one world, over seeds, read from the tidy table."""

from dataclasses import dataclass

from suffice.analysis.reports.comparison import Comparison, heading
from suffice.analysis.reports.summary import DECIMALS, Summary, spelled
from suffice.analysis.reports.tables import Table
from suffice.results import number
from suffice.rl.controllers.baselines import FULLY_OBSERVED


@dataclass(frozen=True)
class PolicyValues:
    comparison: Comparison

    @property
    def title(self) -> str:
        return self.comparison.title

    @property
    def representations(self) -> list[str]:
        return self.comparison.representations

    @property
    def metrics(self) -> list[str]:
        """One, unless the methods differ in their criterion."""
        return [metric for metric, _ in Summary(self.comparison).figures]

    def finding(self, name: str) -> str:
        own = (metric for metric in self.metrics if name in self.comparison.having(metric))
        values = (
            f"{metric.replace('_', ' ')} {spelled(self.comparison.values(name, metric), metric)}"
            for metric in own
        )
        return self.comparison.trouble(name) or "; ".join(values)

    @property
    def tables(self) -> list[Table]:
        return list(map(self._table, self.metrics))

    def __str__(self) -> str:
        tables = [own.text for own in self.tables]
        troubles = [
            f"{name}: {own}" for name in self.representations if (own := self.comparison.trouble(name))
        ]
        return "\n".join([heading(self.title, self.comparison.seeds), "", *tables, *troubles])

    def _table(self, metric: str) -> Table:
        ceiling, rows = self.comparison.values(FULLY_OBSERVED, metric).mean(), []
        for name in self.representations:
            values = self.comparison.values(name, metric)
            share = values.mean() / ceiling if ceiling > 1e-12 else float("nan")
            by_seed = " ".join(number(own, DECIMALS[metric]) for own in values)
            rows.append((name, spelled(values, metric), f"{share:z.1%}" if share > -1e-9 else "-", by_seed))
        return Table("Values", ("policy", metric.replace("_", " "), "of fully observed", "by seed"), rows)
