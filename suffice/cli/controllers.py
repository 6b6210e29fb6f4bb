"""The command that learns a finite-state controller."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import suffice
from suffice.cli.options import Force, Json, Plugins, Seed, Sets, deliver, settings_from
from suffice.errors import SufficeError


def controller(
    env: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE.pomdp",
            help="load-unload, heaven-hell-maze, tiger, a file, or any other world.",
        ),
    ],
    nodes: Annotated[int | None, typer.Option(help="Of the controller; by default 8.")] = None,
    criterion: Annotated[
        str | None, typer.Option(help="average or discounted; by default average, unless episodes end.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="The gradient: exact, gamp, istate or exp, as in 'istate(beta=0.9)'.")
    ] = None,
    continuing: Annotated[
        bool, typer.Option("--continuing", help="Make an episodic file restart at its goal.")
    ] = False,
    sweep: Annotated[
        str | None,
        typer.Option(metavar="1-4,8", help="Try these node counts, and name the smallest good one."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="With --sweep, how far short of the best is good; by default 0.01.")
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="FILE.pg", help="Evaluate this policy graph, and learn nothing.")
    ] = None,
    baselines: Annotated[
        str | None, typer.Option(help="none, or some of uniform,memoryless,belief,fully-observed.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Gradient updates in each restart.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the report, the drawn graph, the policy and its memory."),
    ] = None,
    sets: Sets = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Learn a policy graph, and show how much memory a task needs."""
    given: dict[str, Any] = {
        "nodes": nodes,
        "criterion": criterion,
        "method": method,
        "continuing": continuing,
        "sweep": None if sweep is None else _counts(sweep),
        "tolerance": tolerance,
        "graph": graph,
        "baselines": baselines,
        "seed": seed,
    }
    suffice.rl.Ascent(**(settings := settings_from(sets, steps)))
    chosen = settings | {name: own for name, own in given.items() if own is not None}
    if env == "heaven-hell":
        typer.echo("This is the continuous room. The maze of the .pomdp file is heaven-hell-maze.", err=True)
    deliver(lambda: suffice.controller(env, **chosen), "report", out, force, as_json)


def _counts(text: str) -> list[int]:
    counts: list[int] = []
    for part in text.replace(",", " ").split() or [""]:
        span = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        if not (span and (own := range(int(span[1]), int(span[2] or span[1]) + 1))):
            raise SufficeError(f"Cannot read --sweep '{text}'. Write node counts, such as 1-4 or 1,2,4,8.")
        counts += own
    return counts
