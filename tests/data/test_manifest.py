"""Published datasets, Minari's own output and hand-saved layouts, against their listed counts."""

import csv

import numpy as np
import pytest

import suffice
from suffice import SufficeError

pytestmark = pytest.mark.reference
ANSWERS = {
    "real/d4rl_maze2d_umaze.hdf5": {"step_limit": "none"},
    "hand/d4rl_no_timeouts.hdf5": {"step_limit": 20},
    "hand/ogbench_style.npz": {"truncated": "terminals", "rows": "final"},
}


def listed(reference, *outcomes):
    with (reference / "datasets/MANIFEST.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["outcome"] in outcomes]
    assert rows
    return [(reference / "datasets" / row["path"], row) for row in rows]


def spelled(shape):
    if isinstance(shape, dict):
        return " ".join(f"{name}:{spelled(own)}" for name, own in shape.items())
    return f"({','.join(map(str, shape))})"


def test_counts_shapes_and_labels(reference):
    for path, row in listed(reference, "ok", "ambiguous"):
        if row["path"] in ANSWERS:
            with pytest.raises(SufficeError, match=f"--read {next(iter(ANSWERS[row['path']]))}="):
                suffice.load(path)
        summary = suffice.inspect(suffice.load(path, **ANSWERS.get(row["path"], {}))).to_json()
        found = {key: str(summary[key]) for key in ("episodes", "transitions", "terminated", "truncated")}
        found |= {"obs_shape": spelled(summary["observation_shape"]), "labels": ",".join(summary["labels"])}
        assert row | found == row
        assert summary["lossy_images"] == ("lossy" in row["note"])


def test_refusals_name_their_cause(reference):
    for path, row in listed(reference, "refuse"):
        with pytest.raises(SufficeError) as refusal:
            suffice.load(path)
        assert row["note"].split()[0] in str(refusal.value).replace(str(path), "").lower()


def test_coded_files_are_aligned(reference):
    for path, row in listed(reference, "ok", "ambiguous"):
        if not row["path"].startswith("hand/"):
            continue
        data = suffice.load(path, **ANSWERS.get(row["path"], {}))
        episode = np.repeat(range(len(data)), data.lengths + 1)
        time = np.arange(len(episode)) - data.first_row[episode]
        code, is_step = np.stack([episode, time], 1), time < data.lengths[episode]
        seen = data.observations[:, 0, :2, 0] if data.spec.observations.is_image else data.observations[:, :2]
        np.testing.assert_array_equal(seen, code, err_msg=row["path"])
        actions = code / 100 if data.actions.ndim > 1 else code.sum(1) % data.spec.actions.count
        np.testing.assert_allclose(data.actions, actions[is_step], atol=1e-6, err_msg=row["path"])
        if "no rewards" not in row["note"]:
            np.testing.assert_allclose(data.rewards, (episode + time / 100)[is_step], atol=1e-6)
        if row["labels"]:
            shown = data.visible[:, 0]
            assert shown[is_step].all()
            np.testing.assert_array_equal(data.labels[shown, :2], (code * [1, -1] + [0.5, 0])[shown])
