"""The docs' code runs, their links lead somewhere, and they name everything public."""

import importlib
import importlib.util
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest

import suffice
from suffice import fitting
from suffice.cli.commands import app
from suffice.rl import Agent, controlling

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MAZE = """discount: 0.9
values: reward
states: 3
actions: 2
observations: 2
T: 0 identity
T: 1 uniform
O: * uniform
R: 0 : 2 : * : * 1
"""
STUDY = {"envs": ["catcher"], "representations": ["inverse"]}


def blocks(page):
    return re.findall(
        r"^```(python|sh|console|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """What the pages take for granted: the tutorial's folders, and a reader's files."""
    folder = tmp_path_factory.mktemp("home")
    data = suffice.collect("catcher", 3000, out=folder / "runs/data")
    for name in ("forward", "inverse"):
        suffice.train(name, data, steps=5).save(folder / "runs" / name)
    shutil.copytree(ROOT / "examples", folder / "examples")
    with h5py.File(folder / "hopper.hdf5", "w") as file:
        for key in ("observations", "actions", "infos/qpos"):
            file[key] = np.random.default_rng(0).normal(size=(5000, 3))
        file["rewards"], file["terminals"] = np.ones(5000), np.zeros(5000, bool)
    for name in ("hallway", "pentagon"):
        (folder / f"{name}.pomdp").write_text(MAZE)
    (folder / "mine.toml").write_text("".join(f"{key} = {value}\n" for key, value in STUDY.items()))
    return folder


@pytest.fixture
def short_training(monkeypatch):
    for module in ("objectives.trainer", "rl.backpropagation", "analysis.probes.heads"):
        monkeypatch.setattr(
            f"suffice.{module}.fit", lambda *given, **named: fitting.fit(*given, **named | {"steps": 20})
        )
    fitted_to = Agent.fitted_to
    monkeypatch.setattr(Agent, "fitted_to", lambda agent, spec: fitted_to(agent.changed(steps=160), spec))
    monkeypatch.setattr("suffice.rl.model_based.exploitation._STRETCHES", 4)
    monkeypatch.setattr(controlling, "_PLANNED_STEPS", {1: (1, 1), 2: (1, 1)})


@pytest.mark.docs
@pytest.mark.filterwarnings("ignore:The .* encoder collapsed")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_the_code_of_a_page_runs(page, home, tmp_path, monkeypatch, short_training):
    if page.stem != "tutorial":
        shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names, absent = {"suffice": suffice}, set()
    for kind, code in blocks(page):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
            absent |= {file[1]} if "import timm" in code and not importlib.util.find_spec("timm") else set()
        elif kind == "python":
            exec(code, names)
        elif kind == "toml" and "envs" in tomllib.loads(code):
            Path("whole.toml").write_text(code, encoding="utf-8")
            suffice.study("whole.toml", dry_run=True)
        elif kind == "toml":
            suffice.study("mine.toml", settings=tomllib.loads(code), dry_run=True)
        for line in re.findall(r"^(?:\$ )?suffice (.*)", code, re.M):
            words = shlex.split(line, comments=True)
            if words[0] == "report":
                suffice.study(
                    "counterexamples", words[1], settings={"envs": "city", "representations": "state"}
                )
            if absent.isdisjoint(words):
                assert not app([*words, *["--dry-run"] * (words[0] == "study")], standalone_mode=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]


def test_the_api_page_names_every_command_and_public_name():
    quoted = set(re.findall(r"`@?(?:suffice\.)?(\w+)", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    rooms = [own.parent.name for own in ROOT.glob("suffice/*/__init__.pyi")]
    public = {name for room in rooms for name in importlib.import_module(f"suffice.{room}").__all__}
    assert {*suffice.__all__, *public, *(own.name for own in app.registered_commands)} <= quoted
