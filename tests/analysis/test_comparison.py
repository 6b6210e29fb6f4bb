import numpy as np
import pytest

from suffice.analysis import interval
from suffice.analysis.comparison import comparisons
from suffice.results import Results, Row


def cells(name, scores, returns, curve=(0, 0, 0), **others):
    for seed, (score, final) in enumerate(zip(scores, returns, strict=True)):
        figures = [("probe_r2", "x", score), ("return", "", final), ("uniform_return", "", -0.5)]
        figures += [("return_error", "", 0.04), ("uniform_return_error", "", 0.03)]
        figures += [(metric, name, value) for metric, value in others.items()]
        where = {"env": "w", "representation": name, "seed": seed}
        yield from (
            Row(**where, metric=metric, target=target, value=value) for metric, target, value in figures
        )
        yield from (Row(**where, metric="return", step=step, value=value) for step, value in enumerate(curve))


def compare(*rows, truth=(1, 1), supervised=(1, 1)):
    references = (*cells("truth", [1, 1], truth), *cells("supervised", supervised, [1, 1]))
    [comparison] = comparisons(Results((*rows, *references)).to_frame())
    return comparison


@pytest.mark.parametrize(
    ("scores", "returns", "curve", "sentence"),
    [
        ([0, 0.1], [-0.2, -0.4], [0, 0, 0], "lost x; return -0.30 against 1.00 with the true state"),
        ([0.9, 0.8], [1, 0.9], [0, 0.5, 1], "no loss found; return 0.95 against 1.00 with the true state"),
        ([0.9, 0.1], [1, 1], [1, 1, 1], "inconclusive on x (the seeds disagree); return 1.00"),
        ([1, 1], [0.4, 0.4], [-0.4, 0, 0.4], "(inconclusive: the curve is still rising)"),
        ([1, 1], [0, 1], [0.5, 0.5, 0.5], "(inconclusive: the seeds disagree)"),
        ([1, 1], [0, 0], [0, 0, 0], "no loss found by the probes, yet the agent falls short; return 0.00"),
    ],
)
def test_findings(scores, returns, curve, sentence):
    assert sentence in compare(*cells("a", scores, returns, curve)).finding("a")


def test_what_supervision_cannot_read_is_not_called_lost():
    comparison = compare(*cells("a", [0, 0], [1, 1]), supervised=[0.1, 0.2])
    assert comparison.finding("a").startswith("inconclusive (no label is observable)")
    assert "Not observable, even with supervision: x." in str(comparison)


def test_a_failing_reference_agent_makes_returns_inconclusive():
    assert "the reference agent fails too" in compare(
        *cells("a", [1, 1], [0, 0]), truth=[-0.4, -0.38]
    ).finding("a")


def test_a_good_reference_agent_passes_with_two_unequal_seeds():
    assert compare(truth=[1, 0.75]).finding("truth") == "return 0.88"


def test_a_score_near_zero_is_never_kept():
    comparison = compare(*cells("a", [0.03, 0.03], [1, 1]), supervised=[0.32, 0.32])
    assert comparison.finding("a").startswith("inconclusive on x (too faint to judge)")


def test_a_failed_seed_is_never_dropped_from_a_mean():
    failed = Row(env="w", representation="a", seed=1, metric="return", value=None, status="failed")
    comparison = compare(*cells("a", [1], [1]), failed)
    assert comparison.finding("a") == "failed on seed 1"
    assert np.isnan(comparison.values("a", "return").mean())


def test_information_carries_its_kind_and_ceiling():
    near, far = (
        cells(name, [1, 1], [1, 1], information_bound=value, information_ceiling=4)
        for name, value in (("a", 3.9), ("b", 2))
    )
    comparison = compare(*near, *far)
    assert comparison.information("a") == ["3.90 nats (lower bound; ceiling 4.00, too near to tell more)"]
    assert comparison.information("b") == ["2.00 nats (lower bound; ceiling 4.00)"]


def test_the_interval_is_students():
    assert interval([1, 2, 3]) == pytest.approx((2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)
    assert np.isnan(interval([1]).low)


def test_where_state_is_hidden_a_return_is_judged_by_the_best_yardstick():
    yardstick = Row(env="w", representation="a", seed=0, metric="yardstick_return", target="clock", value=0.3)
    assert compare(*cells("a", [1, 1], [0.25, 0.25]), yardstick).finding("a").startswith("no loss found; ")
    assert "falls short" in compare(*cells("a", [1, 1], [0.1, 0.1]), yardstick).finding("a")
    assert "the agent limits" in compare(yardstick, truth=[0.2, 0.25]).finding("truth")
