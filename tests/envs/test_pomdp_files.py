import csv
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suffice import SufficeError, inspect
from suffice.envs import HeavenHellMaze, LoadUnload, Tiger, load_pomdp
from suffice.envs.pomdp.writes import ANY, Writes

HEAD = "discount: 0.5\nvalues: reward\nstates: a b c\nactions: stay go\nobservations: dark light\n"
BODY = "T: * identity\nO: * uniform\n"
EVERY_FORM = """# a comment: T: go
actions: stay go   values : reward
observations: dark light states: a b-2 c
discount:5.e-1
start exclude: a
T:* uniform
T: stay identity
T: go
0 1 0
0 0 1   # the last row is replaced
1 0 0
T: go : c reset
T: 1 : 0 : * 0
T: go : a : c 1
O: * 1 0  1 0  0 1
O: go : b-2 uniform
O: stay : a .25 0.75
O: * : c : dark 1E-1
O: * : 2 : 1 0.9
R: * : * : * : * - 1
R: go : c : b-2 4 +8
R: stay : c
0 0
0 0
0 10
R: go : a : * : light 9
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "own.pomdp").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_pomdp(tmp_path / "own.pomdp")

    return load


def dense(model):
    """T and O, each [actions, states, outcomes]."""
    tables = (own.toarray() for own in (model.transitions, model.emissions))
    return [own.reshape(model.states, model.actions, -1).swapaxes(0, 1) for own in tables]


def test_every_form_of_statement(load):
    model = load(EVERY_FORM)
    transitions, emissions = dense(model)
    assert (model.discount, model.names.states) == (0.5, ("a", "b-2", "c"))
    np.testing.assert_array_equal(model.start, [0, 0.5, 0.5])
    np.testing.assert_array_equal(transitions, [np.eye(3), [[0, 0, 1], [0, 0, 1], [0, 0.5, 0.5]]])
    np.testing.assert_array_equal(
        emissions, [[[0.25, 0.75], [1, 0], [0.1, 0.9]], [[1, 0], [0.5, 0.5], [0.1, 0.9]]]
    )
    # The zeros in the matrix of R override the earlier -1.
    np.testing.assert_allclose(model.rewards, [[-1, -0.1 + 8.1], [-1, -1], [9, 0.5 * 6 - 0.5]])


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + EVERY_FORM.replace("\n", "\r\n").encode(),
        EVERY_FORM.replace("\n", "\r").rstrip().encode(),
        b"# caf\xe9 \xff\x85 \xe2\x80\xa8 T: x\n" + EVERY_FORM.replace(" ", "\t\xa0").encode(),
    ],
    ids=["bom and crlf", "cr", "odd bytes"],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(EVERY_FORM)


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: 0.5 0 0.5", [0.5, 0, 0.5]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a b", [0.5, 0.5, 0]),
        ("start include: 0 c", [0.5, 0, 0.5]),
        ("start exclude: 0 c", [0, 1, 0]),
    ],
)
def test_starts(load, line, start):
    np.testing.assert_array_equal(load(f"{HEAD}{line}\n{BODY}").start, start)


def test_an_mdp_shows_its_state_and_costs_are_negated(load):
    model = load("discount: 0.5 values: cost states: 2 actions: 1 start: 0 T: 0 : * : 1 : 1 R: 0 0 3 0 1")
    np.testing.assert_array_equal(dense(model)[1], [np.eye(2)])
    assert inspect(model).mdp_value == pytest.approx(-3 - 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected 'discount:'.* the end of the file"),
        (HEAD.replace("values: reward\n", "") + BODY, "line 5: expected 'values:'"),
        (HEAD.replace("0.5", "1.5"), "line 1: .*1.5 is out of range"),
        (HEAD.replace("0.5", "0,5"), "line 1: .*found '0,5'"),
        (HEAD + "discount: 0.9", "line 6: 'discount:' is given twice"),
        (HEAD.replace("a b c", "a b a"), "line 3: 'a' is among the states twice"),
        (HEAD.replace("a b c", "1 2 3"), "line 3: expected the states as one count"),
        (HEAD.replace("a b c", "0"), "line 3: there must be at least 1"),
        (HEAD.replace("a b c", "1000000000"), "line 3: 1,000,000,000 states are too many"),
        (HEAD.replace("a b c", "9" * 5000), "line 3: expected the states"),
        (HEAD.replace("stay go", "L R"), "line 4: .*'R'.* is reserved"),
        (HEAD + "costs: 1 2", "line 6: 'costs' is not a statement"),
        (HEAD + "start: 0.5 0.5\n" + BODY, "line 6: the start has 2 numbers for 3 states"),
        (HEAD + "start: 0.5 0.5 0.5\n" + BODY, "line 6: the start sums to 1.5"),
        (HEAD + "start exclude: a b c\n" + BODY, "line 6: the start excludes every state"),
        (HEAD + BODY + "start: a", "line 8: 'start' is out of place"),
        (HEAD + BODY + "T: og identity", "line 8: 'og' is not one of the actions"),
        (HEAD + BODY + "O: * : * : ligt 1", "line 8: .*Did you mean 'light'"),
        (HEAD + BODY + "T: go : 3 uniform", "line 8: the states are numbered 0 to 2"),
        (HEAD + BODY + "T: go : a\n1 0\nR:", r"line 10: .*the T of line 8 takes 3\), but found 'R'"),
        (HEAD + BODY + "T: go : a\n1 0 0\n0", "line 10: too many numbers: the T of line 8 takes 3"),
        (HEAD + BODY + "T: go : a : b -0.5", "line 8: .*-0.5 is out of range"),
        (HEAD + BODY + "T: go reset", "line 8: .*found 'reset'"),
        (HEAD + BODY + "O: go identity", "line 8: .*found 'identity'"),
        (HEAD + BODY + "R: go 1", "line 8: expected ':' and a state"),
        (HEAD + BODY + "R: go : a : b 1", "line 8: .*takes 2.*the end of the file"),
        (HEAD + BODY + "R: * : * : * : * 1e999", "line 8: .*out of range"),
        (HEAD + BODY + "R: * : * : * : * nan", "line 8: .*found 'nan'"),
        (HEAD + BODY + "\nT: go : b : c 1", "line 9: 'T: go : b' sums to 2, not 1"),
        (HEAD + BODY + "O: go : c 0.5 0.49998", "line 8: 'O: go : c' sums to 0.99998.*more decimals"),
        (HEAD + "T: * identity\nO: go uniform", r"line 7: the file ends without 'O: stay : a' \(2 more"),
        (HEAD.replace("observations: dark light", "") + BODY, "line 7: O needs 'observations:'"),
        (HEAD.replace("a b c", "100000") + "T: * uniform", "line 6: T is too large"),
        ((HEAD + BODY).encode("utf-16"), "line 1: .*Save the file as plain UTF-8"),
    ],
    ids=lambda own: own[:30] if own[:4] == "line" else "",
)
def test_errors_give_the_line_and_the_cause(load, text, message):
    with pytest.raises(SufficeError, match=message):
        load(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SufficeError, match=r"Cannot read .*absent.pomdp: No such file"):
        load_pomdp(tmp_path / "absent.pomdp")


@given(st.lists(st.tuples(st.tuples(*[st.integers(ANY, 2)] * 3), st.integers(0, 2)), max_size=12))
@settings(deadline=None, max_examples=60)
def test_the_last_write_wins(statements):
    table, expected, found = Writes((3, 3, 3)), np.zeros((3, 3, 3)), np.zeros((3, 3, 3))
    for line, (indices, value) in enumerate(statements, 1):
        table.add(indices, value, line)
        expected[tuple(slice(None) if index == ANY else index for index in indices)] = value
    cells, values = table.cells(most=1000)
    np.add.at(found, tuple(cells), values)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.take(table.values, table.latest(np.indices((3, 3, 3)))), expected)


def test_wildcards_cost_only_the_cells_that_they_keep(load):
    """Dense, T would be 6 GB here, and R a thousand times that."""
    head = "discount: 0.5 values: reward states: 20000 actions: 2 observations: 1000\n"
    tracemalloc.start()
    model = load(head + "T: * uniform T: * identity O: * : * : 7 1 R: * : * : * : * 1 R: 1 : * : 5 : * 3")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert inspect(model).mdp_value == pytest.approx(2 + 4 / 20000, rel=1e-10)


@pytest.mark.reference
def test_public_files_match_their_sizes_and_values(reference):
    with (reference / "pomdp/INDEX.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["status"] == "standard"]
    assert len(rows) > 25
    for row in rows:
        found = inspect(reference / "pomdp" / row["file"]).to_json()
        for key in ("states", "actions", "observations", "discount", "uniform_value", "mdp_value"):
            expected = pytest.approx(float(row[key]), rel=1e-7, abs=1e-12) if row[key] else None
            assert found[key] == expected, (row["file"], key)


@pytest.mark.reference
def test_built_in_worlds_are_the_public_files(reference):
    worlds = {
        "loadunload": LoadUnload(),
        "heavenhell": HeavenHellMaze(),
        "heavenhell_3": HeavenHellMaze(arm=3),
        "tiger.95": Tiger(),
        "nonstandard/tiger.julia-symbolic": Tiger(),
    }
    for name, world in worlds.items():
        models = world.model, load_pomdp(reference / f"pomdp/{name}.pomdp")
        parts = ([*dense(own), own.rewards, own.start, own.discount] for own in models)
        for ours, theirs in zip(*parts, strict=True):
            np.testing.assert_allclose(ours, theirs, err_msg=name)
