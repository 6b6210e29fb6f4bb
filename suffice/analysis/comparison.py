"""The representations of one world side by side, over seeds, read from the tidy table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from suffice.analysis.verdicts import Verdict, agreed, judge, skill
from suffice.results import number, text_table

SHORTFALL = 0.2
"""A return falls short when it leaves this share of the way from uniform actions to the standard."""
NEAR_CEILING = 0.1
"""An information figure within this share of its ceiling says little."""
NOT_CAUSAL, NO_CHOICE, UNKNOWN = "not causal", "no choice", "unknown"
_NO_AGENT = {NOT_CAUSAL: "sees the future, so no agent can act on it", NO_CHOICE: ""}


@dataclass(frozen=True)
class Comparison:
    env: str
    frame: pd.DataFrame

    @cached_property
    def representations(self) -> list[str]:
        return list(self.frame.representation.unique())

    @cached_property
    def seeds(self) -> list[int]:
        return list(self.frame.seed.unique())

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each label's score: "r2" or "accuracy"."""
        scores = self.frame[self.frame.metric.isin(["probe_r2", "probe_accuracy"])]
        return dict(zip(scores.target, scores.metric.str.removeprefix("probe_"), strict=True))

    @cached_property
    def probed(self) -> list[str]:
        return list(
            self.frame[self.frame.metric.isin(["probe_r2", "probe_accuracy"])].representation.unique()
        )

    @cached_property
    def _finals(self) -> dict[tuple[str, str, str, int], float]:
        rows = self.frame[self.frame.step.isna()]
        return dict(
            zip(
                zip(rows.representation, rows.metric, rows.target, rows.seed, strict=True),
                rows.value,
                strict=True,
            )
        )

    def values(self, representation: str, metric: str, target: str = "") -> np.ndarray:
        """One final figure for each seed. A failed seed is NaN, so that no mean can leave it out."""
        return np.array(
            [self._finals.get((representation, metric, target, seed), math.nan) for seed in self.seeds]
        )

    def scores(self, representation: str, label: str, probe: str = "probe") -> np.ndarray:
        return self.values(representation, f"{probe}_{self.labels[label]}", label)

    def skills(self, representation: str, label: str) -> list[float]:
        chances = np.nan_to_num(self.values(representation, "chance_accuracy", label))
        return [skill(*pair) for pair in zip(self.scores(representation, label), chances, strict=True)]

    def verdict(self, representation: str, label: str) -> Verdict:
        return agreed(self._verdicts(representation, label))

    def _verdicts(self, representation: str, label: str) -> list[Verdict]:
        return list(map(judge, self.skills(representation, label), self.skills("supervised", label)))

    def curves(self, representation: str, metric: str, target: str = "") -> pd.DataFrame:
        """Steps down, seeds across."""
        frame = self.frame
        rows = frame[
            (frame.representation == representation) & (frame.metric == metric) & (frame.target == target)
        ]
        return (
            rows.dropna(subset="step")
            .pivot(index="step", columns="seed", values="value")
            .reindex(columns=self.seeds)
        )

    def trouble(self, representation: str) -> str:
        """Which seeds failed or have not finished; empty if none."""
        rows = self.frame[
            (self.frame.representation == representation) & self.frame.status.isin(["failed", "unfinished"])
        ]
        return "; ".join(
            f"{status} on seed {', '.join(map(str, own.seed.unique()))}"
            for status, own in rows.groupby("status")
        )

    def information(self, representation: str) -> list[str]:
        """Each term's held-out information, with its kind and its ceiling."""
        frame, phrases = self.frame[self.frame.representation == representation], []
        for metric, kind in (("information_bound", "lower bound"), ("information_estimate", "estimate")):
            for term in frame[frame.metric == metric].target.unique():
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
        if trouble := self.trouble(representation):
            return trouble
        statuses = self.frame[self.frame.representation == representation].status
        for status in _NO_AGENT.keys() & set(statuses):
            return "; ".join(filter(None, [*self._losses(representation), _NO_AGENT[status]]))
        outcome = f"return {number(self.values(representation, 'return').mean())}"
        if representation == "truth":
            if self._reference_fails:
                return f"{outcome} (inconclusive: not clearly better than uniform actions)"
            beaten = self.values("truth", "return").max() < max(self.yardsticks.values(), default=-np.inf)
            return outcome + " (below a fixed policy, so the agent limits the returns here)" * bool(beaten)
        if "truth" in self.representations and not self.trouble("truth"):
            outcome += f" against {number(self.values('truth', 'return').mean())} with the true state"
        caveat = self._return_caveat(representation)
        unknown = ["its training data is unknown, and may hold the test episodes"] * (
            UNKNOWN in set(statuses)
        )
        return "; ".join(
            [*self._losses(representation), outcome + (f" ({caveat})" if caveat else ""), *unknown]
        )

    def __str__(self) -> str:
        titles = [f"{label} {'R²' if score == 'r2' else score}" for label, score in self.labels.items()]
        rows = [
            (
                name,
                *(number(self.scores(name, label).mean()) for label in self.labels),
                number(self.values(name, "return").mean()),
                " ".join(map(number, self.values(name, "return"))),
            )
            for name in self.representations
        ]
        sentences = [f"{name}: {self.finding(name)}" for name in self.representations]
        table = text_table(("representation", *titles, "return", "by seed"), rows)
        return "\n".join(
            [
                self.heading,
                "",
                table,
                *sentences,
                *filter(None, [self.ranking, self.unobservable, self.others]),
                "",
            ]
        )

    @property
    def heading(self) -> str:
        return f"{self.env}: means over n = {len(self.seeds)} (seeds {', '.join(map(str, self.seeds))})"

    @property
    def ranking(self) -> str:
        returns = pd.Series(
            {name: self.values(name, "return").mean() for name in self.representations}
        ).dropna()
        ranked = returns.sort_values(ascending=False, kind="stable").items()
        return f"By mean return: {', '.join(f'{name} {number(own)}' for name, own in ranked)}." * (
            len(returns) > 2
        )

    @property
    def has_returns(self) -> bool:
        return bool(self.frame[self.frame.metric == "return"].value.notna().any())

    @cached_property
    def yardsticks(self) -> dict[str, float]:
        """The returns of the world's own policies, which see only observations."""
        rows = self.frame[self.frame.metric == "yardstick_return"]
        return {str(name): float(own.value.mean()) for name, own in rows.groupby("target", sort=False)}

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
            return "no variation in the test episodes"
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
        curve = self.curves(representation, "return").mean(axis=1).to_numpy()
        third = max(len(curve) // 3, 1)
        if len(curve) > 1 and curve[-third:].mean() - curve[-2 * third : -third].mean() > self._allowance / 2:
            return "inconclusive: the curve is still rising"
        return "" if short.all() else "inconclusive: the seeds disagree"


def comparisons(frame: pd.DataFrame) -> list[Comparison]:
    return [Comparison(str(env), rows) for env, rows in frame.groupby("env", sort=False)]
