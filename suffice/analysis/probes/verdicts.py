"""From scores to words. Learned evidence can show a loss; it can never show sufficiency."""

import math
from collections.abc import Collection
from enum import StrEnum

MARGIN = 0.3
"""How far a skill may fall short of the supervised reference's before the label counts as lost."""


FEWEST_TEST_EPISODES = 2
"""One episode may lie wholly outside what a probe was fitted on, so failing on it shows nothing."""


class Verdict(StrEnum):
    KEPT = "kept"
    LOST = "lost"
    NOT_OBSERVABLE = "not observable"
    INCONCLUSIVE = "inconclusive"


def skill(score: float, chance: float = 0.0) -> float:
    """An R² or an accuracy on one scale: 0 for a guess and 1 for a perfect reading."""
    if math.isnan(score) or not chance < 1:
        return math.nan
    return max((score - chance) / (1 - chance), 0)


def judge(own: float, ceiling: float) -> Verdict:
    """One seed's verdict from two skills. `ceiling` is the supervised reference's, or NaN without one."""
    if own >= 1 - MARGIN:
        return Verdict.KEPT
    if math.isnan(own) or math.isnan(ceiling):
        return Verdict.INCONCLUSIVE
    if max(own, ceiling) < MARGIN:
        return Verdict.NOT_OBSERVABLE
    if own < ceiling - MARGIN:
        return Verdict.LOST
    return Verdict.KEPT if own >= MARGIN else Verdict.INCONCLUSIVE


def agreed(verdicts: Collection[Verdict]) -> Verdict:
    """The seeds' verdict, if they all give the same one."""
    distinct = set(verdicts)
    return distinct.pop() if len(distinct) == 1 else Verdict.INCONCLUSIVE
