import pytest

import suffice
from suffice.analysis.comparison import comparisons

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["catcher", "catcher-distractors", "catcher-grip"])
def test_the_papers_ordering(name, tmp_path):
    outcome = suffice.study(name, tmp_path)
    print(outcome)
    [comparison] = comparisons(outcome.to_frame())

    def mean(representation, label=None):
        return (
            comparison.scores(representation, label) if label else comparison.values(representation, "return")
        ).mean()

    assert mean("truth") >= 0.95
    assert mean("forward") >= (0.85 if name == "catcher-distractors" else 0.9)
    assert mean("forward", "fruit_x") >= 0.9
    assert mean("inverse") <= 0.4
    assert mean("inverse", "fruit_x") <= 0.3
    if name == "catcher-grip":
        assert mean("forward", "gripper") >= 0.97
        assert mean("state", "gripper") <= 0.65
        assert mean("state") <= 0.3
