"""The commands of exact analysis."""

from pathlib import Path
from typing import Annotated, Any

import typer

import suffice
from suffice.cli.options import (
    Force,
    Json,
    Plugins,
    ReportOut,
    Seed,
    Sets,
    deliver,
    settings_from,
)

Mdp = Annotated[str, typer.Argument(metavar="NAME|FILE.npz", help="A finite MDP: city, or 'ring(states=8)'.")]
Objectives = Annotated[
    list[str] | None, typer.Option("--objective", help="Such as 'inverse(k=2) + reward'; repeatable.")
]
DataPolicy = Annotated[str | None, typer.Option(help="Of the data: 0.3,0.7 or a .npy; else uniform.")]
Distribution = Annotated[
    str | None, typer.Option(help="Of the states: uniform, numbers or a .npy; else stationary.")
]
Unit = Annotated[str, typer.Option(help="bits or nats.")]


def exact(
    mdp: Mdp,
    objectives: Objectives = None,
    policy: DataPolicy = None,
    distribution: Distribution = None,
    unit: Unit = "bits",
    out: ReportOut = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Find each objective's maximisers on a small MDP, and whether they suffice."""
    given = _arrays(policy=policy, distribution=distribution, unit=unit)
    deliver(lambda: suffice.exact(mdp, objectives, **given), "report", out, force, as_json)


def sufficiency(
    mdp: Mdp,
    partition: Annotated[str, typer.Argument(help="0112, q, bisimulation, or a .npy of blocks or p(z | s).")],
    objectives: Objectives = None,
    rewards: Annotated[
        str | None, typer.Option(help="What 'every reward' means: next-state or state-action.")
    ] = None,
    policy: DataPolicy = None,
    distribution: Distribution = None,
    unit: Unit = "bits",
    out: ReportOut = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Give the exact verdict on one partition of an MDP's states."""
    given = _arrays(partition=partition, rewards=rewards, policy=policy, distribution=distribution, unit=unit)
    deliver(lambda: suffice.sufficiency(mdp, objectives=objectives, **given), "report", out, force, as_json)


def counterexample(
    objective: Annotated[str, typer.Argument(help="An exact objective: inverse, or 'inverse + reward'.")],
    rewards: Annotated[str, typer.Option(help="next-state or state-action.")] = "next-state",
    sets: Sets = None,
    out: ReportOut = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Search random MDPs for the smallest on which an objective is insufficient."""
    settings = dict(suffice.analysis.Search(**{"rewards": rewards} | settings_from(sets)))
    deliver(lambda: suffice.counterexample(objective, seed=seed, **settings), "report", out, force, as_json)


def _arrays(**texts: str | None) -> dict[str, Any]:
    return {name: _array(text) for name, text in texts.items()}


def _array(text: str | None) -> Any:
    """A .npy file's array, or numbers with commas between. A single word stays as it is."""
    if text and text.lower().endswith(".npy"):
        from suffice.storage import read_array

        return read_array(Path(text), "an array")
    return text.strip("[] ").split(",") if text and "," in text else text
