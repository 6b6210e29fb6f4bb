import pytest

import suffice

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["catcher", "catcher-distractors", "catcher-grip"])
def test_the_papers_ordering(name, tmp_path):
    outcome = suffice.study(name, tmp_path)
    print(outcome)
    [comparison] = outcome.comparisons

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


def test_heaven_and_hell_does_not_stay_collapsed():
    """A deterministic model scores about -13, and one that knows the start and the priest's word about -6."""
    data = suffice.collect("heaven-hell", 150_000)
    assert suffice.assess(suffice.train("smoother", data), data, gap=False).final("log_likelihood") > -8


def test_dark_room(tmp_path):
    outcome = suffice.study("dark-room", tmp_path, seeds=range(5))
    print(outcome)
    [comparison] = outcome.comparisons
    likelihoods = [comparison.values(name, "log_likelihood").mean() for name in ("filter", "smoother")]
    cost = {name: -comparison.values(name, "return").mean() for name in comparison.representations}
    assert likelihoods[1] >= likelihoods[0] + 2
    assert cost["smoother-policy"] <= min(8.5, cost["filter-policy"])
    assert cost["smoother"] <= 9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("env", "agent", "steps", "goal"),
    [
        ("pendulum", "pets", 2000, -200),
        ("pendulum", "mbpo", 3000, -200),
        ("CartPole-v1", "mbpo", 10_000, 475),
    ],
)
def test_model_based_agents_need_few_steps(env, agent, steps, goal, seed):
    result = suffice.control(None, env, agent=agent, steps=steps, seed=seed, episodes=100, baselines=False)
    print(result)
    assert result.final("return") > goal


def test_pets_nears_its_planner_on_the_true_cart_pole_in_15_episodes(tmp_path):
    outcome = suffice.study("model-based", tmp_path, settings={"envs": "cartpole-swing-up", "agents": "pets"})
    [comparison] = outcome.comparisons
    assert comparison.curves("truth", "return").index[-1] == 15 * 200
    assert (
        comparison.values("truth", "return") > 0.9 * comparison.values("truth", "true_dynamics_return")
    ).all()


def test_mbpo_does_better_on_the_forward_encoder_than_on_the_inverse_one(tmp_path):
    settings = {"representations": ["forward", "inverse"], "agents": "mbpo"}
    [comparison] = suffice.study("latent-planning", tmp_path, settings=settings).comparisons
    assert comparison.values("forward", "return").min() > comparison.values("inverse", "return").max()
