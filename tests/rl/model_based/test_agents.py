import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Lamp, Trio

import suffice
from suffice import SufficeError, registry, resuming
from suffice.encoders.foreign import as_encoder
from suffice.encoders.hosted import encoded
from suffice.envs import World, driver
from suffice.policy import RandomPolicy
from suffice.rl import MBPO, PETS, SAC, Planner, Planning, TrueDynamics, mean_return
from suffice.rl.loop import learn
from suffice.rl.model_based.exploitation import exploitation_rows
from suffice.rl.model_based.mbpo import Branches
from suffice.rl.replay import Replay
from suffice.spaces import Discrete, Observations, Spec

SMALL = {
    "members": 2,
    "elites": 2,
    "model_hidden": (32,),
    "model_updates": 1000,
    "steps": 600,
    "warm_up": 300,
    "refit": 50,
}
QUICK = {
    "pets": PETS(**SMALL, horizon=4),
    "mbpo": MBPO(**SMALL | {"steps": 2000}, updates=16, rollouts=32, hidden=(16,)),
}


class Ledge(World):
    """Pays 1 a step, and ends 2 from the middle. A wind blows, so only termination tells actions apart."""

    @property
    def spec(self):
        return Spec(observations=Observations(shape=(2,)), actions=Discrete(count=3), horizon=12)

    def reset(self, key):
        return self._at(jnp.float32(0), 0)

    def step(self, x, action, key):
        return self._at(x + 0.5 + action - 1 + 0.05 * jax.random.normal(key), 1)

    def state_of(self, observation):
        return observation[0]

    def _at(self, x, reward):
        return x, self.timestep(jnp.array([x, 7.3]), reward, ())._replace(terminated=jnp.abs(x) > 2)


@pytest.fixture(scope="module")
def results():
    return {name: suffice.control(None, Ledge(), agent=own, episodes=100) for name, own in QUICK.items()}


@pytest.mark.parametrize("name", QUICK)
def test_termination_alone_is_enough_to_learn_from_and_the_policy_is_stored(results, name, tmp_path):
    result = results[name]
    assert result.final("uniform_return") < 6 < 11.5 < result.final("return")
    assert (result.steps, result.rows[0].agent) == (QUICK[name].steps, name)
    assert abs(result.final("exploitation")) < 1
    assert "Its model promises" in str(result)
    result.save(tmp_path / "policy")
    loaded = suffice.load_policy(tmp_path / "policy")
    assert mean_return(Ledge(), loaded, 100) == result.final("return")
    assert jax.tree.all(jax.tree.map(np.array_equal, loaded.model, result.policy.model))
    with pytest.raises(SufficeError, match="The policy reads observations of"):
        suffice.collect("pendulum", 10, policy=loaded)


@pytest.mark.parametrize("name", QUICK)
def test_a_seed_gives_the_same_run(results, name):
    again = suffice.control(None, Ledge(), agent=QUICK[name], episodes=100, baselines=False)
    assert set(again.rows) < set(results[name].rows)


def test_each_is_set_beside_its_baseline(results):
    plain = suffice.control(
        None,
        Ledge(),
        agent=SAC(
            steps=2000,
            warm_up=300,
            worlds=4,
            target_entropy=0.5 * math.log(3),
            updates=16,
            hidden=(16,),
        ),
        episodes=100,
    )

    def curve(result, metric):
        return [(row.step, row.value) for row in result.rows if row.metric == metric]

    assert curve(results["mbpo"], "control_return") == curve(plain, "return")
    assert results["pets"].final("true_dynamics_return") == 12


def test_rollouts_branch_from_real_states_and_stop_at_an_ending_or_their_length(results):
    model, starts = results["mbpo"].policy.model, jnp.array([[-1.0, 7.3], [1.0, 7.3], [99, 99], [99, 99]])
    replay = Replay(driver.Transition(starts, *[jnp.zeros(4)] * 5), jnp.int32(2), 1)
    played = driver.play_episodes(
        Branches(model, replay, jnp.int32(3)),
        RandomPolicy(model.spec.actions),
        jax.random.key(0),
        np.arange(600),
    )
    assert set(played.observations[:, 0, 0].tolist()) == {-1, 1}
    assert played.length.max() == 3
    assert played.terminated[played.length < 3].all()
    # From 1, only the push to the right falls at once.
    falls = (played.observations[:, 0, 0] == 1) & (played.actions[:, 0] == 2)
    assert ((played.length == 1) == falls).mean() > 0.95
    assert len(np.unique(played.observations[:, 1, 0])) > 500


def test_the_schedule_by_hand():
    agent = MBPO(first_length=1, last_length=15, growth=(0.2, 0.9))
    assert [agent.length(own) for own in (0, 0.24, 0.26, 0.56, 0.9, 1)] == [1, 1, 2, 8, 15, 15]


class Watched(MBPO):
    def policy(self, state, *, greedy):
        if greedy:
            return state.imagined.transitions.ended, state.imagined.added
        return super().policy(state, greedy=False)


def test_the_schedule_is_applied():
    settings = {"worlds": 1, "updates": 1, "rollouts": 8, "refit": 300, "hidden": (4,), "steps": 400}
    agent = Watched(**SMALL | settings | {"warm_up": 100}, last_length=5, growth=(0.5, 0.51))
    [(_, (ended, added))] = learn(agent, Trio(), 0, 1)
    assert added == 300 * 8
    assert ended[: 90 * 8].all()
    assert ended[110 * 8 :].mean() == pytest.approx(1 / 5, abs=0.01)


class Generous(Trio):
    def state_of(self, observation):
        return observation

    def step(self, state, action, key):
        state, timestep = super().step(state, action, key)
        return state, timestep._replace(reward=timestep.reward + 0.5)


def test_exploitation_is_the_promise_less_the_pay():
    """A model that adds 0.5 to each reward. Episodes of 10 steps fall into stretches of 4, 4 and 2."""
    planner = Planner(TrueDynamics(Generous()), Planning(horizon=4, population=16, iterations=2))
    found = {row.metric: row.value for row in exploitation_rows(Trio(), planner, 0)}
    assert found["exploitation"] == pytest.approx(0.5 * 10 / 3, abs=1e-3)
    assert found["promised_return"] - found["paid_return"] == pytest.approx(found["exploitation"])


def test_a_promise_starts_from_z_also_under_a_foreign_encoder():
    class Shifted(Trio):
        def state_of(self, observation):
            return observation - 3

        def step(self, state, action, key):
            state, timestep = super().step(state, action, key)
            return state, timestep._replace(observation=state + 3)

    seen = encoded(Trio(), as_encoder(lambda observations: observations + 3, Trio().spec, None))
    planner = Planner(TrueDynamics(Shifted()), Planning(horizon=4, population=16, iterations=2))
    found = {row.metric: row.value for row in exploitation_rows(seen, planner, 0)}
    assert found["exploitation"] == pytest.approx(0, abs=1e-3)


def closeness(observation, action, next_observation):
    return -jnp.abs(next_observation[0])


def test_a_known_reward_is_used_and_is_stored_by_its_name(tmp_path):
    world = Trio(continuous=True)
    result = suffice.control(None, world, agent=QUICK["pets"], reward=closeness, episodes=20, baselines=False)
    assert result.final("return") > -1 > result.final("uniform_return")
    model = result.policy.model
    after = model.step(0, jnp.ones(3), jnp.ones(1), model.luck(jax.random.key(0)))
    assert after.reward == -abs(after.observation[0])
    with pytest.raises(SufficeError, match=r"suffice\.register\('reward', NAME\) on closeness"):
        result.save(tmp_path / "policy")
    suffice.register("reward", "close")(closeness)
    result.save(tmp_path / "policy")
    assert suffice.load_policy(tmp_path / "policy").model.reward is closeness
    assert registry.describe(registry.build("agent", "pets(reward=close)"))["reward"] == "close"
    suffice.register("reward", "compiled")(jax.jit(lambda *own: 0.0))
    assert registry.describe(registry.build("agent", "pets(reward=compiled)"))["reward"] == "compiled"


@pytest.mark.parametrize(
    ("env", "agent", "message"),
    [
        (Trio(continuous=True), "pets(reward=pendulum)", "The known reward is off by"),
        (Trio(), "mbpo(reward=pendulum)", "The known reward fails on this world"),
        (Trio(), PETS(reward=lambda now, action, later: later), r"one number, and it has shape \[3\]"),
        (Trio(), "pets(reward=pendlum)", "Did you mean 'pendulum'"),
        (Lamp(), "pets", "not images.*Give it a trained encoder"),
        (Trio(), "mbpo(growth=[0.5, 0.1])", "two rising shares"),
        (Trio(), "mbpo(steps=100000000)", "fewer steps or rollouts"),
    ],
)
def test_mistakes_are_named(env, agent, message):
    with pytest.raises(SufficeError, match=message):
        suffice.control(None, env, agent=agent)


def test_a_model_that_diverges_stops_the_run():
    with pytest.raises(SufficeError, match="'model loss' is not finite"):
        suffice.forecast(
            "raw",
            suffice.collect(Trio(), 100),
            model_learning_rate=1e30,
            model_updates=200,
            members=1,
            elites=1,
        )


def test_a_long_fit_does_not_drive_the_bounds_of_an_unseen_target_to_overflow(pendulum_data):
    """Pendulum never terminates, so only their price moves the bounds for the reward of a termination."""
    long = {"model_learning_rate": 0.05, "model_updates": 4000, "patience": 20, "model_hidden": (8,)}
    features = np.asarray(pendulum_data.observations)
    model = suffice.forecast(features, pendulum_data, aligned=True, members=1, elites=1, **long).model
    assert np.isfinite(model.uncertainty(features[:5], pendulum_data.actions[:5]).aleatoric).all()


def test_the_papers_sizes():
    pets, mbpo = (registry.build("agent", own) for own in ("pets-paper(horizon=30)", "mbpo-paper"))
    assert (pets.model_hidden, pets.population, pets.particles, pets.horizon) == ((500,) * 3, 400, 20, 30)
    assert (mbpo.model_hidden, mbpo.hidden, mbpo.members, mbpo.real_share) == (
        (200,) * 4,
        (256, 256),
        7,
        0.05,
    )


def test_a_planner_on_a_host_world_resumes_with_its_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_SAVES", -1)
    world, agent = suffice.envs.Gymnasium("Pendulum-v1"), QUICK["pets"].changed(steps=160, refit=20)
    with resuming.checkpoints_in(tmp_path):
        next(learn(agent, world, 0, 2))
    with resuming.checkpoints_in(tmp_path):
        resumed = list(learn(agent, world, 0, 2))
    assert jax.tree.all(jax.tree.map(np.array_equal, resumed, list(learn(agent, world, 0, 2))))
