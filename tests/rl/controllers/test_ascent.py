import csv

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from worlds import Treadmill

import suffice
from suffice import SufficeError
from suffice.envs import LoadUnload, World
from suffice.envs.mdp import is_connected
from suffice.policy import RandomPolicy
from suffice.rl.controllers import starts
from suffice.rl.controllers.baselines import baseline
from suffice.rl.controllers.task import Task
from suffice.rl.stored import save_policy
from suffice.spaces import Continuous, Discrete, Observations, Spec


def learn(*arguments, **settings):
    return suffice.controller(*arguments, baselines="none", **settings)


class Cue(World):
    """A noisy sign is shown once, in thousands, and the answer to it is due two steps later."""

    continuous: bool = False

    @property
    def spec(self):
        actions = Continuous(low=(-1,), high=(3,)) if self.continuous else Discrete(count=2)
        return Spec(observations=Observations(shape=(2,)), actions=actions, horizon=3)

    def reset(self, key):
        side_key, key = jax.random.split(key)
        return self._at(jax.random.bernoulli(side_key), 0, 0, key)

    def step(self, state, action, key):
        side, time = state
        answer = action[0] > 1 if self.continuous else action == 1
        return self._at(side, time + 1, (time == 2) & (answer == side), key)

    def _at(self, side, time, reward, key):
        sign = 1000 * ((time == 0) * (2 * side - 1) + 0.1 * jax.random.normal(key))
        return (side, jnp.int32(time)), self.timestep(jnp.array([sign, time], jnp.float32), reward, [])


class Lever(gymnasium.Env):
    """Shows a bit, and pays 1 for repeating it."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.bit, {}

    def step(self, action):
        return self.bit, float(action == self.bit), True, False, {}


@pytest.mark.parametrize("method", ["exact", "gamp", "istate", "exp"])
def test_two_nodes_solve_load_unload(method):
    found = learn("load-unload", method, nodes=2, restarts=4, steps=60, rounding=False)
    assert found.value == pytest.approx(0.25, rel=0.01)
    assert found.outcome.exact == (method != "exp")


def test_heaven_and_hell_needs_a_start_that_is_not_uniform():
    sparse = learn("heaven-hell-maze", nodes=20, starts="sparse", restarts=10, steps=70, rounding=False)
    assert sum(run.value.mean > 0.99 / 11 for run in sparse.runs) >= 9
    assert sparse.value <= 1 / 11 + 1e-9
    assert abs(learn("heaven-hell-maze", starts="uniform", restarts=1).value) < 1e-6


def test_mixed_restarts_find_the_discounted_optimum_of_tiger():
    found = learn("tiger", criterion="discounted", restarts=6)
    assert found.value == pytest.approx(19.3713683749, rel=1e-9)
    assert sorted(run.start for run in found.runs) == ["dense"] * 3 + ["sparse"] * 3


def test_a_discount_does_not_hide_a_distant_reward():
    found = learn("heaven-hell-maze", criterion="discounted", restarts=4, steps=80)
    assert found.value == pytest.approx(0.99**10 / (1 - 0.99**11))


@pytest.mark.parametrize(("nodes", "observations", "successors"), [(20, 11, 3), (30, 1, 1), (3, 6, 2)])
def test_a_sparse_start_is_connected_and_tells_observations_apart(nodes, observations, successors):
    spec = Spec(observations=Observations(shape=(observations,)), actions=Discrete(count=2), horizon=1)
    chances = starts.tables(spec, nodes, "sparse", successors, np.random.default_rng(0)).chances("nodes")
    assert set(chances.ravel()) == {0, 1 / successors}
    assert is_connected(chances[:, :-1].any(1))
    assert {len(np.unique(rows, axis=0)) for rows in chances} == {3 if nodes == 3 else observations + 1}


@pytest.mark.parametrize(
    "optimiser",
    [
        optax.chain(optax.clip(1), optax.sgd(30.0)),
        "rmsprop(learning_rate=0.1)",
        pytest.param("lbfgs", marks=pytest.mark.slow),
    ],
)
def test_any_optimiser_finds_the_best_policy_without_memory(optimiser):
    """It turns round at the ends, and tosses a fair coin between them."""
    steps = 12 if optimiser == "lbfgs" else 400
    assert learn("load-unload", nodes=1, restarts=1, steps=steps, optimiser=optimiser).value == pytest.approx(
        1 / 16, rel=0.02
    )
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(("method", "continuous"), [("istate", True), ("exp", False)])
def test_networks_remember_a_continuous_cue(method, continuous, tmp_path):
    world = Cue(continuous=continuous)
    found = learn(world, f"{method}(worlds=256)", nodes=3, restarts=1, steps=150, hidden=[16], discount=0.9)
    # Guessing gets half of this.
    assert found.value == pytest.approx(0.9**2, rel=0.05)
    save_policy(found.policy, tmp_path / "policy", {}, force=False)
    assert found.task.value(suffice.load_policy(tmp_path / "policy")) == found.outcome


def test_an_outside_world_needs_no_tables():
    found = learn(Lever, "istate(worlds=4, segment=16)", nodes=1, restarts=1, steps=20, hidden=[])
    assert (found.value, found.task.criterion) == (1, "discounted")


def test_simulated_values():
    steady = Treadmill(terminates=False)
    assert Task.of(steady, discount=0.5).simulated(RandomPolicy(steady.spec.actions)).mean == 1.75
    value = Task.of("load-unload").simulated(RandomPolicy(Discrete(count=2)))
    assert abs(value.mean - 0.05) < 3 * value.error < 1e-3


def test_the_baselines_of_load_unload():
    values = {
        name: baseline(Task.of(LoadUnload()), name, 0).mean
        for name in ("uniform", "memoryless", "fully-observed")
    }
    assert values == pytest.approx({"uniform": 0.05, "memoryless": 1 / 16, "fully-observed": 1 / 4}, rel=1e-5)


def test_the_belief_baseline_comes_near_the_optimum_of_tiger(monkeypatch):
    monkeypatch.setattr("suffice.rl.controllers.baselines._BELIEF_STEPS", 10)
    value = baseline(Task.of("tiger", "discounted"), "belief", 0)
    assert abs(value.mean - 19.3714) < 3 * value.error < 0.3


@pytest.mark.parametrize(
    ("world", "settings", "message"),
    [
        ("tiger", {"method": "gampp"}, "Did you mean 'gamp'"),
        ("tiger", {"method": "exp(beta=1)"}, "'beta'.*less than 1"),
        ("tiger", {"node": 2}, "Did you mean 'nodes'"),
        ("tiger", {"criterion": "average", "discount": 0.5}, "has no discount"),
        ("tiger", {"discount": 1}, "needs a discount from 0 to"),
        ("tiger", {"discount": 0.99999, "method": "istate"}, "too near 1 to simulate"),
        ("tiger", {"method": "exact", "hidden": [8]}, "Use istate or exp"),
        ("tiger", {"method": "exp", "nodes": 1000}, "the limit is"),
        ("tiger", {"optimiser": "adamm"}, "Did you mean 'adam"),
        ("tiger", {"optimiser": "adam"}, "Cannot make the optimiser.*learning_rate"),
        ("tiger", {"optimiser": optax.scale(np.nan)}, "not finite at step 1 of seed 0"),
        ("tiger", {"sweep": [1, 2], "nodes": 2}, "either one node count"),
        ("tiger", {"tolerance": 0.1}, "goes with a sweep"),
        ("tiger", {"graph": "a.pg", "nodes": 2}, "only evaluated"),
        ("heaven-hell-maze", {"nodes": 1000}, "the limit is"),
        ("pendulum", {"method": "gamp"}, "pendulum has none"),
        ("pendulum", {"continuing": True}, "pendulum has none"),
    ],
)
def test_mistakes_name_their_cause(world, settings, message):
    with pytest.raises(SufficeError, match=message):
        learn(world, **settings)


@pytest.mark.slow
@pytest.mark.reference
def test_discounted_values_come_near_the_optimum_and_never_pass_it(reference):
    shares = {"tiger.95": 0.98, "cheese.95": 0.98, "4x4.95": 0.98, "paint.95": 0.98, "shuttle.95": 0.96}
    with (reference / "pomdp/INDEX.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    for row in rows:
        if bound := row["optimal_value"] or row["sarsop_upper"]:
            share = shares.pop(row["file"].removesuffix(".pomdp"), None)
            budget = {} if share else {"restarts": 3}
            value = learn(reference / "pomdp" / row["file"], criterion="discounted", **budget).value
            print(f"{row['file']}: {value:.6g}, bound {bound}")
            assert value <= float(bound) + 1e-5 * abs(float(bound))
            assert not share or value >= share * float(bound)
    assert not shares


@pytest.mark.slow
@pytest.mark.reference
def test_the_robot_reaches_most_of_the_fully_observed_reward(reference):
    path = reference / "pomdp/pentagon.pomdp"
    found = suffice.controller(path, continuing=True, nodes=40, baselines="fully-observed")
    assert found.baselines["fully-observed"].mean == pytest.approx(0.0530, abs=5e-5)
    assert found.value > 0.6 * 0.0530
