from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import suffice
from suffice import SufficeError
from suffice.data import WindowSampler
from suffice.envs import Gymnasium, Gymnax, host
from suffice.envs.outside.spaces import actions_of
from suffice.policy import RandomPolicy
from suffice.rl.returns import final_returns


class Counter(gym.Env):
    """Shows (episode id, t, previous action) in one array that it keeps changing. Ends as `Clock` does."""

    observation_space = gym.spaces.Box(-1, 10**6, (3,))
    action_space = gym.spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = np.array([self.np_random.integers(10**6), 0, -1], "f")
        return self.shown, {"time": 0}

    def step(self, action):
        self.shown[1:] = self.shown[1] + 1, action - 5
        identity, time, _ = self.shown.astype(int)
        over, odd = time == identity // 2 % 6 + 1, identity % 2 == 1
        return self.shown, float(time), over and not odd, over and odd, {"time": time, "late": 10 * time}


class Copying(gym.ObservationWrapper):
    def observation(self, observation):
        return observation.copy()


def vector(mode):
    return SyncVectorEnv([lambda: Copying(Counter())] * 3, autoreset_mode=mode)


SOURCES = {"plain": Counter, "instance": Counter()} | {
    mode.name: partial(vector, mode) for mode in AutoresetMode
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_windows_and_transitions_are_aligned_under_every_autoreset_mode(source):
    world = Gymnasium(source, labels=["time", "late"], horizon=50)
    data = suffice.collect(world, 250)
    identity, time, _ = data.observations.T
    np.testing.assert_array_equal(data.lengths[:-1], identity[data.first_row[:-1]] // 2 % 6 + 1)
    np.testing.assert_array_equal(data.terminated[:-1], identity[data.first_row[:-1]] % 2 == 0)
    np.testing.assert_array_equal(data.labels, np.column_stack([time, 10 * time]))
    np.testing.assert_array_equal(data.visible, np.column_stack([time >= 0, time > 0]))
    assert len(set(identity)) == len(data)

    window = WindowSampler(data, "train", steps=2, batch=300)(np.random.default_rng(0))
    now, later = window.observations[:, :-1][window.mask], window.observations[:, 1:][window.mask]
    np.testing.assert_array_equal(later[:, :2], now[:, :2] + np.array([[0, 1]]))
    np.testing.assert_array_equal(later[:, 1:].T, [window.rewards[window.mask], window.actions[window.mask]])

    run = host.Run(world, 5, jax.random.key(0))
    seen = host.stacked([run.round(RandomPolicy(world.spec.actions)) for _ in range(40)])
    (identity, time, _), (next_identity, next_time, action) = seen.observation.T, seen.next_observation.T
    np.testing.assert_array_equal([next_identity, next_time, action], [identity, time + 1, seen.action.T])
    np.testing.assert_array_equal(seen.terminated.T, seen.ended.T & (identity % 2 == 0))
    np.testing.assert_array_equal(time[:, 1:], np.where(seen.ended.T, 0, next_time)[:, :-1])


def test_a_seed_fixes_the_episodes_whatever_the_lanes():
    world = Gymnasium(Counter, horizon=50)
    few, many, other = (
        suffice.collect(world, steps, seed=seed) for steps, seed in ((60, 0), (400, 0), (400, 1))
    )
    np.testing.assert_array_equal(few.observations, many.observations[: len(few.observations)])
    assert not set(many.observations[:, 0]) & set(other.observations[:, 0])


def test_returns_do_not_favour_short_episodes():
    world = Gymnasium(Counter)
    returns = [final_returns(world, RandomPolicy(world.spec.actions), 16, seed) for seed in range(25)]
    assert np.mean(returns) == pytest.approx(np.mean([1, 3, 6, 10, 15, 21]), abs=1)


def test_a_horizon_truncates_and_none_is_invented():
    assert suffice.collect(Gymnasium(Counter, horizon=2), 100).lengths.max() == 2
    assert suffice.collect(Counter, 300).spec.horizon == 6


def test_ids_pixels_and_spaces():
    data = suffice.collect("CartPole-v1(labels=observation, pixels=32)", 30)
    assert (data.observations.shape[1:], data.spec.labels[2].name) == ((32, 32, 3), "observation[2]")
    lake = suffice.collect(Gymnasium("FrozenLake-v1", labels="s", classes={"s": 16}), 50)
    np.testing.assert_array_equal(lake.observations, np.eye(16)[lake.labels[:, 0].astype(int)])
    assert suffice.collect(lambda: gym.make("Blackjack-v1"), 20).observations.shape[1] == 32 + 11 + 2
    actions = suffice.collect(gym.make("Pendulum-v1"), 200).actions
    assert -2 <= actions.min() < -1.9 < 1.9 < actions.max() <= 2


class Guess(gym.Env):
    """One step, which pays for naming the two bits that are shown."""

    observation_space = gym.spaces.Dict(
        bits=gym.spaces.MultiBinary(2), screen=gym.spaces.Box(0, 1, (3, 8, 8))
    )
    action_space = gym.spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = self.np_random.integers(2, size=2)
        self.shown = {"bits": self.bits * [1, 0], "screen": np.full((3, 8, 8), self.bits[1], "f")}
        return self.shown, {}

    def step(self, action):
        return self.shown, float((action == self.bits).all()), True, False, {}


def test_sac_and_the_value_probe_on_an_image_among_other_numbers():
    world = Gymnasium(Guess, labels="bits")
    data = suffice.collect(world, 300)
    assert data.spec.observations.image == (8, 8, 3)
    encoder = suffice.train("random", data, latent=8)
    result = suffice.control(encoder, world, steps=4000)
    assert (result.final("return"), result.final("uniform_return")) == (1, pytest.approx(0.25, abs=0.12))
    assert suffice.collect(world, 20, policy=result.policy).rewards.tolist() == [1] * 20
    critic = suffice.control("truth", world, steps=4000).policy
    blind = suffice.probe(
        lambda seen: seen[:, -2:], data, labels=False, audit="values", env=world, critic=critic
    )
    assert blind.final("value_loss") == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (lambda: "NoSuch-v0", "Cannot make the world NoSuch-v0"),
        (lambda: Gymnasium("CartPole-v1", labels="angle"), "no 'angle'"),
        (lambda: Gymnasium("CartPole-v1", labels=lambda *_: 3), "must return a dict"),
        (lambda: Gymnasium(Counter, labels="time", classes={"time": 2}), "not a class below 2"),
        (lambda: Gymnasium(partial(vector, AutoresetMode.NEXT_STEP), horizon=2), "end its own episodes"),
        (lambda: lambda: SOURCES["instance"], "same world each time"),
        (lambda: Gymnasium(SOURCES["DISABLED"], labels=lambda *own: own[2].shown), "give a single one"),
        (lambda: dict, "is a class"),
    ],
)
def test_refusals(world, message):
    with pytest.raises(SufficeError, match=message):
        suffice.collect(world(), 100)


def test_a_dataset_never_makes_us_import_what_it_names(monkeypatch):
    data = suffice.collect("CartPole-v1(labels=state)", 300)
    data.origin["env"]["source"] = data.origin["name"] = "antigravity:CartPole-v1"
    monkeypatch.setattr(gym, "make", lambda *_, **__: pytest.fail("a world was made"))
    with pytest.raises(SufficeError, match="needs the data's world"):
        suffice.probe("raw", data, labels=False, audit="values")


class State(NamedTuple):
    time: int
    goal: int


class Older:
    """In the style of gymnax before 1.0, whose one flag includes the time limit."""

    default_params = SimpleNamespace(max_steps_in_episode=4)

    def action_space(self, params):
        return SimpleNamespace(n=2)

    def observation_space(self, params):
        return SimpleNamespace(shape=(2,))

    def reset_env(self, key, params):
        state = State(0, jax.random.choice(key, jnp.array([2, 9])))
        return jnp.array(state), state

    def step_env(self, key, state, action, params):
        state = state._replace(time=state.time + 1)
        return jnp.array(state), state, 1, self.done(state), {}

    def done(self, state):
        return (state.time == state.goal) | (state.time >= 4)


class Newer(Older):
    def done(self, state):
        return state.time == state.goal

    def is_truncated(self, state, params):
        return state.time >= params.max_steps_in_episode


@pytest.mark.parametrize(
    "world",
    [Older(), (Newer(), Newer.default_params), Gymnax(Newer(), labels=lambda state: {"goal": state.goal})],
)
def test_gymnax_keeps_its_last_state_and_its_two_endings_apart(world):
    data = suffice.collect(world, 100)
    last = (data.first_row + data.lengths)[:-1]
    goals = data.labels[last, 0]
    assert ([label.name for label in data.spec.labels], set(goals)) == (["goal"], {2, 9})
    np.testing.assert_array_equal(data.observations[last], np.column_stack([np.minimum(goals, 4), goals]))
    np.testing.assert_array_equal(data.terminated[:-1], goals == 2)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "goal"), [("CartPole-v1", 475), ("Pendulum-v1", -200)])
def test_sac_solves(name, goal):
    assert suffice.control(None, name).final("return") >= goal


def test_ple_frames_agree_with_its_labels():
    pytest.importorskip("ple")
    data = suffice.collect("ple(game=Catcher, horizon=60)", 400)
    paddle = data.labels[:, [label.name for label in data.spec.labels].index("player_x")]
    np.testing.assert_array_equal(
        (data.observations[:, 60, :, 2] > 0).argmax(1)[data.first_row], paddle[data.first_row]
    )
    assert np.median(np.abs((data.observations[:, 60, :, 2] == 255).argmax(1) - paddle)) == 0


def showing(low, high, value):
    space = gym.spaces.Box(low, high, (8, 8, 3))
    return lambda: gym.wrappers.TransformObservation(
        Counter(), lambda _: np.full(space.shape, value, "f"), space
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")), "NormalizeObservation"),
        (lambda: gym.wrappers.vector.NormalizeReward(gym.make_vec("Pendulum-v1", 2)), "NormalizeReward"),
        (showing(0, 255, 0.5), "rounded away"),
    ],
)
def test_a_world_that_would_be_misread_is_refused(make, message):
    with pytest.raises(SufficeError, match=message):
        suffice.collect(make, 5)


def test_pixels_round_zero_are_an_image():
    assert np.unique(suffice.collect(showing(-1, 1, 0.2), 5).observations).tolist() == [153]


def test_a_vectors_own_time_limit_holds():
    data = suffice.collect(lambda: gym.make_vec("Pendulum-v1", 2, max_episode_steps=210), 420)
    assert data.lengths.tolist() == [210, 210]


def test_whole_number_actions_are_rounded():
    _, native = actions_of(gym.spaces.Box(-2, 2, (3,), int))
    assert native(np.array([1.99, -0.9, 0.2])).tolist() == [2, -1, 0]


def test_labels_keep_their_names_and_a_discrete_observation_gives_categories():
    labels = Gymnasium("Blackjack-v1", labels="observation").spec.labels
    assert [(own.name, own.classes) for own in labels] == [
        (f"observation[{index}]", count) for index, count in enumerate((32, 11, 2))
    ]
    # Its state is an array after a reset, and a tuple after a step.
    data = suffice.collect("MountainCar-v0(labels=state)", 5)
    np.testing.assert_allclose(data.labels, data.observations, atol=1e-6)


def test_options_are_typed_as_other_settings_are():
    data = suffice.collect("FrozenLake-v1(options={is_slippery: false})", 300)
    # From the start, 0, the actions left and up go nowhere.
    stays = data.observations[data.first_row + 1].argmax(1) == 0
    np.testing.assert_array_equal(stays, np.isin(data.actions[data.first_step], (0, 3)))
