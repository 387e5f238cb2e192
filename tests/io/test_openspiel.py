import sys

import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.io.openspiel.walk import information_state, observations, preorder
from tests.io.figures import values_and_nash_conv

pyspiel = pytest.importorskip("pyspiel")
from open_spiel.python import policy as policies  # noqa: E402
from open_spiel.python.algorithms import (  # noqa: E402
    best_response,
    expected_game_score,
    exploitability,
)


def noisy_policy(spiel_game):
    return policies.TabularPolicy(spiel_game).copy_with_noise(1, 1, np.random.RandomState(0))


@pytest.mark.parametrize(
    "spec",
    [
        "kuhn_poker(players=3)",
        "tiny_hanabi",
        "sheriff(num_rounds=1)",
        "python_kuhn_poker",
        "goofspiel(num_cards=3,imp_info=True)",
        "matching_pennies_3p",
        "oshi_zumo(coins=3,size=1,horizon=3)",
    ],
)
def test_policies_round_trip_and_have_openspiels_values(spec, x64):
    game, spiel_game = jg.load("openspiel:" + spec), pyspiel.load_game(spec)
    in_turns = spiel_game
    if spiel_game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS:
        in_turns = pyspiel.convert_to_turn_based(spiel_game)
    theirs = noisy_policy(in_turns)
    policy = jg.policy_from_openspiel(game, theirs)
    root, players = in_turns.new_initial_state(), game.num_players
    values = expected_game_score.policy_value(root, [theirs] * players)
    ours, nash_conv = values_and_nash_conv(game, policy)
    np.testing.assert_allclose(ours, values, atol=1e-12)
    np.testing.assert_allclose(nash_conv, exploitability.nash_conv(in_turns, theirs), atol=1e-12)
    back = jg.policy_to_openspiel(game, policy, openspiel_game=in_turns)
    assert back.state_lookup == theirs.state_lookup
    np.testing.assert_allclose(back.action_probability_array, theirs.action_probability_array)


def test_a_simultaneous_game_needs_no_conversion():
    game = jg.load("openspiel:goofspiel(num_cards=3, imp_info=True)")
    theirs = noisy_policy(pyspiel.load_game("goofspiel(num_cards=3,imp_info=True)"))
    policy = jg.policy_from_openspiel(game, theirs)
    values = expected_game_score.policy_value(theirs.game.new_initial_state(), theirs)
    np.testing.assert_allclose(values_and_nash_conv(game, policy)[0], values, atol=1e-6)
    back = jg.policy_to_openspiel(game, policy)
    for key in theirs.state_lookup:
        np.testing.assert_allclose(back.policy_for_key(key), theirs.policy_for_key(key), atol=1e-6)


def test_rows_columns_and_features_are_openspiels():
    game = jg.load("openspiel:leduc_poker")
    tabular = policies.TabularPolicy(pyspiel.load_game("leduc_poker"))
    assert game.name == "openspiel:leduc_poker"
    for player, features in enumerate(game.tree.features()):
        assert sorted(game.infosets(player)) == sorted(tabular.states_per_player[player])
        rows = [tabular.state_lookup[name] for name in game.infosets(player)]
        np.testing.assert_array_equal(features, tabular.state_in[rows])
        labels = np.array(["Fold", "Call", "Raise"])
        assert game.actions(player) == tuple(
            tuple(labels[mask > 0]) for mask in tabular.legal_actions_mask[rows]
        )


def test_a_policy_from_cpp_converts_to_a_built_in_game():
    spiel_game, game = pyspiel.load_game("kuhn_poker"), jg.load("kuhn_poker")
    solver = pyspiel.CFRSolver(spiel_game)
    for _ in range(10):
        solver.evaluate_and_update_policy()
    policy = jg.policy_from_openspiel(game, solver.average_policy(), openspiel_game="kuhn_poker")
    expected = pyspiel.nash_conv(spiel_game, solver.average_policy())
    np.testing.assert_allclose(values_and_nash_conv(game, policy)[1], expected, atol=1e-6)


def test_a_policy_from_cpp_converts_in_a_simultaneous_game():
    spec = "goofspiel(num_cards=3,imp_info=True)"
    game, spiel_game = jg.load("openspiel:" + spec), pyspiel.load_game(spec)
    in_turns = pyspiel.convert_to_turn_based(spiel_game)
    solver = pyspiel.CFRSolver(in_turns)
    for _ in range(3):
        solver.evaluate_and_update_policy()
    policy = jg.policy_from_openspiel(game, solver.average_policy())
    expected = pyspiel.nash_conv(in_turns, solver.average_policy())
    np.testing.assert_allclose(values_and_nash_conv(game, policy)[1], expected, atol=1e-6)
    by_own_names = pyspiel.TabularPolicy(jg.policy_to_openspiel(game, policy).to_dict())
    for theirs in (solver.tabular_average_policy(), by_own_names):
        np.testing.assert_allclose(jg.policy_from_openspiel(game, theirs), policy, atol=1e-6)
    uniform = jg.policy_from_openspiel(game, pyspiel.UniformPolicy())
    np.testing.assert_allclose(uniform, jg.uniform_policy(game))


def test_one_players_policy_converts():
    game, spiel_game = jg.load("openspiel:kuhn_poker"), pyspiel.load_game("kuhn_poker")
    uniform = policies.TabularPolicy(spiel_game)
    in_python = best_response.BestResponsePolicy(spiel_game, 1, uniform)
    in_cpp = pyspiel.TabularBestResponse(spiel_game, 1, uniform.to_dict())
    best = in_python.value(spiel_game.new_initial_state())
    for theirs, value in (
        (in_python, best),
        (in_cpp.get_best_response_policy(), best),
        (policies.TabularPolicy(spiel_game, players=[1]), -1 / 8),
    ):
        with pytest.raises(jg.GameError, match="nothing for player 0: pass a list"):
            jg.policy_from_openspiel(game, theirs)
        policy = jg.policy_from_openspiel(game, [None, theirs])
        assert values_and_nash_conv(game, policy)[0][1] == pytest.approx(value)
    for theirs, message in (
        (pyspiel.TabularPolicy({"0": [(0, 1.0)]}), "nothing for information set '0pb' of player 0"),
        (pyspiel.TabularPolicy({}), "knows no information state"),
        ([uniform], "or a list of 2"),
    ):
        with pytest.raises(jg.GameError, match=message):
            jg.policy_from_openspiel(game, theirs)


def test_a_parameter_that_is_text_may_look_like_a_number():
    texts = {"firstPlayer": "1", "numBoardCards": "0", "raiseSize": "1", "maxRaises": "1"}
    sizes = {"numRounds": 1, "numRanks": 2, "numSuits": 2, "betting": "limit", "blind": "1 1"}
    spiel_game = pyspiel.load_game("universal_poker", texts | sizes)
    for _ in range(2):  # Once its parameters were asked for, its string also lists the defaults.
        game = jg.load(spiel_game)
        theirs = jg.policy_to_openspiel(game, jg.uniform_policy(game))
        assert theirs.game.get_parameters() == spiel_game.get_parameters()
    policy = jg.policy_from_openspiel(game, pyspiel.UniformPolicy())
    np.testing.assert_allclose(policy, jg.uniform_policy(game))


@pytest.mark.parametrize(
    "function",
    [
        *(solvers.solve, solvers.run, solvers.linear_program, solvers.remove_dominated),
        *(jg.uniform_policy, jg.sequence_form, jg.environment, jg.check_game, jg.plot_tree),
        lambda game: jg.nash_conv(game, ()),
        lambda game: jg.policy_from_openspiel(game, pyspiel.UniformPolicy()),
        lambda game: jg.stack([game]),
    ],
)
def test_a_game_object_in_place_of_ours_points_to_load(function):
    with pytest.raises(jg.GameError, match=r"an OpenSpiel game; convert it with jaxgames\.load"):
        function(pyspiel.load_game("kuhn_poker"))


def test_a_game_object_loads():
    game = jg.load(pyspiel.load_game("kuhn_poker(players=3)"))
    assert game.fingerprint == jg.load(game.name).fingerprint
    matrix = jg.load(pyspiel.create_matrix_game([[1, 2]], [[3, 4]]))
    assert (matrix.name, matrix.payoffs.tolist()) == ("", [[1, 2], [3, 4]])


def test_a_public_game_without_information_states_is_named_by_history():
    game = jg.load("openspiel:catch(rows=3,columns=3)")
    assert game.infosets(0)[:2] == ("0", "0, 0")
    (value,), gain = values_and_nash_conv(game)
    assert value + gain == pytest.approx(1)


def test_a_public_game_whose_information_states_forget_is_named_by_history(x64):
    spec = "goofspiel(num_cards=4,points_order=descending)"
    game, in_turns = jg.load("openspiel:" + spec), pyspiel.load_game_as_turn_based(spec)
    assert len(game.infosets(0)) == 1 + 4**2 + 4**2 * 3**2
    nash_conv = pyspiel.nash_conv(in_turns, pyspiel.UniformRandomPolicy(in_turns))
    assert values_and_nash_conv(game)[1] == pytest.approx(nash_conv, abs=1e-12)

    policy = jg.policy_from_openspiel(game, policies.UniformRandomPolicy(pyspiel.load_game(spec)))
    np.testing.assert_allclose(policy, jg.uniform_policy(game))
    with pytest.raises(jg.GameError, match="a TabularPolicy has one row for"):
        jg.policy_to_openspiel(game, policy)


@pytest.mark.parametrize("spec", ["kuhn_poker(players=3)", "leduc_poker"])
def test_remembered_observations_give_openspiels_information_states(spec):
    decisions = (node for node in preorder(pyspiel.load_game(spec)) if node.player >= 0)
    pairs = {(observations(node), information_state(node)) for node in decisions}
    ours, theirs = map(set, zip(*pairs, strict=True))
    assert len(ours) == len(theirs) == len(pairs)


def test_a_hidden_game_with_observations_only_loads():
    spec = "hanabi(colors=1,ranks=2,hand_size=1,max_information_tokens=1,max_life_tokens=1)"
    game = jg.load("openspiel:" + spec)
    assert sum(map(len, game.legal)) < (game.tree.player >= 0).sum()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("chess", "more than 20,000,000 nodes"),
        ("backgammon", "more than 20,000,000 nodes"),
        ("hanabi", "more than 20,000,000 nodes"),
        ("python_iterated_prisoners_dilemma", "more than 20,000,000 nodes"),
        ("universal_poker(numPlayers=3)", "OpenSpiel crashes on .* need 3"),
        ("misere(game=kuhn)", "OpenSpiel cannot load"),
        ("misere(game=kuhn_poker(player=3))", "did you mean 'players'"),
        ("negotiation", "samples its chance moves"),
        ("mfg_garnet", "mean-field"),
        ("liars_dice_ir(dice_sides=3)", "recall"),
        ("kuhn", "did you mean 'kuhn_poker'"),
        ("kuhn_poker(player=3)", "did you mean 'players'"),
        ("kuhn_poker(3)", "give 3 as parameter=value"),
        ("kuhn_poker(players=1)", "OpenSpiel cannot load"),
        ("kuhn_poker(players=3", "OpenSpiel cannot load"),
    ],
)
def test_a_game_that_cannot_be_enumerated_is_refused(spec, message):
    with pytest.raises(jg.GameError, match=message):
        jg.load("openspiel:" + spec)


def test_the_node_limit_is_exact():
    assert len(jg.load("openspiel:kuhn_poker", max_nodes=58).tree.parent) == 58
    with pytest.raises(jg.GameError, match="more than 57 nodes"):
        jg.load("openspiel:kuhn_poker", max_nodes=57)


def test_a_policy_for_another_game_is_refused():
    game = jg.load("kuhn_poker")
    policy = jg.uniform_policy(game)
    with pytest.raises(jg.GameError, match="pass openspiel_game"):
        jg.policy_to_openspiel(game, policy)
    for other in ("kuhn_poker(players=3)", "chess"):
        with pytest.raises(jg.GameError, match="does not have this game's infosets"):
            jg.policy_to_openspiel(game, policy, openspiel_game=other)
    with pytest.raises(jg.GameError, match="must have the shape"):
        jg.policy_to_openspiel(game, (policy[0], policy[1][:3]), openspiel_game="kuhn_poker")


def test_a_game_that_only_has_the_same_shape_must_be_named_as_the_counterpart():
    game = jg.zero_sum(np.eye(3), actions=[["scissors", "paper", "rock"]] * 2)
    theirs = policies.TabularPolicy(pyspiel.load_game("matrix_rps"))
    with pytest.raises(jg.GameError, match="no known counterpart"):
        jg.policy_from_openspiel(game, theirs)


def test_a_policy_for_other_prizes_is_refused():
    game, spec = (
        jg.load("goofspiel(cards=3)"),
        "goofspiel(num_cards=3,imp_info=True,points_order={})",
    )
    same, other = (
        policies.TabularPolicy(pyspiel.load_game_as_turn_based(spec.format(order)))
        for order in ("descending", "ascending")
    )
    np.testing.assert_allclose(jg.policy_from_openspiel(game, same)[0], jg.uniform_policy(game)[0])
    with pytest.raises(jg.GameError, match=r"the policy is for .*ascending"):
        jg.policy_from_openspiel(game, other)


def test_locks_go_with_a_policy():
    game = jg.load("kuhn_poker")
    locked = jg.lock(game, {0: {"J": "bet"}})
    theirs = jg.policy_to_openspiel(locked, jg.uniform_policy(game), openspiel_game="kuhn_poker")
    assert theirs.policy_for_key("0").tolist() == [0, 1]


def test_without_openspiel_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(jg.GameError, match="install open_spiel"):
        jg.load("openspiel:kuhn_poker")
