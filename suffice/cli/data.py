"""The commands that make and describe datasets."""

import json
from pathlib import Path
from typing import Annotated

import typer

import suffice
from suffice.cli.options import (
    DataPath,
    EnvName,
    Force,
    Json,
    Out,
    Plugins,
    PolicyPath,
    Reads,
    Seed,
    dataset,
    reading_from,
    show,
)
from suffice.errors import SufficeError


def collect(
    env: EnvName,
    out: Out,
    steps: Annotated[int, typer.Option(help="Transitions to collect.")] = 50_000,
    policy: PolicyPath = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Collect a fixed dataset, under the world's exploration or a policy."""
    actor = suffice.load_policy(policy) if policy else None
    show(suffice.inspect(suffice.collect(env, steps, seed=seed, policy=actor, out=out, force=force)), as_json)


def inspect(data: DataPath, reads: Reads = None, as_json: Json = False) -> None:
    """Describe a dataset and its coverage of each label, or a .pomdp file."""
    show(suffice.inspect(data, **reading_from(reads)), as_json)


def import_data(
    data: DataPath, out: Out, reads: Reads = None, force: Force = False, as_json: Json = False
) -> None:
    """Convert an outside dataset once, so that it opens at once."""
    show(suffice.inspect(dataset(data, reads, out=out, force=force)), as_json)


def export(
    data: DataPath,
    out: Annotated[Path, typer.Option(help="A .npz file, or a folder for .npy files.")],
    reads: Reads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the observations, keyed and split, to train or encode elsewhere."""
    if out.resolve() == data.resolve():
        raise SufficeError(f"Writing {out} would replace the source. Choose another path.")
    shapes = {name: own.shape for name, own in suffice.export(dataset(data, reads), out, force=force).items()}
    lines = (f"{name:<14}{list(shape)}" for name, shape in shapes.items())
    print(json.dumps({"out": str(out), "shapes": shapes}) if as_json else "\n".join(lines))
