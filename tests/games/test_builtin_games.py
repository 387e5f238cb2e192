import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames.games.limit_poker import card_names
from jaxgames.rules.tree import CHANCE


def battleship(width, height, sizes, shots, values="1", repeated=False, multiplier=1.0):
    return (
        f"battleship(board_width={width},board_height={height},ship_sizes=[{sizes}],"
        f"ship_values=[{values}],num_shots={shots},allow_repeated_shots={repeated},"
        f"loss_multiplier={multiplier})"
    )


COUNTERPARTS = {
    "kuhn_poker": "kuhn_poker",
    "kuhn_poker(players=3)": "kuhn_poker(players=3)",
    "kuhn_poker(players=4)": "kuhn_poker(players=4)",
    "leduc_poker": "leduc_poker",
    "liars_dice(sides=4)": "liars_dice(dice_sides=4)",
    "liars_dice(dice=2, sides=2)": "liars_dice(numdice=2,dice_sides=2)",
    "goofspiel(cards=2)": "goofspiel(num_cards=2,imp_info=True,points_order=descending)",
    "goofspiel": "goofspiel(num_cards=4,imp_info=True,points_order=descending)",
    "goofspiel(cards=5)": "goofspiel(num_cards=5,imp_info=True,points_order=descending)",
    "goofspiel(3, prizes=ascending)": "goofspiel(num_cards=3,imp_info=True,points_order=ascending)",
    "goofspiel(prizes=random)": "goofspiel(num_cards=4,imp_info=True)",
    "sheriff(2, 1, item_value=5)": "sheriff(max_items=2,max_bribe=1,item_value=5.0)",
    "battleship(3, 1, [1], 2, loss_multiplier=2)": battleship(3, 1, "1", 2, multiplier=2.0),
    # Here some places for the first ship leave no room for the second.
    "battleship(2, 3, [1, 3], 1, values=[1, 2.5])": battleship(2, 3, "1;3", 1, values="1;2.5"),
    "battleship(3, 1, [1, 2], 3, repeated_shots=True)": battleship(3, 1, "1;2", 3, "1;1", True),
}
SHOTS = ("shoot a1", "shoot a2", "shoot b1")


@pytest.fixture
def pyspiel():
    return pytest.importorskip("pyspiel")


@pytest.mark.parametrize(("ours", "theirs"), COUNTERPARTS.items())
def test_the_tree_is_openspiels_node_for_node(ours, theirs, pyspiel):
    # Unlike a name, the game itself is not first tried in another process.
    game, reference = jg.load(ours), jg.load(pyspiel.load_game(theirs))
    for field in ("parent", "action", "player", "row"):
        np.testing.assert_array_equal(getattr(game.tree, field), getattr(reference.tree, field))
    np.testing.assert_array_equal(game.payoffs, reference.payoffs)
    np.testing.assert_allclose(game.chance, reference.chance)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("goofspiel(3, prizes=random)", "goofspiel(num_cards=3,imp_info=True)"),
        ("sheriff(2, 1, 2)", "sheriff(max_items=2,max_bribe=1,num_rounds=2)"),
        ("battleship(2, 2, [2], 2)", battleship(2, 2, "2", 2)),
    ],
)
def test_a_policy_keeps_its_values_in_openspiel_and_comes_back(ours, theirs, pyspiel):
    from open_spiel.python.algorithms.expected_game_score import policy_value

    game, spiel_game = jg.load(ours), pyspiel.load_game(theirs)
    weights = [np.random.default_rng(0).random(own.shape, np.float32) * own for own in game.legal]
    policy = tuple(rows / rows.sum(1, keepdims=True) for rows in weights)
    tabular = jg.policy_to_openspiel(game, policy, openspiel_game=spiel_game)
    reach = game.tree.terminal_reach({CHANCE: np.asarray(game.chance), **dict(enumerate(policy))})
    is_joint = spiel_game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS
    values = policy_value(spiel_game.new_initial_state(), tabular if is_joint else [tabular] * 2)
    np.testing.assert_allclose(np.asarray(game.payoffs) @ reach, values, atol=1e-6)
    for rows, given in zip(jg.policy_from_openspiel(game, tabular), policy, strict=True):
        np.testing.assert_allclose(rows, given, atol=1e-6)


@pytest.mark.parametrize("spec", ["leduc_poker(players=3)", "liars_dice"])
def test_large_games_agree_with_openspiel_along_random_lines(spec, pyspiel):
    game, spiel_game = jg.load(spec), pyspiel.load_game(spec)
    tree, payoffs = game.tree, np.asarray(game.payoffs)
    widths, rows = np.bincount(tree.parent[1:]), {}
    for terminal in np.random.default_rng(0).choice(tree.terminals, 1000):
        line, state = [terminal], spiel_game.new_initial_state()
        while line[-1]:
            line.append(tree.parent[line[-1]])
        for node in line[-2::-1]:
            above, player = tree.parent[node], state.current_player()
            assert (tree.player[above], widths[above]) == (player, len(state.legal_actions()))
            if player >= 0:
                key = player, state.information_state_string()
                assert rows.setdefault(key, tree.row[above]) == tree.row[above]
            state.apply_action(state.legal_actions()[tree.action[node]])
        assert state.is_terminal()
        assert state.returns() == payoffs[:, tree.row[terminal]].tolist()
    assert len({(player, row) for (player, _), row in rows.items()}) == len(rows)


@pytest.mark.parametrize(
    "spec", ["kuhn_poker(players=3)", "leduc_poker", "liars_dice(sides=4)", "goofspiel"]
)
def test_values_and_nash_conv_are_openspiels(spec, pyspiel, x64):
    from open_spiel.python.policy import python_policy_to_pyspiel_policy

    game, spiel_game = jg.load(spec), pyspiel.load_game_as_turn_based(COUNTERPARTS[spec])
    source = np.random.default_rng(0)
    ours = jax.jit(lambda *given: (*jg.expected_values(*given), jg.nash_conv(*given)))
    for weights in (game.legal, [source.random(legal.shape) * legal for legal in game.legal]):
        policy = tuple(rows / rows.sum(1, keepdims=True) for rows in weights)
        tabular = jg.policy_to_openspiel(game, policy, openspiel_game=spiel_game)
        theirs = pyspiel.TabularPolicy(
            {
                key: [(a, p) for a, p in row if p > 0]
                for key, row in python_policy_to_pyspiel_policy(tabular).policy_table().items()
            }
        )
        values = pyspiel.expected_returns(spiel_game.new_initial_state(), theirs, -1, True)
        expected = *values, pyspiel.nash_conv(spiel_game, theirs)
        np.testing.assert_allclose(ours(game, policy), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("matching_pennies", "matrix_mp"), ("rock_paper_scissors", "matrix_rps")]
)
def test_matrix_games_are_openspiels(ours, theirs, pyspiel):
    matrix = pyspiel.load_matrix_game(theirs)
    expected = [matrix.row_utilities(), matrix.col_utilities()]
    np.testing.assert_array_equal(jg.load(ours).payoffs, expected)


@pytest.mark.parametrize(
    ("spec", "equilibrium", "value"),
    [
        ("biased_rps", [1 / 6, 2 / 3, 1 / 6], 0),
        ("shapley", [1 / 3, 1 / 3, 1 / 3], 1 / 3),
        ("prisoners_dilemma", [0, 1], -3),
    ],
)
def test_matrix_games_have_their_known_equilibria(spec, equilibrium, value):
    row, column = np.asarray(jg.load(spec).payoffs)
    for earned in (row @ equilibrium, equilibrium @ column):
        np.testing.assert_allclose([earned @ equilibrium, earned.max()], value, atol=1e-6)


def test_the_dominated_bet_loses_half_a_chip_against_undominated_play():
    game = jg.load("dominated_bet")
    first = {"Q": {"bet": 1}, "Q check bet": {"call": 1}}
    second = {"J check": {"check": 1}, "J bet": {"fold": 1}}
    second |= {"K check": {"bet": 1}, "K bet": {"call": 1}}
    assert (game.infosets(0), game.infosets(1)) == (tuple(first), tuple(second))
    assert jg.expected_values(game, jg.policy_from_table(game, [first, second]))[0] == -0.5


@pytest.mark.parametrize(
    ("spec", "infosets", "nodes", "player", "name", "actions"),
    [
        ("kuhn_poker", 12, 58, 0, "Q check bet", ("fold", "call")),
        ("leduc_poker", 936, 9457, 1, "Ks bet call Qh check", ("check", "bet")),
        ("leduc_poker", 936, 9457, 1, "Jh bet", ("fold", "call", "raise")),
        ("liars_dice", 24576, 294883, 0, "3 1x2 2x4", ("2x5", "2x6", "liar")),
        ("liars_dice(2, 2)", 768, 8191, 1, "1,2 4x1", ("4x2", "liar")),
        ("goofspiel", 162, 1077, 1, "4 won, 1 lost, prize 2", ("2", "3")),
        ("goofspiel(prizes=random)", 3608, 26773, 0, "prize 3, 4 won, prize 1", ("1", "2", "3")),
        ("sheriff", 4681, 28085, 1, "bribe 2, pass, bribe 0", ("pass", "inspect")),
        ("battleship", 3286, 10069, 0, "across a1, hit b2, fired on a1", SHOTS),
        ("battleship(2, 2, [1, 2], 2)", 1586, 13685, 1, "across a1", ("across b1", "down a2")),
        ("battleship(repeated_shots=True)", 10198, 58709, 0, "down a2", (*SHOTS, "shoot b2")),
    ],
)
def test_sizes_and_names_are_as_documented(spec, infosets, nodes, player, name, actions):
    game = jg.load(spec, max_nodes=nodes)
    assert (sum(map(len, game.legal)), len(game.tree.parent)) == (infosets, nodes)
    assert game.actions(player)[game.infosets(player).index(name)] == actions
    with pytest.raises(jg.GameError, match=f"more than {nodes - 1:,} nodes; raise max_nodes"):
        jg.load(spec, max_nodes=nodes - 1)


def test_leduc_with_three_suits_splits_the_pot_between_equal_pairs():
    game = jg.load("leduc_poker(ranks=2, suits=3)")
    paths = map(game.tree.path, game.tree.terminals)
    payoffs = dict(zip(paths, game.payoffs[0].tolist(), strict=True))
    line = "root > {} > {} > bet > call > {} > bet > raise > call".format
    assert payoffs[line("Qs", "Qh", "Qd")] == 0
    assert payoffs[line("Qs", "Kh", "Qd")] == 1 + 2 + 8
    assert payoffs[line("Qs", "Kh", "Kd")] == -11


@pytest.mark.parametrize(("ranks", "suits"), [(1, 3), (13, 4), (14, 1), (30, 2), (12, 12)])
def test_every_card_has_its_own_name(ranks, suits):
    assert len(set(card_names(ranks, suits))) == ranks * suits


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("kuhn_poker(players=1)", "players must be an integer of at least 2, not 1"),
        ("kuhn_poker(players=2.5)", "players must be an integer"),
        ("liars_dice(dice=True)", "dice must be an integer"),
        ("goofspiel(cards='four')", "cards must be an integer"),
        ("leduc_poker(ranks=1)", "need 3 cards"),
        ("leduc_poker(form=tre)", "did you mean 'tree'"),
        ("leduc_poker(players=3, form=factored)", "for 2 players"),
        ("kuhn_poker(players=1000000000)", "more than 20,000,000 nodes"),
        ("leduc_poker(players=9, ranks=2, suits=5)", "more than 20,000,000 nodes"),
        ("leduc_poker(ranks=1000000000, form=tree)", "more than 20,000,000 nodes"),
        ("liars_dice(dice=1000000000, sides=1000000000)", "more than 20,000,000 nodes"),
        ("liars_dice(dice=2)", "more than 20,000,000 nodes"),
        ("goofspiel(cards=1000000000)", "more than 20,000,000 nodes"),
        ("goofspiel(prizes=randon)", "did you mean 'random'"),
        ("kuhn_poker(bet=inf)", "kuhn_poker: the parameter 'bet' must start as one finite number"),
        ("sheriff(rounds=1000000000)", "more than 20,000,000 nodes"),
        ("sheriff(max_bribe=101)", "max_bribe must be at most 100"),
        ("battleship(ships=2)", "ships must list their lengths"),
        ("battleship(values=[1, 2])", r"values must list one for each of \[2\]"),
        ("battleship(ships=[3])", "do not fit on 2 x 2"),
        ("battleship(5, 3, [4, 4, 4, 2, 2])", "do not fit on 5 x 3"),
        ("battleship(10, 10, [2], 100)", "more than 20,000,000 nodes"),
        ("battleship(10, 10, [2, 3, 3, 4, 5])", "first 3 ships .* past the limit of 100,000"),
        ("random_tree(depth=1000000000)", "more than 20,000,000 nodes"),
    ],
)
def test_bad_and_huge_arguments_are_refused(spec, message):
    with pytest.raises(jg.GameError, match=message):
        jg.load(spec)
