"""What a dataset holds, and how much of each label's range it covers."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from suffice.data.episodes import SPLITS, Episodes
from suffice.results import text_table
from suffice.spaces import Label

_BINS = 12
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Coverage:
    """The sufficiency results assume data that reaches every state. One label at a time is a first check."""

    visible: float
    """The share of observations in which the label can be seen."""
    span: tuple[float, float]
    counts: list[int]
    """Visible rows in each class, or in each twelfth of the span: the declared one, else the one observed."""
    covered: float
    """The share of those bins that hold at least 10 rows."""


@dataclass(frozen=True, repr=False)
class Summary:
    episodes: int
    transitions: int
    terminated: int
    truncated: int
    observation_shape: list[int]
    observation_dtype: str
    actions: str
    mean_return: float
    """Without a last episode that the end of collection cut short."""
    split: dict[str, int]
    labels: list[str]
    coverage: dict[str, Coverage]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        split = ", ".join(f"{count:,} {name}" for name, count in self.split.items())
        text = (
            f"{self.transitions:,} transitions in {self.episodes:,} episodes ({split})\n"
            f"{self.terminated:,} terminated, {self.truncated:,} truncated; "
            f"mean return {self.mean_return:.2f}\n"
            f"observations {self.observation_dtype} {self.observation_shape}; {self.actions}\n"
        )
        rows = [
            (
                name,
                f"{own.visible:.0%}",
                "{:g} to {:g}".format(*own.span),
                f"{own.covered:.0%}",
                _bars(own.counts),
            )
            for name, own in self.coverage.items()
        ]
        return text + (
            "\n" + text_table(("label", "visible", "span", "covered", "histogram"), rows) if rows else ""
        )


def inspect(data: Episodes) -> Summary:
    returns = np.add.reduceat(data.rewards, data.first_step, dtype=np.float64)
    cut_short = len(data) > 1 and not data.terminated[-1] and data.lengths[-1] < data.spec.horizon
    return Summary(
        episodes=len(data),
        transitions=data.steps,
        terminated=int(data.terminated.sum()),
        truncated=int((~data.terminated).sum()),
        observation_shape=list(data.spec.observations.shape),
        observation_dtype=data.spec.observations.dtype,
        actions=str(data.spec.actions),
        mean_return=float((returns[:-1] if cut_short else returns).mean()),
        split={name: int((data.split == index).sum()) for index, name in enumerate(SPLITS)},
        labels=[label.name for label in data.spec.labels],
        coverage={
            label.name: _coverage(label, data.labels[:, index], data.visible[:, index])
            for index, label in enumerate(data.spec.labels)
        },
    )


def _coverage(label: Label, values: np.ndarray, visible: np.ndarray) -> Coverage:
    seen = values[visible].astype(np.float64)
    span = (0, label.classes - 1) if label.classes else label.span
    counts, edges = np.histogram(np.clip(seen, *span) if span else seen, label.classes or _BINS, span)
    low, high = span or edges[[0, -1]]
    covered = float((counts >= _FEWEST_ROWS).mean())
    return Coverage(float(visible.mean()), (float(low), float(high)), counts.tolist(), covered)


def _bars(counts: list[int]) -> str:
    return "".join("·▁▂▃▄▅▆▇█"[-(-8 * count // max(*counts, 1))] for count in counts)
