"""The state-space models of one world side by side: did the posterior bias the model?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.statistics import interval, with_interval
from suffice.analysis.reports.tables import Table
from suffice.analysis.state_space.likelihood import SETTLED
from suffice.encoders.true_model import TRUE_MODEL
from suffice.results import number

STANDARD = "smoother"
_HEADER = ("model", "log-likelihood", "by seed", "effective particles", "own ELBO", "refitted gap")


@dataclass(frozen=True)
class Models:
    comparison: Comparison

    @cached_property
    def names(self) -> list[str]:
        return self.comparison.having("log_likelihood")

    @property
    def table(self) -> Table:
        return Table("Models", _HEADER, list(map(self._line, self.names)))

    def _figures(self, name: str) -> np.ndarray:
        """For each seed, the likelihood if it is trusted, and otherwise its lower bound."""
        estimates, bounds = (self.comparison.values(name, f"log_likelihood{kind}") for kind in ("", "_bound"))
        return np.where(np.isnan(estimates), bounds, estimates)

    def _line(self, name: str) -> tuple[str, ...]:
        def values(metric: str, target: str = "") -> np.ndarray:
            return self.comparison.values(name, metric, target)

        if trouble := self.comparison.trouble(name):
            return name, trouble, *"-" * (len(_HEADER) - 2)
        bounds, trusted = self._figures(name), ~np.isnan(values("log_likelihood"))
        mean, lowest = (values("effective_sample_size", target).mean() for target in ("mean", "lowest"))
        return (
            name,
            with_interval(bounds) if trusted.all() else f"at least {number(bounds.mean())} (not settled)",
            " ".join(map(number, bounds)),
            f"{mean:.0f} of {values('particles').mean():.0f}; {lowest:.0f} at the worst step",
            with_interval(values("elbo")),
            with_interval(values("conditioning_gap")),
        )

    @property
    def findings(self) -> list[str]:
        others = [name for name in self.names if name not in (STANDARD, TRUE_MODEL)]
        sentences = [f"{name}: {self.finding(name)}" for name in others]
        if self.names and not np.isnan(gap := self.comparison.values(self.names[0], "exact_gap").mean()):
            exact = self.comparison.values(self.names[0], "exact_log_likelihood").mean()
            sentences.append(
                f"Exact, for the true system: log-likelihood {number(exact)}, gap {number(gap)}."
            )
        return sentences

    def finding(self, name: str) -> str:
        """Likelihoods are paired by seed, on the same episodes. An unsettled one is only a lower bound."""
        values = self.comparison.values
        if STANDARD not in self.comparison.representations:
            return f"no verdict on bias without the representation {STANDARD} beside it"
        if trouble := self.comparison.trouble(name) or self.comparison.trouble(STANDARD):
            return f"inconclusive (a model {trouble})"
        differences = self._figures(STANDARD) - self._figures(name)
        _, low, high = interval(differences)
        own, standard = (values(each, "log_likelihood").mean() for each in (name, STANDARD))
        # Each estimate may still be low by about its last rise.
        slack, standard_slack = (
            np.abs(values(each, "log_likelihood_rise")).mean() for each in (name, STANDARD)
        )
        size = (
            "at least " * bool(np.isnan(standard))
            + "at most " * bool(np.isnan(own))
            + with_interval(differences)
        )
        figure = f"the {STANDARD}'s log-likelihood minus its own is {size} nats an episode"
        if low > slack and not np.isnan(own):
            return f"learns a worse model here; {figure}"
        if high < -standard_slack and not np.isnan(standard):
            return f"learns a better model here; {figure}"
        if np.isnan(own + standard):
            return "inconclusive (a likelihood estimate has not settled)"
        if (values(STANDARD, "active_dimensions") < 0.5).any():
            return f"inconclusive (the {STANDARD} collapsed); {figure}"
        if high + standard_slack <= SETTLED:
            return f"no bias found; {figure}"
        return f"inconclusive ({'one seed' if np.isnan(low) else 'too uncertain'}); {figure}"

    def __str__(self) -> str:
        title = "State-space models, in nats an episode, on held-out episodes"
        return "\n".join([title, "", self.table.text, *self.findings, ""]) if self.names else ""
