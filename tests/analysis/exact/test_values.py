from collections import Counter
from itertools import product
from math import log2

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import suffice
from suffice import SufficeError
from suffice.envs import MDP

THREE = ("forward", "state", "inverse")


@pytest.mark.parametrize(
    ("mdp", "partition", "values", "sufficient"),
    [
        ("city", "0123", (1.9219, 1.9219, 1.1219, 0.8), True),
        ("city", "0112", (1.5219, 1.1219, 1.1219, 0), False),
        ("light", "012345", (2.5, 2, 1.5, 0.5), True),
        ("light", "001234", (2, 1.5, 1, 0.5), False),
        ("light", "001212", (1.5, 1.5, 1, 0.5), False),
        ("ring", "012345", (2.585, 2.585, 1.585, 1), True),
        ("ring", "012012", (1.585, 1.585, 0.585, 1), False),
    ],
)
def test_known_values(mdp, partition, values, sufficient):
    result = suffice.sufficiency(mdp, partition, THREE)
    assert list(result.values.values()) == pytest.approx(values, abs=5e-5)
    assert result.q_sufficient == sufficient


@pytest.mark.parametrize(
    ("mdp", "partitions", "counts"),
    [
        ("city", 15, [(1, 0), (2, 1), (3, 2)]),
        ("light", 203, [(1, 0), (4, 0), (23, 16)]),
        ("ring", 203, [(1, 0), (1, 0), (8, 7)]),
    ],
)
def test_known_counts(mdp, partitions, counts):
    survey = suffice.exact(mdp, THREE)
    assert len(np.unique(survey.partitions, axis=0)) == partitions
    assert [(own.maximisers, own.insufficient) for own in survey.objectives.values()] == counts


def test_known_distributions_and_q_values():
    city, light = suffice.envs.City().mdp, suffice.envs.Light().mdp
    assert suffice.envs.sampling(city).states == pytest.approx([0.4, 0.2, 0.2, 0.2])
    assert suffice.envs.sampling(light).states * 8 == pytest.approx([2, 2, 1, 1, 1, 1])
    expected = [(3.321, 3.321), (2.9889, 3.69), (3.69, 2.9889), (2.9889, 2.9889)]
    np.testing.assert_allclose(suffice.rl.q_star(city), expected, atol=1e-4)
    expected = [(5.2632, 4.2632), (4.2632, 5.2632), *[(4.7368, 4.7368)] * 4]
    np.testing.assert_allclose(suffice.rl.q_star(light), expected, atol=1e-4)


def test_no_horizon_rescues_the_inverse_on_periodic_dynamics():
    def loss(p):
        return -np.mean([p.entropy("a", given="z z'", k=k) for k in range(1, 13)], 0)

    def with_forward(p):
        return loss(p) - p.entropy("z'", given="z a")

    survey = suffice.exact("periodic", ["multi-step-inverse(k=12)", loss, with_forward])
    built_in, own, both = survey.objectives.values()
    assert (built_in.maximisers, own.maximisers, both.maximisers) == (13, 13, 1)
    assert own.maximum == pytest.approx(-0.9444, abs=5e-5)
    assert [0, 1, 1, 2, 2] in survey.partitions[own.values > own.maximum - 1e-9].tolist()
    assert survey.partitions[both.values.argmax()].tolist() == [0, 1, 2, 3, 4]


def test_reward_prediction_does_not_repair_the_inverse():
    [maxima] = suffice.exact("light", "inverse + reward").objectives.values()
    # A quarter of the steps pay.
    assert maxima.maximum == pytest.approx(0.5 + 0.25 * log2(4) + 0.75 * log2(4 / 3))
    assert (maxima.witness.states, maxima.witness.loss.at_most) == ([0, 1], pytest.approx(2.5))


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("reward_shape", [(3,), (3, 2)])
def test_every_entropy_matches_a_sum_over_paths(k, reward_shape):
    random = np.random.default_rng(k)
    steps, codes, policy, start = (
        random.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in ((3, 2, 3), (3, 2), (3, 2), (3,))
    )
    rewards = np.arange(np.prod(reward_shape)).reshape(reward_shape) % 4 // 2
    paths = []
    for s, a, u, b, t, z, y in product(*map(range, (3, 2, 3, 2, 3, 2, 2))):
        last = u if k == 1 else t
        chance = start[s] * policy[s, a] * steps[s, a, u] * policy[u, b] * steps[u, b, t]
        values = s, z, a, rewards[u] if rewards.ndim == 1 else rewards[s, a], last, y
        paths.append((values, chance * codes[s, z] * codes[last, y]))

    def compare(p):
        for chosen in product([False, True], repeat=6):
            marginal = Counter()
            for values, chance in paths:
                marginal[tuple(np.compress(chosen, values))] += chance
            names = " ".join(np.compress(chosen, ["s", "z", "a", "r", "s'", "z'"]))
            expected = -sum(chance * log2(chance) for chance in marginal.values())
            assert p.entropy(names, k=k) == pytest.approx([expected], abs=1e-12), names
        return [7]

    result = suffice.sufficiency(MDP(steps, rewards), codes, compare, policy=policy, distribution=start)
    assert result.values["compare"] == 7


@st.composite
def planted(draw):
    """Chances in quarters, and a state with the transitions of another."""
    states, actions = draw(st.integers(2, 5)), draw(st.integers(1, 3))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    steps = random.multinomial(4, np.full(states, 1 / states), (states, actions)) / 4
    steps[0] = steps[1]
    return MDP(steps, random.integers(-2, 3, states))


@given(planted())
@settings(deadline=None)
def test_the_chain_rule_and_the_forward_guarantee(mdp):
    forward, state, inverse = suffice.exact(mdp, THREE).objectives.values()
    np.testing.assert_allclose(forward.values, state.values + inverse.values, atol=1e-12)
    assert forward.insufficient == forward.insufficient_for_some == 0


def test_the_guarantee_holds_where_forward_loses_something():
    # Twins that are also entered alike carry no information about the past or the future.
    random = np.random.default_rng(0)
    for _ in range(30):
        small = random.multinomial(4, np.full(3, 1 / 3), (3, 2)) / 4
        mdp = MDP(small[[0, 0, 1, 2]][..., [0, 0, 1, 2]] * [0.25, 0.75, 1, 1], random.normal(size=4))
        [forward] = suffice.exact(mdp, "forward").objectives.values()
        assert forward.maximisers > 1
        assert forward.insufficient == 0


@pytest.mark.parametrize("difference", [1e-3, 1e-5, 1e-7, 1e-9])
def test_near_twins_do_not_break_the_guarantee(difference):
    steps = np.array(
        [
            [[0.25, 0.25, 0.5]],
            [[0.25 + difference / 2, 0.25 + difference / 2, 0.5 - difference]],
            [[0.4, 0.4, 0.2]],
        ]
    )
    assert suffice.exact(MDP(steps, [0, 0, 1]), "forward").objectives["forward"].insufficient == 0


def test_a_huge_penalty_does_not_hide_a_small_gap():
    steps = np.zeros((7, 3, 7))
    steps[:6, :2, :6], steps[:, 2, 6], steps[6, :2, 0] = suffice.envs.Light().mdp.transitions, 1, 1
    [maxima] = suffice.exact(
        MDP(steps, [0, 0, 1, 0, 0, 1, -1e7]), lambda p: -p.entropy("z")
    ).objectives.values()
    assert maxima.witness.disagree


def test_forward_is_insufficient_for_rewards_on_actions():
    [forward] = suffice.exact(MDP(np.full((2, 2, 2), 0.5), np.eye(2)), "forward").objectives.values()
    assert (forward.maximum, forward.insufficient) == (pytest.approx(0), 1)
    assert forward.witness.loss[:3] == pytest.approx((10, 5, 5), rel=1e-3)


def test_a_transient_state_brings_the_uniform_distribution_and_says_so():
    survey = suffice.exact(MDP(np.eye(3)[[[1], [2], [1]]], [0, 0, 1]), "kept", unit="nats")
    assert survey.objectives["kept"].maximum == pytest.approx(np.log(3))
    assert "uniform state distribution, as there is no" in str(survey)
    assert "the stationary state distribution" in str(suffice.exact("city"))


def test_the_search():
    for objective, rewards, states in (
        ("inverse", "next-state", 4),
        ("state", "next-state", 2),
        ("forward", "state-action", 2),
    ):
        found = suffice.counterexample(objective, rewards=rewards, tries=400)
        [maxima] = found.costly.objectives.values()
        assert found.costly.mdp.states <= states
        assert maxima.witness.loss.at_least > 0
    none = suffice.counterexample("forward", states=4, tries=200)
    assert (none.smallest, none.costly, none.tried) == (None, None, 600)
    assert "not a proof" in str(none)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: suffice.exact("ring(states=13)"), "limit is 12. Check a given partition"),
        (lambda: suffice.exact("ring(states=1000000)"), "too many"),
        (lambda: suffice.exact("catcher"), "needs a finite MDP"),
        (lambda: suffice.exact("city", "invers"), "Did you mean 'inverse'"),
        (lambda: suffice.exact("city", "inverse(kk=2)"), "Did you mean 'k'"),
        (lambda: suffice.exact("city", "multi-step-inverse(k=0)"), "at least 1"),
        (lambda: suffice.exact("city", lambda p: 1.0), "one finite number for each"),
        (lambda: suffice.exact("city", lambda p: p.entropy("y")), "Unknown variable 'y'"),
        (lambda: suffice.exact("city", policy=[0.5, 0.6]), "policy sums to 1.1"),
        (lambda: suffice.sufficiency("city", "011"), "each of the 4 states"),
        (lambda: suffice.sufficiency("city", np.ones((4, 2))), r"representation\[0\] sums to 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(SufficeError, match=message):
        call()
