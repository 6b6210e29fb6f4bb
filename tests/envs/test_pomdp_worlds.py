import itertools

import jax
import numpy as np
import pytest

import suffice
from suffice import SufficeError, inspect, registry
from suffice.encoders import Belief
from suffice.envs import MDP, POMDP
from suffice.envs.lookup import as_env, as_mdp
from suffice.rl.controllers.observed import observed_value
from suffice.rl.controllers.task import Task

CORRIDOR = """discount: 0.5 values: reward states: near far goal actions: walk wait observations: wall bell
start: 0.75 0.25 0
T: wait identity
T: walk  0 0 1  1 0 0  0 0 1
O: * 1 0  1 0  0.2 0.8
R: walk : near : goal 1 6
R: wait : far : * : * -1
"""


@pytest.fixture
def corridor(tmp_path):
    (tmp_path / "odd (1)").mkdir()
    (path := tmp_path / "odd (1)/corridor.POMDP").write_text(CORRIDOR)
    return path


@pytest.fixture(scope="module")
def tangle():
    """Transitions, emissions, and the data of a POMDP whose observations depend on the action."""
    random = np.random.default_rng(0)
    transitions, emissions = (random.multinomial(4, np.ones(n) / n, (5, 2)) / 4 for n in (5, 3))
    mdp = MDP(transitions, np.arange(5.0), start=np.array([0.5, 0, 0.2, 0.3, 0]))
    model = POMDP.hiding(mdp, emissions)
    return model, transitions, emissions, suffice.collect(model, 60_000)


def test_the_world_draws_from_its_tables(tangle):
    model, transitions, emissions, data = tangle
    states, rows = data.labels[:, 0].astype(int), np.delete(np.arange(len(data.labels)), data.first_row)
    for table, given, outcome in (
        (transitions, states[rows - 1], states[rows]),
        (emissions, states[rows], data.observations[rows].argmax(1)),
    ):
        counts = np.zeros(table.shape)
        np.add.at(counts, (given, data.actions, outcome), 1)
        totals = counts.sum(-1, keepdims=True)
        assert (abs(counts - totals * table) <= 4 * np.sqrt(totals * table * (1 - table))).all()
    np.testing.assert_array_equal(data.rewards, states[rows])
    np.testing.assert_allclose(np.bincount(states[data.first_row], minlength=5) / 600, model.start, atol=0.07)
    assert not data.observations[data.first_row].any()


def test_the_belief_is_bayes_rule(tangle, tmp_path):
    model, transitions, emissions, data = tangle
    Belief.of(model).save(tmp_path / "belief")
    z = suffice.encode(suffice.load_encoder(tmp_path / "belief"), data)[data.first_row[1] :]
    belief = model.start
    for step in range(100):
        np.testing.assert_allclose(z[step], belief, atol=1e-5)
        action, seen = data.actions[100 + step], data.observations[102 + step].argmax()
        belief = belief @ transitions[:, action] * emissions[:, action, seen]
        belief /= belief.sum()


def test_an_episode_ends_at_the_goal_and_pays_for_what_was_observed(corridor):
    data = suffice.collect(corridor, 600)
    last = data.first_step + data.lengths - 1
    rang = data.observations[data.first_row + data.lengths, 1]
    assert data.terminated[:-1].all() and 0.7 < rang.mean() < 0.9
    np.testing.assert_array_equal(data.rewards[last][:-1], (1 + 5 * rang)[:-1])


def test_continuing_restarts_at_the_goal(corridor):
    world = as_env(f"{corridor}(continuing=true, horizon=7)")
    assert (registry.spelled(world), world.spec.horizon) == ("corridor.POMDP(horizon=7, continuing=True)", 7)
    assert (inspect(corridor).episodic, inspect(world).episodic) == (True, False)
    # The goal pays 5 on average, and takes 1.25 steps to reach.
    assert inspect(world).mdp_average == pytest.approx(5 / 1.25)
    np.testing.assert_allclose(as_env(f"{corridor}(penalties=false)").model.rewards, [[5, 0], [0, 0], [0, 0]])


def test_a_goal_that_pays_for_staying_pays_once(corridor):
    corridor.write_text(CORRIDOR + "R: * : goal : * : * 4")
    assert inspect(f"{corridor}(continuing=true)").mdp_average == pytest.approx((5 + 4) / 2.25)


def test_a_description_follows_the_content(corridor):
    before = registry.describe(as_env(corridor))
    corridor.write_text("# a remark\n" + CORRIDOR)
    assert registry.describe(as_env(str(corridor))) == before
    assert jax.tree.structure(as_env(corridor)) == jax.tree.structure(as_env(corridor))
    corridor.write_text(CORRIDOR.replace("1 6", "1 7"))
    assert registry.describe(as_env(corridor)) != before


def test_the_fully_observed_average_is_the_best_of_every_policy():
    """Such sparse chains have cycles, transient states and several recurrent classes."""
    random = np.random.default_rng(0)
    for _ in range(30):
        transitions = random.multinomial(random.integers(1, 3), np.ones(5) / 5, (5, 2))
        mdp = MDP(transitions / transitions.sum(-1, keepdims=True), random.integers(-2, 3, (5, 2)))
        chosen = np.arange(5), np.array(list(itertools.product(range(2), repeat=5)))
        limits = np.linalg.matrix_power((mdp.transitions[chosen] + np.eye(5)) / 2, 2**12)
        best = (limits.mean(1) * mdp.rewards[chosen]).sum(1).max()
        assert observed_value(POMDP.hiding(mdp, np.ones((5, 1))), 1) == pytest.approx(best, abs=1e-7)


def test_exact_analysis_takes_the_hidden_mdp():
    assert suffice.rl.q_star(as_mdp("tiger")).max(1) == pytest.approx([10 / 0.05] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: as_env(f"{path}(continuin=true)"), "Did you mean 'continuing'"),
        (lambda path: Belief.of("pendulum"), "needs a POMDP's tables, and pendulum has none"),
        (lambda path: Belief.of("tiger").check(as_env(path).spec), "made for 3 discrete actions"),
        (lambda path: POMDP.hiding(as_mdp("tiger"), [[0.5, 0.6], [1, 0]]), r"emissions\[0\] sums to 1.1"),
    ],
)
def test_mistakes_name_their_cause(corridor, call, message):
    with pytest.raises(SufficeError, match=message):
        call(corridor)


def written(tmp_path, states, body):
    (path := tmp_path / "mine.pomdp").write_text(
        f"discount: 0.95 values: reward states: {states} actions: stay go jump observations: 1\n"
        f"{body} O: * uniform"
    )
    return path


@pytest.mark.parametrize("trap", [0, 12])
def test_a_costly_trap_does_not_hide_the_fully_observed_optimum(tmp_path, trap):
    ring = [state for state in range(13) if state != trap]
    steps = " ".join(f"T: go : {own} : {ring[(at + 1) % 12]} 1" for at, own in enumerate(ring))
    body = f"""start include: 1 T: stay identity T: jump : * : {trap} 1 T: go : {trap} : {trap} 1 {steps}
        R: stay : * : * : * 0.05 R: go : 11 : * : * 1 R: * : {trap} : * : * -10000"""
    assert inspect(written(tmp_path, 13, body)).mdp_average == pytest.approx(1 / 12, abs=1e-4)


def test_a_goal_that_keeps_charging_is_still_an_ending(tmp_path):
    body = "start: 1 0 T: * identity T: go 0 1 0 1 R: * : * : * : * -1 R: go : 0 : 1 : * 10"
    assert Task.of(written(tmp_path, 2, body)).criterion == "discounted"


def test_a_restart_never_leads_into_a_wall(tmp_path):
    path = written(tmp_path, "room wall goal", "T: * identity T: * : room 0 0 1 R: * : room : * : * 1")
    assert inspect(f"{path}(continuing=true)").mdp_average == pytest.approx(1)
