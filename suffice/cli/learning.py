"""The commands that train encoders and agents, and show what they learned."""

from itertools import islice
from typing import Annotated

import typer

import suffice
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
    Seed,
    Sets,
    dataset,
    deliver,
    encoder_from,
    settings_from,
    show,
)
from suffice.errors import SufficeError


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
