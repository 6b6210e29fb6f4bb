import numpy as np
import pytest

from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.state_space.models import Models
from suffice.analysis.state_space.regrets import Regrets, regrets
from suffice.results import Row, measured


def model(name, likelihoods, *, settled=True, rise=0.05):
    for seed, value in enumerate(likelihoods):
        figures = {
            "log_likelihood": value if settled else np.nan,
            "log_likelihood_bound": value,
            "log_likelihood_rise": rise,
        }
        yield from (measured(*figure, env="w", representation=name, seed=seed) for figure in figures.items())


@pytest.mark.parametrize(
    ("filter_", "smoother", "sentence"),
    [
        (
            model("filter", [-14, -24, -34]),
            model("smoother", [-10, -20.1, -29.9]),
            "learns a worse model here",
        ),
        (model("filter", [-9, -9, -9]), model("smoother", [-10, -10, -10]), "learns a better model here"),
        (model("filter", [-10, -10.1, -10]), model("smoother", [-10, -10, -10.05]), "no bias found"),
        (model("filter", [-10.2] * 3, rise=0.4), model("smoother", [-10] * 3), "no bias found"),
        (model("filter", [-10, -18, -11]), model("smoother", [-10] * 3), "inconclusive (too uncertain)"),
        (model("filter", [-14]), model("smoother", [-10]), "inconclusive (one seed)"),
        (model("filter", [-10.3] * 3, rise=0.4), model("smoother", [-10] * 3, rise=0.4), "inconclusive (too"),
        (
            model("filter", [-14] * 3, settled=False),
            model("smoother", [-10] * 3),
            "inconclusive (a likelihood",
        ),
        (
            model("filter", [-14] * 3),
            model("smoother", [-10] * 3, settled=False),
            "learns a worse model here",
        ),
        (
            model("filter", [-9] * 3),
            model("smoother", [-10] * 3, settled=False),
            "inconclusive (a likelihood",
        ),
    ],
)
def test_the_verdict_on_bias(filter_, smoother, sentence):
    comparison = Comparison("w", (*filter_, *smoother))
    assert Models(comparison).finding("filter").startswith(sentence)


def runs(name, totals):
    return [
        Row(env="w", representation=name, seed=seed, step=step, metric="cumulative_regret", value=value)
        for seed, total in enumerate(totals)
        for step, value in ((10, total - 30), (20, total), (None, total))
    ]


def test_one_seed_of_regret_settles_nothing():
    comparison = Comparison("w", runs("filter", [900]) + runs("smoother", [100]))
    assert "inconclusive" in Regrets([comparison]).finding("filter")


def test_regret_is_averaged_over_the_sweep_and_paired_by_seed():
    [pooled] = regrets(
        [
            Comparison("w", runs("filter", totals) + runs("smoother", [100, 1100]), {"objective.size": size})
            for size, totals in ((2, [200, 1201]), (4, [400, 1401]))
        ]
    )
    assert pooled.totals("filter").tolist() == [300, 1301]
    assert pooled.finding("filter").endswith(
        "3.00 an episode in the last round; more regret than smoother (200 ± 6)"
    )
    assert [line[1] for line in pooled.table.rows] == ["objective.size = 2", "objective.size = 4"] * 2


def test_regret_is_never_averaged_over_worlds_or_horizons():
    points = [Comparison("w", runs("filter", [100]), {"loop.rounds": own}) for own in (2, 4)]
    assert [own.title for own in regrets(points)] == ["w, loop.rounds = 2", "w, loop.rounds = 4"]
