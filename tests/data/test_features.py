import numpy as np
import pandas as pd
import pytest
from worlds import Clock

import suffice
from suffice import SufficeError
from suffice.analysis.probes.alignment import alignment
from suffice.data.features import features_for, read_features


@pytest.fixture(scope="module")
def data():
    return suffice.collect(Clock(), 300)


def test_export_keys_every_row(data, tmp_path):
    suffice.export(data, tmp_path / "rows")
    rows = {path.stem: np.load(path) for path in (tmp_path / "rows").glob("*.npy")}
    identity, time, action = rows["observations"].T
    np.testing.assert_array_equal(rows["t"], time)
    np.testing.assert_array_equal(np.diff(rows["episode"]), np.diff(identity) != 0)
    np.testing.assert_array_equal(rows["actions"][~rows["last"]], action[time > 0])
    np.testing.assert_array_equal(rows["rewards"], np.where(rows["last"], 0, time + 1))
    np.testing.assert_array_equal(np.flatnonzero(rows["split"] == "test"), data.rows_in("test"))


def test_keyed_rows_may_come_in_any_order(data, tmp_path):
    rows = suffice.export(data)
    frame = (
        pd.DataFrame(rows["observations"])
        .assign(episode=rows["episode"], t=rows["t"])
        .sample(frac=1, random_state=0)
    )
    frame.to_csv(tmp_path / "z.csv")
    for given in (frame, read_features(tmp_path / "z.csv")):
        np.testing.assert_array_equal(features_for(given, data), data.observations)
    for wrong, message in (
        (
            frame.drop(index=1),
            f"Episode 0, t 1 is missing. There are {len(frame) - 1} rows of features for {len(frame)}",
        ),
        (pd.concat([frame, frame.loc[[0]]]), "Episode 0, t 0 repeats"),
        (frame.assign(t=frame.t + 1), "no episode"),
        (frame.drop(columns="t"), "both episode and t"),
    ):
        with pytest.raises(SufficeError, match=message):
            features_for(wrong, data)


@pytest.mark.parametrize("name", ["catcher_data", "pendulum_data"])
def test_shifted_and_shuffled_rows_are_told_from_right_ones(name, request):
    data = request.getfixturevalue(name)
    z = np.tanh(data.labels[:, :3] / data.labels[:, :3].std(0))
    assert alignment(z, data) == (True, 0)
    assert alignment(np.column_stack([z, np.roll(z, 1, 0)]), data) == (True, 0)
    for shift in (1, -1, 40):
        assert alignment(np.roll(z, shift, 0), data).shift == shift
    assert alignment(np.random.default_rng(0).permutation(z), data) == (False, 0)


def test_misaligned_rows_are_never_called_lost(pendulum_data):
    z = pendulum_data.observations
    with pytest.raises(SufficeError, match=r"row i \+ 1"):
        suffice.probe(np.roll(z, 1, 0), pendulum_data)
    with pytest.warns(UserWarning, match="shuffled or misaligned"):
        probes = suffice.probe(np.random.default_rng(0).permutation(z), pendulum_data, audit=False)
    assert set(probes.verdicts.values()) == {"inconclusive"}
    assert "shuffled or misaligned" in str(probes)
