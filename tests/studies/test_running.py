import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from cluster import needs_slurm, running_slurm, said, wait_for
from filelock import FileLock
from lamps import COMMAND, NASTY, write_study

import suffice
from suffice import SufficeError
from suffice.studies import pool, slurm
from suffice.studies.attempting import Run
from suffice.studies.stages import Folder, Stage


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def finished(file):
    outcome = suffice.study(file, file.parent / "out", workers=1)
    assert not outcome.failures
    return outcome


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "out", symlinks=True)


def results(folder):
    return (folder / "results.csv").read_bytes()


def stored(folder):
    """When each finished stage's files were written."""
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*_seed*/suffice.json")}


def test_the_table_and_the_page(finished):
    table = pd.read_csv(finished.folder / "results.csv")
    assert ",".join(table.columns) == "env,representation,agent,seed,step,metric,target,value,unit,status"
    assert not table.duplicated(["representation", "seed", "step", "metric", "target"]).any()
    finals = table[table.step.isna() & (table.representation == "truth")]
    assert finals[finals.metric.isin(["return", "probe_accuracy"])].value.tolist() == [1, 1, 1, 1]
    assert set(table.env) == set(pd.read_csv(finished.folder / "statistics.csv").env) == {"'" + NASTY}
    assert "truth: return 1.00" in str(finished)
    assert finals[finals.metric == "value_loss"].value.tolist() == [0, 0]

    page = (finished.folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    for shown, folder, kinds in (("<img", "figures", ("pdf", "svg")), ("<table", "tables", ("tex", "md"))):
        assert [len(list(finished.folder.glob(f"{folder}/*.{kind}"))) for kind in kinds] == [
            page.count(shown)
        ] * 2
    assert page.count("<img") == 5
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in finished.folder.rglob("*"))
    assert not any(b"/Type3" in path.read_bytes() for path in finished.folder.glob("figures/*.pdf"))


def test_a_cell_has_its_curves_its_logs_and_its_models(finished):
    [cell] = finished.folder.glob("cells/*_state_sac_seed1_*")
    curves = pd.read_csv(cell / "curves.csv")
    assert curves[curves.metric == "training_loss"].step.tolist() == [20]
    assert curves[curves.metric == "return"].step.iloc[-1] == 4000
    assert "training state 20/20 loss" in (cell / "encoders.log").read_text()
    assert suffice.load_encoder(cell / "encoder").record.origin["seed"] == 1
    assert suffice.load_policy(cell / "policy").encoder.features.shape == (32,)


def test_a_finished_study_runs_and_writes_nothing_again(file, finished, copy, monkeypatch):
    monkeypatch.setattr(pool, "_Worker", None)
    shutil.rmtree(copy / "datasets")
    before = (copy / "logs" / "report.json").stat().st_mtime_ns
    again = suffice.study(file, copy)
    assert (again.text, again.rows) == (finished.text, finished.rows)
    assert (copy / "logs" / "report.json").stat().st_mtime_ns == before
    (copy / "results.csv").unlink()
    suffice.study(file, copy)
    assert results(copy) == results(finished.folder)


def test_a_deleted_encoder_hides_no_finished_return(finished, copy):
    shutil.rmtree(next(copy.glob("encoders/*seed0*")))
    [comparison] = suffice.report(copy).comparisons
    assert comparison.finding("state") == "unfinished on seed 0"
    assert (
        comparison.values("state", "return").tolist()
        == finished.comparisons[0].values("state", "return").tolist()
    )


def test_a_killed_study_resumes_to_the_same_results_with_other_workers(file, finished, tmp_path):
    command = [COMMAND, "study", file, "--out", tmp_path, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: list(tmp_path.glob("encoders/*")) or process.poll(), "an encoder")
        with pytest.raises(SufficeError, match="Another study"):
            suffice.study(file, tmp_path)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert len(workers) == 2
    for own in workers:
        wait_for(lambda own=own: not own.is_running() or own.status() == psutil.STATUS_ZOMBIE, "the workers")
    assert "unfinished on seed" in str(suffice.report(tmp_path))

    done = stored(tmp_path)
    suffice.study(file, tmp_path, workers=2)
    assert stored(tmp_path).items() > done.items()
    assert results(tmp_path) == results(finished.folder)
    assert not [*tmp_path.rglob(".partial*"), *tmp_path.glob("work/*/*")]


@pytest.mark.slow
def test_twenty_kills_at_random_moments(file, tmp_path):
    """Long enough to be killed in every kind of stage, and with a checkpoint at every chance."""
    (eager := tmp_path / "eager.py").write_text(
        "from suffice import resuming\nresuming.SECONDS_BETWEEN_SAVES = 0"
    )
    sets = [
        "envs=pendulum",
        "data.steps=3000",
        "training.steps=3000",
        "agent.steps=3000",
        "seeds=0,1,2,3,4,5",
    ]
    command = [COMMAND, "study", file, "--plugin", eager, *(f"--set={own}" for own in sets), "--out"]
    subprocess.run([*command, tmp_path / "whole", "--workers=1"], check=True)
    random, resumed = np.random.default_rng(0), set()
    for kill in range(20):
        with subprocess.Popen([*command, tmp_path / "killed", f"--workers={1 + kill % 2}"]) as process:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(random.uniform(1, 11))
            parent = psutil.Process(process.pid)
            for own in [parent, *parent.children()][: None if kill % 3 else 1]:
                own.kill()
        resumed |= {
            own.parent.name for own in tmp_path.glob("killed/logs/*/*.log") if "Resuming" in own.read_text()
        }
    subprocess.run([*command, tmp_path / "killed"], check=True)
    assert {"encoders", "agents"} <= resumed
    assert results(tmp_path / "killed") == results(tmp_path / "whole")


@needs_slurm
def test_slurm_gives_the_same_results_through_a_logout_pre_emption_and_a_time_limit(
    file, finished, tmp_path, monkeypatch
):
    out, ask = (
        tmp_path / 'it\'s a "run" $HOME',
        ["--slurm", "--set=slurm.partition=usual", "--set=slurm.jobs=2"],
    )
    monkeypatch.chdir(tmp_path)
    with running_slurm(tmp_path):
        with subprocess.Popen(
            [COMMAND, "study", file, "--out", out, *ask], stderr=subprocess.PIPE, text=True
        ) as process:
            heard = [process.stderr.readline() for _ in range(2)]
            process.kill()
        assert "Slurm has 6 jobs" in heard[1], heard
        wait_for(lambda: list(out.glob("logs/*/*.log")), "a job to start")
        said("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
        wait_for(lambda: "Restarts=1" in said("scontrol", "show", "jobs"), "the pre-emption")
        subprocess.run([COMMAND, "study", file, "--out", out, *ask], check=True)
        scripts = [path.read_text() for path in out.glob("slurm/*_submission.sh")]
        assert len(scripts) == 3
        assert all(
            "--array=0-1" in own and "--partition=usual" in own and "script>" not in own for own in scripts
        )
        assert results(out) == results(finished.folder)

        held = [
            COMMAND,
            "study",
            file,
            "--out",
            out,
            "--slurm",
            "--set=episodes=7",
            "--set=slurm.options.hold=true",
        ]
        with subprocess.Popen(held, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if "Slurm has 8 jobs" in line)
            process.kill()
        with pytest.raises(SufficeError, match=r"Slurm refused.*invalid partition"):
            suffice.study(file, out, settings={"episodes": 7, "slurm.partition": "none such"}, slurm=True)
        wait_for(lambda: not said("squeue", "--noheader"), "the held jobs to be replaced")
        [cause] = suffice.study(
            file,
            out,
            seeds=[0],
            settings={"representations": ["crash", "warned"], "audit": False},
            slurm=True,
        ).failures.values()
        assert "ended early" in cause
        assert len(list(out.glob("cells/*warned*/policy"))) == 1
    assert not list(tmp_path.rglob("pwned"))


def test_without_slurm_nothing_runs_in_its_place(file, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SufficeError, match="sbatch is not on the PATH"):
        suffice.study(file, tmp_path / "out", slurm=True)
    assert not (tmp_path / "out").exists()


def test_failed_cells_are_shown_while_the_others_go_on(file, finished, copy):
    (copy / "figures" / "mine.pdf").write_text("my own")
    command = [
        COMMAND,
        "study",
        file,
        "--out",
        copy,
        "--seeds=0",
        "--set=representations=crash,diverge,truth",
    ]
    result = subprocess.run([*command, "--workers=1", "--json"], capture_output=True, text=True)
    outcome = json.loads(result.stdout)
    crash, diverge = outcome["failures"].values()
    assert result.returncode == 1
    assert "died with status 7" in crash
    assert "'diverge/loss' is not finite at step 1 of seed 0" in diverge
    assert "Traceback" in (copy / re.search(r"Log: (.*)\)", diverge)[1]).read_text()
    assert outcome["findings"][NASTY] == {
        "crash": "failed on seed 0",
        "diverge": "failed on seed 0",
        "truth": "return 1.00",
    }
    assert pd.read_csv(copy / "results.csv").status.value_counts()["failed"] == 2
    assert "died with status 7" in (copy / "report.html").read_text()

    [earlier] = copy.glob("earlier/*")
    assert results(earlier) == results(finished.folder)
    assert (copy / "figures" / "mine.pdf").exists() and not list(copy.glob("cells/*state*"))
    assert suffice.study(file, copy, dry_run=True).statuses == ["done"] * 4


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_stops_the_study_and_spoils_nothing(file, finished, copy):
    before = stored(copy)
    with pytest.raises(SufficeError, match="The disk is full"):
        suffice.study(file, copy, settings={"representations": ["state", "truth", "fill"]}, workers=1)
    assert stored(copy) == before
    assert not suffice.study(file, copy).failures
    assert results(copy) == results(finished.folder)


def test_agents_share_encoders_and_are_tuned_on_other_seeds(file, copy):
    """With no learning rate the agent cannot learn, and with a vast one it diverges."""
    before, agents = stored(copy), ["sac", "sac(discount=0.5)"]
    settings = {"agents": agents, "representations": "truth", "seeds": 0, "audit": ["aliasing", "values"]}
    settings |= {"tuning.seeds": 7, "tuning.agent.learning_rate": [1e-12, 1e30, 0.002]}
    outcome = suffice.study(file, copy, settings=settings, workers=1)
    assert not outcome.failures
    assert {path.parent.parent.name for path in stored(copy).keys() - before} == {
        "trials",
        "tunings",
        "agents",
        "audits",
    }
    table = outcome.to_frame()
    assert not table.duplicated(["agent", "seed", "step", "metric", "target"]).any()
    assert table[table.metric == "probe_accuracy"].agent.tolist() == [""]
    assert table[table.metric == "tuning_return"].status.tolist() == ["ok", "diverged", "ok"] * 2
    assert table[table.metric == "tuned_return"].target.tolist() == ["learning_rate = 0.002"] * 2
    assert table.seed.dropna().unique().tolist() == [0]
    assert [(own.point["agent"], *own.values("truth", "return")) for own in outcome.comparisons] == [
        (own, 1) for own in agents
    ]
    assert len(list(copy.glob("figures/*agents-and-planning_agents.pdf"))) == 1


def test_datasets_stand_beside_worlds(file, finished, tmp_path, monkeypatch):
    """One stored with its world, one imported with none, and one that changes after it was planned."""
    monkeypatch.chdir(tmp_path)
    data = suffice.collect(NASTY, 300, out="stored")
    pairs = data.observations.reshape(300, 2, -1).astype("f")
    for name in ("mine", "moving"):
        np.savez(
            name,
            observations=pairs[:, 0, :3],
            next_observations=pairs[:, 1, :3],
            actions=data.actions,
            rewards=data.rewards,
            terminals=data.terminated,
        )
    run = pool.run_locally

    def meddle(*arguments, **options):
        np.savez("moving", observations=pairs)
        return run(*arguments, **options)

    monkeypatch.setattr("suffice.studies.running.run_locally", meddle)
    settings = {
        "envs": [],
        "datasets": ["stored", "mine.npz", "moving.npz"],
        "representations": "state",
        "audit": False,
    }
    outcome = suffice.study(file, "out", seeds=[0], settings=settings, workers=1)
    assert [cause.partition(" since")[0] for cause in outcome.failures.values()] == [
        f"{tmp_path / 'moving.npz'} has changed"
    ]
    with_world, without, _ = outcome.comparisons
    for metric, target in (("return", ""), ("probe_accuracy", "side"), ("held_out_loss", "")):
        assert (
            with_world.values("state", metric, target)
            == finished.comparisons[0].values("state", metric, target)[0]
        )
    assert np.isfinite(without.values("state", "held_out_loss")).all()
    assert [row.status for row in without.finals("return")] == ["no world"]


def test_end_to_end_uses_the_studys_network(file, tmp_path):
    suffice.study(file, tmp_path, seeds=[0], settings={"representations": "end-to-end", "agent.steps": 64})
    [policy] = tmp_path.glob("cells/*/policy")
    assert suffice.load_policy(policy).network == suffice.encoders.Dense()


def test_a_stage_that_another_process_finishes_meanwhile_is_kept(file, copy):
    [stage] = copy.glob("probes/*truth_seed0*")
    aside = stage.rename(copy / "aside")
    with FileLock(copy / "work" / "probes" / stage.name / "lock"):
        process = subprocess.Popen([COMMAND, "study", file, "--out", copy], stderr=subprocess.PIPE, text=True)
        assert "left to run: probes 1" in process.stderr.readline()
        aside.rename(stage)
        before = stored(copy)
    process.communicate()
    assert (process.returncode, stored(copy)) == (0, before)


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(pool.jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(pool.jax, "local_device_count", lambda: 2)
    monkeypatch.setattr(pool._Worker, "_start", lambda self: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    assert [pool._Worker(own).environment["CUDA_VISIBLE_DEVICES"] for own in pool.gpus()] == ["5", "3"]


@pytest.mark.parametrize(("cores", "gpus", "workers"), [(32, 0, 32), (32, 2, 8), (3, 2, 3)])
def test_a_few_workers_share_each_gpu(monkeypatch, cores, gpus, workers):
    monkeypatch.setattr(pool, "gpus", lambda: ["any"] * gpus)
    monkeypatch.setattr(pool, "cores", lambda: cores)
    monkeypatch.setattr(pool.psutil, "cpu_count", lambda logical: 64)
    monkeypatch.setattr(pool, "_WORKER_BYTES", 1)
    assert pool.default_workers() == workers


def test_an_exact_study_reads_its_files_from_beside_itself(tmp_path):
    np.savez(tmp_path / "mine.npz", **suffice.envs.City().mdp.arrays)
    text = 'envs = ["mine.npz", "search(tries=200)"]\nrepresentations = ["state"]\nseeds = [0]\n[exact]'
    (tmp_path / "exact.toml").write_text(text)
    outcome = suffice.study(tmp_path / "exact.toml", tmp_path / "out", workers=1)
    assert "insufficient, as at the maximiser 0112" in str(outcome)
    assert outcome.final("counterexample_states", "π*") == 2
    assert (tmp_path / "out/report.html").read_text().count("data:image/png") == 4
    np.savez(tmp_path / "mine.npz", **suffice.envs.Light().mdp.arrays)
    assert suffice.study(tmp_path / "exact.toml", tmp_path / "out", dry_run=True).statuses == [
        "to do",
        "done",
    ]


def test_a_slurm_job_that_used_its_time_without_a_checkpoint_is_not_queued_again(tmp_path):
    job, run = slurm._Job(60), Run(str(tmp_path), [], [], "")
    stuck, later = (Stage(f"agents/{name}", 0, {}, {}, {}, "", 0) for name in ("stuck", "later"))
    job.started, job.place = time.time() - 59 * 60, 0
    with pytest.raises(SufficeError, match=r"Raise slurm\.minutes"):
        job.checkpoint(run, [stuck])
    assert job.checkpoint(run, [stuck, later]).args == (run, [later])
    assert "slurm.minutes" in Folder(tmp_path).cause(stuck.name)
    (saves := tmp_path / "work/agents/stuck/checkpoints/loop-0").mkdir(parents=True)
    (saves / "state.npz").touch()
    assert job.checkpoint(run, [stuck, later]).args == (run, [stuck, later])
