import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.forms.tree.game import compile_description
from jaxgames.rules.builder import TreeBuilder
from jaxgames.rules.tree import CHANCE, TERMINAL

pytestmark = pytest.mark.usefixtures("unoptimized")

LOCKS = {0: {"J": {"check": 0.75, "bet": 0.25}}, 1: {"Q bet": "call"}}


@pytest.fixture(scope="module")
def kuhn():
    return jg.load("kuhn_poker")


def random_policy(game, rng):
    weights = [rng.random(legal.shape) * legal for legal in game.legal]
    return tuple(w / w.sum(-1, keepdims=True) for w in weights)


def locks_at(game, policy, masks):
    table = jg.policy_table(game, policy)
    return [
        {name: row for (name, row), locked in zip(own.items(), mask, strict=True) if locked}
        for own, mask in zip(table, masks, strict=True)
    ]


def with_chance_nodes(game, locked):
    """The definition of a lock: the tree again, with a chance node for each locked decision."""
    tree, builder = game.tree, TreeBuilder(game.num_players)
    payoffs, chance = np.asarray(game.payoffs), np.asarray(game.chance)
    for player, row in zip(tree.player.tolist(), tree.row.tolist(), strict=True):
        if player == TERMINAL:
            builder.terminal(payoffs[:, row].tolist())
        elif player == CHANCE:
            builder.chance(tree.outcomes[row], chance[row, : len(tree.outcomes[row])].tolist())
        elif locked.locked[player][row]:
            labels = tree.actions[player][row]
            given = np.asarray(locked.probabilities[player])[row, : len(labels)]
            builder.chance(labels, given.tolist())
        else:
            builder.decision(player, tree.infosets[player][row], tree.actions[player][row])
    return compile_description(builder.finish())


def free_rows(locked, policy, plain):
    triples = zip(policy, locked.locked, plain.legal, strict=True)
    return [np.asarray(rows)[~mask, : legal.shape[1]] for rows, mask, legal in triples]


def gains_by_histories(game, policy):
    """What each player gains by a best response in a tree, in NumPy."""
    tables, gains = {CHANCE: np.asarray(game.chance), **dict(enumerate(policy))}, []
    for p, (own, paid) in enumerate(zip(game.treeplexes, np.asarray(game.payoffs), strict=True)):
        reach = game.tree.terminal_reach({q: rows for q, rows in tables.items() if q != p})
        best = np.bincount(game.terminal_sequences()[p], paid * reach, own.num_sequences)
        for row in reversed(range(len(own.names))):
            best[own.parent[row]] += best[own.first[row] :][: len(own.labels[row])].max()
        gains.append(best[0] - paid @ game.tree.terminal_reach(tables))
    return np.array(gains)


@pytest.mark.parametrize(("seed", "players", "depth"), [(0, 2, 6), (1, 3, 5)])
def test_a_lock_is_a_chance_node(x64, seed, players, depth):
    rng, game = np.random.default_rng(seed), jg.random_tree(seed, players, depth)
    masks = [rng.random(len(legal)) < 0.4 for legal in game.legal]
    locked = jg.lock(game, locks_at(game, random_policy(game, rng), masks))
    plain, policy = with_chance_nodes(game, locked), random_policy(game, rng)
    gains = gains_by_histories(plain, free_rows(locked, policy, plain))
    assert gains.min() > 1e-6
    np.testing.assert_allclose(jg.deviation_gains(locked, policy), gains, rtol=1e-12)


@pytest.mark.parametrize("name", ["CFRPlus", "MMD"])
def test_a_solver_takes_the_steps_that_it_takes_with_chance_nodes(x64, name):
    game, solver = jg.load("kuhn_poker"), getattr(solvers, name)()
    game = game.with_payoffs(np.random.default_rng(0).normal(size=game.payoffs.shape))
    locked = jg.lock(game, LOCKS)
    plain = with_chance_nodes(game, locked)
    result, expected = solvers.solve(locked, solver, 30), solvers.solve(plain, solver, 30)
    for rows, other in zip(free_rows(locked, result.policy, plain), expected.policy, strict=True):
        np.testing.assert_allclose(rows, other, atol=1e-10)
    table = jg.policy_table(game, result.policy)
    assert table[0]["J"] == LOCKS[0]["J"]
    assert table[1]["Q bet"] == {"fold": 0, "call": 1}


def test_the_linear_program_finds_the_best_use_of_a_flaw(x64):
    game = jg.load("kuhn_poker")
    locked = jg.lock(game, {1: {"Q bet": "call"}})
    result = solvers.linear_program(locked)
    reference = solvers.linear_program(with_chance_nodes(game, locked))
    np.testing.assert_allclose(result.values, reference.values, atol=1e-9)
    np.testing.assert_allclose(jg.expected_values(game, result.policy), result.values, atol=1e-9)
    assert result.values[0] > -1 / 18 + 1e-3
    assert result.nash_conv < 1e-9 < 1e-3 < jg.nash_conv(game, result.policy)


def test_against_a_locked_player_the_solution_is_a_best_response(kuhn):
    locked = jg.lock(kuhn, {1: "uniform"})
    result = solvers.solve(locked, iterations=300)
    assert result.values[0] == pytest.approx(0.5, abs=1e-4)  # OpenSpiel's best response.
    np.testing.assert_array_equal(result.policy[1], 0.5)


def test_a_normal_form_and_a_batch_of_locks():
    game = jg.zero_sum([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])

    def gains(rock):
        locked = jg.lock(game, {1: {"root": [rock, (1 - rock) / 2, (1 - rock) / 2]}})
        found = jg.deviation_gains(locked, jg.uniform_policy(game))
        return found[0], found

    expected = [[0.5, 0], [0, 0], [1, 0]]
    slopes, found = jax.jit(jax.vmap(jax.grad(gains, has_aux=True)))(np.array([0, 1 / 3, 1, 0.8]))
    np.testing.assert_allclose(found[:3], expected, atol=1e-6)
    assert slopes[3] == pytest.approx(1.5)


def test_a_batch_is_solved_like_its_games(x64):
    kuhn = jg.load("kuhn_poker")
    payoffs = np.random.default_rng(0).normal(size=(3, *kuhn.payoffs.shape))
    games, solver = jg.lock(kuhn.with_payoffs(payoffs), LOCKS), solvers.CFRPlus()
    alone = solvers.solve(jg.lock(kuhn, LOCKS).with_payoffs(payoffs[2]), solver, 10)
    together = solvers.solve(games, solver, 10)
    for rows, other in zip(together.policy, alone.policy, strict=True):
        np.testing.assert_allclose(rows[2], other, atol=1e-5)


def test_a_factored_game_locks_like_its_tree():
    rng, tree = np.random.default_rng(0), jg.load("leduc_poker(ranks=2)")
    factored = jg.load("leduc_poker(ranks=2, form='factored')")
    masks = [rng.random(len(legal)) < 0.3 for legal in tree.legal]
    locks = locks_at(tree, random_policy(tree, rng), masks)
    plain = with_chance_nodes(tree, jg.lock(tree, locks))
    expected = gains_by_histories(plain, [own / own.sum(1, keepdims=True) for own in plain.legal])
    found = jg.deviation_gains(jg.lock(factored, locks), jg.uniform_policy(factored))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_lock_file_may_name_classes_of_hands(tmp_path):
    game = jg.load("river_poker(board='2c3d4h7s9c')")
    bet = game.actions(0)[0][1]
    (tmp_path / "lock.json").write_text(f'{{"0": {{"KK+": "check", "AA": "{bet}"}}}}')
    locked = jg.lock(game, jg.read_lock(game, tmp_path / "lock.json"))
    assert locked.locked[0].sum() == 12
    np.testing.assert_array_equal(np.asarray(locked.probabilities[0]).sum(0)[:2], [6, 6])


def test_a_stored_policy_can_lock_one_player(tmp_path, kuhn):
    policy = random_policy(kuhn, np.random.default_rng(0))
    for name in ("p.json", "p.csv", "p.npz"):
        jg.save_policy(kuhn, policy, tmp_path / name)
        locked = jg.lock(kuhn, jg.read_lock(kuhn, tmp_path / name, players=[1]))
        assert [rows.sum() for rows in locked.locked] == [0, 6]
        np.testing.assert_allclose(locked.probabilities[1], policy[1], rtol=1e-6)


def test_a_policy_of_the_locked_game_is_stored_whole_for_its_base(tmp_path, kuhn):
    jg.save_policy(jg.lock(kuhn, LOCKS), jg.uniform_policy(kuhn), tmp_path / "p.json")
    assert jg.policy_table(kuhn, jg.load_policy(kuhn, tmp_path / "p.json"))[0]["J"] == LOCKS[0]["J"]


def test_locks_add_up_and_equal_locks_share_a_structure(kuhn):
    twice = jg.lock(jg.lock(kuhn, {0: {"J": "bet"}, 1: LOCKS[1]}), [{"J": [0.75, 0.25]}, None])
    jax.tree.map(np.testing.assert_array_equal, twice, jg.lock(kuhn, LOCKS))
    assert twice.fingerprint != jg.lock(kuhn, {0: LOCKS[0]}).fingerprint


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({2: {}}, "player 2 is not one of 0 to 1"),
        ({"J": "bet"}, "player 'J' is not one of"),
        ([{}], "locks are given per player"),
        ({0: {"Jack": "bet"}}, "unknown information set of player 0 'Jack'"),
        ({0: {"Q bet": "call"}}, "is player 1's, not player 0's"),
        ({0: {"J": "bett"}}, "did you mean 'bet'"),
        ({0: {"K": {"bet": 0.5}}}, "set 'K' of player 0 must sum to 1.* write {'each': {'bet"),
        ({0: {"K": [1.5, -0.5]}}, "information set 'K' must be non-negative"),
        ({0: {"K": [np.nan, 1]}}, "information set 'K' must be non-negative"),
        ({0: {"K": [1]}}, r"has the actions \['check', 'bet'\]"),
        ({0: {"K": 0.5}}, "must give probabilities"),
        ({0: np.ones((2, 2))}, r"an array of shape \[6, 2\]"),
        ({0: "random"}, "did you mean 'uniform'"),
    ],
)
def test_bad_locks_are_refused(kuhn, table, message):
    with pytest.raises(jg.GameError, match=message):
        jg.lock(kuhn, table)
