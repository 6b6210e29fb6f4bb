"""The commands. Each reaches the library lazily, so that `--help` imports no JAX."""

import json
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

import suffice
from suffice.cli import controllers, probing, studies
from suffice.cli.options import (
    DataPath,
    EnvName,
    Episodes,
    Force,
    Json,
    ModelPath,
    Out,
    Plugins,
    PolicyOut,
    PolicyPath,
    ReadOut,
    Reads,
    ReportOut,
    Seed,
    Sets,
    array_from,
    dataset,
    deliver,
    encoder_from,
    settings_from,
    show,
)
from suffice.errors import SufficeError

app = typer.Typer(
    help="Does a representation keep enough of the state to act on, and if not, what did it lose?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


app.command()(studies.study)
app.command()(studies.preset)
app.command()(studies.report)
app.command()(probing.probe)
app.command()(probing.forecast)
app.command()(controllers.controller)


@app.command()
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


@app.command()
def inspect(data: DataPath, reads: Reads = None, as_json: Json = False) -> None:
    """Describe a dataset and its coverage of each label, or a .pomdp file."""
    if not controllers.is_pomdp(data):
        show(suffice.inspect(dataset(data, reads)), as_json)
    elif reads:
        raise SufficeError("--read is for datasets, and this is a POMDP. Remove it.")
    else:
        show(suffice.analysis.inspect_pomdp(str(data)), as_json)


@app.command("import")
def import_data(
    data: DataPath, out: Out, reads: Reads = None, force: Force = False, as_json: Json = False
) -> None:
    """Convert an outside dataset once, so that it opens at once."""
    show(suffice.inspect(dataset(data, reads, out=out, force=force)), as_json)


@app.command()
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


@app.command()
def train(
    data: DataPath,
    objective: Annotated[
        str, typer.Option(help="A name, a reference, or a sum: 'forward + 0.5*inverse(k=3)'.")
    ],
    out: Out,
    steps: Annotated[int | None, typer.Option(help="Gradient updates.")] = None,
    sets: Sets = None,
    reads: Reads = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Train an encoder on a dataset, and freeze it."""
    from suffice.storage import claim

    claim(out, "encoder", force)
    episodes, settings = dataset(data, reads), settings_from(sets, steps)
    suffice.objectives.Training(**settings)
    encoder = suffice.train(objective, episodes, seed=seed, **settings)
    encoder.save(out, force=force)
    if as_json or encoder.log.rows:
        show(encoder.log, as_json)


@app.command()
def control(
    env: EnvName,
    encoder: Annotated[
        str | None,
        typer.Option(help="An encoder's folder or name, truth or belief; else the agent sees the world."),
    ] = None,
    read_out: ReadOut = None,
    agent: Annotated[str, typer.Option(help="sac, pets or mbpo; with settings, 'pets(horizon=30)'.")] = "sac",
    steps: Annotated[int | None, typer.Option(help="Steps in the world.")] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Behind the final return: 500, 100 outside JAX, or fewer for PETS.")
    ] = None,
    baselines: Annotated[
        bool, typer.Option(help="Also run what PETS and MBPO are measured against, and check their model.")
    ] = True,
    out: PolicyOut = None,
    sets: Sets = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Train an agent on a frozen encoder, and give its return."""
    from suffice.registry import build

    if read_out and not encoder:
        raise SufficeError("--read-out needs --encoder DIR, the folder of a filter or a smoother.")
    frozen = encoder_from(encoder, read_out) if encoder else None
    chosen = build("agent", agent).changed(**settings_from(sets, steps))
    deliver(
        lambda: suffice.control(frozen, env, agent=chosen, seed=seed, episodes=episodes, baselines=baselines),
        "policy",
        out,
        force,
        as_json,
    )


@app.command()
def assess(
    data: DataPath,
    encoder: ModelPath,
    gap: Annotated[bool, typer.Option(help="Refit both posteriors, which takes as long as training.")] = True,
    reads: Reads = None,
    seed: Seed = 0,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Give a state-space model's likelihood, ELBO, gap and prediction error."""
    show(suffice.assess(suffice.load_encoder(encoder), dataset(data, reads), seed=seed, gap=gap), as_json)


@app.command()
def imagine(
    env: EnvName,
    encoder: ModelPath,
    steps: Annotated[int | None, typer.Option(help="Gradient updates.")] = None,
    episodes: Episodes = 500,
    out: PolicyOut = None,
    sets: Sets = None,
    seed: Seed = 0,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Train a policy inside a state-space model, and give its true return."""
    model, settings = suffice.load_encoder(encoder), suffice.rl.Backpropagation(**settings_from(sets, steps))
    deliver(
        lambda: suffice.imagine(model, env, seed=seed, episodes=episodes, **dict(settings)),
        "policy",
        out,
        force,
        as_json,
    )


@app.command()
def exact(
    mdp: Annotated[
        str, typer.Argument(metavar="NAME|FILE.npz", help="A finite MDP: city, or 'ring(states=8)'.")
    ],
    objectives: Annotated[
        list[str] | None, typer.Option("--objective", help="Such as 'inverse(k=2) + reward'; repeatable.")
    ] = None,
    partition: Annotated[
        str | None,
        typer.Option(help="Judge only this one: 0112, q, bisimulation, or a .npy of blocks or p(z | s)."),
    ] = None,
    rewards: Annotated[
        str | None,
        typer.Option(help="With --partition, what 'every reward' means: next-state or state-action."),
    ] = None,
    policy: Annotated[str | None, typer.Option(help="Of the data: 0.3,0.7 or a .npy; else uniform.")] = None,
    distribution: Annotated[
        str | None, typer.Option(help="Of the states: uniform, numbers or a .npy; else stationary.")
    ] = None,
    unit: Annotated[str, typer.Option(help="bits or nats.")] = "bits",
    out: ReportOut = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Find each objective's maximisers on a small MDP, and whether they suffice."""
    given: dict[str, Any] = {
        "policy": array_from(policy),
        "distribution": array_from(distribution),
        "unit": unit,
    }
    if partition is not None:
        given |= {"representation": array_from(partition), "rewards": rewards}
    elif rewards:
        raise SufficeError(
            "--rewards needs --partition. Over all partitions, the MDP's own convention holds."
        )
    work: Any = suffice.exact if partition is None else suffice.sufficiency
    deliver(lambda: work(mdp, objectives=objectives, **given), "report", out, force, as_json)


@app.command()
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
    settings = dict(suffice.analysis.Search(**{"rewards": rewards} | settings_from(sets, None)))
    deliver(lambda: suffice.counterexample(objective, seed=seed, **settings), "report", out, force, as_json)


@app.command("list")
def list_names(plugins: Plugins = None, as_json: Json = False) -> None:
    """List the studies, worlds, objectives, networks and agents."""
    from suffice import registry
    from suffice.studies.presets import preset_files

    names = {"studies": list(preset_files()), **{f"{kind}s": registry.names(kind) for kind in registry.KINDS}}
    names["references"] = list(registry.REFERENCES)
    lines = (f"{kind:<18}{', '.join(own)}" for kind, own in names.items() if own)
    print(json.dumps(names) if as_json else "\n".join(lines))


@app.command()
def play(
    env: EnvName,
    policy: PolicyPath = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    fps: Annotated[int, typer.Option(min=1, help="Steps a second.")] = 20,
    seed: Seed = 0,
    plugins: Plugins = None,
) -> None:
    """Open a window: arrow keys and space, or watch a policy."""
    actor = suffice.load_policy(policy) if policy else None
    for number, total in enumerate(islice(suffice.envs.play(env, actor, seed=seed, fps=fps), episodes), 1):
        print(f"episode {number}: return {total:.4g}", flush=True)
