"""The commands that run a study and report on it."""

from pathlib import Path
from typing import Annotated

import typer

import suffice
from suffice.cli.options import Force, Json, Out, Plugins, show
from suffice.errors import SufficeError


def study(
    source: Annotated[str, typer.Argument(metavar="NAME|FILE.toml", help="A preset, or a study file.")],
    out: Out,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="In place of the study's own.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Cells at a time; by default one for each core.")
    ] = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Run a whole comparison; write results.csv and report.html."""
    try:
        chosen = None if seeds is None else [int(seed) for seed in seeds.replace(",", " ").split()]
    except ValueError:
        raise SufficeError(f"Cannot read --seeds '{seeds}'. Write whole numbers, such as 0,1,2.") from None
    outcome = suffice.study(source, out, seeds=chosen, workers=workers, plugins=plugins or (), force=force)
    show(outcome, as_json)
    raise typer.Exit(1 if outcome.failures else 0)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")], as_json: Json = False
) -> None:
    """Write a study's results.csv and report.html again."""
    show(suffice.report(folder), as_json)
