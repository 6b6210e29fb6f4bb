import numpy as np
import pytest
from scipy import stats

from suffice.analysis import interquartile_mean, interval

RUNS = 4000
"""The share of intervals that cover then has a standard error of 0.0035."""


def coverage(summarise, samples, truth):
    return np.mean([own.low <= truth <= own.high for own in map(summarise, samples)])


def test_the_interval_is_students():
    assert interval([1, 2, 3]) == pytest.approx((2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)
    assert np.isnan(interval([1]).low)


@pytest.mark.parametrize("seeds", [2, 3, 5, 10, 30])
def test_the_mean_is_covered(seeds):
    samples = np.random.default_rng(seeds).normal(7, 3, (RUNS, seeds))
    assert coverage(interval, samples, 7) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("seeds", [10, 13, 30])
@pytest.mark.parametrize("freedom", [2, 100])
def test_the_interquartile_mean_is_covered_under_heavy_tails_too(seeds, freedom):
    samples = 7 + np.random.default_rng(seeds).standard_t(freedom, (RUNS, seeds))
    assert coverage(interquartile_mean, samples, 7) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("seeds", [10, 11, 12, 25])
def test_the_interquartile_mean_is_scipys(seeds):
    values = np.random.default_rng(0).exponential(size=seeds)
    assert interquartile_mean(values).mean == pytest.approx(stats.trim_mean(values, 0.25))
    assert np.isnan(interquartile_mean([*values, np.nan]).mean)
