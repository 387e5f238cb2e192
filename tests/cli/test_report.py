import csv
from pathlib import Path

import numpy as np
import pytest

from jaxgames import poker

SPOT = 'board = "2c2d2h"\npot = 10\nstack = 10\nranges = ["AA,76s:0.5", "KQs"]\nbets = "a"\n'
RIVERS = ["Ks8s3s2h9h", "AsKs4s5h8h"]


@pytest.fixture
def report(jaxgames):
    Path("spot.toml").write_text(SPOT)
    Path("boards.csv").write_text(f"board,weight\n{RIVERS[0]},3\n{RIVERS[1]},1\n", "utf-8-sig")
    return lambda *arguments: jaxgames("report", "spot.toml", "--boards", *arguments)


def test_text_json_and_files_tell_the_same(report):
    facts = report("boards.csv", "--json", "--table", "rows.csv", "--plot", "rows.png").json
    table, totals = facts["table"], facts["totals"]
    assert (table["board"], table["weight"], facts["missed"]) == (RIVERS, [3, 1], [])
    assert totals["ev"] == pytest.approx(np.dot(table["share"], table["ev"]))
    with open("rows.csv", newline="") as file:
        header, *rows, total = csv.reader(file)
    assert header == list(table)
    assert total[:3] == ["all", "4", "1"]
    assert [*map(float, total[3:])] == pytest.approx([*totals.values()])
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float).T, [*table.values()][1:])
    assert Path("rows.png").read_bytes().startswith(b"\x89PNG")
    shown = report("boards.csv")
    *_, first, _, last = map(str.split, shown.out.splitlines())
    assert first[:3] == [RIVERS[0], "3", f"{table['share'][0]:.2%}"]
    assert last[4:6] == [f"{totals['equity']:.1%}", f"{totals['ev']:.2f}"]
    assert "2/2" in shown.err
    assert report("rows.csv").out == shown.out


def test_a_node_is_named_in_the_text_and_in_the_picture_of_the_table(report):
    shown = report("boards.csv", "--node", "x", "--table", "rows.csv").out.splitlines()
    assert shown[0].startswith("In position (player 1), after check.")
    assert [line.split()[:2] for line in shown[1:]] == [["board", "weight"], ["all", "2"]]
    table = np.genfromtxt("rows.csv", None, delimiter=",", names=True, encoding="utf-8")
    columns = {name.replace("allin", "all-in"): table[name] for name in table.dtype.names}
    assert poker.plot_board_report(columns).get_suptitle() == "In position (player 1), after check"


def test_a_missed_target_is_marked(report):
    rough = report(RIVERS[0], "--iterations", 1, "--checkpoint", "rows", "--quiet")
    assert rough.out.splitlines()[2].endswith("missed")
    assert f"0.5% of the pot was missed on {RIVERS[0]}" in rough.err
    assert report(*RIVERS, "--checkpoint", "rows", "--json").json["missed"] == []


@pytest.mark.parametrize(
    ("arguments", "boards"), [(["all"], poker.flops()), ([7, "--seed", 2], poker.flops(7, seed=2))]
)
def test_flops_are_named_by_a_word_or_a_number(report, monkeypatch, arguments, boards):
    def stop(spot, given, *_):
        raise ValueError(f"given {given == boards}")

    monkeypatch.setattr("solvers.boards.report.report_on", stop)
    assert "given True" in report(*arguments).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["flops.txt"], "a file that exists"),
        ([2000], "at most 1755"),
        (["all", "--seed", 1], "--seed chooses a sample"),
        (["spot.toml"], "spot.toml: line 1: "),
        (["boards.csv", "--table", "boards.csv"], "an input of the command"),
        (["all", "--plot", "no/rows.png"], "does not exist"),
        (["all", "--solver", "dcfr(bits=16)"], "unknown dcfr argument 'bits'"),
    ],
)
def test_bad_input_is_refused(report, arguments, cause):
    outcome = report(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
