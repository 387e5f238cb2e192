import dataclasses
import math
import sys
import types
from collections.abc import Callable

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import sweeps
from jaxgames.rules import walk
from jaxgames.rules.builder import TreeBuilder
from jaxgames.rules.tree import CHANCE, TERMINAL


@dataclasses.dataclass
class Rules:
    """Rules whose states are their own nodes, unless ``expand`` is given."""

    start: object
    num_players: int = 2
    expand: Callable = lambda node: node

    def root(self):
        return self.start


def win(amount):
    return jg.Terminal([amount, -amount])


def guess(infoset, heads, tails, player=1):
    return jg.Decision(player, infoset, {"H": heads, "T": tails})


PENNIES = guess("first", guess("blind", win(2), win(-1)), guess("blind", win(-1), win(1)), 0)


@pytest.mark.parametrize("pot", [[0], {0: 0}, np.zeros(1)])
def test_a_state_that_is_changed_in_place_is_refused(pot):
    def expand(state):
        move, pot = state
        if move is None:
            return jg.Decision(0, "x", {"raise": (1, pot), "check": (0, pot)})
        pot[0] += move
        return win(pot[0])

    with pytest.raises(jg.GameError, match=r"changed its state in place.* at root > raise"):
        jg.compile_game(Rules((None, pot), expand=expand))


def test_simultaneous_moves_are_decisions_that_do_not_see_each_other():
    game = jg.compile_game(Rules(PENNIES))
    assert (game.infosets(1), game.actions(1)) == (("blind",), (("H", "T"),))
    np.testing.assert_array_equal(game.payoffs, [[2, -1, -1, 1], [-2, 1, 1, -1]])
    equilibrium = (np.array([[0.4, 0.6]]),) * 2
    assert jg.nash_conv(game, equilibrium) < 1e-6
    np.testing.assert_allclose(jg.expected_values(game, equilibrium), [0.2, -0.2], rtol=1e-6)


def test_actions_go_by_label_whatever_their_order():
    swapped = jg.Decision(1, "blind", {"T": win(1), "H": win(-1)})
    game = jg.compile_game(Rules(guess("first", guess("blind", win(2), win(-1)), swapped, 0)))
    np.testing.assert_array_equal(game.payoffs[0], [2, -1, -1, 1])


def test_an_infoset_spans_depths_and_a_player_never_moves():
    late = jg.Chance({"wait": (1.0, guess("blind", win(0), win(4), 0))})
    early = guess("blind", win(1), win(0), 0)
    game = jg.compile_game(Rules(jg.Chance({"early": (0.75, early), "late": (0.25, late)})))
    result = solvers.solve(game, solvers.CFRPlus(), 200)
    assert result.policy[1].shape == (0, 1)
    np.testing.assert_allclose(result.values, [1, -1], atol=1e-3)


def test_a_game_without_decisions():
    game = jg.compile_game(Rules(jg.Chance({"a": (0.25, win(4)), "b": (0.75, win(0))})))
    result = solvers.solve(game, solvers.CFR(), 1)
    assert (result.values.tolist(), result.nash_conv) == ([1, -1], 0)


def test_a_tree_2000_moves_deep(x64):
    stops = np.random.default_rng(0).uniform(-1, 1, 2001)

    def expand(state):
        depth, stopped = state
        if stopped or depth == 2000:
            return win(stops[depth])
        return jg.Decision(depth % 2, depth, {"stop": (depth, True), "go": (depth + 1, False)})

    game = jg.compile_game(Rules((0, False), expand=expand))
    policy = (np.tile([0.001, 0.999], (1000, 1)),) * 2
    value = best = stops[2000]
    for depth in reversed(range(2000)):
        value = 0.001 * stops[depth] + 0.999 * value
        best = 0.001 * stops[depth] + 0.999 * best if depth % 2 else max(stops[depth], best)
    np.testing.assert_allclose(jg.expected_values(game, policy)[0], value, rtol=1e-10)
    np.testing.assert_allclose(jg.best_response(game, policy, 0).value, best, rtol=1e-10)
    assert solvers.solve(game, solvers.CFRPlus(), 300).nash_conv < 0.01


def test_games_of_one_structure_share_their_compiled_code():
    traces = []
    first_payoff = jax.jit(lambda game: traces.append(game) or game.payoffs[0, 0])
    game = jg.compile_game(Rules(PENNIES))
    again = jg.compile_game(Rules(PENNIES)).with_payoffs(3 * game.payoffs)
    assert (first_payoff(game), first_payoff(again), len(traces)) == (2, 6, 1)


FORGETFUL = guess("first", guess("again", win(1), win(0), 0), guess("again", win(0), win(1), 0), 0)
UNEQUAL = guess("first", guess("blind", win(1), win(0)), jg.Decision(1, "blind", {"H": win(0)}), 0)


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (FORGETFUL, r"imperfect recall: player 0 .* 'again' by \[.*H.*\] and by \[.*T.*\]"),
        (guess("x", guess("x", win(1), win(0)), win(0)), "imperfect recall"),
        (UNEQUAL, r"'blind' of player 1 has unequal actions.* at .*T"),
        (
            guess("x", win(0), jg.Chance({1: (0.5, win(0)), 2: (0.4, win(0))})),
            "sum to 0.9.* at .*T",
        ),
        (jg.Chance({1: (1.5, win(0)), 2: (-0.5, win(0))}), r"not all in \[0, 1\]"),
        (jg.Chance({1: win(0)}), r"\(probability, state\)"),
        (guess("x", win(math.nan), win(0)), "not finite, at .*H"),
        (guess("x", win(0), win(1e300)), "finite in float32, but player 0's at .*T"),
        (guess("x", jg.Terminal([1]), win(0)), "1 payoffs are given for 2 players"),
        (guess("x", win(0), win(0), player=2), "player 2 is not one of 0 to 1"),
        (guess("x", win(0), win(0), player=1.0), "player 1.0 is not one of 0 to 1"),
        (jg.Decision(0, "x", {}), "no actions"),
        (jg.Decision(0, ["x"], {"a": win(0)}), "not hashable"),
        (guess("x", None, win(0)), "expand returned None"),
        (guess("x", win(0), jg.Terminal("12")), "must be a sequence of numbers, not '12', at .*T"),
        (guess("x", jg.Terminal([None, 0]), win(0)), "must be a sequence of numbers, .* at .*H"),
        (guess(1, guess("1", win(0), win(0)), win(0)), "1 and '1' differ but have one name"),
        (jg.Decision(0, "x", {1: win(0), "1": win(0)}), "repeats a label"),
        (jg.Decision(0, "x", [win(0)]), "needs a mapping"),
    ],
)
def test_malformed_rules_are_refused_by_place(root, message):
    with pytest.raises(jg.GameError, match=message):
        jg.compile_game(Rules(root))


@pytest.mark.parametrize(
    ("width", "limits", "message"),
    [(1, {}, "raise max_depth"), (1000, {"max_nodes": 10**5}, "raise max_nodes")],
)
def test_rules_that_never_end_are_refused(width, limits, message):
    endless = Rules(0, expand=lambda n: jg.Decision(0, n, dict.fromkeys(range(width), n + 1)))
    with pytest.raises(jg.GameError, match=message):
        jg.compile_game(endless, **limits)


def test_the_limits_are_exact():
    jg.compile_game(Rules(PENNIES), max_nodes=7, max_depth=2)
    with pytest.raises(jg.GameError, match="more than 6 nodes"):
        jg.compile_game(Rules(PENNIES), max_nodes=6)
    with pytest.raises(jg.GameError, match=r"more than 1 moves; .* at root > H$"):
        jg.compile_game(Rules(PENNIES), max_depth=1)


def replayed(game, spoilt=None, mapping=dict, payoffs=tuple):
    """Rules that read a compiled game node by node. The terminal ``spoilt`` pays NaN."""
    tree, table, chance = game.tree, np.asarray(game.payoffs), np.asarray(game.chance)

    def expand(node):
        player, row = tree.player[node], tree.row[node]
        children = np.flatnonzero(tree.parent == node)
        if player == TERMINAL:
            return jg.Terminal(payoffs(table[:, row] * (np.nan if node == spoilt else 1)))
        if player == CHANCE:
            pairs = zip(chance[row], children, strict=False)
            return jg.Chance(mapping(dict(zip(tree.outcomes[row], pairs, strict=True))))
        moves = dict(zip(tree.actions[player][row], children, strict=True))
        return jg.Decision(player, tree.infosets[player][row], mapping(moves))

    return Rules(0, game.num_players, expand)


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [
        ("leduc_poker", {}),
        ("kuhn_poker(3)", {"mapping": types.MappingProxyType, "payoffs": np.array}),
        ("goofspiel(3, prizes=random)", {"payoffs": iter}),
    ],
)
def test_walking_gives_the_tree_and_the_paths_of_a_game_built_by_levels(spec, kinds):
    game = jg.load(spec)
    again = jg.compile_game(replayed(game, **kinds))
    assert again.fingerprint == game.fingerprint
    np.testing.assert_array_equal(again.tree.action, game.tree.action)
    np.testing.assert_array_equal(again.payoffs, game.payoffs)
    np.testing.assert_allclose(again.chance, game.chance, rtol=1e-6)
    for node in np.random.default_rng(0).choice(game.tree.terminals, 3):
        with pytest.raises(jg.GameError, match=f"not finite, at {game.tree.path(node)}$"):
            jg.compile_game(replayed(game, node, **kinds))


def test_only_a_long_walk_shows_its_progress(capsys, monkeypatch):
    jg.compile_game(Rules(PENNIES))
    monkeypatch.setattr(walk, "_QUIET_SECONDS", 0)
    jg.compile_game(Rules(PENNIES), progress=False)
    assert capsys.readouterr().err == ""
    jg.compile_game(Rules(PENNIES))
    assert "compiling Rules: 7.00 nodes" in capsys.readouterr().err


def test_one_wide_infoset_among_many_puts_no_dense_table_into_the_program():
    wide, narrow = 200, 400
    moves = {k: (1 / narrow, guess(k, win(k), win(0), player=0)) for k in range(narrow)}
    root = jg.Decision(0, "wide", {k: jg.Chance(moves) if k == 0 else win(1) for k in range(wide)})
    game = jg.compile_game(Rules(root))
    weights = np.random.default_rng(0).random((1 + narrow, wide), np.float32) * game.legal[0]

    def there_and_back(dense):
        vector = sweeps.from_dense(game, 0, dense)
        return sweeps.to_sequences(game, 0, vector), sweeps.to_dense(game, 0, vector)

    sequences, dense = jax.jit(there_and_back)(weights)
    np.testing.assert_array_equal(sequences, [1, *weights[game.legal[0]]])
    np.testing.assert_array_equal(dense, weights)
    assert len(jax.jit(there_and_back).lower(weights).as_text()) < weights.size


def test_a_policy_table_past_the_limit_is_refused():
    builder = TreeBuilder(1)
    builder.decision(0, "wide", tuple(map(str, range(23_000))))
    for row in range(23_000):
        builder.decision(0, str(row), ("only",))
        builder.terminal([0])
    with pytest.raises(jg.GameError, match=r"23,001 rows .* limit of 500,000,000"):
        builder.finish()


@pytest.mark.parametrize("width", [2, 100])
def test_rules_that_never_end_are_refused_before_their_states_fill_the_memory(width):
    waiting = 0

    def expand(history):
        nonlocal waiting
        waiting += (width - 1) * sys.getsizeof(history)
        assert waiting < 600e6
        return jg.Decision(0, len(history), {k: history + b"%40d" % k for k in range(width)})

    with pytest.raises(jg.GameError, match=r"states take about \d+ MB; .* raise max_depth"):
        jg.compile_game(Rules(b"", expand=expand))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jg.compile_game(Rules(win(0), 10**9)), "players are past the limit of 1,000"),
        (lambda: jg.random_tree(players=10**9), "players are past the limit of 1,000"),
        (lambda: jg.random_tree(players=1000, depth=18), "more than 100,000,000 payoffs"),
        (lambda: jg.random_tree(max_actions=10**400), "more than 20,000,000 nodes"),
    ],
)
def test_a_game_past_a_limit_is_refused_before_it_is_built(make, message):
    with pytest.raises(jg.GameError, match=message):
        make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jg.normal_form(np.ones((3, 2, 2))), r"\[players, a1, ..., an\]"),
        (lambda: jg.zero_sum([[1, math.inf]]), r"the entry \(0, 1\) is inf"),
        (lambda: jg.zero_sum([[1, 2], [3]]), "rectangular"),
        (lambda: jg.load("kuhn_poker").with_payoffs(np.ones((2, 5))), r"shape \[2, 30\]"),
        (lambda: (g := jg.load("kuhn_poker")).with_chance(g.chance / 2), "row 0.* sum to 1"),
        (lambda: jg.stack([jg.load("kuhn_poker"), jg.load("shapley")]), "solve_many"),
    ],
)
def test_malformed_numbers_are_refused(make, message):
    with pytest.raises(jg.GameError, match=message):
        make()
