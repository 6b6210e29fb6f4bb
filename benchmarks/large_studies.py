"""Time planning, reporting and rerunning on large studies, as whole commands.

    python benchmarks/large_studies.py

One real cell is run on a small budget. Its stages, with noise on their figures, stand in for all the others,
so the timed commands read as many rows and draw as many figures as they would after a real run.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import suffice
from suffice import storage
from suffice.studies.definition import read_study
from suffice.studies.fingerprints import Files
from suffice.studies.planning import plan

COMMAND = str(Path(sys.executable).with_name("suffice"))
FIVE = ["forward", "inverse", "state", "supervised", "random"]
BUDGET = {"data.steps": 1500, "training.steps": 20, "agent.steps": 2000, "episodes": 100}


def shapes(cells: int) -> dict[str, dict[str, object]]:
    def worlds(count: int) -> list[str]:
        return [f"catcher-grip(distractors={own})" for own in range(count)]

    weights = [round(0.001 * 1.5**own, 6) for own in range(cells // 200)]
    return {
        "4 worlds, a sweep, 10 seeds": {
            "envs": worlds(4),
            "representations": FIVE,
            "training.bottleneck": weights,
            "seeds": list(range(10)),
        },
        "4 worlds, many seeds": {
            "envs": worlds(4),
            "representations": FIVE,
            "seeds": list(range(cells // 20)),
        },
        "one seed, a point for each cell": {
            "representations": "forward",
            "training.latent": list(range(1, 11)),
            "training.batch": list(range(2, 12)),
            "agent.batch": list(range(1, cells // 100 + 1)),
            "seeds": 0,
        },
    }


def timed(*arguments: object) -> str:
    start = time.monotonic()
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)
    return f"{time.monotonic() - start:.1f} s"


def sets(settings: dict[str, object]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in (BUDGET | settings).items()]


def fill(out: Path, real: Path, settings: dict[str, object]) -> None:
    with storage.new_folder(out, "study") as draft:
        storage.write_manifest(draft, "study", {"title": "", "cells": []})
    random = np.random.default_rng(0)
    for stage in plan(read_study("catcher-grip", BUDGET | settings), Files({})).stages.values():
        if stage.kind != "datasets":
            [model] = (real / stage.kind).iterdir()
            shutil.copytree(model, out / stage.name, ignore=shutil.ignore_patterns("weights.*"))
            manifest = json.loads((model / "suffice.json").read_bytes())
            for row in manifest["rows"]:
                row["value"] = row["value"] and row["value"] + random.normal(0, 0.05)
            (out / stage.name / "suffice.json").write_text(json.dumps(manifest, indent=1))


if __name__ == "__main__":
    for title, settings in shapes(10_000).items():
        print(
            f"planning 10,000 cells, {title}: {timed('study', 'catcher-grip', '--dry-run', *sets(settings))}"
        )
    with tempfile.TemporaryDirectory() as scratch:
        real = Path(scratch, "real")
        suffice.study(
            "catcher-grip", real, seeds=[0], settings=BUDGET | {"representations": "forward"}, workers=1
        )
        for index, (title, settings) in enumerate(shapes(1000).items()):
            fill(out := Path(scratch, str(index)), real, settings)
            again = ["study", "catcher-grip", "--out", out, *sets(settings)]
            first, report, rerun = timed(*again), timed("report", out), timed(*again)
            print(f"1,000 cells, {title}: first report {first}, report {report}, rerun {rerun}", flush=True)
