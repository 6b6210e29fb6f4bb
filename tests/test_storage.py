import json
import subprocess
import sys
from pathlib import Path

import pytest

from suffice import SufficeError, storage


def store(path, kind="dataset", force=False, **content):
    with storage.new_folder(path, kind, force) as folder:
        storage.write_manifest(folder, kind, content)


def read(path, kind="dataset"):
    with storage.reading(path, kind) as manifest:
        return manifest


def test_only_force_replaces_and_only_the_same_kind(tmp_path):
    store(tmp_path / "a", mark=1)
    with pytest.raises(SufficeError, match="--force"):
        store(tmp_path / "a", mark=2)
    with pytest.raises(SufficeError, match="left alone"):
        store(tmp_path / "a", "encoder", force=True)
    with pytest.raises(SufficeError, match="left alone"):
        store(tmp_path, force=True)
    assert read(tmp_path / "a")["mark"] == 1
    store(tmp_path / "a", force=True, mark=3)
    assert read(tmp_path / "a")["mark"] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_force_never_deletes_what_a_user_put_inside(tmp_path):
    store(tmp_path / "a")
    (tmp_path / "a" / "notes.txt").write_text("mine")
    with pytest.raises(SufficeError, match=r"would also delete notes\.txt"):
        store(tmp_path / "a", force=True)


def test_an_interrupted_replacement_keeps_the_old(tmp_path):
    store(tmp_path / "a", mark=1)
    with pytest.raises(KeyboardInterrupt), storage.new_folder(tmp_path / "a", "dataset", force=True):
        raise KeyboardInterrupt
    assert read(tmp_path / "a")["mark"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_killed_writer_leaves_nothing_at_the_path_and_the_next_clears_up(tmp_path):
    script = f"""
import os, pathlib
from suffice import storage
with storage.new_folder(pathlib.Path({str(tmp_path / "a")!r}), "dataset") as folder:
    (folder / "half").write_text("half")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert len(list(tmp_path.rglob("half"))) == 1
    assert not (tmp_path / "a").exists()
    store(tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_what_cannot_be_read_says_why(tmp_path):
    with pytest.raises(SufficeError, match="does not exist"):
        read(tmp_path / "a")
    store(tmp_path / "a")
    with pytest.raises(SufficeError, match="holds a stored dataset, not the encoder"):
        read(tmp_path / "a", "encoder")
    manifest = tmp_path / "a" / storage.MANIFEST
    manifest.write_text(json.dumps({"kind": "dataset", "format": 99}))
    with pytest.raises(SufficeError, match="Upgrade"):
        read(tmp_path / "a")
    manifest.write_text("{")
    with pytest.raises(SufficeError, match="damaged"):
        read(tmp_path / "a")


def test_an_empty_folder_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store(Path(), mark=1)
    assert read(Path())["mark"] == 1
    assert [path.name for path in tmp_path.iterdir()] == [storage.MANIFEST]


def test_a_read_only_destination_is_refused_before_any_work(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    monkeypatch.setattr("os.access", lambda *_: False)
    for name in ("empty", "file", "new/deeper"):
        with pytest.raises(SufficeError, match="not a writable folder"):
            storage.claim(tmp_path / name, "encoder", force=True)
