"""What a dataset holds, and how much of each label's range it covers."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from suffice.data.columns import per_row
from suffice.data.episodes import SPLITS, Episodes
from suffice.data.keys import listed
from suffice.results import number, text_table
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


@dataclass(frozen=True)
class Held:
    """What an imported dataset's source held, which `Episodes.origin` keeps under "source"."""

    episodes: int
    terminated: int
    mean_return: float | None
    observation_shape: list[int] | dict[str, list[int]]
    dropped: dict[str, int] = field(default_factory=lambda: {"pairs": 0, "terminations": 0, "episodes": 0})
    """Steps that form no transition, the terminations among them, and the episodes left with no step."""
    non_finite: dict[str, int] = field(default_factory=dict)
    """For each key, the transitions that touch a NaN or an infinity; for a label, the rows that hold one."""
    lossy_images: bool = False
    keys: dict[str, list[str]] = field(default_factory=dict)
    """The keys that were read, by role."""
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Summary:
    """Episodes, endings, returns and `observation_shape` are the source's. The rest is of what was kept."""

    episodes: int
    transitions: int
    terminated: int
    truncated: int
    observation_shape: list[int] | dict[str, list[int]]
    network_shape: list[int]
    observation_dtype: str
    actions: str
    mean_return: float | None
    """Without a last episode that the end of collection cut short. None without rewards."""
    split: dict[str, int]
    ranges: dict[str, list[float] | None]
    """The lowest and highest of the observations, actions, rewards and lengths. None if one is not finite."""
    dropped: dict[str, int]
    non_finite: dict[str, int]
    lossy_images: bool
    keys: dict[str, list[str]]
    unused: list[str]
    notes: list[str]
    labels: list[str]
    """Their keys. `coverage` has an entry for each column of each."""
    coverage: dict[str, Coverage]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        text = "".join(f"{line}\n" for line in self._lines())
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

    def _lines(self) -> Iterator[str]:
        split = ", ".join(f"{count:,} {name}" for name, count in self.split.items())
        yield f"{self.transitions:,} transitions in {self.episodes:,} episodes ({split})"
        endings = f"{self.terminated:,} terminated, {self.truncated:,} truncated"
        yield f"{endings}; mean return {number(self.mean_return)}"
        stored = f" from {self.observation_shape}" if self.observation_shape != self.network_shape else ""
        yield f"observations {self.observation_dtype} {self.network_shape}{stored}; {self.actions}"
        spans = {
            name: "{:.4g} to {:.4g}".format(*own) if own else "not finite"
            for name, own in self.ranges.items()
        }
        yield "ranges: " + ", ".join(f"{name} {span}" for name, span in spans.items())
        if self.keys:
            yield "read: " + "; ".join(f"{role} from {listed(own, 4)}" for role, own in self.keys.items())
        if self.unused:
            yield f"not read: {listed(self.unused)}"
        if any(self.dropped.values()):
            yield (
                "dropped: {pairs:,} steps with no usable next observation, {terminations:,} of them terminal "
                "(learners see a truncation there); {episodes:,} episodes with no transition"
            ).format(**self.dropped)
        if self.non_finite:
            yield "non-finite: " + ", ".join(f"{count:,} in {key}" for key, count in self.non_finite.items())
        if self.lossy_images:
            yield "The images are lossy JPEG: small objects blur, and a live world's frames will differ."
        yield from self.notes


def summarised(data: Episodes) -> Summary:
    held = Held(**data.origin["source"]) if "source" in data.origin else _collected(data)
    ranges = {name: _range(getattr(data, name)) for name in ("observations", "actions", "rewards", "lengths")}
    stored = {name: _count_non_finite(getattr(data, name)) for name, span in ranges.items() if not span}
    return Summary(
        **asdict(replace(held, non_finite=held.non_finite | stored)),
        transitions=data.steps,
        truncated=held.episodes - held.terminated,
        network_shape=list(data.spec.observations.shape),
        observation_dtype=data.spec.observations.dtype,
        actions=str(data.spec.actions),
        split={name: int((data.split == index).sum()) for index, name in enumerate(SPLITS)},
        ranges=ranges,
        labels=held.keys.get("labels", [label.name for label in data.spec.labels]),
        coverage=coverage(data),
    )


def coverage(data: Episodes) -> dict[str, Coverage]:
    return {
        label.name: _coverage(label, data.labels[:, index], data.visible[:, index])
        for index, label in enumerate(data.spec.labels)
    }


def _collected(data: Episodes) -> Held:
    returns = np.add.reduceat(data.rewards, data.first_step, dtype=np.float64)
    cut_short = len(data) > 1 and not data.terminated[-1] and data.lengths[-1] < data.spec.horizon
    mean_return = float((returns[:-1] if cut_short else returns).mean())
    return Held(len(data), int(data.terminated.sum()), mean_return, list(data.spec.observations.shape))


def _range(values: np.ndarray) -> list[float] | None:
    extremes = [float(values.min()), float(values.max())]
    return extremes if np.isfinite(extremes).all() else None


def _count_non_finite(values: np.ndarray) -> int:
    return int((~per_row(np.isfinite, values)).sum())


def _coverage(label: Label, values: np.ndarray, visible: np.ndarray) -> Coverage:
    seen = values[visible].astype(np.float64)
    span = (0, label.classes - 1) if label.classes else label.span
    counts, edges = np.histogram(np.clip(seen, *span) if span else seen, label.classes or _BINS, span)
    low, high = span or edges[[0, -1]]
    covered = float((counts >= _FEWEST_ROWS).mean())
    return Coverage(float(visible.mean()), (float(low), float(high)), counts.tolist(), covered)


def _bars(counts: list[int]) -> str:
    return "".join("·▁▂▃▄▅▆▇█"[-(-8 * count // max(*counts, 1))] for count in counts)
