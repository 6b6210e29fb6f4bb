"""Whole studies of state-space models, on one-step worlds whose answers are known by hand."""

import json
from pathlib import Path

import pandas as pd
import pytest

import suffice

PLUGIN = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import suffice, worlds

@suffice.register("env", "lamp")
class Lamp(worlds.Lamp):
    pass

@suffice.register("env", "aim")
class Aim(worlds.Aim):
    pass
"""


@pytest.fixture
def run(tmp_path):
    def run(text):
        (tmp_path / "mine.py").write_text(PLUGIN)
        (tmp_path / "study.toml").write_text('plugins = ["mine.py"]\nseeds = [1]\n' + text)
        outcome = suffice.study(tmp_path / "study.toml", tmp_path / "out", workers=1)
        assert not outcome.failures
        return outcome

    return run


def test_a_model_of_images_serves_every_read_out_and_a_discrete_policy(run):
    outcome = run("""
        envs = ["lamp"]
        representations = ["smoother", "smoother-latent", "smoother-policy"]
        gap = false
        audit = false
        data.steps = 500
        training = {steps = 1000, network = "dense", episodes = 32}
        agent.steps = 4000
        backpropagation.steps = 300
    """)
    [comparison] = outcome.comparisons
    for name in ("smoother", "smoother-policy"):
        assert comparison.values(name, "return") == [1]
    assert comparison.values("smoother-policy", "imagined_return") > 0.6  # Blind is 0.5.
    assert comparison.scores("smoother-latent", "side") == [1]
    assert "no agent can act on it" in comparison.finding("smoother-latent")
    assert len(list(outcome.folder.glob("encoders/*"))) == 1
    [latent] = outcome.folder.glob("cells/*latent*/encoder")
    assert suffice.load_encoder(latent).kind == "latent"
    assert "belief against the true path" in (outcome.folder / "report.html").read_text()


def test_the_loop_pays_for_exploring_and_then_stops_paying(run):
    outcome = run("""
        envs = ["aim(low=-3, high=1)"]
        representations = ["filter"]
        loop = {rounds = 3, episodes = 400, model_steps = 500}
        backpropagation.learning_rate = [0.003, 1e-9]
    """)
    table = pd.read_csv(outcome.folder / "results.csv")
    curves = table[table.metric == "cumulative_regret"].dropna(subset="step")
    curves = curves.pivot(index="step", columns="backpropagation.learning_rate", values="value")
    # Uniform actions lose 10 E(U - 3/4)², with a standard error of 32.5 over 400 episodes.
    assert curves.loc[400].tolist() == pytest.approx([400 * 10 * (1 / 12 + 1 / 16)] * 2, abs=4 * 32.5)
    last = (curves.loc[1600] - curves.loc[1200]) / 400
    assert last[0.003] < 0.05
    assert last[1e-9] > 0.1
    assert "Reference: trained on the true system, with return 0.00" in str(outcome)
    assert json.loads(json.dumps(outcome.to_json()))["rows"][0]["backpropagation.learning_rate"] == 0.003
    assert "Cumulative regret against episodes" in (outcome.folder / "report.html").read_text()


def test_controllers_are_swept_beside_baselines_that_are_found_once(run):
    outcome = run("""
        envs = ["load-unload"]
        representations = ["exact", "uniform", "fully-observed"]
        controller = {nodes = [1, 2], restarts = 4, starts = "dense"}
    """)
    one, two = (own.comparison for own in outcome.comparisons)
    # Two loads in eight steps. Without memory, the best coin in the middle earns a quarter of that.
    assert [own.values("exact", "average_reward").item() for own in (one, two)] == pytest.approx(
        [1 / 16, 1 / 4], rel=0.01
    )
    assert two.values("uniform", "average_reward") == pytest.approx(0.05)
    assert len(list(outcome.folder.glob("controllers/*"))) == 4
    assert "| exact | 0.2500 | 100.0% |" in next(outcome.folder.glob("tables/*nodes-2_values.md")).read_text()
    assert len(list(outcome.folder.glob("cells/*/report/graph.pg"))) == 2
    assert len(list(outcome.folder.glob("figures/*sweep.pdf"))) == 1


def test_the_belief_is_a_representation(run):
    """Once at an end, the belief knows the state. The middle's observation alone never does."""
    outcome = run("""
        envs = ["load-unload"]
        representations = ["belief"]
        audit = false
        episodes = 10
        data.steps = 3000
        agent.steps = 64
    """)
    assert outcome.comparisons[0].scores("belief", "state") > 0.9


def test_model_based_agents_are_compared_with_their_baselines_and_share_a_forecast(run, tmp_path):
    outcome = run("""
        envs = ["lamp"]
        representations = ["truth"]
        agents = ["sac", "pets(horizon=1)", "mbpo"]
        audit = "values"
        episodes = 20
        data.steps = 500
        agent = {steps = 1000, members = 2, elites = 2, model_hidden = [16]}
        forecast = {members = 2, elites = 2, model_hidden = [16], horizon = 1}
    """)
    frame = outcome.to_frame()
    finals = frame[frame.step.isna()].set_index(["metric", "agent", "target"]).value
    for agent in ("pets(horizon=1)", "mbpo"):
        assert finals["return", agent, ""] == 1
        assert finals["value_loss", agent, ""] == 0
        assert abs(finals["exploitation", agent, ""]) < 0.1
    assert finals["control_return", "mbpo", ""] == 1
    assert finals["model_r2", "", "reward"] > 0.9
    assert len(list((tmp_path / "out" / "forecasts").iterdir())) == 1
    assert "mbpo on truth, against its control" in str(outcome)
    assert "Each agent&#39;s return against real steps" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("name", ["end-to-end", "raw"])
def test_a_model_of_catchers_pixels_is_refused_before_any_work(name):
    with pytest.raises(suffice.SufficeError, match="pets models vectors of up to"):
        suffice.study("latent-planning", settings={"representations": [name]}, dry_run=True)


def test_each_agent_is_tuned_on_what_it_has_and_never_on_what_is_swept():
    settings = {"agents": ["sac", "pets"], "tuning.agent.horizon": [10, 20]}
    assert len(suffice.study("model-based", settings=settings, dry_run=True).cells) == 12
    with pytest.raises(suffice.SufficeError, match="learning_rate is both swept and tuned, for sac"):
        suffice.study(
            "model-based", settings=settings | {"agent.learning_rate": [0.001, 0.003]}, dry_run=True
        )
