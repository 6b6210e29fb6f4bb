"""What each released format stored opens whole. `expected.npz` holds what it gave when it was written."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import suffice
from suffice.data.episodes import ARRAYS
from suffice.storage import FORMAT_VERSION

FORMATS = [Path(__file__).parent / f"stored/format-{number}" for number in range(1, FORMAT_VERSION + 1)]


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


@pytest.fixture
def expected(folder):
    with np.load(folder / "expected.npz") as archive:
        return dict(archive)


def test_the_dataset(folder, expected):
    data = suffice.load(folder / "dataset")
    for name in (*ARRAYS, "split"):
        np.testing.assert_array_equal(getattr(data, name), expected[name])
    assert [(label.name, label.classes) for label in data.spec.labels] == [
        ("labels/x", None),
        ("labels/y", 2),
    ]
    assert suffice.inspect(data).terminated == 2


def test_the_encoder(folder, expected):
    encoder, data = suffice.load_encoder(folder / "encoder"), suffice.load(folder / "dataset")
    np.testing.assert_allclose(suffice.encode(encoder.mean(), data), expected["z"], atol=1e-4)
    assert encoder.log.final("held_out_loss") == expected["held_out_loss"]
    # Its heads come back too.
    again = suffice.train(
        encoder.name, data, start=encoder, frozen=["encoder", "heads"], steps=3, batch=8, seed=1
    )
    np.testing.assert_equal(again.record.heads, encoder.record.heads)


def test_the_study(folder, expected):
    rows = (folder / "study/results.csv").read_text(encoding="utf-8")
    (folder / "study/results.csv").unlink()
    assert not suffice.report(folder / "study").failures
    assert (folder / "study/results.csv").read_text(encoding="utf-8") == rows

    [cell], world = folder.glob("study/cells/*"), suffice.envs.PendulumMass(horizon=5)
    [data] = map(suffice.load, folder.glob("study/datasets/*/dataset"))
    for kind in ("distilled", "recurrent"):
        z = suffice.encode(suffice.load_encoder(cell / "encoder", kind), data)
        np.testing.assert_allclose(z, expected[kind], atol=1e-4)
    played = suffice.collect(world, 5, policy=suffice.load_policy(cell / "policy"))
    np.testing.assert_allclose(played.actions, expected["policy"], atol=2e-3)
