"""The same episodes, saved in each way, come back the same."""

import numpy as np
import pytest
from logs import (
    LENGTHS,
    TERMINATED,
    check,
    episodes,
    flat,
    frame,
    padded,
    save_hdf5,
    save_minari,
    save_npz,
    states,
    steps,
)

import suffice
from suffice import SufficeError
from suffice.data import columns, scratch
from suffice.data.sources import hdf5

FLAGS = ("terminations", "truncations")
STOPS = np.cumsum(LENGTHS)


def renamed(arrays, **names):
    return {names.get(key, key): array for key, array in arrays.items()}


LAYOUTS = {
    "no next": (flat(steps()), {"finals": False}),
    "next": (flat(steps(True)), {"labels": "before"}),
    "next, no timeouts": (flat(steps(True), "truncations"), {"labels": "before"}),
    "next labels": (flat(steps(True), next_labels=np.concatenate([e["labels"][1:] for e in episodes()])), {}),
    "columns of floats": (
        {key: own.reshape(len(own), -1).astype(float) for key, own in flat(steps()).items()},
        {"finals": False},
    ),
    "spellings": (
        renamed(
            flat(steps(True)), observations="Obs", next_observations="nextObs", actions="act", rewards="r"
        ),
        {"labels": "before"},
    ),
    "done and timeouts": (
        flat(steps(True), "terminations", dones=np.isin(np.arange(1, STOPS[-1] + 1), STOPS)),
        {"labels": "before"},
    ),
    "T + 1 by flags": (flat(episodes()), {}),
    "T + 1 by lengths": (flat(episodes(), *FLAGS, lengths=LENGTHS, terminal=TERMINATED), {}),
    "T + 1 by offsets": (flat(episodes(), *FLAGS, indices=STOPS[:-1], terminal=TERMINATED), {}),
    "blank last actions": (flat(states()), {}),
    "blank first actions": (flat(states(arrivals=True)), {}),
    "padded": (padded(episodes(), lengths=LENGTHS), {}),
    "padded to flags": (padded(episodes()), {}),
    "padded with NaN": (padded(episodes(), *FLAGS, fill=np.nan, terminated=TERMINATED), {}),
    "padded with a mask": (padded(steps(), mask=np.arange(8) < np.c_[list(LENGTHS)]), {"finals": False}),
    "numbered keys": ({f"{key}_{at}": own[key] for at, own in enumerate(episodes()) for key in own}, {}),
    "unfilled buffer": (
        {key: np.concatenate([own, np.zeros_like(own)]) for key, own in flat(steps(True)).items()},
        {"labels": "before"},
    ),
    "groups": ({"data": {f"demo_{at}": own for at, own in enumerate(steps(True))}}, {"labels": "before"}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_aligned_in_memory_hdf5_and_npz(name, tmp_path):
    arrays, expected = LAYOUTS[name]
    files = [
        save_hdf5(
            tmp_path / "a.h5",
            {key: np.array(own) if isinstance(own, tuple) else own for key, own in arrays.items()},
        )
    ]
    files += [] if name == "groups" else [save_npz(tmp_path / "a.npz", arrays)]
    for source in (arrays, *files):
        data = suffice.load(source)
        check(data, **expected)
        summary = suffice.inspect(data)
        assert (summary.episodes, summary.terminated, summary.truncated) == (12, 8, 4)
        assert summary.mean_return == pytest.approx(sum(own["rewards"].sum() for own in episodes()) / 12)


def test_lists_of_episodes_and_folders_of_them(tmp_path):
    check(suffice.load(episodes()))
    check(suffice.load({key: [own[key] for own in episodes()] for key in episodes()[0]}))
    for at, own in enumerate(episodes()):
        save_npz(tmp_path / f"episode_{at}.npz", own)
    check(suffice.load(tmp_path))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_by_folder_file_and_id(data_format, tmp_path, monkeypatch):
    folder = save_minari(tmp_path / "toy" / "coded-v0", episodes(), data_format)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for source in (folder, folder / "data", "toy/coded-v0", *folder.glob("data/*.hdf5")):
        data = suffice.load(source)
        check(data)
        assert (data.origin["name"], suffice.inspect(data).labels) == ("toy/coded-v0", ["infos/state"])


@pytest.mark.parametrize("name", LAYOUTS)
def test_sampled_windows_are_consecutive_and_aligned(name):
    data = suffice.load(LAYOUTS[name][0])
    window = suffice.data.WindowSampler(data, "train", steps=3, batch=200)(np.random.default_rng(0))
    episode, time = window.observations[:, :-1, 0], window.observations[:, :-1, 1]
    assert (np.diff(window.observations[..., :2], axis=1)[window.mask] == [0, 1]).all()
    assert (window.actions == (episode + time) % 3)[window.mask].all()
    ends = (time + 1 == np.take(LENGTHS, episode.astype(int))) & np.take(TERMINATED, episode.astype(int))
    assert (window.terminated == ends)[window.mask].all()


def test_a_dropped_terminal_step_is_counted_but_not_learned_from():
    data = suffice.load(flat(steps()))
    assert not data.terminated.any()
    assert suffice.inspect(data).dropped == {"pairs": 12, "terminations": 8, "episodes": 0}


def test_a_terminal_row_never_borrows_the_next_first_frame():
    arrays = flat(steps())
    check(suffice.load(arrays | {"next_obs": np.roll(arrays["observations"], -1, 0)}), finals=False)
    arrays = flat(steps(True))
    arrays["next_observations"][STOPS[1] - 1] = arrays["observations"][STOPS[1]]
    data = suffice.load(arrays)
    assert (np.array(LENGTHS) - data.lengths).tolist() == [0, 1] + [0] * 10


def test_a_chance_match_of_discrete_states_is_kept():
    arrays = {"obs": [0, 1, 0, 1, 0], "next_obs": [1, 0, 1, 2, 1], "act": [0] * 5, "done": [0, 1, 0, 1, 1]}
    assert suffice.load(arrays).observations.argmax(1).tolist() == [0, 1, 0, 0, 1, 2, 0, 1]


def without_blanks(made):
    return {key: np.nan_to_num(own) for key, own in flat(made).items()}


def test_conventions_that_a_file_cannot_tell_are_asked_for():
    arrivals, lagging = without_blanks(states(arrivals=True)), episodes()
    arrivals["is_first"] = arrivals["observations"][:, 1] == 0
    for own in lagging:
        own["labels"] = own["labels"][1:]
    late = without_blanks(states())
    chained = {key: own[:-1] for key, own in late.items()} | {"next_obs": late["observations"][1:]}
    cases = [
        (flat(steps(), "truncations"), {"step_limit": 8}, {"finals": False}),
        (arrivals, {"rows": "arrivals"}, {}),
        (late, {"autoreset": "next_step"}, {}),
        (lagging, {"label_rows": "after"}, {"labels": "after"}),
        ([flat(steps())], {"inner_flags": "cut"}, {"finals": False}),
    ]
    for source, reading, expected in cases:
        with pytest.raises(SufficeError, match=f"--read {next(iter(reading))}="):
            suffice.load(source)
        check(suffice.load(source, **reading), **expected)
    with pytest.raises(SufficeError, match="--read autoreset="):
        suffice.load(chained)


def test_parallel_worlds_are_never_mixed():
    arrays = {key: own[:66].reshape(2, 33, *own.shape[1:]) for key, own in flat(steps()).items()}
    time_first = {key: own.swapaxes(0, 1) for key, own in arrays.items()}
    rows = {key: own.reshape(66, *own.shape[2:]) for key, own in time_first.items()}
    for source in (arrays, time_first):
        with pytest.raises(SufficeError, match="--read first_axis="):
            suffice.load(source)
    for data in (
        suffice.load(arrays, first_axis="worlds"),
        suffice.load(time_first, first_axis="time"),
        suffice.load(rows | {"env_id": np.arange(66) % 2}),
    ):
        # The first world ends one row into the seventh episode, and the second a row before the last ends.
        assert data.lengths.tolist() == [4, 7, 2, 7, 5, 1, 6, 3, 6, 7, 2, 3]
        is_step = np.ones(len(data.observations) - 1, bool)
        is_step[data.first_row[1:] - 1] = False
        assert (np.diff(data.observations[:, :2], axis=0)[is_step] == [0, 1]).all()


def test_shuffled_rows_are_sorted_if_they_can_be_and_else_refused():
    table = frame(steps()).sample(frac=1, random_state=0)
    check(suffice.load(table), finals=False)
    with pytest.raises(SufficeError, match="not together"):
        suffice.load(table.drop(columns="t"))
    with pytest.raises(SufficeError, match="shuffled"):
        suffice.load({key: own[table.index] for key, own in flat(steps(True)).items()})


def test_no_pair_spans_a_missing_row():
    data = suffice.load(frame(steps()).drop(index=2))
    assert data.observations[:4, 1].tolist() == [0, 1, 3, 4] and data.lengths[:2].tolist() == [1, 1]


@pytest.mark.parametrize("name", ["next", "padded", "blank first actions"])
def test_streaming_in_small_pieces_changes_nothing(name, tmp_path, monkeypatch):
    for module, constant, value in [
        (columns, "BYTES_AT_ONCE", 100),
        (columns, "_BYTES_HELD", 0),
        (columns, "_BYTES_SKIPPED", 30),
        (hdf5, "BYTES_AT_ONCE", 100),
        (scratch, "BYTES_IN_MEMORY", 200),
    ]:
        monkeypatch.setattr(module, constant, value)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    arrays, expected = LAYOUTS[name]
    arrays = {key: np.asfortranarray(own) for key, own in arrays.items()}
    files = [save_hdf5(tmp_path / "a.h5", arrays, compression="gzip"), save_npz(tmp_path / "a.npz", arrays)]
    before = [file.read_bytes() for file in files]
    for file in files:
        data = suffice.load(file)
        check(data, **expected)
        assert not data.observations.flags.writeable
        stored = suffice.load(file, out=tmp_path / "out", force=True)
        assert (stored.fingerprint, stored.origin) == (data.fingerprint, data.origin)
    assert [file.read_bytes() for file in files] == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "a.npz", "out"]
