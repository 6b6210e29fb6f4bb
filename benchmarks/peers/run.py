"""Time each feature beside its peers, and print a Markdown table.

    make benchmark                    # everything
    make benchmark ONLY="sac probes"  # some groups of `cases.py`

Contenders take turns on the same cores, each in a new process, and each keeps its best of two rounds.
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
from pathlib import Path

from cases import DATASETS, Contender, cases

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from measure import measured  # noqa: E402

HEADER = ("work", "cores", "beside", "cold, s", "ratio", "warm, s", "ratio", "goal", "GB", "score")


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
        command = [
            Path(sys.executable).with_name("suffice"),
            "collect",
            env,
            f"--steps={steps}",
            f"--out={path}",
        ]
        subprocess.run(command, check=True, capture_output=True)
    return str(path)


def once(case, contender, folder):
    settings = case.settings | contender.settings
    settings |= {"data": dataset(settings["data"], folder)} if "data" in settings else {}
    command = [python_of(contender.environment), HERE / f"{contender.script}.py"]
    request = {"job": case.job, "settings": settings, "again": not case.whole, "started": time.time()}
    cores = sorted(os.sched_getaffinity(0))[: case.cores]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        status, _, peak = measured(
            [*command, json.dumps(request)],
            stdout=out,
            stderr=errors,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{contender.name} failed on {case.title}:\n{errors.read()}")
        return json.loads(out.readlines()[-1]) | {"GB": peak / 1e9}


def lines(case, folder, rounds):
    contenders = [Contender("suffice", None, "ours", case.own or {}), *case.peers]
    runs = [[once(case, own, folder) for own in contenders] for _ in range(rounds)]
    ours, *peers = (
        own[0] | {key: min(run[key] for run in own) for key in ("cold", "warm") if key in own[0]}
        for own in zip(*runs, strict=True)
    )
    for peer, theirs in zip(case.peers, peers, strict=True):
        times = []
        for key in ("cold", "warm"):
            times += (
                [f"{ours[key]:.3g} / {theirs[key]:.3g}", f"{theirs[key] / ours[key]:.2f}"]
                if key in ours
                else ["", ""]
            )
        score = f"{ours['score']:.3g} / {theirs['score']:.3g}" if ours["score"] is not None else ""
        yield (
            case.title,
            case.cores,
            peer.name,
            *times,
            case.goal,
            f"{ours['GB']:.1f} / {theirs['GB']:.1f}",
            score,
        )


def show(cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser, groups = argparse.ArgumentParser(description=__doc__), {case.group for case in cases()}
    parser.add_argument("groups", nargs="*", help=", ".join(sorted(groups)))
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - groups:
        parser.error(f"unknown groups: {', '.join(unknown)}")
    show(HEADER)
    show(["---"] * len(HEADER))
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases():
            if case.group in (arguments.groups or groups):
                for line in lines(case, Path(scratch), arguments.rounds):
                    show(line)
