"""Uncertainty over seeds, where a seed is one run of the whole pipeline."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from suffice.results import number


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def interval(values: ArrayLike) -> Interval:
    """The mean with its 95% Student's t interval. One value has no interval; a NaN spoils the mean."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return Interval(float(values[0]) if len(values) else math.nan, math.nan, math.nan)
    mean = float(values.mean())
    half = float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values)))
    return Interval(mean, mean - half, mean + half)


def with_interval(values: ArrayLike, decimals: int = 2) -> str:
    mean, _, high = interval(values)
    return number(mean, decimals) + ("" if math.isnan(high) else f" ± {number(high - mean, decimals)}")
