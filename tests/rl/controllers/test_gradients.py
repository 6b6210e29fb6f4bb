import itertools
import tracemalloc

import jax
import numpy as np
import pytest
from scipy.special import softmax

from suffice.encoders import Tables
from suffice.envs import MDP, POMDP, LoadUnload, Tiger
from suffice.envs.lookup import as_env
from suffice.rl import controller_gradient
from suffice.rl.controllers import chains, starts
from suffice.rl.controllers.task import Task

ROAD = LoadUnload()


def tables(world, nodes, actions):
    params = {"nodes": np.array(nodes, float), "actions": np.array(actions, float)}
    return Tables(
        as_env(world).spec, params, {part: np.ones(own.shape, bool) for part, own in params.items()}
    )


def at_random(world, nodes, seed=0):
    return starts.tables(as_env(world).spec, nodes, "dense", nodes, np.random.default_rng(seed))


def known_controller():
    """Logits sin(1 + k) and cos(1 + k) in row-major order, and zeros for the dummy observation."""
    angles, dummy = 1 + np.arange(12).reshape(2, 3, 2), ((0, 0), (0, 1), (0, 0))
    return tables(ROAD, np.pad(np.sin(angles), dummy), np.pad(np.cos(angles), dummy))


def flat(gradient):
    return np.concatenate([gradient[part].ravel() for part in ("nodes", "actions")])


def degrees(first, second):
    return np.degrees(np.arccos(first @ second / np.linalg.norm(first) / np.linalg.norm(second)))


def differences(function, controller, step=1e-5):
    slopes = {part: np.zeros(own.shape) for part, own in controller.params.items()}
    for part, own in slopes.items():
        for index in np.ndindex(own.shape):
            for sign in (1, -1):
                params = jax.tree.map(np.copy, controller.params)
                params[part][index] += sign * step
                own[index] += sign * function(params) / (2 * step)
    return flat(slopes)


def written_out(model, params):
    """The chain over (state, observation, node), with its rewards and its start, as dense arrays."""
    shape = model.states, model.actions, -1
    moves, shows = model.transitions.toarray().reshape(shape), model.emissions.toarray().reshape(shape)
    omega, mu = softmax(params["nodes"], -1), softmax(params["actions"], -1)
    steps = np.einsum("gyh,hyu,sut,tuz->sygtzh", omega, mu, moves, np.pad(shows, ((0, 0), (0, 0), (0, 1))))
    start = np.zeros(steps.shape[:3])
    start[:, -1, 0] = model.start
    rewards = np.einsum("gyh,hyu,su->syg", omega, mu, model.rewards)
    return steps.reshape(start.size, -1), rewards.ravel(), start.ravel()


def test_the_known_gradient_of_load_unload():
    controller = known_controller()
    gradient = controller_gradient(controller, ROAD, "exact(restart=1e-12)").gradient
    assert Task.of(ROAD).value(controller).mean == pytest.approx(0.02735071215699685, rel=1e-12)
    norms = [np.linalg.norm(gradient[part]) for part in ("nodes", "actions")]
    assert norms == pytest.approx([0.00174532788140, 0.04775935173969], rel=1e-9)
    entries = gradient["nodes"][0, 0, 0], gradient["actions"][0, 0, 0], gradient["actions"][1, 2, 0]
    assert entries == pytest.approx([6.36662944e-6, 1.17558207e-3, 2.87589246e-2], rel=1e-8)
    np.testing.assert_allclose(
        flat(controller_gradient(controller, ROAD).gradient), flat(gradient), atol=1e-8
    )


@pytest.mark.parametrize(("terms", "angle"), [(2, 3.349), (6, 2.796), (13, 0.586), (30, 0.019)])
def test_the_series_closes_on_the_gradient(terms, angle):
    methods = "exact", f"gamp(terms={terms}, laziness=0, tolerance=1e-12)"
    exact, series = (flat(controller_gradient(known_controller(), ROAD, own).gradient) for own in methods)
    assert degrees(exact, series) == pytest.approx(angle, abs=6e-4)


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("solver", ["dense", "gmres", "sparse", "gamp"])
def test_values_and_gradients_against_the_chain_written_out(discount, solver, monkeypatch):
    """Rewards and observations both depend on the action here."""
    random = np.random.default_rng(1)
    mdp = MDP(random.dirichlet(np.ones(4), (4, 3)), random.normal(size=(4, 3)), 0.9, start=np.eye(4)[1])
    model = POMDP.hiding(mdp, random.multinomial(3, [0.5, 0.5], (4, 3)) / 3)
    controller, criterion = at_random(model, 3), "average" if discount == 1 else "discounted"

    def value(params):
        steps, rewards, start = written_out(model, params)
        if discount == 1:
            return start @ np.linalg.matrix_power(steps, 512) @ rewards
        return start @ np.linalg.solve(np.eye(len(steps)) - discount * steps, rewards)

    if solver != "dense":
        monkeypatch.setattr(chains, "MOST_DENSE", 0)
        monkeypatch.setattr(chains, "_KRYLOV", 1 if solver == "sparse" else 80)
    method = "gamp(tolerance=1e-11)" if solver == "gamp" else "exact"
    estimate = controller_gradient(controller, model, method, criterion=criterion)
    assert Task.of(model, criterion).value(controller).mean == pytest.approx(value(controller.params), 1e-10)
    assert estimate.value == pytest.approx(value(controller.params), 1e-7)
    np.testing.assert_allclose(flat(estimate.gradient), differences(value, controller), atol=2e-8)


def test_the_average_weighs_each_recurrent_class_by_its_chance():
    """The first observation sends the controller for good to listening (-1) or to one door (-45)."""
    stay, act = np.eye(3)[:, None].repeat(3, 1), np.eye(3)[[0, 0, 1], None].repeat(3, 1)
    stay[0] = [0, 0.75, 0.25]
    with np.errstate(divide="ignore"):
        controller = tables(Tiger(), np.log(stay), np.log(act))
    assert Task.of("tiger").value(controller).mean == pytest.approx(-0.75 - 0.25 * 45, rel=1e-8)


def test_nodes_have_no_gradient_unless_their_actions_differ():
    value, gradient = controller_gradient(tables(ROAD, *np.zeros((2, 2, 4, 2))), ROAD)
    assert (value, abs(gradient["actions"]).max()) == pytest.approx((0.05, 0.0025), rel=1e-6)
    assert abs(gradient["nodes"]).max() < 1e-15

    nodes, actions = known_controller().params.values()
    for method in ("exact", "gamp"):
        same_actions = controller_gradient(tables(ROAD, nodes, actions[[0, 0]]), ROAD, method)
        same_moves = controller_gradient(tables(ROAD, nodes[[0, 0]], actions), ROAD, method)
        assert abs(same_actions.gradient["nodes"]).max() < 1e-15
        assert abs(same_moves.gradient["nodes"]).max() > 1e-4
    small = controller_gradient(tables(ROAD, nodes / 1000, actions / 1000), ROAD)
    assert np.linalg.norm(small.gradient["nodes"]) == pytest.approx(3.4e-7, rel=0.02)


def limit_of_istate(controller, beta):
    """π' (∇r + β ∇P (I - β P)⁻¹ r)."""
    steps, rewards, start = written_out(ROAD.model, controller.params)
    shares = start @ np.linalg.matrix_power(steps, 4096)
    later = beta * np.linalg.solve(np.eye(len(steps)) - beta * steps, rewards)

    def one_step(params):
        steps, rewards, _ = written_out(ROAD.model, params)
        return shares @ (rewards + steps @ later)

    return differences(one_step, controller)


def test_istate_reaches_its_limit_at_the_same_beta():
    controller = known_controller()
    exact, limit = flat(controller_gradient(controller, ROAD).gradient), limit_of_istate(controller, 0.8)
    angles = [degrees(exact, limit_of_istate(controller, beta)) for beta in (0.8, 0.9, 0.95, 0.99)]
    assert angles == pytest.approx([2.42, 1.54, 0.84, 0.18], abs=0.006)
    sampled = flat(
        controller_gradient(controller, ROAD, "istate(beta=0.8, worlds=200, segment=5000)").gradient
    )
    assert degrees(sampled, limit) < 1.5
    assert np.linalg.norm(sampled) == pytest.approx(np.linalg.norm(limit), rel=0.04)


def test_exp_against_every_short_history():
    """At this discount a simulated episode has 4 steps, so all its histories can be listed."""
    model, discount, controller = Tiger().model, 0.3, at_random("tiger", 2, seed=3)
    controller = controller.replace(params=jax.tree.map(lambda own: 1.5 * own, controller.params))
    moves, shows = model.transitions.toarray().reshape(2, 3, 2), model.emissions.toarray().reshape(2, 3, 2)

    def value(params):
        omega, mu = softmax(params["nodes"], -1), softmax(params["actions"], -1)

        def onward(memory, states, seen, left):
            memory = memory @ omega[:, seen]
            chances = memory @ mu[:, seen]
            total = states @ model.rewards @ chances
            for action, following in itertools.product(range(3), range(2 * (left > 1))):
                joint = chances[action] * states @ moves[:, action] * shows[:, action, following]
                total += discount * onward(memory, joint, following, left - 1)
            return total

        return onward(np.eye(2)[0], model.start, 2, 4)

    expected = differences(value, controller)
    exp, istate = (
        controller_gradient(controller, "tiger", f"{name}(worlds=250000)", discount=discount)
        for name in ("exp", "istate")
    )
    exact = flat(controller_gradient(controller, "tiger", discount=discount).gradient)
    assert exp.value == pytest.approx(value(controller.params), rel=0.01)
    assert np.linalg.norm(flat(exp.gradient) - expected) < 0.02 * np.linalg.norm(expected)
    # Drawing the nodes is another policy, with another gradient.
    assert np.linalg.norm(flat(istate.gradient) - exact) < 0.03 * np.linalg.norm(exact)
    assert np.linalg.norm(exact - expected) > 0.04 * np.linalg.norm(expected)


@pytest.mark.parametrize("method", ["exact", "gamp"])
def test_a_large_gradient_never_builds_the_joint_matrix(method):
    random = np.random.default_rng(0)
    mdp = MDP(
        random.multinomial(3, np.ones(200) / 200, (200, 4)) / 3, random.normal(size=200), start=np.eye(200)[0]
    )
    model = POMDP.hiding(mdp, np.eye(20)[np.arange(200) % 20])
    controller = at_random(model, 40)
    tracemalloc.start()
    controller_gradient(controller, model, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.03 * 8 * (200 * 40) ** 2


def test_a_sampled_discounted_estimate_counts_whole_episodes():
    """An episode of 50 steps pays 1 if its last action is 0. A second would not fit in the 90 that count."""
    transitions, rewards = np.eye(51)[np.minimum(np.arange(51) + 1, 50), None].repeat(2, 1), np.zeros((51, 2))
    rewards[49, 0] = 1
    model = POMDP.hiding(MDP(transitions, rewards, 0.95, start=np.eye(51)[0]), np.ones((51, 1)))
    even = tables(model, np.zeros((1, 2, 1)), np.zeros((1, 2, 2)))
    value, gradient = controller_gradient(even, model, "istate(worlds=20000)")
    assert value == pytest.approx(0.95**49 / 2, rel=0.03)
    assert gradient["actions"][0, 0, 0] == pytest.approx(0.95**49 / 4, rel=0.25)
