import numpy as np
import pytest

from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.summary import Summary
from suffice.analysis.reports.sweeps import sweeps
from suffice.results import Row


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
    return Comparison("w", (*rows, *references))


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
    assert "Not observable, even with supervision: x." in str(Summary(comparison))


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


def test_where_state_is_hidden_a_return_is_judged_by_the_best_yardstick():
    yardstick = Row(env="w", representation="a", seed=0, metric="yardstick_return", target="clock", value=0.3)
    assert compare(*cells("a", [1, 1], [0.25, 0.25]), yardstick).finding("a").startswith("no loss found; ")
    assert "falls short" in compare(*cells("a", [1, 1], [0.1, 0.1]), yardstick).finding("a")
    assert "the agent limits" in compare(yardstick, truth=[0.2, 0.25]).finding("truth")


def test_differences_are_paired_by_seed():
    """The seeds differ by 100, and the differences are 1, 2 and 3."""
    rows = [*cells("a", [1, 1, 1], [1, 102, 203]), *cells("b", [1, 1, 1], [0, 100, 200])]
    summary = Summary(Comparison("w", rows))
    [found] = [own for own in summary.statistics() if (own.minus, own.metric) == ("b", "return")]
    half = 4.3027 / 3**0.5
    assert (found.n, found.value, found.low, found.high) == pytest.approx(
        (3, 2, 2 - half, 2 + half), abs=1e-3
    )
    assert summary.differences([("a", "b")]).rows == [("a", "b", "2.00 ± 2.48", "0.00 ± 0.00")]
    assert "n = 3" in str(summary)


@pytest.mark.parametrize("count", [9, 10])
def test_the_interquartile_mean_is_shown_from_ten_seeds(count):
    summary = Summary(Comparison("w", list(cells("a", [1] * count, [1000, *range(count - 1)]))))
    found = [own.value for own in summary.statistics() if (own.statistic, own.metric) == ("iqm", "return")]
    assert found == [4.5] * (count == 10)
    assert ("interquartile" in str(summary)) == (count == 10)


def test_a_statistic_waits_for_every_seed_and_says_how_many_it_has():
    waiting = Row(env="w", representation="a", seed=2, metric="return", value=None, status="unfinished")
    found = next(Summary(Comparison("w", [*cells("a", [1, 1], [5, 7]), waiting])).statistics())
    assert (found.metric, found.n, found.value) == ("return", 2, None)


def test_a_sweep_holds_the_other_settings_still():
    points = [{"rate": rate, "width": width} for rate in (1, 2, 3) for width in (10, 20)]
    found = sweeps(
        [Comparison("w", list(cells("a", [1], [own["rate"] * own["width"]])), own) for own in points]
    )
    assert {own.title: own.values("a", ("return", "")).ravel().tolist() for own in found} == {
        "w, width = 10, against rate": [10, 20, 30],
        "w, width = 20, against rate": [20, 40, 60],
        **{f"w, rate = {rate}, against width": [10 * rate, 20 * rate] for rate in (1, 2, 3)},
    }
