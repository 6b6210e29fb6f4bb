"""Whatever a parser is given, it answers or raises `SufficeError`. Inputs are valid ones, then damaged."""

import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import suffice
from suffice.analysis.exact.objectives import named_objectives
from suffice.analysis.exact.partitions import as_codes
from suffice.cli.assignments import parse_settings
from suffice.cli.options import reading_from
from suffice.data.features import features_for, read_features
from suffice.envs import City, Tiger, load_mdp, load_pomdp
from suffice.envs.lookup import as_env
from suffice.objectives.representations import resolve
from suffice.registry import build
from suffice.rl import load_graph

PIECES = [
    *"()[]{},:;=*+-.#'\"\\/ \t\n\0²٣é",
    *("0", "1", "9" * 30, "9" * 5000, "1e999", "nan", "-1", "true", "none", "k", "(" * 300, "-" * 3000),
    *("uniform", "identity", "reset", "start", "T:", "R:", "\r\n", "\ufeff", "**", "..."),
]
POMDP = """discount: 0.9
values: reward
states: a b
actions: 2
observations: x y
start: 0.5 0.5
T: 0 identity
T: 1 : * uniform
O: * : a 0.8 0.2
O: * : b : y 1
R: 1 : a : * : * -3
"""
CSV = "episode,t,obs_0,obs_1,action,reward,done\n" + "".join(
    f"{row // 3},{row % 3},0.{row},{row}.5,{row % 2},1,{int(row % 3 == 2)}\n" for row in range(9)
)
STUDY = """envs = ["pendulum"]
representations = ["inverse(k=2)", "truth"]
seeds = [0]
training.latent = [4, 8]
[agent]
hidden = [8, 8]
"""
TWO_STEPS = {"observations": np.eye(3)[None], "actions": np.zeros((1, 2, 1)), "lengths": [2]}


def archive(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue().decode("latin-1")


TEXTS = {
    "objective": ("forward + 0.5*inverse(k=3, hidden=[8])", resolve),
    "exact objective": ("inverse(k=2) + -0.1*kept", named_objectives),
    "world": ("catcher(distractors=5, motion=drift)", as_env),
    "agent": ("sac(discount=0.9, network=dense(width=8))", lambda text: build("agent", text)),
    "--set": ("agent.hidden=[[64], [8, 8]], seeds+=3,4", lambda text: parse_settings([text])),
    "--read": ("labels=a/b,c, pixel_range=[-1,1]", lambda text: reading_from([text])),
    "partition": ("0,1,1,2", lambda text: as_codes(City().mdp, text)),
}
FILES = {
    "a.pomdp": (POMDP, load_pomdp),
    "a.pg": ("0 0 1 0\n1 2 - 0\n", lambda path: load_graph(path, Tiger().model)),
    "a.csv": (CSV, suffice.load),
    "a.toml": (STUDY, lambda path: suffice.study(path, dry_run=True)),
    "features.csv": (
        "episode,t,z\n0,0,1.5\n0,1,2\n0,2,3\n",
        lambda path: features_for(read_features(path), suffice.load(TWO_STEPS)),
    ),
    "data.npz": (archive(**TWO_STEPS), suffice.load),
    "mdp.npz": (archive(**City().mdp.arrays), load_mdp),
}
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(["", *PIECES])), max_size=4)
fuzzed = settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def damaged(text, edits):
    for place, dropped, piece in edits:
        start = round(place * len(text))
        text = text[:start] + piece + text[start + dropped :]
    return text


@pytest.mark.parametrize("name", TEXTS)
@fuzzed
@given(EDITS)
def test_text(name, edits):
    text, parse = TEXTS[name]
    with suppress(*[suffice.SufficeError] * bool(edits)):
        parse(damaged(text, edits))


@pytest.mark.parametrize("name", FILES)
@fuzzed
@given(EDITS)
def test_file(tmp_path, name, edits):
    text, parse = FILES[name]
    (tmp_path / name).write_bytes(
        damaged(text, edits).encode("latin-1" if "npz" in name else "utf-8", "replace")
    )
    with suppress(*[suffice.SufficeError] * bool(edits)):
        parse(tmp_path / name)
