import csv
import io
import zipfile

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.core.given import given_numbers
from jaxgames.io.stored import identity

MATRIX = [[0, -1.5, 2], [1, 0.25, -3]]


@pytest.mark.parametrize(
    "text",
    [
        "0,-1.5,2\n1,0.25,-3\n",
        "0, -1.5, 2\r\n1, 1/4, −3",
        "\ufeff0;-1,5;2\n1;0,25;-3\n",
        "0\t-1,5\t2\n1\t25%\t-3\n",
        '0,"-1,5",2\n1,"0,25",-3\n',
        "  0  -1.5e0  2\n  1  .25  -3\n",
        "sep=;\n0;-1.5;2\n1;0.25;-3\n",
        "My game\n0,-1.5,2\n\n,,\n1,0.25,-3\n\n",
        "Payoffs; in euros, net\n\n0,-1.5,2\n1,0.25,-3\n",
        "Title;;\n;;\n0;-1,5;2;\n1;0,25;-3;\n",
        "# from numpy, 2026\n0,-1.5,2\n1,0.25,-3\n# end\n",
        ",0,-1.5,2\n,1,0.25,-3\n",
        ",0,1,2\n0,0,-1.5,2\n1,1,0.25,-3\n",
    ],
)
def test_spellings_of_one_matrix(write, text):
    assert identity(jg.load(write("M.CSV", text))) == identity(jg.zero_sum(MATRIX))


SAVED_BY = {
    "to_csv()": ",0,1\n0,-1.0,-1.5\n1,-2.0,-4.0\n",
    "to_csv(sep=' ')": " 0 1\n0 -1.0 -1.5\n1 -2.0 -4.0\n",
    "to_csv(index_label='me')": "me,0,1\n0,-1.0,-1.5\n1,-2.0,-4.0\n",
    "to_csv() twice": "Unnamed: 0,0,1\n0,-1.0,-1.5\n1,-2.0,-4.0\n",
    "to_csv() into a file that doubles line ends": ",L,R\r\r\n0,-1,-1.5\r\r\n1,-2,-4\r\r\n",
    "write.csv": '"","V1","V2"\n"1",-1,-1.5\n"2",-2,-4\n',
    "write.csv(row.names=FALSE)": '"V1","V2"\n-1,-1.5\n-2,-4\n',
    "write.csv2": '"";"V1";"V2"\n"1";-1;-1,5\n"2";-2;-4\n',
    "write.table": '"V1" "V2"\n"1" -1 -1.5\n"2" -2 -4\n',
    "write.table(quote=FALSE)": "V1 V2\n1 -1 -1.5\n2 -2 -4\n",
    "savetxt(header='a b', fmt='%.1e')": "# a b\n-1.0e+00 -1.5e+00\n-2.0e+00 -4.0e+00\n",
}


@pytest.mark.parametrize("call", SAVED_BY)
def test_a_matrix_as_pandas_r_and_numpy_save_it(write, call):
    payoffs = jg.load(write("m.csv", SAVED_BY[call])).payoffs[0]
    np.testing.assert_array_equal(payoffs, [[-1, -1.5], [-2, -4]])


@pytest.mark.parametrize(
    ("text", "name", "value", "matrix"),
    [
        ("0,1\n-3.0,-1.5\n", "labels", "top", [[-3, -1.5]]),
        ("0,1\n0.5,1.5\n2.5,3.5\n", "labels", "top", [[0.5, 1.5], [2.5, 3.5]]),
        ("0,1\n0.5,1.5\n2.5,3.5\n", "labels", "none", [[0, 1], [0.5, 1.5], [2.5, 3.5]]),
        ("0,1,2\n1,0,0\n0,1,0\n0,0,1\n", "labels", "top", np.eye(3)),
        ("1,1,0,0\n2,0,1,0\n3,0,0,1\n", "labels", "left", np.eye(3)),
        ("10,20\n-3.0,-1.5\n", "labels", "top", [[-3, -1.5]]),
        ('"1","2"\n-3,4\n', "labels", "top", [[-3, 4]]),
        ('"1" -3\n"2" 4\n', "labels", "left", [[-3], [4]]),
        ("bet,L\n0.5,3\n1.5,4\n", "labels", "both", [[3], [4]]),
        ("id,L\n7,3\n2,4\n", "labels", "top", [[7, 3], [2, 4]]),
        ("me,0,1\nU,-3,-1\n", "labels", "both", [[-3, -1]]),
        ("me,5,10\n7,1,2", "labels", "both", [[1, 2]]),
        ("U,1,max\nD,3,4\n", "labels", "both", [[3, 4]]),
        ("3,5;0,5", "cells", "comma", [[3.5, 0.5]]),
        ("3,5 0,5", "cells", "pairs", [[3, 0]]),
        ('"1,234",2', "cells", "point", [[1234, 2]]),
        ("1.234;2", "cells", "comma", [[1234, 2]]),
        ("-,1,2\n3,-,4\n5,6,-", "diagonal", 0.5, [[0.5, 1, 2], [3, 0.5, 4], [5, 6, 0.5]]),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(
    write, text, name, value, matrix
):
    for ending in ("\n", "\r\n", "\r"):
        path = write("m.csv", text.replace("\n", ending))
        with pytest.raises(jg.GameError, match=rf"{name}={value!r} \(--{name} {value}\)"):
            jg.load(path)
        np.testing.assert_array_equal(jg.load(path, **{name: value}).payoffs[0], matrix)


def test_payoffs_that_count_up_come_back(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(100):
        matrix = rng.integers(0, 6, rng.integers(1, 5, 2)) + rng.choice([0, 0.5])
        edge = matrix[0] if rng.random() < 0.5 else matrix[:, 0]
        edge[:] = rng.integers(2) + np.arange(len(edge))
        jg.save_game(jg.normal_form(np.stack([matrix, -matrix])), tmp_path / "m.csv")
        assert np.asarray(jg.load(tmp_path / "m.csv").payoffs)[0].tolist() == matrix.tolist()


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        (",L,M,R\nU,0,-1.5,2\nD,1,0.25,-3", "U D", "L M R"),
        ("Title\nme\\you;L;M;R\nU;0;-1,5;2\nD;1;0,25;-3", "U D", "L M R"),
        ("Payoffs, net\n,L,M,R\n\nU,0,-1.5,2\n\nD,1,0.25,-3", "U D", "L M R"),
        ('"L","M","R"\n"U",0,-1.5,2\n"D",1,0.25,-3', "U D", "L M R"),
        ("Title\nU,0,-1.5,2\nD,1,0.25,-3", "U D", "0 1 2"),
        (",L,M,R\n10,0,-1.5,2\n20,1,0.25,-3", "10 20", "L M R"),
        (",5,10,all-in\nU,0,-1.5,2\nD,1,0.25,-3", "U D", "5 10 all-in"),
        (",,you,\n,L,M,R\nU,0,-1.5,2\nD,1,0.25,-3", "U D", "L M R"),
        ("me,L,M,'Total\nU,0,-1.5,2\nD,1,0.25,-3", "U D", "L M Total"),
    ],
)
def test_labels_are_found(write, text, rows, columns):
    expected = jg.zero_sum(MATRIX, actions=[rows.split(), columns.split()])
    assert identity(jg.load(write("m.csv", text))) == identity(expected)


def test_the_same_numbers_along_both_edges_are_labels(write):
    game = jg.load(write("m.csv", "price,10,20,30\n10,5,8,9\n20,2,6,12\n30,1,3,7\n"))
    assert game.actions(0) == game.actions(1) == (("10", "20", "30"),)
    np.testing.assert_array_equal(game.payoffs[0], [[5, 8, 9], [2, 6, 12], [1, 3, 7]])


@pytest.mark.parametrize(
    "text",
    [
        ",L,R\nU,1,2\nD,3,5\nTotal,0,0",
        ",L,R,All\nU,1,2,3\nD,3,5,8\nAll,4,7,11",
        ",L,R,Mean,Std\nU,1,2,1.5,0.5\nD,3,5,4,1",
        ",AVERAGE,L,R\nU,2,1,2\nD,4,3,5",
        ",A,B,Avg.\nA,,0.6,0.6\nB,0.4,,0.4",
        "agent,L,R,Mean score\nU,0.1,0.2,15\nD,0.3,0.5,40",
    ],
)
def test_a_margin_is_no_action(write, text):
    with pytest.raises(jg.GameError, match="looks like a margin"):
        jg.load(write("m.csv", text))


@pytest.mark.parametrize("gap", ["", "-", "—", "NA", "nan", "x"])
@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,_,60%,30%\nB,40%,_,88%\nC,70%,13%,_\n",
        ";0;1;2\n0;_;0,6;0,3\n1;0,4;_;0,88\n2;0,7;0,13;_\n",
        "_,0.6,0.3\n0.4,_,0.88\n0.7,0.13,_\n",
    ],
)
def test_an_agent_draws_with_itself_where_the_diagonal_is_blank(write, text, gap):
    payoffs = jg.load(write("m.csv", text.replace("_", gap))).payoffs[0]
    np.testing.assert_allclose(payoffs, [[0.5, 0.6, 0.3], [0.4, 0.5, 0.88], [0.7, 0.13, 0.5]], 1e-6)


@pytest.mark.parametrize("reading", [{"labels": "rows"}, {"cells": ","}, {"diagonal": np.nan}])
def test_a_bad_option_is_named(write, reading):
    with pytest.raises(jg.GameError, match=f"{next(iter(reading))} must be"):
        jg.load(write("m.csv", "1"), **reading)


@pytest.mark.parametrize(
    "text",
    [
        "3,-3;0,5\n5,0;1,1",
        '"3,-3","0,5"\n"5,0","1,1"',
        "(3, -3),(0, 5)\n(5, 0),(1, 1)",
        "3, -3\t0, 5\n5, 0\t1, 1",
        '"3,0;-3";"0;5"\n"5;0";"1;1"',
        ";C;D\nC;3,-3;0,5\nD;5,0;1,1",
        "3,-3 0,5\n5,0 1,1",
        "(3,-3) (0,5)\n(5,0) (1,1)",
        "[3, −3]   [0, 5]\n[5, 0]   [1, 1]",
        "(3; -3) (0; 5)\n(5; 0) (1; 1)",
        "      C      D\r\nC   3, -3   0, 5\r\nD   5, 0    1, 1\r\n",
    ],
)
def test_pairs_make_a_general_sum_game(write, text):
    payoffs = [[[3, 0], [5, 1]], [[-3, 5], [0, 1]]]
    np.testing.assert_array_equal(jg.load(write("m.csv", text)).payoffs, payoffs)


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ('"1,234.5",2', [1234.5, 2]),
        ("1.234,5;2", [1234.5, 2]),
        ("1\u202f234,5;2", [1234.5, 2]),
        ("1.234,2", [1.234, 2]),
        ("1,05;2,25", [1.05, 2.25]),
        ("-0,5;2,5", [-0.5, 2.5]),
    ],
)
def test_the_other_cells_settle_what_a_comma_means(write, text, first_row):
    np.testing.assert_allclose(jg.load(write("m.csv", text)).payoffs[0, 0], first_row, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3,3;0,5\n5,0;1,1", "line 1, column 1: '3,3' is ambiguous"),
        (",2\n3,4", "line 1, column 1: it is ambiguous where the labels are"),
        (",L,R\n,EUR,EUR\nU,1,2", "line 2, column 2: expected a number, but found 'EUR'"),
        (",L,R\nU,,\nD,1,2", "line 2, column 1: 'U' has no payoffs"),
        (",L,R\nU,,1\nD,2,", "line 2, column 2: a payoff is missing"),
        (",A,B\nA,,1\nB,NA,", "line 3, column 2: expected a number, but found 'NA'"),
        (",L,R\nU,1,2\n,3,4", "line 3, column 1: a label is missing"),
        (",L,R\nU,1,2\nU,3,4", "line 2, column 1: the label 'U' occurs more than once"),
        ("1,2\n3", "line 2, column 2: a payoff is missing"),
        ("1,2\n3,4\nSource: me", "line 3, column 1: 'Source: me' has no payoffs"),
        ("1,2,3\n4,,6", "line 2, column 2: a payoff is missing"),
        ("1,2\n3,x", "line 2, column 2: expected a number, but found 'x'"),
        ("1,2\nx,4", "line 2, column 1: expected a number"),
        ("x,2\n3,4", "line 1, column 1: "),
        ("nan,2", "line 1, column 1: expected a number"),
        ("$1,2\n$3,4", "line 1, column 1: expected a number"),
        ("1,1e999999999", "past the limit"),
        ("3,-3;1,-1\n2,-2;4", "line 2, column 2: expected a pair"),
        ("L,R\n3,-3,0,0\n1,-1,2,-2", "line 1, column 3: a cell is missing"),
        (",L,M,R\nU,1,2\nD,3,4", "line 2, column 4: a payoff is missing"),
        ('1,2\n"3,4\n', "line 2: a quote is unclosed"),
        ("a,b\n", "there are no payoffs"),
        ("\n\n", "the file is empty"),
    ],
)
def test_a_doubtful_matrix_is_refused_with_its_cause(write, text, message):
    with pytest.raises(jg.GameError, match=message):
        jg.load(write("m.csv", text))


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (2, 2), (4, 3)])
def test_matrices_come_back(tmp_path, suffix, shape):
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(2, *shape)), rng.integers(0, 9, (2, *shape))
    for game in (*map(jg.normal_form, tables), *(jg.zero_sum(table[0]) for table in tables)):
        jg.save_game(game, tmp_path / f"m{suffix}")
        assert identity(jg.load(tmp_path / f"m{suffix}")) == identity(game)


def test_large_integers_keep_their_last_digit(tmp_path):
    matrix = [[2**60 + 1, 2**60]]
    np.save(tmp_path / "m.npy", np.array(matrix, np.uint64))
    jg.save_game(jg.load(tmp_path / "m.npy"), tmp_path / "m.csv")
    payoffs = given_numbers(jg.load(tmp_path / "m.csv"))["payoffs"]
    assert payoffs.tolist() == [matrix, [[-(2**60) - 1, -(2**60)]]]


def test_labels_come_back_and_stay_text_in_a_spreadsheet(tmp_path, awkward_labels):
    path, size = tmp_path / "m.csv", len(awkward_labels)
    for labels in (awkward_labels, *((label,) for label in awkward_labels)):
        game = jg.zero_sum(np.eye(size)[: len(labels), : len(labels)], actions=[labels] * 2)
        jg.save_game(game, path)
        assert identity(jg.load(path)) == identity(game), labels
        header, *rows = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
        for cell in (*header[1:], *(row[0] for row in rows)):
            assert cell[0] not in "=+-@\t"


@pytest.mark.parametrize("names", [("A", "B"), ("arr_0", "arr_1"), ("row", "col"), ("u1", "u2")])
def test_the_names_in_an_npz_order_the_players(tmp_path, names):
    payoffs = np.arange(12).reshape(2, 2, 3)
    np.savez(tmp_path / "m.npz", **{names[1]: payoffs[1], names[0]: payoffs[0]})
    np.testing.assert_array_equal(jg.load(tmp_path / "m.npz").payoffs, payoffs)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"mine": np.eye(2), "yours": np.eye(2)}, "name the arrays A and B"),
        ({"R": np.eye(2), "C": np.eye(2)}, "do not say which player is first"),
        ({"run3": np.eye(2), "run7": np.eye(2)}, "number them from 0 or 1"),
        ({"payoffs": np.eye(2), "seed": np.ones(1)}, "expected one array, or one per player"),
        ({"A": np.eye(2), "B": np.eye(3)}, "all of one shape"),
        ({}, "expected one array"),
        ({"A": np.ones(3)}, r"the shape is \(3,\)"),
        ({"A": np.ones((3, 3, 2))}, "with the players first"),
        ({"A": np.array([[1, np.nan]])}, r"the payoff at \(0, 1\) is nan"),
        ({"A": np.array([[print]])}, "holds object"),
        ({"A": np.eye(2) * 1j}, "holds complex"),
    ],
)
def test_unfit_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(jg.GameError, match=message):
        jg.load(tmp_path / "m.npz")


def test_an_array_that_promises_too_much_is_refused_unread(tmp_path):
    with (tmp_path / "m.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.write(tmp_path / "m.npy", "A.npy")
    for name in ("m.npy", "m.npz"):
        with pytest.raises(jg.GameError, match="past the limit"):
            jg.load(tmp_path / name)
