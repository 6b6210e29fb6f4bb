"""The representations of one world side by side, over seeds, read from the tidy table."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from suffice.analysis.probes.verdicts import FEWEST_TEST_EPISODES, Verdict, agreed, judge, skill
from suffice.results import Row, number

SHORTFALL = 0.2
"""A return falls short when it leaves this share of the way from uniform actions to the standard."""
NEAR_CEILING = 0.1
"""An information figure within this share of its ceiling says little."""
NOT_CAUSAL, NO_CHOICE, NO_WORLD, UNKNOWN = "not causal", "no choice", "no world", "unknown"
_NO_AGENT = {NOT_CAUSAL: "sees the future, so no agent can act on it", NO_CHOICE: "", NO_WORLD: ""}


class Comparison:
    """At one `point` of a sweep, and for one agent."""

    def __init__(
        self, env: str, rows: Sequence[Row], point: Mapping[str, Any] | None = None, agent: str = ""
    ) -> None:
        self.env, self.point, self.agent = env, point or {}, agent
        self.title = titled(env, self.point)
        self.representations = list(dict.fromkeys(row.representation for row in rows))
        self.seeds = list(dict.fromkeys(row.seed for row in rows if row.seed is not None))
        self._finals: dict[str, dict[tuple[str, str, int | None], Row]] = {}
        self._curves: dict[tuple[str, str, str], list[Row]] = {}
        self._statuses: dict[str, dict[str, dict[int | None, None]]] = {
            own: {} for own in self.representations
        }
        self._findings: dict[str, str] = {}
        for row in rows:
            if row.step is None:
                self._finals.setdefault(row.metric, {})[row.representation, row.target, row.seed] = row
            else:
                self._curves.setdefault((row.representation, row.metric, row.target), []).append(row)
            if row.status != "ok":
                self._statuses[row.representation].setdefault(row.status, {})[row.seed] = None

    def finals(self, *metrics: str) -> list[Row]:
        return [row for metric in metrics for row in self._finals.get(metric, {}).values()]

    def having(self, *metrics: str) -> list[str]:
        """The representations with a row for one of these metrics."""
        found = {row.representation for row in self.finals(*metrics)}
        found |= {name for name, metric, _ in self._curves if metric in metrics}
        return [name for name in self.representations if name in found]

    def has_figures(self, metric: str) -> bool:
        return any(row.value is not None for row in self.finals(metric))

    def targets(self, metric: str, representation: str | None = None) -> list[str]:
        rows = (row for row in self.finals(metric) if representation in (None, row.representation))
        return list(dict.fromkeys(row.target for row in rows))

    def unit(self, metric: str, target: str) -> str:
        return next((row.unit for row in self.finals(metric) if row.target == target), "")

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each label's score: "r2" or "accuracy"."""
        scores = {label: score for score in ("r2", "accuracy") for label in self.targets(f"probe_{score}")}
        return {label: scores[label] for label in self.targets("coverage") or scores}

    def label_title(self, label: str, between: str = " ") -> str:
        return label + between + ("R²" if self.labels[label] == "r2" else "accuracy")

    @cached_property
    def probed(self) -> list[str]:
        return self.having("probe_r2", "probe_accuracy")

    def values(self, representation: str, metric: str, target: str = "") -> np.ndarray:
        """One final figure for each seed. A failed seed is NaN, so that no mean can leave it out."""
        found = self._finals.get(metric, {})
        rows = (found.get((representation, target, seed)) for seed in self.seeds)
        return np.array([row and row.value for row in rows], float)

    def unseeded(self, representation: str, metric: str, target: str) -> float | None:
        return self._finals[metric][representation, target, None].value

    def scores(self, representation: str, label: str, probe: str = "probe") -> np.ndarray:
        return self.values(representation, f"{probe}_{self.labels[label]}", label)

    def skills(self, representation: str, label: str) -> list[float]:
        chances = np.nan_to_num(self.values(representation, "chance_accuracy", label))
        best = np.fmax(self.scores(representation, label), self.scores(representation, label, "linear"))
        return [skill(*pair) for pair in zip(best, chances, strict=True)]

    def verdict(self, representation: str, label: str) -> Verdict:
        return agreed(self._verdicts(representation, label))

    def _verdicts(self, representation: str, label: str) -> list[Verdict]:
        ceilings = np.where(self._too_few(representation), np.nan, self.skills("supervised", label))
        return list(map(judge, self.skills(representation, label), ceilings, strict=True))

    def _too_few(self, representation: str) -> np.ndarray:
        return self.values(representation, "test_episodes") < FEWEST_TEST_EPISODES

    def curves(self, representation: str, metric: str, target: str = "") -> pd.DataFrame:
        """Steps down, seeds across."""
        rows = self._curves.get((representation, metric, target), [])
        found, steps = (
            {(row.step, row.seed): row.value for row in rows},
            sorted({row.step or 0 for row in rows}),
        )
        values = np.array([found.get(key) for key in product(steps, self.seeds)], float)
        return pd.DataFrame(values.reshape(len(steps), len(self.seeds)), steps, self.seeds)

    def trouble(self, representation: str) -> str:
        """Which seeds failed or have not finished; empty if none."""
        statuses = self._statuses.get(representation, {})
        return "; ".join(
            f"{status} on seed {', '.join(map(str, statuses[status]))}"
            for status in ("failed", "unfinished")
            if status in statuses
        )

    def information(self, representation: str) -> list[str]:
        """Each term's held-out information, with its kind and its ceiling."""
        phrases = []
        for metric, kind in (("information_bound", "lower bound"), ("information_estimate", "estimate")):
            for term in self.targets(metric, representation):
                value, ceiling = (
                    self.values(representation, name, term).mean() for name in (metric, "information_ceiling")
                )
                limit = "" if math.isnan(ceiling) else f"; ceiling {number(ceiling)}"
                flag = ", too near to tell more" if value > (1 - NEAR_CEILING) * ceiling else ""
                subject = "" if term == representation else f"{term}: "
                phrases.append(f"{subject}{number(value)} nats ({kind}{limit}{flag})")
        return phrases

    def finding(self, representation: str) -> str:
        """One plain sentence, without its subject."""
        if representation not in self._findings:
            self._findings[representation] = self._finding(representation)
        return self._findings[representation]

    def _finding(self, representation: str) -> str:
        if trouble := self.trouble(representation):
            return trouble
        statuses = self._statuses[representation]
        unknown = ["its training data is unknown, and may hold the test episodes"] * (UNKNOWN in statuses)
        for status in _NO_AGENT.keys() & statuses:
            return (
                "; ".join(filter(None, [*self._losses(representation), _NO_AGENT[status], *unknown]))
                or "no labels to read, and no agent"
            )
        outcome = f"return {number(self.values(representation, 'return').mean())}"
        if representation == "truth":
            if self._reference_fails:
                return f"{outcome} (inconclusive: not clearly better than uniform actions)"
            beaten = self.values("truth", "return").max() < max(self.yardsticks.values(), default=-np.inf)
            return outcome + " (below a fixed policy, so the agent limits the returns here)" * bool(beaten)
        if "truth" in self.representations and not self.trouble("truth"):
            outcome += f" against {number(self.values('truth', 'return').mean())} with the true state"
        elif not math.isnan(uniform := self.pooled("uniform_return")):
            outcome += f" against {number(uniform)} for uniform actions"
        caveat = self._return_caveat(representation)
        return "; ".join(
            [*self._losses(representation), outcome + (f" ({caveat})" if caveat else ""), *unknown]
        )

    @property
    def ranking(self) -> str:
        means = ((name, self.values(name, "return").mean()) for name in self.representations)
        ranked = sorted((own for own in means if not math.isnan(own[1])), key=lambda own: -own[1])
        listed = ", ".join(f"{name} {number(own)}" for name, own in ranked)
        return f"By mean return: {listed}." * (len(ranked) > 2)

    @cached_property
    def has_returns(self) -> bool:
        return self.has_figures("return")

    def pooled(self, metric: str, target: str = "") -> float:
        """The mean over all representations and seeds, for a figure that belongs to the world."""
        values = [row.value for row in self.finals(metric) if row.target == target and row.value is not None]
        return fmean(values) if values else math.nan

    @cached_property
    def yardsticks(self) -> dict[str, float]:
        """The returns of the world's own policies, which see only observations."""
        return {name: self.pooled("yardstick_return", name) for name in self.targets("yardstick_return")}

    @property
    def others(self) -> str:
        returns = ", ".join(f"{name} {number(value)}" for name, value in self.yardsticks.items())
        return f"Returns of fixed policies that see only the observations: {returns}." if returns else ""

    @cached_property
    def hidden(self) -> list[str]:
        return [label for label in self.labels if self.verdict("supervised", label) == Verdict.NOT_OBSERVABLE]

    @property
    def unobservable(self) -> str:
        return f"Not observable, even with supervision: {', '.join(self.hidden)}." if self.hidden else ""

    def _losses(self, representation: str) -> list[str]:
        if representation not in self.probed:
            return []
        verdicts = {label: self.verdict(representation, label) for label in self.labels}
        phrases = ["collapsed"] if (self.values(representation, "active_dimensions") < 0.5).any() else []
        if lost := [label for label, verdict in verdicts.items() if verdict == Verdict.LOST]:
            phrases.append(f"lost {', '.join(lost)}")
        doubts: dict[str, list[str]] = {}
        for label, verdict in verdicts.items():
            if verdict == Verdict.INCONCLUSIVE:
                doubts.setdefault(self._doubt(representation, label), []).append(label)
        phrases += [f"inconclusive on {', '.join(labels)} ({doubt})" for doubt, labels in doubts.items()]
        if not phrases and Verdict.KEPT not in verdicts.values():
            return ["inconclusive (no label is observable)"]
        if not phrases and self._short(representation).all() and not self._return_caveat(representation):
            return ["no loss found by the probes, yet the agent falls short"]
        return phrases or ["no loss found"]

    def _doubt(self, representation: str, label: str) -> str:
        if np.isnan(self.skills(representation, label)).any():
            return "masked, or with no variation in the test episodes"
        if self._too_few(representation).any():
            return "one test episode is too few"
        if np.isnan(self.skills("supervised", label)).any():
            return "no supervised reference"
        return (
            "the seeds disagree"
            if len(set(self._verdicts(representation, label))) > 1
            else "too faint to judge"
        )

    @cached_property
    def _gains(self) -> np.ndarray:
        """For each seed, how much the truth agent earns above uniform actions."""
        return self.values("truth", "return") - self.values("truth", "uniform_return")

    @cached_property
    def _standard(self) -> np.ndarray:
        """The return to be measured against. Where state is hidden no encoder can match the truth agent."""
        truth = self.values("truth", "return")
        return np.minimum(truth, max(self.yardsticks.values(), default=np.inf))

    @cached_property
    def _allowance(self) -> float:
        return SHORTFALL * (self._standard - self.values("truth", "uniform_return")).mean()

    def _short(self, representation: str) -> np.ndarray:
        return self.values(representation, "return") < self._standard - self._allowance

    @cached_property
    def _reference_fails(self) -> bool:
        """On some seed, the truth agent's gain is within three standard errors of zero."""
        errors = np.hypot(*(self.values("truth", f"{name}_error") for name in ("return", "uniform_return")))
        return bool((self._gains <= 3 * np.nan_to_num(errors)).any())

    def _return_caveat(self, representation: str) -> str:
        if self._reference_fails:
            return "inconclusive: the reference agent fails too"
        short = self._short(representation)
        if not short.any():
            return ""
        curve = self.curves(representation, "return").to_numpy().mean(1)
        third = max(len(curve) // 3, 1)
        if len(curve) > 1 and curve[-third:].mean() - curve[-2 * third : -third].mean() > self._allowance / 2:
            return "inconclusive: the curve is still rising"
        return "" if short.all() else "inconclusive: the seeds disagree"


def titled(env: str, point: Mapping[str, Any]) -> str:
    return ", ".join([env, *(f"{key} = {value}" for key, value in point.items())])


def heading(title: str, seeds: Sequence[int]) -> str:
    return f"{title}: means over n = {len(seeds)} (seeds {', '.join(map(str, seeds))})"
