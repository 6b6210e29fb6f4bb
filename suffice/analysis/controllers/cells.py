"""One method on one world: a cell in a comparison of controllers and their baselines."""

from dataclasses import replace

from suffice.analysis.controllers.searching import learned
from suffice.analysis.controllers.values import Values, rows_of
from suffice.envs.lookup import AWorld
from suffice.errors import SufficeError, unknown
from suffice.results import labelled
from suffice.rl.controllers.ascent import METHODS, Ascent, Search
from suffice.rl.controllers.baselines import BASELINES, baseline, require_baseline
from suffice.settings import parse_call


def check(world: AWorld, method: str, ascent: Ascent) -> None:
    """Raise `SufficeError` for whatever `run` would refuse."""
    if _search(world, method, ascent) is None:
        require_baseline(ascent.task(world), parse_call(method)[0])


def run(world: AWorld, method: str, seed: int, ascent: Ascent) -> Values:
    """`method` is a baseline's name, or a gradient's with any settings of its own or of `Ascent`.

    For example "belief" or "istate(nodes=20, beta=0.9)". It is the rows' `representation`. A baseline takes
    only the criterion and the discount from `ascent`.
    """
    if search := _search(world, method, ascent):
        found = learned(search, seed)
        return replace(found, rows=labelled(found.rows, seed, env=found.task.title, representation=method))
    task = ascent.task(world)
    value = baseline(task, parse_call(method)[0], seed)
    return Values(
        labelled(rows_of(task, value), seed, env=task.title, representation=method), task, method, value, {}
    )


def _search(world: AWorld, method: str, ascent: Ascent) -> Search | None:
    name, settings = parse_call(method)
    if name in BASELINES:
        if settings:
            raise SufficeError(f"The {name} baseline has no settings. Write it without brackets.")
        return None
    if name not in METHODS:
        raise unknown("method", name, [*METHODS, *BASELINES])
    for key in settings.keys() - (known := Ascent.model_fields | METHODS[name].model_fields).keys():
        raise unknown(f"{name} setting", key, known)
    ascent = ascent.changed(**{key: settings.pop(key) for key in Ascent.model_fields if key in settings})
    return Search.of(ascent.task(world), ascent, METHODS[name](**settings))
