import jax
import jax.numpy as jnp
import numpy as np
import pytest
from worlds import Scripted, track

import suffice
from suffice.envs import Catcher, catcher
from suffice.policy import RandomPolicy
from suffice.rl import mean_return


@pytest.fixture(scope="module")
def traces(reference):
    return dict(np.load(reference / "catcher_ple_traces.npz"))


@pytest.mark.reference
def test_replays_every_state_reward_and_frame_of_the_real_game(traces):
    env = Catcher()
    fresh, _ = env.reset(jax.random.key(0))
    advance, picture = jax.jit(catcher.advance), jax.jit(env.picture)
    for row, time in enumerate(traces["t"]):
        x, y = int(traces["fruit_x"][row]), int(traces["fruit_y"][row])
        if time == 0:
            state = fresh._replace(fruit_x=jnp.int32(x), fruit_y=jnp.int32(y))
        else:
            # A respawned fruit is recorded after its first fall, of 3 pixels. Other rows get a decoy.
            spawn = (x, y - 3) if traces["reward"][row] else (-99, -99)
            state, reward = advance(state, int(traces["action"][row]), *spawn)
            assert reward == np.sign(traces["reward"][row])
            np.testing.assert_array_equal(picture(state), traces["frames"][row].swapaxes(0, 1))
        assert (state.paddle_x, state.fruit_x, state.fruit_y) == (traces["paddle_x"][row], x, y)
        assert state.paddle_velocity == pytest.approx(traces["paddle_vel"][row], abs=1e-5)
    assert set(np.sign(traces["reward"])) == {-1, 0, 1}


@pytest.mark.reference
def test_collides_where_the_real_game_does(traces):
    touches = catcher.touches(traces["collide_dx"][:, None], traces["collide_fruit_y"][None, :])
    np.testing.assert_array_equal(touches, traces["collide"])


@pytest.mark.reference
def test_spawns_where_the_real_game_does(traces):
    respawned = traces["reward"] != 0
    x, y = jax.vmap(catcher.spawn)(jax.random.split(jax.random.key(0), 2000))
    assert set(x.tolist()) == set(traces["fruit_x"])
    assert set(y.tolist()) == set(traces["fruit_y"][traces["t"] == 0]) | set(traces["fruit_y"][respawned] - 3)


def test_known_returns():
    env = Catcher()
    assert mean_return(env, Scripted(track), 1000) == 1
    # A still paddle covers 4 of the 12 columns.
    assert mean_return(env, Scripted(lambda _: 2), 5000) == pytest.approx(-1 / 3, abs=0.04)
    assert mean_return(env, RandomPolicy(env.spec.actions), 5000) == pytest.approx(-0.43, abs=0.04)


def test_only_an_open_gripper_catches_and_it_starts_at_random():
    env = Catcher(gripper=True)
    assert mean_return(env, Scripted(lambda labels: track(labels) + 3 * ~labels["gripper"]), 500) == 1
    assert mean_return(env, Scripted(lambda labels: track(labels) + 3 * labels["gripper"]), 500) == -1
    assert mean_return(env, Scripted(track), 5000) == pytest.approx(0, abs=0.05)


def test_an_episode_is_one_fruit_and_the_labels_match_the_picture(catcher_data):
    data = catcher_data
    ends = (data.first_step + data.lengths - 1)[:-1]
    assert data.terminated[:-1].all()
    np.testing.assert_array_equal(np.flatnonzero(data.rewards), ends)
    assert set(data.rewards[ends]) == {-1, 1}
    fruit = (data.observations == (255, 120, 120)).all(-1).any((1, 2))
    np.testing.assert_array_equal(data.visible[:, 2:4], np.stack([fruit, fruit], 1))
    green = (data.observations == (0, 255, 0)).all(-1).any((1, 2))
    np.testing.assert_array_equal(data.labels[:, 4], green)


@pytest.mark.parametrize(
    ("motion", "low", "high"), [("episode", 0, 0), ("drift", 0.01, 0.12), ("frame", 0.12, 1)]
)
def test_distractors_change_the_background_and_nothing_else(motion, low, high):
    plain, busy = (suffice.collect(Catcher(distractors=count, motion=motion), 200) for count in (0, 10))
    np.testing.assert_array_equal(plain.labels, busy.labels)
    np.testing.assert_array_equal(plain.rewards, busy.rewards)
    sprites = plain.observations.any(-1)
    np.testing.assert_array_equal(plain.observations[sprites], busy.observations[sprites])

    def changed(first, second):
        return (busy.observations[first] != busy.observations[second]).any(-1)[
            ~(sprites[first] | sprites[second])
        ]

    assert low <= np.mean([changed(row, row + 1).mean() for row in range(20)]) <= high
    assert changed(0, busy.first_row[1]).mean() > 0.1
