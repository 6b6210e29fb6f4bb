"""The list of commands. Each reaches the library lazily, so that `--help` imports no JAX."""

import json

import typer

from suffice.cli import controllers, data, exact, learning, probing, studies
from suffice.cli.options import (
    Json,
    Plugins,
)

app = typer.Typer(
    help="Does a representation keep enough of the state to act on, and if not, what did it lose?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def list_names(plugins: Plugins = None, as_json: Json = False) -> None:
    """List the studies, worlds, objectives, networks and agents."""
    from suffice import registry
    from suffice.studies.presets import preset_files

    names = {"studies": list(preset_files()), **{f"{kind}s": registry.names(kind) for kind in registry.KINDS}}
    names["references"] = list(registry.REFERENCES)
    lines = (f"{kind:<18}{', '.join(own)}" for kind, own in names.items() if own)
    print(json.dumps(names) if as_json else "\n".join(lines))


for command in (
    *(studies.study, studies.preset, studies.report),
    *(data.collect, data.inspect, data.import_data, data.export),
    *(learning.train, probing.probe, learning.control, probing.forecast, learning.assess, learning.imagine),
    *(exact.exact, exact.sufficiency, exact.counterexample, controllers.controller),
    *(list_names, learning.play),
):
    app.command(command.__name__.partition("_")[0])(command)
