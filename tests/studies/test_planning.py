import importlib
import os
import sys
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from lamps import STUDY, write_study

import suffice
from suffice import SufficeError, registry
from suffice.cli.assignments import parse_settings
from suffice.studies import fingerprints
from suffice.studies.definition import read_study
from suffice.studies.planning import plan
from suffice.studies.presets import preset_files

OBJECTIVE = """
import suffice
@suffice.register("objective", "ours")
class Ours(suffice.objectives.State):
    def loss(self, *arguments):
        import beside
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return write_study(tmp_path)


def planned(file, files=None, **settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    return plan(read_study(file, settings), files or fingerprints.Files({}))


def new_stages(before, after):
    return dict(Counter(stage.kind for name, stage in after.stages.items() if name not in before.stages))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"title": "other", "slurm__minutes": 9, "training__batch": 128, "agent__discount": [0.99]}, {}),
        ({"seeds": [1, 0, 5]}, {"datasets": 1, "encoders": 1, "probes": 2, "agents": 2, "audits": 2}),
        ({"agents": ["sac(discount=0.5)", "sac"]}, {"agents": 4, "audits": 4}),
        ({"episodes": 101}, {"agents": 4, "audits": 4}),
        ({"audit": ["values", "aliasing", "curve"]}, {"probes": 4}),
        ({"training__network": "dense(width=9)"}, {"encoders": 2, "probes": 2, "agents": 2, "audits": 2}),
        ({"data__steps": 301}, {"datasets": 2, "encoders": 2, "probes": 4, "agents": 2, "audits": 4}),
        (
            {"tuning": {}},
            {"datasets": 2, "encoders": 2, "trials": 12, "tunings": 2, "agents": 4, "audits": 4},
        ),
    ],
)
def test_a_change_reruns_what_it_reaches_and_no_more(file, settings, expected):
    assert new_stages(planned(file), planned(file, **settings)) == expected


def test_references_are_trained_once_in_a_sweep_that_does_not_reach_them():
    listing = suffice.study(
        "bottleneck", seeds=[0], settings={"representations": ["state", "supervised", "random"]}, dry_run=True
    )
    assert (len(listing.cells), listing.stages["encoders"]) == (15, 5 + 1 + 1)


def test_a_list_is_a_sweep_unless_the_setting_is_a_list(file):
    assert planned(file, agent__hidden=[8, 8]).cells[0].point == {}
    found = planned(file, agent__hidden=[[8], [8, 8]], episodes=[1, 2], seeds=0, representations="truth")
    agents = [own.given for own in found.stages.values() if own.kind == "agents"]
    assert [(own["episodes"], own["agent"]["call"]) for own in agents] == [
        (episodes, f"sac(steps=4000, hidden={hidden})") for episodes in (1, 2) for hidden in ([8], [8, 8])
    ]


def test_a_setting_reaches_each_world_and_each_term_that_has_it(file):
    lists = {"envs": ["catcher-grip", "pendulum"], "representations": ["vae + 0.5*inverse", "vae"]}
    found = planned(file, **lists, env__distractors=[0, 3], objective__k=[2, 3], seeds=0)
    assert len(found.cells) == 16
    assert {own.given["env"] for own in found.stages.values() if own.kind == "datasets"} == {
        "catcher-grip(distractors=0)",
        "catcher-grip(distractors=3)",
        "pendulum",
    }
    assert {own.given["objective"] for own in found.stages.values() if own.kind == "encoders"} == {
        "vae + 0.5*inverse(k=2)",
        "vae + 0.5*inverse(k=3)",
        "vae",
    }


@pytest.mark.parametrize("name", ["ours.py", "beside.py", "further.py", "weights.bin", "named.pt"])
def test_a_plug_ins_content_and_all_that_it_imports_or_reads_reach_its_own_stages(file, name):
    texts = {"ours.py": OBJECTIVE, "beside.py": "import further", "further.py": "path = 'named.pt'"}
    texts |= {"weights.bin": "1", "named.pt": "1"}
    for own, text in texts.items():
        file.with_name(own).write_text(text)
    settings = {
        "envs": "pendulum",
        "representations": ["ours", "state"],
        "plugins": "ours.py",
        "inputs": "weights.bin",
    }
    before = planned(file, **settings, audit=False, seeds=0)
    file.with_name(name).write_text(texts[name] + "\n# changed")
    after = planned(file, **settings, audit=False, seeds=0)
    assert new_stages(before, after) == {"encoders": 1, "probes": 1, "agents": 1}
    assert before.cells[1] == after.cells[1]


def test_a_gymnasium_entry_point_counts_as_an_import(file):
    file.with_name("worldly.py").write_text(
        'import gymnasium\nlambda: gymnasium.register("A-v0", entry_point="home:A")'
    )
    found = []
    for text in ("reward = 1", "reward = -55"):
        file.with_name("home.py").write_text(text)
        found.append(planned(file, envs="CartPole-v1", representations="state", plugins="worldly.py"))
    assert not found[0].stages.keys() & found[1].stages


def test_a_new_simulator_behind_a_gymnasium_world_changes_every_stage(file, monkeypatch):
    monkeypatch.syspath_prepend(file.parent)
    simulator = file.with_name("some_simulator.py")
    simulator.write_text("class Physics: ...")

    def make():
        env = gymnasium.make("CartPole-v1").unwrapped
        env.physics = importlib.import_module("some_simulator").Physics()
        return env

    monkeypatch.setitem(
        gymnasium.registry, "Simulated-v0", EnvSpec("Simulated-v0", make, max_episode_steps=9)
    )
    before = planned(file, envs="Simulated-v0", representations="state")
    assert planned(file, envs="Simulated-v0", representations="state").cells == before.cells
    simulator.write_text("class Physics: gravity = 1.6")
    assert not planned(file, envs="Simulated-v0", representations="state").stages.keys() & before.stages


def test_a_dataset_finds_the_plug_ins_world_that_it_was_collected_from(file):
    file.with_name("hill.py").write_text(
        "import suffice\n@suffice.register('env', 'hill')\n"
        "def hill(): return suffice.envs.Gymnasium('MountainCar-v0', labels=lambda seen, *_: {'x': seen[0]})"
    )
    registry.load_plugin(file.with_name("hill.py"))
    suffice.collect("hill", 10, out="data")
    found = planned(file, envs=[], datasets="data", representations="truth", plugins="hill.py")
    assert {own.given["env"] for own in found.stages.values() if own.kind == "agents"} == {"hill"}


def test_an_override_keeps_the_rest_of_its_table(file):
    assert planned(file, agents="sac", training={"batch": 128}).cells == planned(file).cells


@pytest.mark.parametrize("text", ["x = 1", OBJECTIVE + "Ours.__doc__ = ''", OBJECTIVE + "if True: id(1)"])
def test_a_plug_in_that_could_change_anything_reaches_every_stage(file, text):
    file.with_name("patch.py").write_text(text.replace("ours", "patched"))
    assert not planned(file).stages.keys() & planned(file, plugins=["mine.py", "patch.py"]).stages


def test_a_data_file_counts_by_its_content_even_with_its_size_and_time_put_back(file, monkeypatch):
    monkeypatch.setattr(fingerprints, "_SETTLED_NANOSECONDS", 0)
    path, settings = (
        file.with_name("data.npz"),
        {"envs": [], "datasets": "data.npz", "representations": "state"},
    )
    np.savez(path, observations=np.zeros(9))
    content, times = path.read_bytes(), (path.stat().st_atime_ns, path.stat().st_mtime_ns)
    before = planned(file, files := fingerprints.Files({}), **settings)
    np.savez(path, observations=np.ones(9))
    os.utime(path, ns=times)
    assert new_stages(before, planned(file, fingerprints.Files(files.seen), **settings)) == {
        "imports": 1,
        "encoders": 2,
        "probes": 2,
    }
    path.write_bytes(content)
    assert planned(file, fingerprints.Files(files.seen), **settings).cells == before.cells


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("training.steps", "training.step", "Did you mean 'steps'"),
        ("episodes =", "episdoes =", "Did you mean 'episodes'"),
        ("episodes = 100", "slurm.partiton = 'a'", "Did you mean 'partition'"),
        ("episodes = 100", 'slurm.partition = "a\\nrm x"', "partition"),
        ("episodes = 100", "datasets = [{path = 'mine.py', read = {lables = 'x'}}]", "Did you mean 'labels'"),
        ("episodes = 100", "datasets = ['gone.npz']", "No dataset at"),
        ("episodes = 100", "inputs = ['gone.pt']", "gone.pt, which does not exist"),
        ("episodes = 100", "env = 'catcher'", "Name them in envs"),
        ('"truth"', '"truht"', "Did you mean 'truth'"),
        ("[0, 1]", "[0, 0]", "seeds repeat"),
        ("episodes = 100", "tuning.seeds = [1, 2]", "tuning.seeds repeat"),
        ("episodes = 100", "tuning.agent.rate = [1, 2]", r"Unknown \[tuning\] setting 'rate'"),
        ("episodes = 100", "tuning = {}\nagent.learning_rate = [0.1, 0.2]", "both swept and tuned"),
        ("episodes = 100", "agents = ['sac(batch=2)']\nagent.batch = [3, 4]", r"sac\(batch=2\) fixes it"),
        ("agent.steps = 4000", "agent = 'sac'", "Name them in agents"),
        ("episodes = 100", "agents = 'sac(steps=99)'", r"sac\(steps=99\) fixes it"),
        ("episodes = 100", "agents = 'sac(batch=2)'\ntuning.agent.batch = [3]", "fixes it"),
        ("episodes = 100", "backpropagation.steps = [1, 2]", "Nothing in this study uses"),
        ("episodes = 100", "agent.hidden = 64", "a list, in square brackets"),
        ("agent.steps = 4000", "agent.discount = [0.5, 2]", "'discount'"),
        ("agent.steps = 4000", "agent.discount = [0, 0.0]", "each once"),
        ("agent.steps = 4000", "agent.discount = []", "at least one value"),
        ("agent.steps = 4000", "agent.steps = 4", "at least 32"),
        ("episodes = 100", "episodes 100", "not valid TOML.*line 7"),
        ("training.network", "agent.network", "one network for all cells"),
        ('"truth"]', '"end-to-end"]\ntraining.frames = [1, 2]', "reads 1 frame"),
        ('"truth"', '"state-latent"', "Only a filter or a smoother has a read-out"),
        ('"state"', '"true-model"', "Only the linear-gaussian world"),
        ("episodes = 100", "loop = {}", "has no use for agent, audit, data"),
        ('"state", "truth"]', '"filter"]\nobjective.sise = [2]', "Did you mean 'size'"),
        ('"truth"', '"smoother"', "Set memory = 32"),
        ("mine.py", "gone.py", "No plug-in at"),
        (
            "episodes = 100",
            f"episodes = {list(range(1, 400))}\nagent.batch = {list(range(1, 400))}",
            "limit is 200,000",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_refused_before_any_work(file, old, new, message):
    file.write_text(STUDY.replace(old, new))
    with pytest.raises(SufficeError, match=message):
        suffice.study(file, "out")
    assert not file.with_name("out").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"representations": "state"}, "state has none"),
        ({"training.steps": 9}, "takes its steps from model_steps"),
    ],
)
def test_the_loop_refuses_what_it_cannot_run(settings, message):
    with pytest.raises(SufficeError, match=message):
        suffice.study("regret", settings=settings, dry_run=True)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        (".5", 0.5),
        ("False", False),
        ("0,1", [0, 1]),
        ("[[64], [64, 64]]", [[64], [64, 64]]),
        ("[none, 0.1]", [None, 0.1]),
        ("[forward, inverse(k=3, hidden=[1, 2])]", ["forward", "inverse(k=3, hidden=[1, 2])"]),
        ("dense(width=9, depth=1)", "dense(width=9, depth=1)"),
        ('"a, b"', "a, b"),
    ],
)
def test_overrides_read_as_a_shell_leaves_them(text, value):
    assert parse_settings([f"a.b={text}"]) == {"a.b": value}


@pytest.mark.parametrize("name", preset_files())
def test_presets_plan(name):
    study = read_study(name, {})
    each = {"regret": 12, "counterexamples": 1, "bottleneck": 15}.get(name, 3)
    assert (
        len({cell.name for cell in suffice.study(name, dry_run=True).cells})
        == len(study.envs) * len(study.representations) * len(study.agents) * each
    )


def test_a_path_starts_from_where_it_was_written(tmp_path, monkeypatch):
    for folder, world in (("study", suffice.envs.City()), ("here", suffice.envs.Light())):
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / f"{folder}.npz", **world.mdp.arrays)
    (file := tmp_path / "study" / "s.toml").write_text(
        'envs = "study.npz"\nrepresentations = "state"\n[exact]'
    )
    monkeypatch.chdir(tmp_path / "here")
    listing = suffice.study(file, seeds=[0], settings=parse_settings(["envs+=here.npz"]), dry_run=True)
    assert [cell.env for cell in listing.cells] == ["study.npz", "here.npz"]
