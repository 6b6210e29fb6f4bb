"""Observations, actions and labels: which keys, and what they become."""

import h5py
import numpy as np
import pytest
from logs import check, episodes, flat, jpeg, save_minari, steps

import suffice
from suffice import SufficeError
from suffice.cli.assignments import parse_reading
from suffice.cli.options import reading_from
from suffice.spaces import Continuous, Discrete, Label

ROWS = 67


def test_selectors_choose_keys_and_their_successors_follow():
    arrays = flat(steps(True))
    nested = {
        "obs": {"code": arrays.pop("observations"), "secret": arrays.pop("labels")},
        "next_obs": {"code": arrays.pop("next_observations")},
    }
    reading = parse_reading(["observations=obs/code", "labels=obs/sec*"])
    data = suffice.load(arrays | nested, **reading)
    check(data, labels="before")
    assert [label.name for label in data.spec.labels] == ["obs/secret[0]", "obs/secret[1]"]
    assert suffice.inspect(suffice.load(arrays | nested)).observation_shape == {"code": [3], "secret": [2]}
    with pytest.raises(SufficeError, match="Did you mean 'obs/secret'"):
        suffice.load(arrays | nested, labels="obs/secert")


def test_options_are_typed_without_quotes():
    texts = ["labels=infos/qpos,infos/qvel, step_limit=20", "actions=['a', 'b']", "rewards=None"]
    assert parse_reading(texts) == {
        "labels": ["infos/qpos", "infos/qvel"],
        "step_limit": "20",
        "actions": ["a", "b"],
        "rewards": "none",
    }
    for text, message in [
        ("steplimit=3", "Did you mean 'step_limit'"),
        ("rows", "key=value"),
        ("rows=x", "rows"),
    ]:
        with pytest.raises(SufficeError, match=message):
            reading_from([text])


def test_labels_are_categorical_when_they_count_few_things():
    row = np.arange(ROWS)
    infos = {
        "door": row % 2 == 0,
        "room": row % 3,
        "side": row % 2 * 2 - 1,
        "score": row,
        "fruit": np.where(row % 2, np.nan, row),
        "lives": row % 2 * 3,
        "_lives": row % 2 == 1,
        "text": np.full(ROWS, "hello"),
    }
    data = suffice.load(flat(steps(), "labels", infos=infos), label_rows="before")
    classes = {"door": 2, "fruit": None, "lives": 4, "room": 3, "score": None, "side": 2}
    assert data.spec.labels == tuple(Label(name=f"infos/{key}", classes=own) for key, own in classes.items())
    assert data.labels[:2].tolist() == [[1, 0, 0, 0, 0, 0], [0, 0, 3, 1, 1, 1]]
    assert data.visible[:2, 1:3].tolist() == [[True, False], [False, True]]
    summary = suffice.inspect(data)
    assert (summary.non_finite, summary.unused) == ({"infos/fruit": 33}, ["infos/_lives", "infos/text"])
    data = suffice.load(
        flat(steps(), infos=infos), labels="infos/room", continuous="infos/room", label_rows="before"
    )
    assert data.spec.labels == (Label(name="infos/room"),)


@pytest.mark.parametrize(
    ("actions", "reading", "space"),
    [
        ([0.0, 2.0], {}, Discrete(count=3)),
        ([0, 2], {"action_count": 5}, Discrete(count=5)),
        ([0, 2], {"action_bounds": (-2, 2)}, Continuous(low=[-2], high=[2])),
        ([-0.95, 0.99], {}, Continuous(low=[-1], high=[1])),
        ([-2.0, 2.0], {}, Continuous(low=[-2], high=[2])),
    ],
)
def test_action_spaces(actions, reading, space):
    data = suffice.load(flat(steps(), actions=np.resize(actions, ROWS)), **reading)
    assert data.spec.actions == space
    np.testing.assert_allclose(data.actions[:2].ravel(), actions)


def test_declared_spaces_hold_over_observed_values(tmp_path):
    made = episodes()
    for own in made:
        own["actions"] += 5
        own["observations"] = {
            "_index_0": own["observations"][:, 1].astype(int) + 1,
            "_index_1": own["labels"],
        }
    box = {"type": "Box", "dtype": "float64", "shape": [2], "low": [-99, -99], "high": [99, 99]}
    seen = {"type": "Tuple", "subspaces": [{"type": "Discrete", "start": 1, "n": 10}, box]}
    taken = {"type": "Discrete", "start": 5, "n": 4}
    data = suffice.load(save_minari(tmp_path, made, observation_space=seen, action_space=taken))
    assert (data.spec.actions, data.actions[:3].tolist()) == (Discrete(count=4), [0, 1, 2])
    assert data.observations[1].tolist() == [0, 1, *[0] * 8, 0.5, -1]
    assert suffice.inspect(data).observation_shape == {"0": [], "1": [2]}


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_jpeg_frames_are_decoded_and_reported(data_format, tmp_path):
    made = episodes()[:2]
    for own in made:
        frames = [jpeg(np.full((32, 32, 3), 20 * time, np.uint8)) for time in range(len(own["labels"]))]
        ragged = np.array([np.frombuffer(own, np.uint8) for own in frames] + [None], object)[:-1]
        own["observations"] = frames if data_format == "arrow" else ragged.astype(h5py.vlen_dtype(np.uint8))
    if data_format == "hdf5":
        made[0]["observations"] = np.array([list(own.ljust(999, b"\0")) for own in frames[:6]], np.uint8)
    data = suffice.load(save_minari(tmp_path, made, data_format))
    np.testing.assert_allclose(data.observations[:, 5, 5, 0], 20 * np.r_[:6, :9], atol=1)
    assert suffice.inspect(data).lossy_images and "lossy" in str(suffice.inspect(data))


def test_images_that_cannot_be_told_are_asked_about():
    pixels = np.random.default_rng(0).integers(256, size=(ROWS, 8, 12, 8), dtype=np.uint8)
    arrays = flat(steps(), observations=pixels / 127.5 - 1)
    with pytest.raises(SufficeError, match="--read pixel_range="):
        suffice.load(arrays)
    with pytest.raises(SufficeError, match="--read channels="):
        suffice.load(arrays, pixel_range=(-1, 1))
    with pytest.raises(SufficeError, match="outside pixel_range"):
        suffice.load(arrays, pixel_range=(0, 1))
    data = suffice.load(arrays, pixel_range=(-1, 1), channels="first")
    np.testing.assert_array_equal(data.observations, pixels.transpose(0, 2, 3, 1), strict=True)
    assert suffice.load(arrays, pixel_range="none").spec.observations.shape == (768,)


def test_a_done_that_falls_on_the_step_limit_is_a_truncation():
    log = flat(steps(successors=True))
    log["dones"] = log.pop("terminations") | log.pop("truncations")
    check(suffice.load(log, step_limit=8), labels="before")


def test_a_declared_member_is_observed_whatever_its_name(tmp_path):
    made, box = episodes(), {"type": "Box", "dtype": "float32", "shape": [3], "low": -99, "high": 99}
    for own in made:
        own["observations"] = dict.fromkeys(("piece", "next_piece"), own["observations"])
    seen = {"type": "Dict", "subspaces": {"piece": box, "next_piece": box}}
    assert suffice.load(save_minari(tmp_path, made, observation_space=seen)).spec.observations.size == 6
