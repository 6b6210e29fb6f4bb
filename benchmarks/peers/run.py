"""Time each feature beside its peers, and print Markdown tables.

    make benchmark                    # everything
    make benchmark ONLY="sac probes"  # some groups of `cases.py`

Contenders take turns on the same cores, each in a new process. docs/speed.md explains the columns.
Peers are installed at first use, into `.venv-torch` and the like.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path

from cases import COMMANDS, DATASETS, Contender, cases

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from measure import measured  # noqa: E402

SUFFICE = Path(sys.executable).with_name("suffice")
TIMES = ("first", "later", "warm")
KEPT_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**29), "MALLOC_ARENA_MAX": "1"}


@cache
def python_of(environment):
    if environment is None:
        return sys.executable
    folder, wanted = HERE.parents[1] / f".venv-{environment}", (HERE / f"{environment}.txt").read_text()
    stamp, python = folder / "installed.txt", folder / "bin" / "python"
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "--requirement", HERE / f"{environment}.txt"], check=True)
        if environment == "torch":
            subprocess.run([*install, "--no-deps", "mbrl==0.2.0"], check=True)
        stamp.write_text(wanted)
    return python


def dataset(name, folder):
    if not (path := folder / name).exists():
        env, steps = DATASETS[name]
        timed([SUFFICE, "collect", env, f"--steps={steps}", f"--out={path}"], 2, folder)
    return str(path)


def timed(command, cores, compiled):
    """Its last line of output, seconds and GB. Peers get what `suffice.speed_up` gives us."""
    shared = {
        "JAX_COMPILATION_CACHE_DIR": str(compiled),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.02",
    }
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        status, seconds, peak = measured(
            command,
            stdout=out,
            stderr=errors,
            env=os.environ | KEPT_MEMORY | shared,
            preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]),
        )
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return out.readlines()[-1], seconds, peak / 1e9


def once(case, contender, folder, compiled):
    settings = case.settings | contender.settings
    settings |= {"data": dataset(settings["data"], folder)} if "data" in settings else {}
    command = [python_of(contender.environment), HERE / f"{contender.script}.py"]
    request = {"job": case.job, "settings": settings, "again": not case.whole, "started": time.time()}
    line, _, peak = timed([*command, json.dumps(request)], case.cores, compiled)
    return json.loads(line) | {"GB": peak}


def summary(contender, runs):
    """The first round starts with no compiled code. A contender that compiles none keeps its best."""
    cold = [run["cold"] for run in runs]
    first, later = (min(cold),) * 2 if contender.environment == "torch" else (cold[0], min(cold[1:]))
    warm = {"warm": min(run["warm"] for run in runs)} if "warm" in runs[0] else {}
    return runs[0] | {"first": first, "later": later} | warm


def lines(case, folder, rounds):
    contenders = [Contender("suffice", None, "ours", case.own or {}), *case.peers]
    runs = [[] for _ in contenders]
    with tempfile.TemporaryDirectory() as compiled:
        for round_, (contender, own) in product(range(rounds), list(zip(contenders, runs, strict=True))):
            # A peer that compiles nothing runs a whole race once.
            if not (round_ and case.whole and contender.environment == "torch"):
                own.append(once(case, contender, folder, compiled))
    ours, *peers = map(summary, contenders, runs, strict=True)
    for peer, theirs in zip(case.peers, peers, strict=True):
        times = [
            f"{ours[key]:.3g} / {theirs[key]:.3g} = **{theirs[key] / ours[key]:.2g}**" if key in ours else ""
            for key in TIMES
        ]
        score = f"{ours['score']:.3g} / {theirs['score']:.3g}" if ours["score"] is not None else ""
        memory = f"{ours['GB']:.1f} / {theirs['GB']:.1f}"
        yield case.title, case.cores, peer.name, *times, case.goal, memory, score


def command_lines(folder):
    for line, (goal, count) in COMMANDS.items():
        runs, compiled = [], tempfile.mkdtemp(dir=folder)
        for _ in range(count):
            with tempfile.TemporaryDirectory(dir=folder) as place:
                words = {"DATA": dataset("short", folder), "DIR": f"{place}/out"}
                runs.append(timed([SUFFICE, *(words.get(own, own) for own in line.split())], 2, compiled))
        yield (
            f"`suffice {line}`",
            *(f"{run[1]:.3g}" for run in runs),
            *[""] * (2 - count),
            goal,
            f"{runs[0][2]:.2f}",
        )


def show(header, rows):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for cells in rows:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser, groups = (
        argparse.ArgumentParser(description=__doc__),
        {"commands", *(own.group for own in cases())},
    )
    parser.add_argument("groups", nargs="*", help=", ".join(sorted(groups)))
    parser.add_argument("--rounds", type=int, default=2, choices=range(2, 10))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - groups:
        parser.error(f"unknown groups: {', '.join(unknown)}")
    wanted = arguments.groups or groups
    with tempfile.TemporaryDirectory() as scratch:
        if chosen := [case for case in cases() if case.group in wanted]:
            rows = (line for case in chosen for line in lines(case, Path(scratch), arguments.rounds))
            show(("work", "cores", "beside", *TIMES, "goal", "GB", "score"), rows)
        if "commands" in wanted:
            show(("command", "first", "later", "goal", "GB"), command_lines(Path(scratch)))
