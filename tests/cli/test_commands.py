import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest


def test_collect_train_probe_control_and_play(run):
    run("collect pendulum --steps 4100 --out data")
    summary = run("inspect data --json")
    assert {key: summary[key] for key in ("episodes", "transitions", "terminated", "truncated")} == {
        "episodes": 21,
        "transitions": 4100,
        "terminated": 0,
        "truncated": 21,
    }
    assert (summary["observation_shape"], summary["labels"][-1]) == ([3], "angular_velocity")

    assert "information_bound" in run(
        "train data --objective 'forward + 0.5*inverse' --steps 200 --set latent=6 --out z"
    )
    probed = run("probe data --encoder z --audit none --json")
    assert probed["verdicts"]["angular_velocity"] == "kept"
    assert {row["representation"] for row in probed["rows"]} == {"forward + 0.5*inverse"}
    np.save("features.npy", np.load("data/observations.npy")[:, :2])
    assert (
        run("probe data --features features.npy --audit none --json")["verdicts"]["angular_velocity"]
        == "lost"
    )

    result = run("control pendulum --encoder z --steps 300 --set hidden=[8] --episodes 5 --out policy --json")
    assert result["steps"] == 300
    assert -2000 < result["return"] < 0
    assert run("collect pendulum --steps 200 --policy policy --out data --force --json")["episodes"] == 1
    assert run("play pendulum --policy policy --episodes 1 --fps 10000").startswith("episode 1: return -")
    assert "reads observations of float32 [3], but these are uint8" in run("control catcher --encoder z", 2)


def test_train_assess_and_imagine_with_a_state_space_model(run):
    run("collect 'dark-room(horizon=5)' --steps 500 --out data")
    run("train data --objective smoother --steps 20 --out z")
    figures = {row["metric"]: row["value"] for row in run("assess data --encoder z --no-gap --json")["rows"]}
    assert figures["elbo"] < figures["log_likelihood"] < 0
    assert "conditioning_gap" not in figures
    assert -5 <= run("imagine 'dark-room(horizon=5)' --encoder z --steps 5 --out policy --json")["return"] < 0
    assert run("collect dark-room --steps 60 --policy policy --out more --json")["episodes"] == 2
    assert "Use a causal encoder of the same model" in run(
        "control dark-room --encoder z --read-out latent", 2
    )
    assert "Did you mean 'particles'" in run("probe data --encoder z --read-out particle", 2)
    assert "reads observations of float32 [4]" in run("imagine pendulum --encoder z", 2)
    run("train data --objective raw --out raw")
    assert "has no state-space model" in run("assess data --encoder raw", 2)
    assert "Only a filter or a smoother" in run("probe data --encoder raw --read-out latent", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("collect catchr --out new", "Did you mean 'catcher'?"),
        ("collect catcher --steps 0 --out new", "at least 1 step"),
        ("collect catcher --steps 99999999999 --out new", "Collect fewer steps"),
        ("collect pendulum --out data", "--force"),
        ("collect pendulum --out data/rewards.npy/new", "not a writable folder"),
        ("study catcher-grp --out new", "Did you mean 'catcher-grip'?"),
        ("study gone.toml --out new", "No study file at gone.toml"),
        ("study catcher --seeds a --out new", "whole numbers"),
        ("study catcher --out data --force", "left alone"),
        ("inspect gone", "gone"),
        ("report data", "holds a stored dataset"),
        ("train data --objective foward --out new", "Did you mean 'forward'?"),
        ("train data --objective state --set latnet=3 --out new", "Did you mean 'latent'?"),
        ("train data --objective state --set learning_rate=1e30 --out new", "diverged"),
        ("train data --objective state --out data --force", "left alone"),
        ("probe data", "Give one of"),
        ("probe data --features gone.npy", "Cannot read features"),
        ("probe data --features data/suffice.json", "Cannot read features"),
        ("probe data --features data/rewards.npy", "600 rows of features for 603"),
        ("probe data --encoder raw --audit value", "Did you mean 'values'?"),
        ("control CartPol-v1", "Did you mean: `CartPole`?"),
        ("exact 'ring(states=20)' --out new", "suffice sufficiency"),
        ("sufficiency city 01", "each of the 4 states"),
        ("exact gone.npz", "Cannot read an MDP"),
        ("counterexample inverse --rewards state", "'next-state' or 'state-action'"),
        ("control pendulum --agent sax", "Did you mean 'sac'?"),
        ("list --plugin gone.py", "No plug-in at gone.py"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(run, tmp_path, line, message):
    run("collect pendulum --steps 600 --out data")
    [error] = run(line, 2).splitlines()
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_exact_and_counterexample(run, tmp_path):
    Path("mine.py").write_text(
        "import suffice\n"
        "@suffice.register('exact-objective', 'squeezed')\n"
        "def squeezed(p, price=1):\n"
        "    return -price * p.information('z', 's')\n"
    )
    found = run(
        "exact city --objective state --objective 'squeezed(price=2)' --plugin mine.py --out city --json"
    )
    figures = {
        name: [own[key] for key in ("maximum", "maximisers", "insufficient")]
        for name, own in found["objectives"].items()
    }
    assert figures == {
        "state": pytest.approx([1.1219, 2, 1], abs=1e-4),
        "squeezed(price=2)": pytest.approx([0, 1, 1]),
    }
    assert (tmp_path / "city/report.html").read_text().count("data:image/png") == 3
    assert run("sufficiency city 0,1,1,2 --json")["witness"]["states"] == [1, 2]
    assert "every r(s, a): Q*-insufficient" in run("sufficiency light 012222 --rewards state-action")

    assert "2 states" in run("counterexample state --set tries=300 --out found")
    assert run("exact found/costly.npz --json")["objectives"]["state"]["insufficient"] > 0


def test_outside_data_and_features(run):
    random = np.random.default_rng(0)
    observations = random.normal(size=(900, 3))
    np.savez(
        "log.npz",
        obs=observations,
        act=random.integers(2, size=900),
        terminals=np.zeros(900),
        labels=observations,
    )
    assert "--read step_limit" in run("inspect log.npz", 2)
    assert run("import log.npz --read step_limit=30 --out data --json")["transitions"] == 870
    assert run("export data --out rows.npz --json")["shapes"]["observations"] == [900, 3]
    with np.load("rows.npz") as rows:
        np.savez(
            "z.npz", features=rows["observations"][::-1], episode=rows["episode"][::-1], t=rows["t"][::-1]
        )
    text = run("probe log.npz --read step_limit=30 --features z.npz --audit aliasing --out report")
    assert text.count("kept") == 3
    assert "training data is unknown" in text
    assert "training data is unknown" in Path("report/report.html").read_text()


def test_list(run):
    names = run("list --json")
    assert "catcher-grip" in set(names["studies"]) & set(names["envs"])
    assert "forward, inverse, state" in run("list")


@pytest.mark.parametrize("line", ["--help", "study --help", "list", "inspect data"])
def test_quick_commands_import_no_jax(run, line):
    run("collect pendulum --steps 600 --out data")
    script = "import sys; sys.modules['jax'] = None; from suffice.cli.main import main; main()"
    assert subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True).returncode == 0


def test_a_terminated_command_leaves_no_file(tmp_path):
    command = [
        Path(sys.executable).with_name("suffice"),
        "collect",
        "catcher",
        "--steps",
        "100000",
        "--out",
        "data",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not any(path.stat().st_size for path in tmp_path.rglob("observations.npy")):
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_printed_preset_is_a_study_and_a_dry_run_writes_nothing(run):
    Path("mine.toml").write_text(run("preset bottleneck"))
    found = run("study mine.toml --out new --dry-run --seeds 4 --set training.bottleneck=0.1,1 --json")
    assert [(own["point"], own["status"]) for own in found["cells"][::5]] == [
        ({"training.bottleneck": weight}, "to do") for weight in (0.1, 1)
    ]
    assert "to do  catcher, truth, sac, seed 2" in run("study catcher --dry-run")
    assert "trials 90" in run("study mine.toml --dry-run --tune --set representations=forward,inverse,state")
    assert not Path("new").exists()
    assert "Did you mean 'bottleneck'" in run("preset botleneck", 2)
    assert "--out" in run("study mine.toml", 2)
