from itertools import product

import numpy as np
import pytest

import suffice
from suffice.analysis import bisimulation, q_partition
from suffice.envs import MDP, Gridworld, Ring


def iterated(mdp, rewards):
    """Q*, by value iteration."""
    paid = mdp.transitions @ rewards if rewards.ndim == 1 else rewards
    q = paid
    for _ in range(300):
        q = paid + mdp.discount * mdp.transitions @ q.max(1)
    return q


def agree(q):
    return (q >= q.max(1, keepdims=True) - 1e-9).all(0).any()


@pytest.mark.parametrize("convention", ["next-state", "state-action"])
def test_verdicts_for_all_rewards_against_random_rewards(convention):
    random, seen = np.random.default_rng(0), set()
    for _ in range(60):
        actions = random.integers(1, 4)
        steps = random.multinomial(2, np.full(4, 0.25), (4, actions)) / 2
        # State 1 is a twin of state 0, or half of one, or unrelated.
        share = random.choice([1, 0.5, 0])
        steps[1] = share * steps[0] + (1 - share) * (steps[1] if share == 0 else np.eye(4)[[3]])
        mdp = MDP(steps, np.zeros(4), 0.8)
        result = suffice.sufficiency(mdp, "0012", (), rewards=convention)
        seen.add((result.q_sufficient_for_all, result.pi_sufficient_for_all))
        if witness := result.witness_for_all:
            q = iterated(mdp, witness.rewards)[witness.states]
            assert witness.states == [0, 1]
            assert witness.rewards.ndim == (1 if convention == "next-state" else 2)
            np.testing.assert_allclose(witness.q, q, atol=1e-9)
            assert np.ptp(q, axis=0).max() > 1e-3
            assert agree(q) == result.pi_sufficient_for_all
        for rewards in random.normal(size=(5, 4) if convention == "next-state" else (5, 4, actions)):
            q = iterated(mdp, rewards)[:2]
            assert agree(q) or not result.pi_sufficient_for_all
            assert np.allclose(*q) or not result.q_sufficient_for_all
    assert seen == {(False, False), (False, True), *[(True, True)] * (convention == "next-state")}


def test_three_states_can_disagree_where_no_two_do():
    result = suffice.sufficiency(MDP(np.full((4, 3, 4), 0.25), [*(1 - np.eye(3)), [1, 1, 1]]), "0000")
    assert (result.witness.states, result.pi_sufficient) == ([0, 1, 2], False)


def test_a_witness_can_cost_nothing():
    result = suffice.sufficiency("city", "0012")
    assert (result.q_sufficient, result.pi_sufficient, result.witness.loss.at_most) == (False, True, 0)
    # From state 0 the policy can steer clear of the second of two merged states.
    city = suffice.envs.City().mdp
    result = suffice.sufficiency(MDP(city.transitions, city.rewards, start=[1, 0, 0, 0]), "0112")
    assert (result.pi_sufficient, result.witness.loss.at_most) == (False, 0)


def test_the_best_policy_may_be_stochastic():
    """Singh, Jaakkola and Jordan (1994): the right action pays 1 and swaps two states; the wrong, -1."""
    steps = np.eye(2)[[[1, 0], [1, 0]]]
    loss = suffice.sufficiency(MDP(steps, 2 * np.eye(2) - 1), "00").witness.loss
    assert loss[:3] == pytest.approx((10, 10, 10), abs=1e-3)
    assert loss.policy == pytest.approx(np.array([[0.5, 0.5]]), abs=0.01)


@pytest.mark.parametrize("stochastic", [False, True])
def test_the_loss_against_a_grid_of_policies(stochastic):
    random = np.random.default_rng(0)
    grid = np.array([[[p, 1 - p], [q, 1 - q]] for p, q in product(np.linspace(0, 1, 101), repeat=2)])
    for _ in range(8):
        mdp = MDP(random.dirichlet(np.full(4, 0.2), (4, 2)), random.normal(size=4), start=np.full(4, 0.25))
        codes = random.dirichlet([1, 1], 4) if stochastic else np.eye(2)[[0, 1, 0, 1]]
        chains = np.einsum("sz,nza,sat->nst", codes, grid, mdp.transitions)
        values = np.linalg.solve(np.eye(4) - 0.9 * chains, chains @ mdp.rewards[:, None])
        expected = iterated(mdp, mdp.rewards).max(1).mean() - values.mean((1, 2)).max()
        loss = suffice.sufficiency(mdp, codes, ()).witness.loss
        assert loss.at_least <= expected + 1e-9
        assert (loss.at_least, loss.at_most) == pytest.approx((expected, expected), abs=2e-3)


def test_the_coarsest_partitions_drop_the_distractor_and_no_more():
    world = Gridworld(width=12, height=10, colours=5)
    cells, blocks, coarsest = np.arange(600) // 5, bisimulation(world), q_partition(world)
    np.testing.assert_array_equal(blocks, cells)
    # Away from the walls, Q* depends on the distance to the goal alone.
    assert coarsest[5 * (10 * 3 + 4)] == coarsest[5 * (10 * 4 + 3)]
    assert len(np.unique(iterated(world.mdp, world.mdp.rewards).round(7), axis=0)) == coarsest.max() + 1
    for partition in (blocks, coarsest):
        result = suffice.sufficiency(world, partition, ())
        assert (result.q_sufficient, result.q_sufficient_for_all) == (True, False)


def test_bisimulation_looks_as_far_ahead_as_it_must():
    assert bisimulation(Ring(states=600)).max() == 599


def test_a_large_problem_gives_bounds_and_says_so():
    loss = suffice.sufficiency(Ring(states=400), np.arange(400) % 7, ()).witness.loss
    assert 0 <= loss.at_least < loss.at_most < loss.optimum
    assert str(loss).startswith(("between", "at most"))
