from dataclasses import replace

import numpy as np
import pytest
from worlds import Clock, Scripted, track

import suffice
from suffice import SufficeError
from suffice.data.episodes import ARRAYS, SPLITS


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Clock(), 3000)


def test_collection_is_aligned_and_keeps_both_kinds_of_ending(data):
    assert data.steps == 3000
    for episode in range(len(data) - 1):
        length, row, step = data.lengths[episode], data.first_row[episode], data.first_step[episode]
        identity, time, action = data.observations[row : row + length + 1].T
        assert (len(set(identity)), length) == (1, identity[0] // 2 % 6 + 1)
        assert time.tolist() == data.labels[row : row + length + 1, 0].tolist() == list(range(length + 1))
        assert data.actions[step : step + length].tolist() == action[1:].tolist()
        assert data.rewards[step : step + length].tolist() == time[1:].tolist()
        assert data.terminated[episode] == (identity[0] % 2 == 0)
    np.testing.assert_array_equal(data.visible[:, 1], data.observations[:, 1] > 0)


def test_an_episode_cut_by_the_budget_is_truncated():
    data = suffice.collect("catcher", 10)
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([10], [False])
    with pytest.raises(SufficeError, match="this dataset has 1"):
        data.rows_in("train")


def test_the_mean_return_leaves_out_a_cut_episode():
    data = suffice.collect("pendulum", 450)
    assert suffice.inspect(data).mean_return == pytest.approx(data.rewards[:400].sum() / 2)


def test_a_given_policy_is_followed():
    data = suffice.collect("catcher", 500, policy=Scripted(track))
    assert set(data.rewards) == {0, 1}


def test_a_longer_collection_extends_a_shorter_one_and_keeps_its_split(data):
    short = suffice.collect(Clock(), 700)
    np.testing.assert_array_equal(short.observations, data.observations[: len(short.observations)])
    np.testing.assert_array_equal(short.split, data.split[: len(short)])
    assert short.fingerprint != suffice.collect(Clock(), 700, seed=1).fingerprint


def test_splits_are_whole_episodes_in_the_stated_shares(data):
    rows = [data.rows_in(split) for split in SPLITS]
    assert sorted(np.concatenate(rows)) == list(range(len(data.observations)))
    episode = np.cumsum(data.observations[:, 1] == 0)
    assert sum(len(set(episode[own])) for own in rows) == len(data)
    np.testing.assert_allclose(np.bincount(data.split) / len(data), [0.8, 0.1, 0.1], atol=0.01)
    assert set(data.split[:3]) == set(data.split[::10]) == {0, 1, 2}


def test_streamed_saved_and_in_memory_datasets_are_the_same(data, tmp_path):
    data.save(tmp_path / "saved")
    for other in (
        suffice.load(tmp_path / "saved"),
        suffice.collect(Clock(), 3000, out=tmp_path / "streamed"),
    ):
        assert (other.spec, other.origin, other.fingerprint) == (data.spec, data.origin, data.fingerprint)
        for name in ARRAYS:
            np.testing.assert_array_equal(getattr(other, name), getattr(data, name), strict=True)
        assert not other.observations.flags.writeable


def test_a_truncated_file_is_refused(data, tmp_path):
    data.save(tmp_path / "data")
    file = tmp_path / "data" / "observations.npy"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(SufficeError, match="damaged"):
        suffice.load(tmp_path / "data")


def test_arrays_that_do_not_fit_are_refused(data):
    with pytest.raises(
        SufficeError, match=r"need rewards of float32 \[3000\], but they are float32 \[2999\]"
    ):
        replace(data, rewards=data.rewards[1:])


def test_coverage_shows_what_a_policy_never_visits():
    still = suffice.inspect(suffice.collect("catcher", 4000, policy=Scripted(lambda _: 2)))
    assert (still.coverage["paddle_x"].covered, still.coverage["fruit_y"].covered) == (1 / 12, 1)
    assert (still.transitions, still.terminated + still.truncated) == (4000, still.episodes)
    assert 0.8 < still.coverage["fruit_x"].visible < 0.9
