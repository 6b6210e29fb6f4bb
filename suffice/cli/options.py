"""Arguments that several commands share, and printing."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import suffice


def _load_plugins(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        from suffice.registry import load_plugin

        load_plugin(path)
    return paths


EnvName = Annotated[
    str,
    typer.Argument(metavar="ENV", help="A world: 'catcher(distractors=5)', a Gymnasium id or a .pomdp file."),
]
DataPath = Annotated[Path, typer.Argument(metavar="DATA", help="A dataset: ours, Minari, HDF5, .npz or CSV.")]
Reads = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="KEY=VALUE", help="Say how to read outside data; repeatable."),
]
Out = Annotated[Path, typer.Option(help="The folder to write.")]
Seed = Annotated[int, typer.Option(help="Decides everything random.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is at --out.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
PolicyPath = Annotated[Path | None, typer.Option(help="A policy's folder, from `suffice control --out`.")]
PolicyOut = Annotated[Path | None, typer.Option(help="The folder to write the policy to.")]
ReportOut = Annotated[Path | None, typer.Option(help="The folder to write report.html and results.csv to.")]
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


def settings_from(sets: list[str] | None, steps: int | None = None) -> dict[str, Any]:
    from suffice.cli.assignments import parse_settings

    return parse_settings(sets) | ({} if steps is None else {"steps": steps})


def reading_from(reads: list[str] | None) -> dict[str, Any]:
    from suffice.cli.assignments import parse_reading

    return dict(suffice.data.Reading(**parse_reading(reads)).model_dump(exclude_unset=True))


def dataset(path: Path, reads: list[str] | None, **storing: Any) -> Any:
    return suffice.load(path, **storing, **reading_from(reads))


def encoder_from(text: str, read_out: str | None) -> Any:
    """A stored encoder, or the name of a reference that needs no training or of a registered callable."""
    from suffice.encoders.foreign import is_belief, is_named
    from suffice.encoders.plain import PLAIN
    from suffice.encoders.stored import load_encoder

    if (text in PLAIN or is_named(text) or (is_belief(text) and not Path(text).exists())) and not read_out:
        return text
    return load_encoder(text, read_out)


def deliver(work: Callable[[], Any], kind: str, out: Path | None, force: bool, as_json: bool) -> None:
    """Do the work, once `out` is known to be free; then store the result there, and print it."""
    from suffice.storage import claim

    if out:
        claim(out, kind, force)
    result = work()
    if out:
        result.save(out, force=force)
    show(result, as_json)


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_json(), allow_nan=False) if as_json else str(result).rstrip("\n"))
