"""The commands that examine a representation on a dataset."""

from pathlib import Path
from typing import Annotated, Any

import typer

import suffice
from suffice.cli.options import (
    DataPath,
    Force,
    Json,
    Plugins,
    PolicyPath,
    ReadOut,
    Reads,
    ReportOut,
    Seed,
    Sets,
    dataset,
    deliver,
    encoder_from,
    settings_from,
)
from suffice.errors import SufficeError

EncoderName = Annotated[
    str | None, typer.Option(help="An encoder's folder, a plug-in's name for one, or belief.")
]
Features = Annotated[
    Path | None, typer.Option(help="A .npy with a row for each observation; or a keyed .npz or .csv.")
]
Aligned = Annotated[bool, typer.Option("--aligned", help="Vouch for the order of the features' rows.")]
DataEnv = Annotated[str | None, typer.Option(help="The data's world; else the one it was collected from.")]


def probe(
    data: DataPath,
    encoder: EncoderName = None,
    features: Features = None,
    aligned: Aligned = False,
    read_out: ReadOut = None,
    reference: Annotated[Path | None, typer.Option(help="A supervised encoder; else one is trained.")] = None,
    labels: Annotated[bool, typer.Option(help="Probe the labels; without, only the audit runs.")] = True,
    audit: Annotated[
        str, typer.Option(help="all, none, or some of values,transitions,aliasing,curve,shuffled,visited.")
    ] = "all",
    env: DataEnv = None,
    critic: Annotated[
        Path | None, typer.Option(help="A policy from `control --encoder truth`; else one is trained.")
    ] = None,
    policy: PolicyPath = None,
    out: ReportOut = None,
    reads: Reads = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Show what an encoder keeps, what it confuses, and what that costs."""
    subject = _subject(encoder, features, read_out)
    ceiling: Any = suffice.load_encoder(reference) if reference else True
    agents: dict[str, Any] = {
        name: own and suffice.load_policy(own) for name, own in (("critic", critic), ("policy", policy))
    }
    parts: Any = {"all": True, "none": False}.get(audit, audit)
    deliver(
        lambda: suffice.probe(
            subject,
            dataset(data, reads),
            seed=seed,
            reference=ceiling,
            labels=labels,
            aligned=aligned,
            audit=parts,
            env=env,
            **agents,
        ),
        "report",
        out,
        force,
        as_json,
    )


def forecast(
    data: DataPath,
    encoder: EncoderName = None,
    features: Features = None,
    aligned: Aligned = False,
    read_out: ReadOut = None,
    env: DataEnv = None,
    out: ReportOut = None,
    sets: Sets = None,
    reads: Reads = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Show how well a model can predict, and plan, in an encoder's z."""
    subject = _subject(encoder, features, read_out)
    settings = dict(suffice.analysis.Forecasting(**settings_from(sets)))
    deliver(
        lambda: suffice.forecast(
            subject, dataset(data, reads), seed=seed, env=env, aligned=aligned, **settings
        ),
        "report",
        out,
        force,
        as_json,
    )


def _subject(encoder: str | None, features: Path | None, read_out: str | None) -> Any:
    from suffice.data.features import read_features

    if encoder and not features:
        return encoder_from(encoder, read_out)
    if features and not encoder and not read_out:
        return read_features(features)
    raise SufficeError("Give one of --encoder DIR and --features FILE.npy.")
