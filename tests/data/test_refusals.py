import shutil
import subprocess
import sys
import zipfile

import gymnasium
import h5py
import numpy as np
import pytest
from logs import check, episodes, flat, padded, save_hdf5, save_minari, save_npz, steps
from numpy.lib import format as npy

import suffice
from suffice import SufficeError


def uneven():
    made = episodes()
    made[1]["observations"] = made[1]["observations"][1:]
    made[2]["observations"] = made[2]["observations"][[0, 0, 1, 2, 3]]
    return made


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (flat(steps(), rewards=np.zeros(66)), "lengths differ: rewards has 66"),
        (flat(steps(), observations=np.zeros((68, 3))), "lengths differ: observations has 68"),
        (flat(steps(), labels=np.zeros(60)), "lengths differ: labels has 60"),
        (uneven(), "lengths differ in episode 1"),
        (flat(steps(), "terminations", "truncations"), "Nothing marks where episodes end"),
        (flat(steps(), "actions"), "--read actions="),
        (flat(steps(), terminations=np.full(67, 0.5)), "flags are 0 or 1"),
        (flat(steps(), lengths=[60, 6]), "does not give the episode lengths"),
        (padded(episodes(), lengths=[9] * 12), "room for 8 actions"),
        (flat(steps(), rewards=np.full(67, 1e300)), "rewards holds NaN, blank or infinite"),
        ({key: own[:0] for key, own in flat(steps()).items()}, "empty"),
        ([], "empty"),
        ([{"obs": [0.5, 1.5], "action": 1}], "one value"),
        (np.zeros(3), "Expected a path"),
    ],
)
def test_arrays_that_form_no_episodes(source, message):
    with pytest.raises(SufficeError, match=message):
        suffice.load(source)


def test_non_finite_values_are_located_or_dropped():
    arrays = flat(steps(True))
    arrays["observations"][8, 2] = arrays["next_observations"][7, 2] = np.inf
    with pytest.raises(SufficeError, match=r"episode 1 at step 3 .*--read non_finite=drop"):
        suffice.load(arrays)
    data = suffice.load(arrays, non_finite="drop")
    assert data.observations[6:14, 1].tolist() == [0, 1, 2, 4, 5, 6, 7, 8]
    assert (data.lengths[:3].tolist(), suffice.inspect(data).non_finite) == ([5, 2, 4], {"observations": 2})


def test_an_object_array_is_never_opened(tmp_path):
    objects = np.array([{}] * 67, object)
    check(suffice.load(save_npz(tmp_path / "a.npz", flat(steps(), infos=objects))), finals=False)
    with pytest.raises(SufficeError, match="observations is an object array"):
        suffice.load(save_npz(tmp_path / "a.npz", flat(steps(), observations=objects)))


def test_truncated_files(tmp_path):
    arrow = save_minari(tmp_path / "arrow", episodes(), "arrow")
    files = [save_npz(tmp_path / "a.npz", flat(steps())), save_hdf5(tmp_path / "a.h5", flat(steps()))]
    for source, file in [*zip(files, files, strict=True), (arrow, arrow / "data/3/part-0.arrow")]:
        file.write_bytes(file.read_bytes()[:-200])
        with pytest.raises(SufficeError, match="is truncated or damaged"):
            suffice.load(source)
    shutil.rmtree(arrow / "data/3")
    with pytest.raises(SufficeError, match="lists 12 episodes, and it has 11"):
        suffice.load(arrow)


def test_absurd_sizes(tmp_path):
    arrays, shape = flat(steps(), "observations"), (67, 10**6, 10**6)
    with h5py.File(save_hdf5(tmp_path / "a.h5", arrays), "a") as file:
        file.create_dataset("observations", shape, "f4", chunks=(1, 8, 8))
    with zipfile.ZipFile(save_npz(tmp_path / "a.npz", arrays), "a") as zip, zip.open("obs.npy", "w") as file:
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    for name in ("a.h5", "a.npz"):
        with pytest.raises(SufficeError, match="declares a size of"):
            suffice.load(tmp_path / name)


@pytest.mark.parametrize("kind", ["link", "virtual", "raw"])
def test_hdf5_never_reads_another_file(kind, tmp_path):
    other = str(save_hdf5(tmp_path / "other.h5", flat(steps())))
    with h5py.File(save_hdf5(tmp_path / "a.h5", flat(steps(), "observations")), "a") as file:
        if kind == "link":
            file["obs"] = h5py.ExternalLink(other, "observations")
        elif kind == "raw":
            file.create_dataset("obs", (67, 3), "u1", external=other)
        else:
            layout = h5py.VirtualLayout((67, 3), "f4")
            layout[:] = h5py.VirtualSource(other, "observations", (67, 3))
            file.create_virtual_dataset("obs", layout)
    with pytest.raises(SufficeError, match="never followed"):
        suffice.load(tmp_path / "a.h5")


def test_the_source_is_never_the_destination(tmp_path):
    file, folder = save_npz(tmp_path / "a.npz", flat(steps())), save_minari(tmp_path / "m", episodes())
    for source, out in [(file, file), (folder, folder / "data/metadata.json"), (folder, folder)]:
        with pytest.raises(SufficeError, match="would change the source"):
            suffice.load(source, out=out, force=True)


def test_a_stored_dataset_takes_no_options_and_needs_no_importer(tmp_path):
    suffice.load(save_npz(tmp_path / "a.npz", flat(steps())), out=tmp_path / "out")
    with pytest.raises(SufficeError, match="already imported"):
        suffice.load(tmp_path / "out", step_limit=3)
    script = """
import sys, suffice
for name, heavy in [("out", {"h5py", "pandas", "pyarrow", "jax"}), ("a.npz", {"jax"})]:
    suffice.inspect(suffice.load(f"{sys.argv[1]}/{name}"))
    print(heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\nset()\n"


def test_parallel_worlds_with_sparse_rewards_are_asked_how_they_reset():
    worlds, rows = gymnasium.make_vec("FrozenLake-v1", 4), []
    worlds.action_space.seed(0)
    seen, _ = worlds.reset(seed=0)
    for _ in range(100):
        after, *outcome, _ = worlds.step(action := worlds.action_space.sample())
        rows.append((seen, action, *outcome))
        seen = after
    names = "observations", "actions", "rewards", "terminations", "truncations"
    log = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    with pytest.raises(SufficeError, match="autoreset=next_step"):
        suffice.load(log, first_axis="time")
    data = suffice.load(log, first_axis="time", autoreset="next_step")
    assert set(data.observations[data.first_row].argmax(1)) == {0}
    assert data.terminated.sum() == log["terminations"][:-1].sum()


def test_infos_beside_as_many_observations_are_asked_which_state_they_describe():
    log = flat(steps(successors=True), "labels", infos={"x": np.arange(67.0)})
    with pytest.raises(SufficeError, match="label_rows=after"):
        suffice.load(log)
    assert suffice.load(log, label_rows="after").labels[1:3, 0].tolist() == [0, 1]


def test_what_needs_endings_refuses_data_that_lost_them():
    data = suffice.load(flat(steps()))
    for work in (lambda: suffice.train("reward", data), lambda: suffice.forecast("raw", data)):
        with pytest.raises(SufficeError, match="how 8 episodes ended"):
            work()
