"""Subgames of factored games, against their trees and against spots that are built directly."""

import dataclasses

import chex
import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.poker.sizes import UNKNOWN
from jaxgames.rules.tree import CHANCE
from tests.subgames.histories import Histories, random_policies

pytestmark = pytest.mark.usefixtures("unoptimized")

SPOT = {"pot": 100, "stack": 150, "ranges": ["AA,76s", "JTs"]}
COARSE, FINE = {"flop": "50%", "river": "a"}, {"turn": "25%, a", "river": "a"}


@pytest.fixture(scope="module")
def flop():
    return poker.postflop("Jd8d3d", bets=COARSE, **SPOT)


def mixed_policy(game):
    """A random one that reaches everything."""
    pairs = zip(random_policies(game, 1), game.legal, strict=True)
    return tuple(((own[0] + x / x.sum(1, keepdims=True)) / 2).astype(own.dtype) for own, x in pairs)


def rows_of(game, other, policy):
    """A policy of ``game``, in the order of ``other``."""
    rows = ([*map(game.treeplex(p).row_of.get, other.infosets(p))] for p in range(2))
    return tuple(np.asarray(own)[order] for own, order in zip(policy, rows, strict=True))


@pytest.mark.parametrize(
    ("rules", "player", "line"),
    [
        ("leduc_poker(suits=1, form='{}')", 1, "bet call K check"),
        ("liars_dice(sides=2, form='{}')", 1, "1x2"),
    ],
)
def test_a_factored_subgame_is_that_of_the_tree(rules, player, line, tmp_path):
    game, tree = (jg.load(rules.format(form)) for form in ("factored", "tree"))
    policy, names = mixed_policy(game), tree.infosets(player)
    there = [name for name in names if name.partition(" ")[2] == line]
    subgame = jg.subgame(game, policy, (player, there[0]))

    # A hand that the board blocks has rows only in the subgame.
    inner = [table.copy() for table in mixed_policy(subgame)]
    for p, (table, part) in enumerate(zip(policy, inner, strict=True)):
        for name, own in zip(subgame.infosets(p), part, strict=True):
            assert name.partition(" ")[2].startswith(line)
            if (row := game.treeplex(p).row_of.get(name)) is not None:
                own[:] = table[row, : len(own)]
    nodes = set().union(*(Histories(tree).closure(player, names.index(name)) for name in there))
    tables = {CHANCE: np.asarray(tree.chance), **dict(enumerate(rows_of(game, tree, policy)))}
    reach = tree.tree.terminal_reach(tables) * np.isin(tree.tree.terminals, [*nodes])
    expected = np.asarray(tree.payoffs) @ reach / reach.sum()
    np.testing.assert_allclose(jg.expected_values(subgame, inner), expected, atol=1e-5)

    jg.save_game(subgame, tmp_path / "subgame.npz")
    chex.assert_trees_all_equal(jg.load(tmp_path / "subgame.npz"), subgame)
    (row,) = subgame.select_infosets(player, there[0])
    assert subgame.infoset_name(player, row) == there[0]
    assert [*subgame.select_infosets(player, there[0].split()[0])] == [row]


def test_a_factored_subgame_follows_the_parameters_of_its_stakes():
    game, at = jg.load("leduc_poker(suits=1, form='factored')"), (0, "J check check K")
    subgame = jg.subgame(game, mixed_policy(game), at)
    assert subgame.parameters == {"ante": 1, "second_bet": 4}
    changed = jg.subgame(game.with_parameters(second_bet=7), mixed_policy(game), at)
    chex.assert_trees_all_equal(subgame.with_parameters(second_bet=7), changed)


def test_safe_solving_of_a_factored_game_is_safe_in_its_tree():
    game, tree = (jg.load(f"liars_dice(sides=2, form='{form}')") for form in ("factored", "tree"))
    blueprint = mixed_policy(game)
    # A best response to the blueprint opens with this bid, so better play there must show.
    result = solvers.resolve(game, blueprint, (1, "2 1x2"), iterations=1000)
    before, after = (
        Histories(tree).best_value(rows_of(game, tree, own), 0, [(0, 1)])
        for own in (blueprint, result.policy)
    )
    assert result.risk < 1e-4
    assert after < before - 0.01
    changed = (np.asarray(result.policy[1]) != blueprint[1]).any(1)
    assert {game.infoset_name(1, row).split()[1] for row in np.flatnonzero(changed)} == {"1x2"}


def test_one_turn_of_a_coarse_flop_is_solved_finely(flop):
    blueprint, line = mixed_policy(flop), "bet50 call Kc"
    result = solvers.resolve(flop, blueprint, (0, line), bets=FINE, target=0.05)
    assert [*poker.action_frequencies(result.game, result.policy)] == ["check", "bet50", "all-in"]
    assert result.error <= 0.05
    assert result.risk < 0.05

    # The game keeps only one of the kings of clubs, hearts and spades.
    tables = [poker.hand_table(flop, blueprint, line, player=p) for p in range(2)]
    ranges = [
        ",".join(f"{x}:{weight:.12f}" for x, weight in zip(own["hand"], own["weight"], strict=True))
        for own in tables
    ]
    turn = poker.postflop("Jd8d3dKc", pot=200, stack=100, ranges=ranges, bets=FINE)
    assert result.game.board == turn.board == "Jd 8d 3d Kc"
    for player in range(2):
        names = {name for name in flop.rows_by_name(player) if name[5:].startswith(line)}
        assert names <= result.game.rows_by_name(player).keys()
    assert [*poker.action_frequencies(result.game, result.policy, f"{line} bet50")] == [
        *poker.action_frequencies(result.game, result.policy, "bet50")
    ]
    for node in ("", "bet50", "check check 2h all-in"):
        found, expected = (
            poker.hand_table(game, [own.uniform(game.dtype) for own in game.treeplexes], node)
            for game in (result.game, turn)
        )
        assert [*found.pop("hand")] == [*expected.pop("hand")]
        chex.assert_trees_all_close(found, expected, rtol=1e-4, atol=1e-6)


def test_the_games_own_sizes_give_the_same_betting_from_every_node():
    sizes = {"bets": "50%, e", "raises": "2.5x", "donks": "20%", "max_raises": 1, "add_all_in": 1}
    game = poker.postflop("Jd8d3d2d", rake=0.05, rake_cap=8, **SPOT, **sizes)
    betting = game.structure.tree
    for node in np.flatnonzero(betting.player >= 0):
        row = game.treeplex(betting.player[node]).rows_at(node, 0)[0]
        cuts = (game.cut(betting.player[node], row, own) for own in ({}, {"bets": "50%, e"}))
        kept, rebuilt = (cut.make for cut in cuts)
        assert rebuilt.structure == kept.structure
        nodes = node + np.arange(len(kept.structure.tree.parent))
        np.testing.assert_allclose(
            [*rebuilt.hints["prices"].values()],
            np.array([game.stakes, game.tables["rakes"]])[:, nodes],
        )


def test_sizes_that_are_not_given_stay(tmp_path):
    sizes = {"bets": "50%", "raises": "a", "chip": 10}
    jg.save_game(poker.postflop("Jd8d3d2d", **SPOT, **sizes), tmp_path / "turn.npz")
    game = jg.load(tmp_path / "turn.npz")
    old, new = (game.cut(0, "check", x).make.structure for x in ({}, {"bets": {"turn": "33%"}}))
    assert {("bet30", "all-in"), ("check", "", "bet50")} <= set(new.tree.lines)
    assert new.tree.keeps_actions(old.tree, 0)
    assert not new.tree.keeps_actions(old.tree, 1)


def test_there_is_no_bound_on_the_risk_once_the_opponent_loses_an_action():
    game = poker.postflop("Jd8d3d2d7c", **SPOT, bets={1: "a"})

    def risk(blueprint):
        return solvers.resolve(game, blueprint, (0, "check"), solvers.CFR(), 0, bets="50%").risk

    assert jax.jit(risk)(mixed_policy(game)) == np.inf


def test_what_resolve_refuses_is_nan_with_a_status_when_traced():
    game = jg.load("kuhn_poker")
    varying = game.payoffs.at[0].multiply(2)
    mixed, bets = mixed_policy(game), (np.eye(2, dtype=game.dtype)[[1] * 6],) * 2

    def resolve(payoffs, blueprint):
        return solvers.resolve(game.with_payoffs(payoffs), blueprint, (0, "J check bet"), None, 1)

    with pytest.raises(jg.GameError, match="the sum of this game's payoffs varies"):
        resolve(varying, mixed)
    with pytest.raises(jg.GameError, match="own blueprint never leads"):
        resolve(game.payoffs, bets)
    payoffs, blueprints = np.stack([game.payoffs, varying, game.payoffs]), [mixed, mixed, bets]
    result = jax.jit(jax.vmap(resolve))(payoffs, tuple(np.stack(blueprints, axis=1)))
    assert result.status.tolist() == [solvers.Status.DONE, *[solvers.Status.DIVERGED] * 2]
    for found in result.risk, result.nash_conv, result.policy[0][:, 0, 0]:
        assert np.isnan(found).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("spec", "at"),
    [
        ("leduc_poker(suits=1, form='factored')", "J bet"),
        ("liars_dice(sides=2, form='factored')", "1 1x2"),
    ],
)
def test_a_subgame_that_is_never_reached_is_refused_or_nan(spec, at):
    game = jg.load(spec)
    first = [np.eye(x.shape[1], dtype=game.dtype)[[0] * len(x)] for x in game.legal]
    with pytest.raises(jg.GameError, match="never reaches"):
        jg.subgame(game, first, (1, at))
    subgame = jax.jit(lambda policy: jg.subgame(game, policy, (1, at)))(first)
    assert np.isnan(subgame.tables[subgame.structure.deal.tables[0]]).all()


@pytest.mark.parametrize(
    ("line", "sizes", "message"),
    [
        ("bet50 call", {}, "lacks the turn card"),
        ("bet50 call any", {}, "one card at each deal"),
        ("bet60", {}, "the choices are check, bet50"),
        ("JTs bet50", {}, "it is player 1 who moves"),
        ("bet50", {"bet": "50%"}, "did you mean 'bets'"),
        ("bet50", {"bets": "half"}, "is not a size"),
    ],
)
def test_bad_lines_and_sizes_are_refused(flop, line, sizes, message):
    with pytest.raises(jg.GameError, match=message):
        jg.subgame(flop, mixed_policy(flop), (0, line), **sizes)


def test_other_sizes_need_one_game_that_knows_its_stack(flop):
    old = dataclasses.replace(flop, tables=flop.tables | {"terms": np.array(UNKNOWN, flop.dtype)})
    for game, message in (old, "does not record its stack"), (jg.stack([flop] * 2), "not a batch"):
        with pytest.raises(jg.GameError, match=message):
            jg.subgame(game, mixed_policy(flop), (0, "bet50"), bets="a")
