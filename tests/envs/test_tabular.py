import numpy as np
import pytest

import suffice
from suffice import SufficeError
from suffice.envs import MDP, load_mdp

STEPS = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0.2, 0, 0.8], [1, 0, 0]], [[0, 1, 0], [0.1, 0.2, 0.7]]])


@pytest.mark.parametrize("rewards", [np.array([1, 2, 3]), np.arange(6).reshape(3, 2)])
def test_the_world_follows_its_tables(rewards, tmp_path):
    np.savez(tmp_path / "mine.npz", transitions=STEPS.astype("f"), rewards=rewards, start=[0, 1, 0])
    data = suffice.collect(tmp_path / "mine.npz", 30_000)
    states = data.labels[:, 0].astype(int).reshape(600, 51)
    now, following = states[:, :-1].ravel(), states[:, 1:].ravel()
    counts = np.zeros((3, 2, 3))
    np.add.at(counts, (now, data.actions, following), 1)
    np.testing.assert_allclose(counts / counts.sum(-1, keepdims=True), STEPS, atol=0.025)
    assert not counts[STEPS == 0].any()
    np.testing.assert_array_equal(
        data.rewards, rewards[following] if rewards.ndim == 1 else rewards[now, data.actions]
    )
    np.testing.assert_array_equal(data.observations, np.eye(3)[states.ravel()])
    assert set(states[:, 0]) == {1}
    assert data.origin["name"] == "mine.npz"


def changed(index, row):
    steps = STEPS.copy()
    steps[index] = row
    return steps


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"transitions": changed((2, 1), [0.1, 0.2, 0.6])}, r"transitions\[2, 1\] sums to 0.9, not 1\.$"),
        ({"transitions": changed(1, 0)}, r"transitions\[1, 0\] sums to 0.*1 more.*lead to itself"),
        ({"transitions": changed((0, 1), [2, -1, 0])}, r"transitions\[0, 1\] has a negative"),
        ({"transitions": changed((0, 1), np.nan)}, r"transitions\[0, 1, 0\] is NaN"),
        ({"transitions": STEPS.transpose(1, 0, 2)}, "If actions come first"),
        ({"transitions": np.array([[1], [1, 2]], object)}, "Object arrays"),
        ({"rewards": np.zeros(2)}, r"rewards must be \[3\].*or \[3, 2\]"),
        ({"discount": 1}, "below 1"),
        ({"discounts": 0.5}, "Did you mean 'discount'"),
    ],
)
def test_bad_tables_are_refused_by_cause(tables, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **{"transitions": STEPS, "rewards": np.zeros(3)} | tables)
    with pytest.raises(SufficeError, match=message):
        load_mdp(tmp_path / "bad.npz")


def test_a_cut_file_and_a_missing_table(tmp_path):
    path = tmp_path / "bad.npz"
    np.savez(path, P=STEPS)
    with pytest.raises(SufficeError, match=r"no 'transitions'\. It holds: P"):
        load_mdp(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(SufficeError, match="Cannot read an MDP"):
        load_mdp(path)


def test_the_callers_arrays_are_neither_changed_nor_shared():
    rewards = np.zeros(3)
    mdp = MDP(STEPS, rewards)
    rewards[0] = 1
    assert not mdp.rewards.any()
    assert not np.shares_memory(mdp.transitions, STEPS)
