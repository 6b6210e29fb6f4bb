"""What is timed beside what. A race to a score counts only where both scores in the table reach it."""

from typing import NamedTuple


class Contender(NamedTuple):
    name: str
    environment: str | None
    """That of a requirements file here; or None for ours."""
    script: str
    settings: dict


class Case(NamedTuple):
    group: str
    title: str
    job: str
    settings: dict
    peers: list[Contender]
    goal: float
    """Times as fast as the fastest peer."""
    whole: bool = False
    """Whether the goal is for a whole process. Otherwise it is for a second call, with nothing to compile."""
    cores: int = 2
    own: dict | None = None
    """Our settings, where the contenders choose their own."""


DATASETS = {
    "catcher": ("catcher", 50_000),
    "distractors": ("catcher-distractors", 50_000),
    "short": ("mountain-hike(horizon=20)", 20_000),
    "long": ("mountain-hike(horizon=150)", 150_000),
}
COMMANDS = {"--help": (0.3, 2), "inspect DATA": (1.5, 2), "study catcher-grip --out DIR": (180, 1)}
"""Each with its goal in seconds, and how often it runs."""


def torch(name="PyTorch", **settings):
    return Contender(name, "torch", "with_torch", settings)


def pygame(name, **settings):
    return Contender(name, "torch", "with_pygame", settings)


def sklearn(**settings):
    return Contender("scikit-learn", "torch", "with_sklearn", settings)


def rejax(**settings):
    return Contender("rejax", "rejax", "with_rejax", settings)


def sbx(**settings):
    return Contender("SBX", "sbx", "with_baselines", {"library": "sbx", "every": 8} | settings)


def sb3(**settings):
    return Contender(
        "Stable-Baselines3", "torch", "with_baselines", {"library": "stable_baselines3"} | settings
    )


def mbrl(**settings):
    return Contender("mbrl-lib", "torch", "with_mbrl", settings)


def cases():
    for data, ours, paper, atari in (("catcher", 25, 120, 20), ("distractors", 800, 400, 1000)):
        peers = [
            torch("PyTorch, the paper's network", network="paper", steps=paper, rate=3e-4),
            torch("PyTorch, Atari network", network="convolutional", steps=atari, rate=1e-3),
        ]
        title, settings = f"pixels to `fruit_x` R² 0.9, `{DATASETS[data][0]}`", {"data": data, "scored": True}
        yield Case(
            "fruit",
            title,
            "encoder",
            settings,
            peers,
            5,
            whole=True,
            own={"network": "patches", "steps": ours},
        )
    for network, steps, goal in (("patches", 250, 2), ("convolutional", 40, 1), ("own", 20, 1)):
        for batch, cores in ((32, 1), (128, 1), (128, 2)):
            settings = {"data": "catcher", "network": network, "steps": steps * 128 // batch, "batch": batch}
            title = f"{settings['steps']} updates of `{network}`, batch {batch}"
            yield Case("encoders", title, "encoder", settings, [torch()], goal, cores=cores)
    for steps in (5000, 100_000):
        peers = [pygame("pygame, `surfarray`"), pygame("pygame, raw buffer", direct=True)]
        yield Case("catcher", f"{steps:,} Catcher frames", "catcher", {"steps": steps}, peers, 10)
    peers = [rejax(steps=6000, rate=3e-3, batch=256), sbx(steps=4000, rate=3e-3), sb3(steps=4000, rate=3e-3)]
    settings = {"env": "pendulum", "width": 64, "batch": 128}
    yield Case(
        "sac",
        "SAC to -200 on Pendulum",
        "sac",
        settings,
        peers,
        2,
        whole=True,
        own={"steps": 5000, "rate": 5e-3},
    )
    for width, steps, goal in ((64, 7000, 2), (256, 2500, 1.2)):
        settings = {"env": "pendulum", "width": width, "steps": steps}
        title = f"{steps - 1000:,} SAC updates, width {width}"
        yield Case("sac", title, "sac", settings, [rejax(), sbx()], goal, own={"curve": False})
    settings = {"env": "Pendulum-v1", "width": 64, "steps": 7000}
    for worlds, how in ((8, "8 worlds"), (1, "one world, through `control`")):
        title, own = f"6,000 SAC updates on Gymnasium, {how}", {"curve": worlds == 1}
        yield Case("gymnasium", title, "sac", settings | {"worlds": worlds}, [sbx()], 1.5, own=own)
    for rows, width, budget in (
        (50_000, 32, {"epochs": 10}),
        (1_000_000, 256, {"epochs": 5, "most_rows": 100_000}),
    ):
        for kind, goal, peer in (("probe", 3, sklearn(**budget)), ("linear", 1, sklearn())):
            settings = {"rows": rows, "width": width, "kind": kind}
            yield Case(
                "probes",
                f"{'MLP' if kind == 'probe' else kind} probe, {rows:,} x {width}",
                "probes",
                settings,
                [peer],
                goal,
            )
    for data, length, steps in (("short", 20, 400), ("long", 150, 100)):
        settings = {"data": data, "steps": steps}
        yield Case(
            "state-space",
            f"{steps} smoother updates, {length} steps an episode",
            "state_space",
            settings,
            [torch()],
            3,
        )
    for agent, ours, theirs in (("pets", 1000, 1000), ("mbpo", 2000, 2000)):
        title = f"{agent.upper()} to -200 on Pendulum"
        yield Case(
            "model-based",
            title,
            "model_based",
            {"agent": agent},
            [mbrl(steps=theirs)],
            5,
            whole=True,
            own={"steps": ours},
        )
