import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import suffice
from suffice import SufficeError
from suffice.analysis.controllers import cells
from suffice.rl import Ascent

DOORS = """discount: 0.5 values: reward
states: left right done   actions: listen open-left open-right   observations: hear-left hear-right
start exclude: done
T: * : * : done 1
T: listen identity
O: * 1 0  0 1  1 0
R: open-left : left : * : * 1   R: open-right : right : * : * 1
R: open-left : right : * : * -1   R: open-right : left : * : * -1
"""


@pytest.fixture(autouse=True)
def doors(tmp_path):
    (tmp_path / "doors.pomdp").write_text(DOORS)


def test_inspect_describes_a_file_without_jax(run):
    code = "import sys; from suffice.cli.commands import app; app(standalone_mode=False); "
    code += "assert 'jax' not in sys.modules"
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", code, "inspect", "doors.pomdp", "--json"])
    )
    keys = "states", "actions", "observations", "discount", "uniform_value", "mdp_value"
    assert [found[key] for key in keys] == pytest.approx([3, 3, 2, 0.5, 0, 1])
    assert "0.05 by uniform actions, 0.25 fully observed" in run("inspect load-unload")


def test_an_episodic_file_is_discounted_unless_it_is_made_continuing(run):
    line = "controller doors.pomdp --nodes 2 --set restarts=2 --baselines fully-observed --json"
    found = run(line)
    assert (found["criterion"], found["value"]) == ("discounted", pytest.approx(0.5))
    assert "--continuing" in run(f"{line} --criterion average", 2)
    # Once it restarts, the observation after a door already shows the next side.
    found = run(f"{line} --continuing")
    assert (found["criterion"], found["value"]) == ("average", pytest.approx(1))


def test_a_sweep_names_the_smallest_controller_and_stores_it(run, tmp_path):
    line = "controller load-unload --sweep 1-2,3 --set restarts=6 --baselines uniform,fully-observed"
    found = run(f"{line} --out found --json")
    assert (found["nodes"], found["value"], found["graph_value"]) == pytest.approx((2, 0.25, 0.25))
    assert found["sweep"] == pytest.approx({"1": 1 / 16, "2": 0.25, "3": 0.25}, rel=1e-4)
    assert "already exists" in run(f"{line} --out found", 2)
    assert "has 1 node." in run(f"{line} --tolerance 0.8 --steps 100")

    folder = tmp_path / "found"
    assert (folder / "report.html").read_text().count("data:image/png") == 3
    assert (folder / "graph.png").stat().st_size > 10_000
    for label in ("loading / right", "travel / right", "unloading / left", "travel / left"):
        assert f'"{label}"' in (folder / "graph.dot").read_text()
    finals = pd.read_csv(folder / "results.csv").query("step.isna()").set_index(["metric", "target"]).value
    assert finals["baseline_average_reward", "uniform"] == pytest.approx(0.05)
    # The graph is worth the discounted optimum too.
    assert "4.56331" in run("controller load-unload --graph found/graph.pg --baselines none")

    # The node is the direction of travel, which the observation alone does not show.
    run("collect load-unload --steps 1000 --policy found/policy --out data")
    data = suffice.load(folder.parent / "data")
    z, settled = suffice.encode(suffice.load_encoder(folder / "encoder"), data), slice(10, 100)
    assert abs(np.corrcoef(z[settled, 0], data.actions[settled])[0, 1]) == pytest.approx(1)
    assert run("probe data --encoder belief --audit none --json")["verdicts"] == {"state": "kept"}


def test_a_name_stays_text(tmp_path):
    (path := tmp_path / "=<b>$x$.pomdp").write_text(DOORS)
    cells.run(path, "fully-observed", 0, Ascent()).save(tmp_path / "out")
    assert "<b>$" not in (tmp_path / "out/report.html").read_text()
    assert "'=<b>" in (tmp_path / "out/results.csv").read_text()


def test_a_cell_is_one_method_on_one_world():
    method = "gamp(nodes=2, restarts=6, laziness=0.5)"
    found = cells.run("load-unload", method, 1, Ascent(nodes=1))
    assert (found.final("average_reward"), found.final("nodes")) == pytest.approx((0.25, 2))
    assert {(row.env, row.representation, row.seed) for row in found.rows} == {("load-unload", method, 1)}
    curve = [row.value for row in found.rows if row.step is not None]
    assert curve[0] < 0.1 < 0.24 < curve[-1]
    assert cells.run("load-unload", method, 1, Ascent()).rows == found.rows


@pytest.mark.parametrize(
    ("world", "method", "message"),
    [
        ("tiger", "beleif", "Did you mean 'belief'"),
        ("tiger", "belief(steps=3)", "has no settings"),
        ("tiger", "istate(betta=0.5)", "Did you mean 'beta'"),
        ("pendulum", "fully-observed", "pendulum has none"),
    ],
)
def test_a_cell_is_checked_before_any_work(world, method, message):
    with pytest.raises(SufficeError, match=message):
        cells.check(world, method, Ascent())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("controller absent.pomdp", "Cannot read absent.pomdp"),
        ("controller tiger --sweep 4-2", "Cannot read --sweep"),
        ("controller tiger --nodes 0", "greater than or equal to 1"),
        ("controller tiger --criterion total", "'average' or 'discounted'"),
        ("controller tiger --baselines mdp", "Unknown baseline"),
        ("controller tiger --set seed=1", "Unknown Ascent setting"),
        ("inspect doors.pomdp --read rows=final", "for reading outside data"),
    ],
)
def test_mistakes_exit_with_their_cause(run, line, message):
    assert message in run(line, 2)
