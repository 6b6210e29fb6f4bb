import re

import pytest
from logs import check, frame, states, steps

import suffice
from suffice import SufficeError

TABLE = frame(steps())
CLEAN = TABLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def load(tmp_path, text, **reading):
    (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return suffice.load(tmp_path / "log.csv", **reading)


def as_lists(table):
    cells = table.filter(like="obs_").to_numpy()
    return table.drop(columns=table.filter(like="obs_").columns).assign(obs=list(map(str, cells)))


SAVED = {
    "clean": CLEAN,
    "with an index": TABLE.to_csv(),
    "from Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "from a European spreadsheet": "sep=;\n" + TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "from savetxt": "# " + CLEAN.replace(",", " "),
    "typed": "My episode log, 2024\n\n"
    + HEADER.title().replace("_", " ")
    + "\n".join(LINES).replace(",", ", "),
    "joined logs": HEADER + "".join(LINES[:5]) + ",,,\n" + HEADER + "".join(LINES[5:]),
    "columns reversed": TABLE.iloc[:, ::-1].to_csv(index=False),
    "named episodes": TABLE.assign(episode=[f"run-{at}" for at in TABLE.episode]).to_csv(index=False),
    "only steps": TABLE.drop(columns=["episode", "truncations"]).to_csv(index=False),
    "lists in cells": as_lists(TABLE).to_csv(index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(name, tmp_path):
    check(load(tmp_path, SAVED[name]), finals=False)


@pytest.mark.parametrize("arrivals", [False, True])
def test_blank_actions_show_which_row_has_none(arrivals, tmp_path):
    check(load(tmp_path, frame(states(arrivals)).to_csv(index=False)))


def test_named_columns_keep_the_order_given(tmp_path):
    text = CLEAN.replace("obs_0,obs_1", "which,when")
    check(load(tmp_path, text, observations="which,when"), finals=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-12], "Line 68 has 9 cells, and the header has 11"),
        (CLEAN.replace(",1.25,", ",oops,"), "Line 3 has 'oops' for rewards"),
        (CLEAN.replace(",1.25,", ',"1,250",'), "--read decimal=comma"),
        (CLEAN.replace(",0,1.0,False", ",,1.0,False"), "actions holds NaN"),
        (CLEAN.replace("obs_2", "obs_1"), "Two columns are named obs_1"),
        (HEADER + LINES[0] + "".join(LINES), "Step 0 comes twice"),
        (HEADER, "empty"),
        (re.sub("True|False", "0", "".join(LINES)), "no header"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_fault_is_named(text, message, tmp_path):
    with pytest.raises(SufficeError, match=message):
        load(tmp_path, text)
