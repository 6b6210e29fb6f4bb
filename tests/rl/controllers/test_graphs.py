import csv

import numpy as np
import pytest

import suffice
from suffice import SufficeError
from suffice.envs import LoadUnload, Tiger, load_pomdp
from suffice.rl import load_graph

BEST_TIGER = "0 1  2 2 \r\n1 0 2 0\r\n2 0 3 1\r\n\r\n4 2 2 2\r\n3 0 4 2"


@pytest.fixture
def load(tmp_path):
    def load(text, model):
        (tmp_path / "own.pg").write_text(text, encoding="utf-8-sig")
        return load_graph(tmp_path / "own.pg", model)

    return load


def test_counting_to_two_is_the_optimum_of_tiger(load):
    model = Tiger().model
    graph = load(BEST_TIGER, model)
    assert graph.best_start(model, 0.95) == 2
    assert graph.value(model, 0.95) == pytest.approx(19.3713683749, rel=1e-10)
    assert graph.value(model, 0.95, start=0) == pytest.approx(-45 + 0.95 * 19.3713683749, rel=1e-10)
    # Two listens agree with chance 0.745, and then rightly with chance 0.7225 / 0.745.
    assert graph.value(model, 1) == pytest.approx((-2 + 7.225 - 2.25) / 2.745)


def test_a_learned_controller_is_written_as_a_graph_of_the_same_value(tmp_path):
    found = suffice.controller("load-unload", nodes=2, restarts=6, baselines="none")
    found.graph.save(tmp_path / "own.pg")
    assert "-" in (tmp_path / "own.pg").read_text().split()
    again = suffice.controller(
        "load-unload", graph=tmp_path / "own.pg", criterion="average", baselines="none"
    )
    assert (found.value, again.value, again.task.value(again.policy).mean) == pytest.approx([0.25] * 3)
    with pytest.raises(SufficeError, match="already exists"):
        found.graph.save(tmp_path / "own.pg")
    with pytest.raises(SufficeError, match="other actions or observations"):
        found.graph.value(Tiger().model, 0.95)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected the number of a node, but found the end"),
        ("0 0 0 0", "line 1: there are 4 entries, and load-unload needs 5"),
        ("0 0 0 0 0\n0 1 0 0 0", "line 2: node 0 is given twice"),
        ("0 0 0 0 0\n1 1 0 2 0", "line 2: the file has the nodes 0 to 1, so there is no 2"),
        ("0 2 0 0 0", "line 1: load-unload has the actions 0 to 1"),
        ("0 right 0 0 0", "line 1: expected the number of an action, but found 'right'"),
        ("0 0 X - 0", "Node 0 of the graph has no edge for the observation 'unloading'"),
    ],
)
def test_errors_give_the_line_and_the_cause(load, text, message):
    with pytest.raises(SufficeError, match=message):
        load(text, LoadUnload().model).value(LoadUnload().model, 0.95)


@pytest.mark.reference
def test_the_graphs_of_pomdp_solve_have_its_values(reference, tmp_path):
    folder = reference / "pomdp"
    with (folder / "pg/VALUES.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    assert rows
    for row in rows:
        model = load_pomdp(folder / f"{row['name']}.pomdp")
        graph = load_graph(path := folder / f"pg/{row['name']}.pg", model)
        found = suffice.controller(model, graph=path, baselines="none")
        values = (
            found.value,
            found.task.value(found.policy).mean,
            graph.value(model, model.discount, int(row["start_node"])),
        )
        np.testing.assert_allclose(values, float(row["value_of_graph_by_linear_solve"]), rtol=1e-9)
        graph.save(tmp_path / path.name)
        assert (tmp_path / path.name).read_text().split() == path.read_text().split()
