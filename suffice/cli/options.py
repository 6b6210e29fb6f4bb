"""Arguments that several commands share, and printing."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer


def _load_plugins(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        from suffice.registry import load_plugin

        load_plugin(path)
    return paths


EnvName = Annotated[str, typer.Argument(metavar="ENV", help="A world: catcher, or 'catcher(distractors=5)'.")]
DataPath = Annotated[Path, typer.Argument(metavar="DATA", help="A dataset's folder.")]
Out = Annotated[Path, typer.Option(help="The folder to write.")]
Seed = Annotated[int, typer.Option(help="Decides everything random.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is at --out.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
PolicyPath = Annotated[Path | None, typer.Option(help="A policy's folder, from `suffice control --out`.")]
PolicyOut = Annotated[Path | None, typer.Option(help="The folder to write the policy to.")]
Episodes = Annotated[int, typer.Option(help="Fresh episodes behind the final return.")]
ModelPath = Annotated[Path, typer.Option(help="The folder of a filter or a smoother, from `suffice train`.")]
ReadOut = Annotated[
    str | None,
    typer.Option(help="Of a filter or a smoother: distilled (the default), particles, latent or recurrent."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE.py", callback=_load_plugins, help="Run a file that registers parts."
    ),
]


def settings_from(sets: list[str] | None, steps: int | None) -> dict[str, Any]:
    from suffice.settings import parse_assignments

    return parse_assignments(", ".join(sets or ())) | ({} if steps is None else {"steps": steps})


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_json(), allow_nan=False) if as_json else str(result).rstrip("\n"))
