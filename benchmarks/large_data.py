"""Import, train on and probe an image dataset of a given size in GB, and time a million D4RL rows.

    python benchmarks/large_data.py 10

It needs twice that size free in `--folder`, and cleans up. Private memory is sampled twenty times a second,
and leaves out mapped files, which the system can evict. Training speed leaves out the fixed costs, compiling
and hashing: it comes from the difference between a long run and a short one.
"""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import psutil

import suffice
from suffice.data import scratch
from suffice.data.episodes import ARRAYS

SIDE, LENGTH, EPISODES_IN_MEMORY = 64, 200, 100


def private_bytes() -> int:
    memory = psutil.Process().memory_info()
    # On Linux this is RssAnon.
    return (
        memory.rss - memory.shared if hasattr(memory, "shared") else psutil.Process().memory_full_info().uss
    )


@contextmanager
def measured(name: str):
    peaks, done = [private_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            peaks.append(private_bytes())

    threading.Thread(target=watch, daemon=True).start()
    start = time.monotonic()
    yield
    done.set()
    print(f"{name}: {time.monotonic() - start:.1f} s, {max(peaks) / 1e9:.2f} GB private", flush=True)


def write_rows(path: Path, rows: int = 10**6) -> None:
    """Shaped and compressed as D4RL's HalfCheetah is."""
    random = np.random.default_rng(0)
    states = random.standard_normal((rows + 1, 17), np.float32)
    ends = np.arange(rows) % 1000 == 999
    arrays = {
        "observations": states[:-1],
        "next_observations": states[1:] + ends[:, None].astype(np.float32),
        "actions": random.uniform(-1, 1, (rows, 6)).astype(np.float32),
        "rewards": random.standard_normal(rows, np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": ends,
        "infos/qpos": random.standard_normal((rows, 9)),
        "infos/qvel": random.standard_normal((rows, 9)),
    }
    for name, compression in (("plain", None), ("gzip", "gzip")):
        with h5py.File(path / f"{name}.hdf5", "w") as file:
            for key, array in arrays.items():
                file.create_dataset(key, data=array, compression=compression)


def write_images(path: Path, gigabytes: float, compression: str | None) -> None:
    """A square that the actions move over noise."""
    random, moves = np.random.default_rng(0), np.array([[0, 2], [2, 0], [0, -2], [-2, 0]])
    rows = max(10, round(gigabytes * 1e9 / (LENGTH * SIDE * SIDE * 3))) * LENGTH
    actions = random.integers(len(moves), size=rows)
    corners = (np.cumsum(moves[actions], 0) - moves[actions]) % (SIDE - 8)
    with h5py.File(path, "w") as file:
        chunks = compression and (LENGTH, SIDE, SIDE, 3)
        images = file.create_dataset(
            "observations", (rows, SIDE, SIDE, 3), np.uint8, chunks=chunks, compression=compression
        )
        for start in range(0, rows, LENGTH):
            frames = random.integers(32, size=(LENGTH, SIDE, SIDE, 3), dtype=np.uint8)
            for frame, (y, x) in zip(frames, corners[start:], strict=False):
                frame[y : y + 8, x : x + 8] = 255
            images[start : start + LENGTH] = frames
        file["actions"], file["rewards"] = actions, np.zeros(rows)
        file["timeouts"], file["infos/corner"] = np.arange(rows) % LENGTH == LENGTH - 1, corners.astype(float)


def in_memory(data):
    episodes = min(EPISODES_IN_MEMORY, len(data))
    steps = int(data.lengths[:episodes].sum())
    counts = {"actions": steps, "rewards": steps, "lengths": episodes, "terminated": episodes}
    return replace(
        data, **{key: getattr(data, key)[: counts.get(key, steps + episodes)].copy() for key in ARRAYS}
    )


def training_speed(data, steps: int):
    def timed(count: int):
        start = time.monotonic()
        return suffice.train("inverse", data, steps=count), time.monotonic() - start

    timed(steps // 10)
    (_, short), (encoder, long) = timed(steps // 10), timed(steps)
    return encoder, (steps - steps // 10) / (long - short)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("gigabytes", type=float)
    parser.add_argument("--steps", type=int, default=1000, help="updates in the long run of training")
    parser.add_argument("--compression", choices=["gzip", "lzf"])
    parser.add_argument("--folder", type=Path, default=scratch.folder())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        write_rows(folder)
        for kind in ("plain", "gzip"):
            with measured(f"a million D4RL rows, {kind}"):
                suffice.load(folder / f"{kind}.hdf5")
        write_images(folder / "images.hdf5", options.gigabytes, options.compression)
        with measured(f"import of {options.gigabytes:g} GB"):
            data = suffice.load(folder / "images.hdf5", out=folder / "imported")
        with measured("training from disk"):
            encoder, mapped = training_speed(data, options.steps)
        with measured("probing"):
            suffice.probe(encoder, data, reference=False, audit=["transitions", "aliasing"])
        _, held = training_speed(in_memory(data), options.steps)
        print(f"updates a second: {mapped:.1f} from disk, {held:.1f} in memory ({mapped / held:.0%})")
