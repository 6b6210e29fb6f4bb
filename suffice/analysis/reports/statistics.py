"""Uncertainty over seeds, where a seed is one run of the whole pipeline."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from suffice.results import number

SEEDS_FOR_QUARTILES = 10


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def spelled(self, decimals: int = 2) -> str:
        half = self.high - self.mean
        return number(self.mean, decimals) + ("" if math.isnan(half) else f" ± {number(half, decimals)}")


_UNDEFINED = Interval(math.nan, math.nan, math.nan)


def interval(values: ArrayLike) -> Interval:
    """The mean with its 95% Student's t interval. One value has no interval; a NaN spoils the mean."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return _UNDEFINED._replace(mean=float(values[0])) if len(values) else _UNDEFINED
    return _students(values, values)


def interquartile_mean(values: ArrayLike) -> Interval:
    """The mean without the top and bottom quarters, with a 95% interval. It needs 10 values.

    The interval is Student's t on the winsorised variance, as in Yuen's test, with one sample.
    """
    values = np.sort(np.asarray(values, float))
    if len(values) < SEEDS_FOR_QUARTILES or np.isnan(values).any():
        return _UNDEFINED
    middle = values[len(values) // 4 : -(len(values) // 4)]
    return _students(middle, values.clip(middle[0], middle[-1]))


def with_interval(values: ArrayLike, decimals: int = 2) -> str:
    return interval(values).spelled(decimals)


def _students(kept: np.ndarray, every: np.ndarray) -> Interval:
    count, centred = len(kept), every - every.sum() / len(every)
    mean = float(kept.sum() / count)
    half = float(scipy.special.stdtrit(count - 1, 0.975) * math.sqrt(centred @ centred / count / (count - 1)))
    return Interval(mean, mean - half, mean + half)
