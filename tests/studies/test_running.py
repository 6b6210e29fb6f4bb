import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from filelock import FileLock

import suffice
from suffice import SufficeError
from suffice.studies.cells import plan
from suffice.studies.definition import read_study
from suffice.studies.presets import preset_files

NASTY = "=<script>$x_1$"
PLUGIN = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import suffice, worlds

@suffice.register("env", {NASTY!r})
class Lamp(worlds.Lamp):
    pass

@suffice.register("objective", "crash")
class Crash(suffice.objectives.State):
    def loss(self, *arguments):
        os._exit(7)

@suffice.register("objective", "diverge")
class Diverge(suffice.objectives.State):
    def loss(self, *arguments):
        return super().loss(*arguments)[0] / 0, {{}}
"""
STUDY = f"""
envs = [{NASTY!r}]
representations = ["state", "truth"]
seeds = [0, 1]
plugins = ["mine.py"]
episodes = 100
data.steps = 300
training.steps = 20
training.network = "dense"
agent.steps = 4000
audit = ["values", "aliasing"]
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "mine.py").write_text(PLUGIN)
    # As Notepad saves it.
    (folder / "lamp.toml").write_text(STUDY, encoding="utf-8-sig", newline="\r\n")
    return folder / "lamp.toml"


@pytest.fixture(scope="module")
def finished(file):
    return suffice.study(file, file.parent / "out", workers=1)


def variant(file, old, new):
    other = file.with_name("variant.toml")
    other.write_text(STUDY.replace(old, new))
    return other


def test_the_table_and_the_page(finished):
    table = pd.read_csv(finished.folder / "results.csv")
    assert ",".join(table.columns) == "env,representation,agent,seed,step,metric,target,value,unit,status"
    assert not table.duplicated(["representation", "seed", "step", "metric", "target"]).any()
    finals = table[table.step.isna() & (table.representation == "truth")]
    assert finals[finals.metric.isin(["return", "probe_accuracy"])].value.tolist() == [1, 1, 1, 1]
    assert set(table.env) == {"'" + NASTY}
    assert "truth: return 1.00" in str(finished)
    assert finals[finals.metric == "value_loss"].value.tolist() == [0, 0]

    page = (finished.folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert page.count("data:image/png") == 5


def test_a_killed_study_resumes_to_the_same_results_with_other_workers(file, finished, tmp_path):
    command = [Path(sys.executable).with_name("suffice"), "study", file, "--out", tmp_path, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("cells/[!.]*")):
            assert process.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert len(workers) == 2
    for worker in workers:
        while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
    assert not (tmp_path / "results.csv").exists()
    assert "unfinished on seed" in str(suffice.report(tmp_path))

    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/[!.]*/*")}
    suffice.study(file, tmp_path, workers=2)
    assert {path: path.stat().st_mtime_ns for path in done} == done
    assert (tmp_path / "results.csv").read_bytes() == (finished.folder / "results.csv").read_bytes()
    assert not list(tmp_path.rglob(".partial*"))


def test_failed_cells_are_shown_while_the_others_go_on(file, finished, tmp_path):
    out, changed = (
        shutil.copytree(finished.folder, tmp_path / "out"),
        variant(file, '"state"', '"crash", "diverge"'),
    )
    with pytest.raises(SufficeError, match="differs in representations"):
        suffice.study(changed, out)
    outcome = suffice.study(changed, out, seeds=[0], workers=1, force=True)
    crash, diverge = outcome.failures.values()
    assert "died with status 7" in crash
    assert "'diverge/loss' is not finite at step 1 of seed 0" in diverge
    assert "diverge: failed on seed 0" in str(outcome)
    assert "truth: return 1.00" in str(outcome)
    assert pd.read_csv(out / "results.csv").status.value_counts()["failed"] == 2
    assert "died with status 7" in (out / "report.html").read_text()


def test_finished_seeds_are_not_dropped_in_silence(file, finished):
    with pytest.raises(SufficeError, match="differs in seeds; 2 finished cells"):
        suffice.study(file, finished.folder, seeds=[1, 2])


def test_end_to_end_uses_the_studys_network(file, tmp_path):
    suffice.study(variant(file, '"state", "truth"', '"end-to-end"'), tmp_path, seeds=[0])
    [policy] = tmp_path.glob("cells/*/policy")
    assert suffice.load_policy(policy).network == suffice.encoders.Dense()


def test_one_folder_takes_one_run_at_a_time(file, finished):
    with (
        FileLock(finished.folder / "logs" / "study.lock"),
        pytest.raises(SufficeError, match="Another study"),
    ):
        suffice.study(file, finished.folder)


def test_a_cell_is_named_by_all_that_determines_it(file, tmp_path):
    def first_cell(path, plugins=()):
        return plan(read_study(path, None, plugins))[0]

    cell = first_cell(file)
    assert first_cell(variant(file, "[0, 1]", "[0, 5]")) == cell
    for old, new in (("= 4000", "= 4001"), ('"dense"', '"dense(width=9)"'), ("= 100", "= 101")):
        other = first_cell(variant(file, old, new))
        assert (other.name != cell.name, other.shared["datasets"] == cell.shared["datasets"]) == (True, True)
    names = set()
    for text in ("x = 1", "x = 2"):
        (tmp_path / "extra.py").write_text(text)
        names.add(first_cell(file, [tmp_path / "extra.py"]).name)
    assert len(names) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("training.steps", "training.step", "Did you mean 'steps'"),
        ('"truth"', '"truht"', "Did you mean 'truth'"),
        ("[0, 1]", "[0, 0]", "seeds repeat"),
        ("agent.steps = 4000", "agent.discount = 2", "'discount'"),
        ("agent.steps = 4000", "agent.steps = 4", "at least 32"),
        ("episodes = 100", "episodes 100", "not valid TOML.*line 6"),
        ("training.network", "agent.network", "one network for all cells"),
        ('"truth"]', '"end-to-end"]\ntraining.frames = 2', "reads 1 frame"),
        ('"truth"', '"state-latent"', "Only a filter or a smoother has a read-out"),
        ('"state"', '"true-model"', "Only the linear-gaussian world"),
        ("episodes = 100", "loop = {}", "state has none"),
        ("episodes = 100", "grid.training.batch = [2]", r"Add a \[loop\]"),
        ('"state", "truth"]', '"filter"]\nloop = {}', "takes its steps from model_steps"),
        ('"state", "truth"]', '"filter"]\nloop = {}\ngrid.objective.sise = [2]', "Did you mean 'size'"),
        ('"truth"', '"smoother"', "Set memory = 32"),
        ("mine.py", "gone.py", "No plug-in at"),
    ],
)
def test_mistakes_are_refused_before_any_work(file, tmp_path, old, new, message):
    with pytest.raises(SufficeError, match=message):
        suffice.study(variant(file, old, new), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_exact_study_reads_its_files_from_beside_itself(tmp_path):
    np.savez(tmp_path / "mine.npz", **suffice.envs.City().mdp.arrays)
    text = 'envs = ["mine.npz", "search(tries=200)"]\nrepresentations = ["state"]\nseeds = [0]\n[exact]'
    (tmp_path / "exact.toml").write_text(text)
    outcome = suffice.study(tmp_path / "exact.toml", tmp_path / "out", workers=1)
    assert "insufficient, as at the maximiser 0112" in str(outcome)
    assert outcome.final("counterexample_states", "π*") == 2
    assert (tmp_path / "out/report.html").read_text().count("data:image/png") == 4
    np.savez(tmp_path / "mine.npz", **suffice.envs.Light().mdp.arrays)
    with pytest.raises(SufficeError, match="1 finished cells"):
        suffice.study(tmp_path / "exact.toml", tmp_path / "out")


@pytest.mark.parametrize("name", preset_files())
def test_presets_plan(name):
    study = read_study(name, None, ())
    cells = len(study.envs) * len(study.representations) * {"regret": 12, "counterexamples": 1}.get(name, 3)
    assert len({cell.name for cell in plan(study)}) == cells
