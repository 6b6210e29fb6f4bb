"""The commands that run a study and report on it."""

from pathlib import Path
from typing import Annotated

import typer

import suffice
from suffice.cli.options import Json, Plugins, Sets, settings_from, show
from suffice.errors import SufficeError, unknown


def study(
    source: Annotated[str, typer.Argument(metavar="NAME|FILE.toml", help="A preset, or a study file.")],
    out: Annotated[Path | None, typer.Option(help="The folder to write, or to resume.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="In place of the study's own.")] = None,
    sets: Sets = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="Tune each representation's agent, on other seeds.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cells, and which are done.")] = False,
    workers: Annotated[
        int | None, typer.Option(help="Stages at a time; by default one a core, or up to four a GPU.")
    ] = None,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Run on Slurm, as the study's [slurm] table says.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is at --out.")] = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Run a whole comparison; write results.csv and report.html."""
    try:
        chosen = None if seeds is None else [int(seed) for seed in seeds.replace(",", " ").split()]
    except ValueError:
        raise SufficeError(f"Cannot read --seeds '{seeds}'. Write whole numbers, such as 0,1,2.") from None
    outcome = suffice.study(
        source,
        out,
        seeds=chosen,
        settings=settings_from(sets),
        tune=tune,
        plugins=plugins or (),
        dry_run=dry_run,
        workers=workers,
        slurm=slurm,
        force=force,
    )
    show(outcome, as_json)
    raise typer.Exit(1 if getattr(outcome, "failures", None) else 0)


def preset(name: Annotated[str, typer.Argument(help="A study from `suffice list`.")]) -> None:
    """Print a built-in study's file, to start your own from."""
    from suffice.studies.presets import preset_files

    if name not in (files := preset_files()):
        raise unknown("preset", name, files)
    print(files[name].read_text(encoding="utf-8"), end="")


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder, finished or not.")],
    full: Annotated[bool, typer.Option("--full", help="Draw every figure of a large study.")] = False,
    as_json: Json = False,
) -> None:
    """Write a study's page, tables and figures again."""
    show(suffice.report(folder, full=full), as_json)
