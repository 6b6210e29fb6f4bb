"""The figures of docs/controllers.md: values of controllers and baselines, and the time that they take.

    python benchmarks/controllers.py files|classics|discounted|robot FOLDER [SEED ...]

FOLDER holds the public .pomdp files. Times are wall and CPU seconds, with compilation where it comes first.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from suffice.analysis.controllers import cells
from suffice.rl import Ascent

CLASSICS = {
    "load-unload": [f"{name}(nodes=2, rounding=false)" for name in ("exact", "gamp", "istate", "exp")],
    "heaven-hell-maze": [
        f"{name}(nodes=20, starts={start}, restarts={restarts})"
        for name in ("exact", "gamp")
        for start, restarts in (("sparse", 10), ("dense", 10), ("uniform", 1))
    ],
}
SPARSE = "nodes=20, starts=sparse, successors=2, restarts=1"
ROBOT = [
    "memoryless",
    f"istate({SPARSE}, worlds=128, steps=1000)",
    f"exp({SPARSE}, worlds=32, steps=1000)",
    f"gamp({SPARSE})",
    "gamp(nodes=20, starts=dense, restarts=1)",
    "belief",
]


@contextmanager
def timed(*labels):
    """Print a line: the labels, whatever is added to them, and the times."""

    def clocks():
        return time.perf_counter(), sum(os.times()[:4])

    line, (wall, cpu) = list(labels), clocks()
    yield line
    print(*line, f"{clocks()[0] - wall:.1f} s, CPU {clocks()[1] - cpu:.1f} s", sep=" | ", flush=True)


def command(*arguments):
    """In a process of its own, so that starting it counts."""
    start = [sys.executable, "-c", "from suffice.cli.main import main; main()"]
    return json.loads(subprocess.check_output([*start, *map(str, arguments), "--json"]))


def cell(world, method, seed):
    with timed(Path(world).name, method, seed) as line:
        found = cells.run(world, method, seed, Ascent())
        line.append(f"{found.value:.5f}" + f" ± {found.outcome.error:.1g}" * (not found.outcome.exact))
        if runs := getattr(found, "runs", ()):
            near = sum(run.value.mean >= 0.99 * found.value for run in runs)
            line.append(f"{near} of {len(runs)} within 1%")


def files(folder, seeds):
    for path in sorted(folder.glob("*.pomdp")):
        with timed(path.name) as line:
            line.append(command("inspect", path)["states"])


def classics(folder, seeds):
    for world, methods in CLASSICS.items():
        for method in (*methods, "memoryless", "belief"):
            for seed in seeds:
                cell(world, method, seed)


def discounted(folder, seeds):
    for name in ("tiger", "cheese", "4x4", "paint", "shuttle"):
        for seed in seeds:
            with timed(name, seed) as line:
                path = folder / f"{name}.95.pomdp"
                found = command("controller", path, "--criterion", "discounted", "--seed", seed)
                line += [found["value"], found["baselines"]]


def robot(folder, seeds):
    for seed in seeds:
        for variant in ("continuing=true", "continuing=true, penalties=false"):
            for method in ROBOT:
                cell(f"{folder / 'pentagon.pomdp'}({variant})", method, seed)


if __name__ == "__main__":
    part = {own.__name__: own for own in (files, classics, discounted, robot)}[sys.argv[1]]
    part(Path(sys.argv[2]), [int(seed) for seed in sys.argv[3:] or "012"])
