"""The factored form against the expanded tree, which shares none of its payoff code."""

import chex
import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import sweeps
from jaxgames.games.leduc_poker import factored_leduc
from jaxgames.poker import hand_table, river_poker, rivers

pytestmark = pytest.mark.usefixtures("unoptimized")

# Blockers, splits, hands in both ranges, and a hand that only one opponent's hand can meet.
NARROW = {
    "pot": 100,
    "stack": 220,
    "bets": [0.5, "all-in"],
    "ranges": ["AhAs:0.7,AQs:0.9,KdQd,9h8h:0.4,AhKs:0.3", "AhAs:0.6,AhQh,AsQc:0.8,AhTd:0.35"],
}
ONE_BET = {"pot": 100, "bets": [0.5], "raises": 0}


def random_policy(game, seed):
    rng = np.random.default_rng(seed)
    weights = [rng.exponential(size=legal.shape) * legal for legal in game.legal]
    return tuple(rows / rows.sum(1, keepdims=True) for rows in weights)


def rows_of(tree, factored):
    """Per player, the factored game's row of each of the tree's infosets."""
    numbered = [{name: row for row, name in enumerate(factored.infosets(p))} for p in range(2)]
    return [np.array([numbered[p][name] for name in tree.infosets(p)]) for p in range(2)]


@jax.jit
def measure(game, policy):
    """Totals, and tables per infoset."""
    game, solver = sweeps.prepare(game), solvers.CFR()
    start = solver.init(game, policy=policy)
    # Where all regrets are zero and two actions tie, rounding alone would pick the next policy.
    start = start._replace(regret=jax.tree.map(lambda rows: 0.01 * rows, start.current))
    state = jax.lax.fori_loop(0, 20, lambda _, state: solver.step(game, state), start)
    totals = sweeps.values_and_gains(game, sweeps.policy_vectors(game, policy))
    tables = (
        jg.counterfactual_values(game, policy),
        jg.reach_probabilities(game, policy),
        tuple(jg.best_response(game, policy, player).policy for player in range(2)),
        solver.regrets(game, state),
        solver.policy(game, state),
    )
    return totals, tables


both_games = pytest.mark.parametrize(
    "build",
    [
        lambda form: river_poker(**NARROW, form=form),
        lambda form: jg.load(f"leduc_poker(form={form})"),
    ],
    ids=["river", "leduc"],
)


@both_games
def test_values_responses_and_iterates_equal_the_tree(build, x64):
    factored, tree = build("factored"), build("tree")
    rows, policy = rows_of(tree, factored), random_policy(factored, 0)

    def shared(tables):
        return tuple(np.asarray(table)[own] for table, own in zip(tables, rows, strict=True))

    totals, tables = measure(factored, policy)
    expected = measure(tree, shared(policy))
    chex.assert_trees_all_close((totals, tuple(map(shared, tables))), expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize(("ranks", "suits"), [(3, 2), (3, 1), (1, 3), (2, 3), (4, 2)])
def test_leduc_has_the_rows_of_its_tree(ranks, suits):
    tree = jg.load(f"leduc_poker(ranks={ranks}, suits={suits}, form=tree)")
    assert factored_leduc(ranks, suits).treeplexes == tree.treeplexes


def test_large_leduc_is_factored_and_huge_leduc_is_refused():
    game = jg.load("leduc_poker(ranks=30)")
    assert (game.form, game.name) == ("factored", "leduc_poker(ranks=30)")
    assert len(game.infosets(0)) == 3 * 60 + 15 * 60 * 59
    with pytest.raises(jg.GameError, match="infosets, past the limit"):
        jg.load("leduc_poker(ranks=1000000000)")


def test_the_rivers_of_a_turn_solve_as_one_batch():
    boards, solver = rivers("KhTc7d5s"), solvers.CFRPlus()
    spot = {**ONE_BET, "ranges": ["55+,A2s+,KQ,98s", "77+,AJ+,K9s+,86s"]}
    games = river_poker(boards, **spot)
    chex.assert_trees_all_equal(games, jg.stack([river_poker(board, **spot) for board in boards]))
    together = jax.device_get(solvers.solve(games, solver, 10))
    assert together.values.shape == (48, 2)
    for index in (0, 29, 47):
        # The tables of hands work a value out again, on the host.
        root = hand_table(
            river_poker(boards[index], **spot), [own[index] for own in together.policy]
        )
        assert root["share"] @ root["ev"] - 50 == pytest.approx(together.values[index, 0], abs=1e-3)


@pytest.mark.parametrize("build", [river_poker, lambda: factored_leduc(3, 1)])
def test_the_operator_has_no_scatters(build):
    def both(game):
        plans = [sweeps.uniform(game, player) for player in range(2)]
        return sweeps.across(game, 0, plans), sweeps.across_mass(game, 0, plans)

    program = jax.jit(both).lower(build()).as_text()
    assert "stablehlo.gather" in program
    assert "stablehlo.scatter" not in program


def test_gradient_in_the_ranges_matches_finite_differences(x64):
    game = factored_leduc(2, 2)
    policy = random_policy(game, 1)
    ranges, direction = np.random.default_rng(2).uniform(0.5, 1, (2, 2, 4))
    value = jax.jit(
        jax.value_and_grad(lambda own: jg.expected_values(game.with_ranges(own), policy)[0])
    )
    change = value(ranges + 1e-6 * direction)[0] - value(ranges - 1e-6 * direction)[0]
    np.testing.assert_allclose(np.vdot(value(ranges)[1], direction), change / 2e-6, rtol=1e-6)


def test_a_node_that_only_blocked_hands_reach_has_no_reach(x64):
    game = river_poker(**NARROW | {"ranges": ["any", "any"]})
    names, (first, second) = game.infosets(0), random_policy(game, 3)
    first[["Ah" not in name and " " not in name for name in names], :3] = 1, 0, 0
    _, (_, reaches, *_) = measure(game, (first, second))
    reach = np.asarray(reaches[1])[:, 1]
    facing = [name[5:] == "bet50" for name in game.infosets(1)]
    blocked = np.array(["Ah" in name for name in game.infosets(1)])
    assert not reach[facing & blocked].any()
    assert reach.min() == 0 < reach[facing & ~blocked].max()


def test_tables_of_terminals_point_to_the_tree_form():
    game = river_poker()
    for use in (
        lambda: game.payoffs,
        lambda: game.with_payoffs(np.zeros((2, 3))),
        lambda: jg.random_payoffs(jax.random.key(0), game),
    ):
        with pytest.raises(jg.GameError, match='form="tree"'):
            use()


def test_bad_weights_are_refused():
    game = factored_leduc(3, 1)
    with pytest.raises(jg.GameError, match="Q in the range of player 1 must not be negative"):
        game.with_ranges([[1, 1, 1], [1, -1, 1]])
    with pytest.raises(jg.GameError, match=r"of game \[1\] hold no two hands"):
        game.with_ranges([np.ones((2, 3)), [[1, 0, 0], [1, 0, 0]]])


def test_a_river_is_stored_and_loaded(tmp_path):
    game = river_poker(rivers("KhTc7d5s")[:2], **NARROW)
    jg.save_game(game, tmp_path / "rivers.npz")
    chex.assert_trees_all_equal(jg.load(tmp_path / "rivers.npz"), game)


@pytest.mark.parametrize("suffix", ["npz", "json", "csv"])
def test_a_policy_is_stored_and_loaded(suffix, tmp_path):
    game, path = river_poker(**ONE_BET), tmp_path / f"policy.{suffix}"
    policy = random_policy(game, 5)
    jg.save_policy(game, policy, path)
    chex.assert_trees_all_close(jg.load_policy(game, path), policy, atol=1e-6)


@both_games
def test_the_environment_visits_and_pays_as_the_game_says(build, x64):
    game, episodes = build("factored"), 20_000
    policy = random_policy(game, 4)

    @jax.jit
    def sample(environment, policy):
        table = environment.join(policy)
        played = jg.play(environment, lambda seen, _: table[seen], jax.random.key(0), episodes)
        features = environment.tabulate(lambda features, _: features)
        legal = environment.split(environment.legal_table)
        return played.observation, played.live, played.returns, features, legal

    seen, live, returns, features, legal = jax.device_get(sample(jg.environment(game), policy))
    (values, _), (_, reaches, *_) = jax.device_get(measure(game, policy))
    reach = np.concatenate(reaches).prod(axis=1)
    visits = np.bincount(seen[live], minlength=len(reach))
    assert not visits[reach == 0].any()
    assert (abs(visits - episodes * reach) <= 5 * np.sqrt(episodes * reach) + 3).all()
    assert (abs(returns.mean(0) - values) < 4 * returns.std(0) / np.sqrt(episodes)).all()
    assert len({row.tobytes() for row in features}) == len(reach)
    chex.assert_trees_all_equal(legal, game.legal)


def test_ranges_that_are_refused_give_nan_when_traced():
    game = jg.load("leduc_poker(suits=1, form='factored')")
    ranges = np.array(
        [[[1, 2, 0], [1, 1, 1]], [[1, 2, -1], [1, 1, 1]], [[0.3, 0, 0], [0.7, 0, 0]]], game.dtype
    )
    traced = jax.jit(jax.vmap(game.with_ranges))(ranges)
    chex.assert_trees_all_equal(jax.tree.map(lambda x: x[0], traced), game.with_ranges(ranges[0]))
    assert np.isnan(traced.ranges[1:]).all()
    assert np.isnan(traced.stakes[1:]).all()
