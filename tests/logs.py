"""Episodes whose every value spells out its episode and step, and the ways in which people save them."""

import io
import json

import h5py
import numpy as np
import pandas as pd
from PIL import Image

from suffice.observations import leaves

LENGTHS = (5, 8, 3, 8, 6, 2, 8, 4, 7, 8, 3, 5)
TERMINATED = tuple(length < 8 for length in LENGTHS)


def episodes():
    """With T + 1 observations and labels."""
    made = []
    for episode, (length, terminated) in enumerate(zip(LENGTHS, TERMINATED, strict=True)):
        time = np.arange(length + 1.0)
        ending = time[1:] == length
        made.append(
            {
                "observations": np.stack([0 * time + episode, time, time / 8 + 0.1], 1).astype(np.float32),
                "actions": (episode + np.arange(length)) % 3,
                "rewards": episode + 1 + time[:-1] / 4,
                "terminations": ending & terminated,
                "truncations": ending & (not terminated),
                "labels": np.stack([0 * time + episode + 0.5, -time], 1),
            }
        )
    return made


def steps(successors=False):
    """With T rows of everything."""
    made = episodes()
    for own in made:
        if successors:
            own["next_observations"] = own["observations"][1:]
        own["observations"], own["labels"] = own["observations"][:-1], own["labels"][:-1]
    return made


def states(arrivals=False):
    """With T + 1 rows of everything: the last action is blank, or else the first."""
    made, pad = episodes(), (1, 0) if arrivals else (0, 1)
    for own in made:
        for key in ("actions", "rewards"):
            own[key] = np.pad(own[key].astype(float), pad, constant_values=np.nan)
        for key in ("terminations", "truncations"):
            own[key] = np.pad(own[key], pad)
    return made


def flat(made, *without, **more):
    return {key: np.concatenate([own[key] for own in made]) for key in made[0] if key not in without} | more


def padded(made, *without, fill=0, **more):
    def stacked(key):
        rows = max(len(own[key]) for own in made)
        dtype = made[0][key].dtype if fill == 0 else float
        block = np.full((len(made), rows, *made[0][key].shape[1:]), fill, dtype)
        for row, own in zip(block, made, strict=True):
            row[: len(own[key])] = own[key]
        return block

    return {key: stacked(key) for key in made[0] if key not in without} | more


def frame(made):
    arrays = flat(made)
    sizes = [len(own["actions"]) for own in made]
    columns = {"episode": np.repeat(range(len(made)), sizes), "t": np.concatenate([range(n) for n in sizes])}
    columns |= {f"obs_{at}": own for at, own in enumerate(arrays.pop("observations").T)}
    columns |= {f"label_{at}": own for at, own in enumerate(arrays.pop("labels").T)}
    return pd.DataFrame(columns | arrays)


def save_hdf5(path, tree, **options):
    with h5py.File(path, "w") as file:
        for key, array in leaves(tree).items():
            file.create_dataset(key, data=array, **options)
    return path


def save_npz(path, arrays):
    np.savez_compressed(path, **arrays)
    return path


def jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, format="JPEG")
    return file.getvalue()


def save_minari(folder, made, data_format="hdf5", **spaces):
    (data := folder / "data").mkdir(parents=True)
    spaces = {"action_space": {"type": "Discrete", "start": 0, "n": 3}} | spaces
    metadata = {"data_format": data_format, "total_episodes": len(made), "dataset_id": "toy/coded-v0"}
    metadata |= {name: json.dumps(space) for name, space in spaces.items()}
    (data / "metadata.json").write_text(json.dumps(metadata))
    made = [{"infos": {"state": own.pop("labels")}} | own for own in made]
    if data_format == "hdf5":
        save_hdf5(data / "main_data.hdf5", {f"episode_{at}": own for at, own in enumerate(made)})
        return folder
    import pyarrow as pa
    import pyarrow.dataset

    def column(values, rows):
        if isinstance(values, dict):
            return pa.StructArray.from_arrays([column(own, rows) for own in values.values()], list(values))
        if isinstance(values, list):
            return pa.array(values)
        values = np.concatenate([values, np.zeros_like(values[: rows - len(values)])])
        return (
            values if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
        )

    for at, own in enumerate(made):
        columns = {key: column(values, len(own["actions"]) + 1) for key, values in own.items()}
        pyarrow.dataset.write_dataset(pa.table(columns), data / str(at), format=data_format)
    return folder


def check(data, finals=True, labels=True):
    """Every row and step is where its code says, and so every window that is cut from them."""
    lengths = np.array(LENGTHS) - (not finals)
    assert data.lengths.tolist() == lengths.tolist()
    assert data.terminated.tolist() == [finals and own for own in TERMINATED]
    episode, time = (
        np.repeat(range(len(lengths)), lengths + 1),
        np.concatenate([range(n + 1) for n in lengths]),
    )
    assert data.observations[:, :2].tolist() == np.stack([episode, time], 1).tolist()
    is_step = time < lengths[episode]
    assert data.actions.tolist() == ((episode + time) % 3)[is_step].tolist()
    assert data.rewards.tolist() == (episode + 1 + time / 4)[is_step].tolist()
    shown = {True: time >= 0, "before": is_step, "after": time > 0}[labels]
    assert data.visible.tolist() == np.stack([shown, shown], 1).tolist()
    assert data.labels[shown].tolist() == np.stack([episode + 0.5, -time], 1)[shown].tolist()
