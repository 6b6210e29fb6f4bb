import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import Clock

import suffice
from suffice.data import WindowSampler, windows
from suffice.data.episodes import SPLITS, concatenate
from suffice.data.windows import in_order
from suffice.objectives.excerpts import excerpts


@pytest.fixture(scope="module")
def data():
    whole_episodes = suffice.collect(Clock(), 1000).lengths[:-1]
    return suffice.collect(Clock(), whole_episodes.sum())


@settings(deadline=None, derandomize=True, database=None)
@given(
    steps=st.integers(1, 6), history=st.integers(0, 4), split=st.sampled_from(SPLITS), seed=st.integers(0, 99)
)
def test_windows_are_consecutive_aligned_and_inside_one_episode(data, steps, history, split, seed):
    window = WindowSampler(data, split, steps=steps, batch=32, history=history)(np.random.default_rng(seed))
    assert set(window.observations[:, 0, 0].tolist()) <= set(data.observations[data.rows_in(split), 0])
    require_consistent(window, history, steps)


def require_consistent(window, history, steps):
    identity, time, action = np.concatenate([window.history, window.observations], 1).transpose(2, 0, 1)
    assert (identity == identity[:, :1]).all()
    length, wanted = identity[:, :1] // 2 % 6 + 1, time[:, [history]] + np.arange(-history, steps + 1)
    np.testing.assert_array_equal(time, np.clip(wanted, 0, length))
    reached, real = wanted[:, history + 1 :], window.mask
    np.testing.assert_array_equal(real, reached <= length)
    assert real[:, 0].all()
    np.testing.assert_array_equal(window.actions[real], action[:, history + 1 :][real])
    np.testing.assert_array_equal(window.rewards[real], reached[real])
    np.testing.assert_array_equal(window.terminated, (reached == length) & (identity[:, :1] % 2 == 0))


def test_excerpts_of_whole_episodes_are_windows_like_any_other(data):
    whole = WindowSampler(data, "train", steps=1, batch=16, history=2, whole=True)(np.random.default_rng(0))
    assert (whole.observations[:, 0, 1] == 0).all()
    assert (whole.mask.sum(1) == whole.observations[:, 0, 0] // 2 % 6 + 1).all()
    whole = jax.device_put(whole)
    z, target, window = excerpts(whole.observations, -whole.observations, whole, jax.random.key(0), 3, 200)
    np.testing.assert_array_equal(z, window.observations)
    np.testing.assert_array_equal(target, -z)
    require_consistent(jax.device_get(window), history=2, steps=3)


def test_one_long_episode_does_not_pad_every_batch():
    short, long = (suffice.collect(f"dark-room(horizon={horizon})", 3000) for horizon in (10, 3000))
    data = concatenate([short, long])
    batches = list(in_order(data, np.arange(len(data))))
    assert sum(real.size for _, real in batches) < 4 * len(data.observations)
    seen = np.concatenate([window.observations[real] for window, real in batches])
    np.testing.assert_array_equal(seen, data.observations)


def test_every_step_is_equally_likely(data):
    window = WindowSampler(data, "test", steps=3, batch=200_000)(np.random.default_rng(0))
    _, counts = np.unique(window.observations[:, 0], axis=0, return_counts=True)
    assert len(counts) == data.lengths[data.episodes_in("test")].sum()
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.12)


def test_a_window_longer_than_every_episode_is_refused(data):
    with pytest.raises(suffice.SufficeError, match="7 steps ahead, but the longest train episode has 6"):
        WindowSampler(data, "train", steps=7, batch=8)


def test_observations_kept_on_an_accelerator_give_the_same_windows(data, monkeypatch):
    def drawn(memory):
        monkeypatch.setattr(windows, "device_bytes", lambda: memory)
        return WindowSampler(data, "train", steps=3, batch=8, history=2)(np.random.default_rng(0))

    too_large, fitting = drawn(data.observations.nbytes), drawn(2**40)
    assert isinstance(too_large.observations, np.ndarray) and isinstance(fitting.observations, jax.Array)
    jax.tree.map(np.testing.assert_array_equal, too_large, fitting)
