import numpy as np
import pytest

from suffice.analysis import exact_gap, kalman_log_likelihood
from suffice.envs import LinearGaussian


@pytest.mark.parametrize(
    ("settings", "log_likelihood", "filter_elbo", "gap"),
    [
        ({"A": 1, "Q": 1, "length": 2}, -3.642596, -3.767596, 0.125),
        ({}, -15.780986, -16.870734, 1.089749),
        ({"R": 0.01}, -4.557595, -4.863633, 0.306038),
        ({"A": 1, "Q": 0.01}, -15.480057, -17.525769, 2.045712),
        ({"A": 0, "Q": 1}, -17.655121, -17.655121, 0),
        (
            {"A": [[1, 0.5], [0, 1]], "C": [[1, 0]], "Q": [0.01, 0.04], "R": 0.25},
            -11.883325,
            -35.279187,
            23.395862,
        ),
    ],
)
def test_the_closed_form_matches_a_dense_least_squares_optimum(settings, log_likelihood, filter_elbo, gap):
    exact = exact_gap(LinearGaussian(**settings))
    assert (exact.log_likelihood, exact.filter_elbo, exact.gap) == pytest.approx(
        (log_likelihood, filter_elbo, gap), abs=2e-6
    )


def test_the_gap_by_step():
    assert exact_gap(LinearGaussian()).by_step[[0, 1, 8, 9]] == pytest.approx(
        [0.434890, 0.107774, 0.036364, 0], abs=1e-6
    )


def test_the_likelihood_of_given_sequences():
    short, long = np.array([1.0, 2]), np.array([1, 0.5, -0.5, 0, 1.5, 2, 1, 0, -1, 0.5])
    assert kalman_log_likelihood(LinearGaussian(A=1, Q=1), short[None, :, None]).sum() == pytest.approx(
        -3.342596
    )
    assert kalman_log_likelihood(LinearGaussian(), long[None, :, None]).sum() == pytest.approx(-14.234148)
