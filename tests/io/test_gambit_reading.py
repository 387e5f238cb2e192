import json

import numpy as np
import pytest
import scipy.optimize
from scipy import sparse

import jaxgames as jg
from jaxgames.io.gambit.efg import parse_efg
from tests.io.figures import values_and_nash_conv, weighted_payoffs

EFG = 'EFG 2 R "" { "A" "B" }\n'
PENNIES = """EFG 2 R "Pennies, café" { "A" "B" }
"A comment
on two lines"
p "" 1 1 "first" { "Heads" "Tails" } 0
p "" 2 1 "guess" { "Heads" "Tails" } 3 "bonus" { 1, -1 }
t "" 1 "match" { 1, -1 }
t "" 2 "miss" { -1 1 }
p "" 2 1 0
t "" 2
t "" 1
"""


def maximin_value(game):
    """The sequence-form linear program: max q[0] where F'q <= A'x, E x = e and x >= 0."""

    def constraints(own):
        owners = np.hstack([0, 1 + np.repeat(np.arange(len(own.parent)), own.num_actions)])
        rows = np.append(owners, 1 + np.arange(len(own.parent)))
        signs = np.repeat([1, -1], [len(owners), len(own.parent)])
        return sparse.coo_array((signs, (rows, np.append(np.arange(len(owners)), own.parent))))

    E, F = map(constraints, game.treeplexes)
    entries = weighted_payoffs(game)[0], tuple(game.terminal_sequences())
    A = sparse.coo_array(entries, shape=(E.shape[1], F.shape[1]))
    return -scipy.optimize.linprog(
        -np.eye(1, E.shape[1] + F.shape[0], E.shape[1])[0],
        A_ub=sparse.hstack([-A.T, F.T]),
        b_ub=np.zeros(F.shape[1]),
        A_eq=sparse.hstack([E, sparse.coo_array((E.shape[0], F.shape[0]))]),
        b_eq=np.eye(1, E.shape[0])[0],
        bounds=[(0, None)] * E.shape[1] + [(None, None)] * F.shape[0],
    ).fun


def test_gambits_own_examples_have_the_expected_figures(shared, x64):
    expected = json.loads((shared / "gambit" / "expected.json").read_text())
    assert len(expected) == 130
    for name, figures in expected.items():
        if "refuse" in figures:
            with pytest.raises(jg.GameError, match=figures["refuse"]):
                jg.load(shared / "gambit" / name)
            continue
        game = jg.load(shared / "gambit" / name)
        assert [len(legal) for legal in game.legal] == figures["infosets"], name
        values, nash_conv = values_and_nash_conv(game)
        assert values == pytest.approx(figures["uniform_values"], rel=1e-9, abs=1e-9), name
        assert nash_conv == pytest.approx(figures["uniform_nash_conv"], rel=1e-9, abs=1e-9), name
        if "value" in figures:
            assert maximin_value(game) == pytest.approx(figures["value"], abs=1e-8), name


def test_an_outcome_on_an_inner_node_adds_to_every_leaf_below(write):
    game = jg.load(write("pennies.efg", PENNIES))
    np.testing.assert_array_equal(game.payoffs[0], [2, 0, -1, 1])
    assert maximin_value(game) == pytest.approx(0.5)


def test_outcomes_on_chance_and_player_nodes_accumulate_along_a_path(write):
    text = """c "" 1 "" { "a" 1/4 "b" 3/4 } 1 "" { 1 10 }
        p "" 1 1 "" { "x" "y" } 1  t "" 1  t "" 0  t "" 2 "" { 5 5 }"""
    game = jg.load(write("g.efg", EFG + text))
    np.testing.assert_array_equal(game.payoffs.T, [[3, 30], [2, 20], [6, 15]])


@pytest.mark.parametrize(
    ("text", "payoffs"),
    [
        ("{ 99/100, 1e+2 }", [0.99, 100]),
        ("{ 5, 2 }", [5, 2]),
        ("{5 2}", [5, 2]),
        ("{ -.5,+2. }", [-0.5, 2]),
        ("{ -1/4\n1E-2, }", [-0.25, 0.01]),
        (f"{{ {10**400}/{4 * 10**400} 1e-999999999 }}", [0.25, 0]),
    ],
    ids=range(6),
)
def test_spellings_of_payoffs(write, text, payoffs):
    game = jg.load(write("g.efg", f'{EFG}t "" 1 "" {text}'))
    np.testing.assert_array_equal(game.payoffs[:, 0], np.float32(payoffs))


def test_blank_and_repeated_labels_become_unique_names(write):
    text = r"""p "" 1 7 "" { "" "a" "a" "a #2" "say \"hi\" {" } 0
        p "" 2 1 "same" { "x" } 0 t "" 0   p "" 2 2 "same" { "x" } 0 t "" 0
        p "" 2 1 "renamed" { "y" } 0 t "" 0   t "" 0 t "" 0"""
    game = jg.load(write("g.efg", EFG + text))
    assert (game.infosets(0), game.infosets(1)) == (("7",), ("same", "same #2"))
    assert game.actions(0) == (("1", "a", "a #2", "a #2 #2", 'say "hi" {'),)
    assert game.actions(1) == (("x",), ("x",))


def test_rounded_probabilities_are_accepted_and_rescaled(write, x64):
    text = 'c "" 1 "" { ' + '"" 0.16666667 ' * 6 + "} 0\n" + 't "" 0\n' * 6
    np.testing.assert_allclose(jg.load(write("g.efg", EFG + text)).chance, 1 / 6, rtol=1e-15)


def test_a_decision_that_chance_never_reaches_gets_a_distribution(write):
    text = 'c "" 1 "" { "a" 0 "b" 1 } 0 p "" 1 1 "" { "x" "y" } 0 t "" 1 "" { 1 -1 } t "" 0 t "" 0'
    game = jg.load(write("g.efg", EFG + text))
    response = jg.best_response(game, jg.uniform_policy(game), 0)
    assert np.asarray(response.policy).sum() == 1


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n\n" + text.replace("\n", "\t")).encode(),
    ],
)
def test_files_as_people_save_them(write, encode):
    text = PENNIES.replace("Heads", "Fâce")
    clean, game = jg.load(write("clean.efg", text)), jg.load(write("SAVED.EFG", encode(text)))
    assert game.fingerprint == clean.fingerprint
    np.testing.assert_array_equal(game.payoffs, clean.payoffs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"match"', '"match', "line 6, column 8: this quote is not closed"),
        ('"guess" { "Heads"', '"guess" { "Heads', "line 5, column .*: this quote is not closed"),
        ('t "" 1\n', 't "', "line 10, column 3: this quote is not closed"),
        ('t "" 1\n', "", "line 9, column 7: expected a node .* but the file ends"),
        ("{ -1 1 }", "{ -1 }", "line 7, column 15: expected a payoff for each of 2 players"),
        ("{ -1 1 }", "{ -1 one }", "line 7, column 20: expected a number, but found 'one'"),
        ("{ -1 1 }", "{ -1 nan }", "line 7, column 20: expected a number"),
        ("{ -1 1 }", "{ -1 1/0 }", "line 7, column 20: '1/0' divides by zero"),
        ("{ -1 1 }", "{ -1 1e999999999 }", "line 7, column 20: .* past the limit"),
        ("{ -1 1 }", "{ -1 " + "9" * 2000 + " }", "past the limit of 1,000 digits"),
        ("{ -1 1 }", "{ -1 1e39 }", "finite in float32"),
        ("{ -1 1 }", "{ -1 1", "line 7, column 15: this brace is not closed"),
        ('t "" 2\n', 't "" 9\n', "line 10, column 1: expected the payoffs of a new outcome"),
        ('t "" 2\n', 't "" 2 "" { 0 0 }\n', "line 9, column 11: outcome 2 had other payoffs"),
        ('t "" 2\n', 't "" 0 "" { 1 1 }\n', "outcome 0 stands for none"),
        ("2 1 0", '2 1 "" { "only" } 0', "line 8, column 13: .* had 2 actions before, but 1"),
        ("2 1 0", "2 5 0", "line 8, column 10: expected the actions of a new information set"),
        ("2 1 0", "3 1 0", "line 8, column 6: player 3 is not one of 1 to 2"),
        ('p "" 2 1 0', 'c "" 1 "" { "a" 0.5 "b" 0.4 } 0', "line 8, column 1: .* sum to 0.9"),
        ('t "" 1\n', 't "" 1\nt "" 1\n', "line 11, column 1: expected the end of the file"),
        ('café" { "A"', '[jaxgames 1]" { "%E9"', "the %XX in the label '%E9' are not UTF-8"),
        ("EFG 2", "NFG 1", "line 1, column 1: expected 'EFG'"),
        ("EFG 2", "EFG 3", "line 1, column 5: expected version 2"),
    ],
    ids=range(23),
)
def test_a_malformed_tree_is_refused_with_its_place(write, old, new, message):
    with pytest.raises(jg.GameError, match=rf"bad\.efg: .*{message}"):
        jg.load(write("bad.efg", PENNIES.replace(old, new)))


def test_a_deep_tree_needs_no_recursion(write):
    moves = "".join(f'p "" {1 + k % 2} {k} "" {{ "stop" "go" }} 0\nt "" 0\n' for k in range(5000))
    path = write("deep.efg", EFG + moves + 't "" 0')
    assert jg.load(path).payoffs.shape == (2, 5001)
    with pytest.raises(jg.GameError, match="more than 100 nodes"):
        jg.load(path, max_nodes=100)


def test_a_short_file_cannot_promise_a_huge_tree(write):
    wide = 'c "" 1 "" { "" 1' + ' "" 0' * 2000 + " } 0\n"
    with pytest.raises(jg.GameError, match="too short for this tree"):
        jg.load(write("wide.efg", EFG + wide + 'c "" 1 0\n' * 2000))


NFG = 'NFG 1 R "" { "A" "B" } '
LABELS = '{ { "U" "M" "D" } { "L" "R" } } "comment" '
OUTCOMES = '{ { "" 1, 2 } { "" 3 4 } { "x" 5, 6 } { "" 7/1, 8 } } 1 2 3 0 4 1'


@pytest.mark.parametrize("actions", ["{ 3 2 } ", LABELS])
@pytest.mark.parametrize("body", ["1 2 3 4 5 6 0 0 7 8 1 2", OUTCOMES])
def test_tables_list_the_first_players_action_fastest(write, actions, body):
    game = jg.load(write("g.nfg", NFG + actions + body))
    np.testing.assert_array_equal(
        game.payoffs, [[[1, 0], [3, 7], [5, 1]], [[2, 0], [4, 8], [6, 2]]]
    )
    assert game.actions(1) == (("L", "R") if actions == LABELS else ("0", "1"),)


def test_a_table_may_have_no_outcomes(write):
    assert not np.any(jg.load(write("g.nfg", NFG + "{ 1 2 } { } 0 0")).payoffs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{ 1 2 }\n1 2 3", "line 2, column 6: expected payoff 4 of 4, but the file ends"),
        ("{ 1 1 }\n1 2 3", "line 2, column 5: expected the end of the file"),
        ("{ 1000000 1000000 } 1 2", "2,000,000,000,000 payoffs are past the limit"),
        ("{ 5000 5000 } 1 2", "expected payoff 3 of 50,000,000"),
        ("{ 2 } 1 2", "one or more actions for each of 2 players"),
        ("{ 2 0 }", "one or more actions"),
        ('{ 1 1 }\n{ { "" 1 2 } } 2', "line 2, column 16: outcome 2 is not one of 0 to 1"),
        ('{ 1 1 }\n{ { "" 1 } } 1', "line 2, column 3: expected a payoff for each of 2"),
        ('{ 1 2 }\n{ { "" 1 1 } } 1', "the outcome of profile 2 of 2"),
    ],
)
def test_a_malformed_table_is_refused_with_its_place(write, text, message):
    with pytest.raises(jg.GameError, match=message):
        jg.load(write("bad.nfg", NFG + text))


def lottery(probabilities):
    moves = " ".join(f'"{k}" {text}' for k, text in enumerate(probabilities))
    ends = 't "" 0 ' * len(probabilities)
    return parse_efg(f'EFG 2 R "" {{ "A" }} "" c "" 1 "" {{ {moves} }} 0 {ends}')[0].chance[0]


def test_probabilities_may_be_off_by_the_rounding_of_their_digits():
    for count, text in [(3, "0.333333"), (7, "0.142857"), (3, ".33"), (6, "0.17"), (6, "0.1666")]:
        np.testing.assert_allclose(lottery([text] * count), 1 / count, rtol=1e-15)
    mixed = lottery(["0.0833333"] * 2 + ["0.166667"] * 5 + ["0"])
    np.testing.assert_allclose(12 * mixed, [1, 1, 2, 2, 2, 2, 2, 0], rtol=1e-5)
    for wrong in ("0.5 0.49", "0.3 0.3 0.3", "0.25 0.749", "1/3 1/3 33/100", "0.33330 " * 3):
        with pytest.raises(jg.GameError, match="sum to"):
            lottery(wrong.split())
