"""Subgames of trees, and solving them again."""

import chex
import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.rules.tree import CHANCE, TERMINAL
from tests.subgames.histories import Histories, random_policies

pytestmark = pytest.mark.usefixtures("unoptimized")

TREES, BLUEPRINTS = 12, 16


class Grove:
    """Rules in which player 1 picks one of many random trees, so that all compile as one."""

    num_players = 2

    def __init__(self, seeds):
        games = (jg.random_tree(seed, depth=4, zero_sum=True) for seed in seeds)
        self.trees = [*map(Histories, games)]

    def root(self):
        return None

    def expand(self, state):
        if state is None:
            return jg.Decision(1, "pick", {k: (k, 0) for k in range(len(self.trees))})
        own = self.trees[state[0]]
        (mover, row), after = own.key(state[1]), [(state[0], x) for x in own.children[state[1]]]
        if mover == TERMINAL:
            # The sum is constant, but not zero.
            return jg.Terminal(own.payoffs[:, row] + np.array([1, 2]))
        if mover == CHANCE:
            return jg.Chance({k: (own.chance[row, k], x) for k, x in enumerate(after)})
        return jg.Decision(mover, f"{state[0]}:{row}", dict(enumerate(after)))

    def at(self, player):
        """An infoset in each tree, with the largest subgame that is not the whole of it."""
        names = []
        for k, own in enumerate(self.trees):
            closures = [own.closure(player, row) for row in range(len(own.tree.infosets[player]))]
            sizes = [len(nodes) * (0 not in nodes) for nodes in closures]
            names += [f"{k}:{np.argmax(sizes)}"] if any(sizes) else []
        return player, names


@pytest.fixture(scope="module")
def grove():
    rules = Grove(range(TREES))
    game = jg.compile_game(rules)
    return game, rules.at(0), random_policies(game, BLUEPRINTS)


def inside(game, at):
    histories, (player, names) = Histories(game), at
    rows = map(game.infosets(player).index, names)
    return set().union(*(histories.closure(player, row) for row in rows))


@pytest.mark.parametrize("seed", range(12))
def test_a_subgame_is_the_smallest_that_splits_no_infoset(seed):
    game = jg.random_tree(seed, players=2 + seed % 2, depth=5)
    histories = Histories(game)
    for player, row in [key for key in histories.members if key[0] >= 0][::3]:
        cut, nodes = game.cut(player, row, {}), histories.closure(player, row)
        found = {(p, int(own)) for p, rows in enumerate(cut.rows) for own in rows}
        assert found == {key for key in map(histories.key, nodes) if key[0] >= 0}
        assert len(cut.make.structure.tree.parent) == 1 + len(nodes)


def test_a_subgame_has_the_beliefs_of_bayes_rule(grove):
    game, at, policies = grove
    subgames = jg.subgame(game, policies, at)
    kept = np.isin(game.tree.terminals, [*inside(game, at)])
    chance, payoffs = jax.device_get((subgames.chance, subgames.payoffs))
    for k in range(BLUEPRINTS):
        tables = {p: own[k] for p, own in enumerate(policies)}
        whole = game.tree.terminal_reach({CHANCE: np.asarray(game.chance), **tables})[kept]
        for p in tables:
            tables[p] = tables[p][[*map(game.infosets(p).index, subgames.infosets(p))]]
        part = subgames.tree.terminal_reach({CHANCE: chance[k], **tables})
        np.testing.assert_allclose(part, whole / whole.sum(), rtol=1e-5)
        np.testing.assert_array_equal(payoffs[k], np.asarray(game.payoffs)[:, kept])


def gains(game, blueprints, policies, opponent):
    """``[trees, blueprints]``: how much more the opponent's best response wins than before."""
    histories, policies = Histories(game), jax.device_get(policies)
    before, after = (
        [histories.best_value(own, opponent, [(top, 1)]) for top in histories.children[0]]
        for own in (blueprints, policies)
    )
    return np.array(
        [np.broadcast_to(y - x, BLUEPRINTS) for x, y in zip(before, after, strict=True)]
    )


def test_safe_solving_makes_no_random_tree_more_exploitable(grove):
    game, at, blueprints = grove
    # Every other solve stops almost at once, and must then own up to its risk.
    targets = np.resize([1e-6, 10], BLUEPRINTS)
    result = solvers.resolve(game, blueprints, at, solvers.CFRPlus(), 4000, target=targets)
    gained, risk = gains(game, blueprints, result.policy, opponent=1), np.asarray(result.risk)
    assert gained[:, ::2].max() < 1e-3
    assert gained[:, ::2].min() < -0.01
    assert gained[:, 1::2].max() > 0.05
    assert (np.maximum(gained, 0).sum(0) <= risk + 1e-5).all()
    assert risk[::2].max() < 1e-3

    rows = {row for mover, row in map(Histories(game).key, inside(game, at)) if mover == 0}
    changed = (np.asarray(result.policy[0]) != blueprints[0]).any(axis=(0, 2))
    assert set(np.flatnonzero(changed)) == rows
    np.testing.assert_array_equal(result.policy[1], blueprints[1])
    chex.assert_trees_all_equal(result[3].game, game)


class CoinToss:
    """Player 0 sees a coin, and sells it or lets player 1 guess its side."""

    num_players = 2

    def __init__(self, heads=0.5, stake=1):
        self.heads, self.stake = heads, stake

    def root(self):
        return ()

    def expand(self, state):
        match state:
            case ():
                odds = {"heads": self.heads, "tails": 1 - self.heads}
                return jg.Chance({side: (odds[side], (side,)) for side in odds})
            case (side,):
                return jg.Decision(0, side, {move: (side, move) for move in ("sell", "play")})
            case (side, "sell"):
                won = 0.5 if side == "heads" else -0.5
            case (_, "play"):
                return jg.Decision(1, "guess", {x: (*state, x) for x in ("heads", "tails", "quit")})
            case (side, _, guess):
                won = -self.stake if guess == side else self.stake
        return jg.Terminal((won, -won))


COIN, GUESS = jg.compile_game(CoinToss()), (1, "guess")
BLUEPRINT = np.array([[0.25, 0.75], [0.5, 0.5]]), np.array([[0.5, 0.25, 0.25]])


def best_against(guesses):
    """Player 0's best value in the coin toss."""
    heads, tails, _ = np.asarray(guesses)[0]
    return (max(0.5, 1 - 2 * heads) + max(-0.5, 1 - 2 * tails)) / 2


def test_unsafe_solving_does_harm_where_safe_solving_does_not():
    # The blueprint plays more often with heads, so its beliefs say always to guess that.
    unsafe = solvers.resolve(COIN, BLUEPRINT, GUESS, safe=False)
    safe = solvers.resolve(COIN, BLUEPRINT, GUESS)
    assert best_against(BLUEPRINT[1]) == 0.5
    assert best_against(unsafe.policy[1]) == pytest.approx(0.75, abs=1e-4)
    assert best_against(safe.policy[1]) <= 0.5 + 1e-4
    assert unsafe.risk is None
    assert unsafe.error < 1e-4
    assert unsafe.nash_conv == pytest.approx(0.75 + 0.1875, abs=1e-4)
    np.testing.assert_allclose(unsafe.values, [-0.1875, 0.1875], atol=1e-4)


def test_only_the_safe_kind_solves_a_subgame_that_the_opponent_avoids():
    selling = np.array([[1.0, 0], [1, 0]]), BLUEPRINT[1]
    assert best_against(solvers.resolve(COIN, selling, GUESS).policy[1]) <= 0.5 + 1e-4
    with pytest.raises(jg.GameError, match=r"never reaches the subgame .* safe=True"):
        solvers.resolve(COIN, selling, GUESS, safe=False)
    with pytest.raises(jg.GameError, match=r"never reaches the subgame at \(1, 'guess'\)"):
        jg.subgame(COIN, selling, GUESS)


def test_locks_before_a_subgame_shape_its_beliefs_and_those_in_it_stay():
    locked = jg.lock(COIN, {0: {"heads": [0.9, 0.1]}, 1: {"guess": "tails"}})
    subgame = jg.subgame(locked, BLUEPRINT, GUESS)
    np.testing.assert_allclose(subgame.chance, [[1 / 6, 5 / 6]], rtol=1e-6)
    np.testing.assert_array_equal(subgame.probabilities[1], [[0, 1, 0]])


def test_a_subgame_follows_the_parameters_of_its_payoffs():
    game = jg.compile_game(CoinToss(jg.parameter("heads", 0.5), 2 * jg.parameter("stake", 1.0)))
    subgame = jg.subgame(game.with_parameters(heads=0.25, stake=2.0), BLUEPRINT, GUESS)
    assert subgame.parameters == {"stake": 2}
    np.testing.assert_allclose(subgame.chance, [[1 / 3, 2 / 3]], rtol=1e-6)
    payoffs = subgame.with_parameters(stake=np.array([1.0, 3.0])).payoffs
    np.testing.assert_allclose(payoffs[:, 0], np.outer([2, 6], [-1, 1, 1, 1, -1, 1]))
    with pytest.raises(jg.GameError, match="unknown parameter 'heads'"):
        subgame.with_parameters(heads=0.5)

    def belief(heads):
        return jg.subgame(game.with_parameters(heads=heads), BLUEPRINT, GUESS).chance[0, 0]

    # The belief is 3 h / (2 + h).
    heads = np.array([0.25, 0.5])
    slopes = jax.jit(jax.vmap(jax.grad(belief)))(heads)
    np.testing.assert_allclose(slopes, 6 / (2 + heads) ** 2, rtol=1e-5)


def test_a_parameter_that_has_shaped_the_beliefs_cannot_change():
    heads = jg.parameter("heads", 0.5)
    subgame = jg.subgame(jg.compile_game(CoinToss(heads, stake=heads)), BLUEPRINT, GUESS)
    assert subgame.parameters == {}
    with pytest.raises(jg.GameError, match="'heads' has lapsed"):
        subgame.with_parameters(heads=0.1)


@pytest.mark.parametrize("call", [jg.subgame, solvers.resolve])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"at": "guess"}, "at is a player and an information set"),
        ({"at": (2, "guess")}, "player 2 is not one of 0 to 1"),
        ({"at": (0, "guess")}, "is player 1's, not player 0's"),
        ({"at": (1, "gues")}, "did you mean 'guess'"),
        ({"at": (1, 1)}, "a row from 0 to 0, not 1"),
        ({"at": (1, [])}, "names no information set"),
        ({"bets": "50%"}, "take no argument 'bets'"),
        ({"policy": BLUEPRINT[::-1]}, "must have the shape"),
        ({"game": "kuhn_poker"}, "expected a Game"),
        ({"game": jg.load("matching_pennies")}, "a normal game has no subgames"),
        ({"game": jg.load("dark_hex(rows=2, columns=2)")}, "a phantom game has no subgames"),
    ],
)
def test_bad_arguments_are_refused(call, changes, message):
    arguments = {"game": COIN, "policy": BLUEPRINT, "at": GUESS} | changes
    with pytest.raises(jg.GameError, match=message):
        call(arguments.pop("game"), arguments.pop("policy"), **arguments)


def test_safety_needs_two_players_and_a_constant_sum():
    with pytest.raises(jg.GameError, match=r"payoffs varies; pass safe=False"):
        solvers.resolve(COIN.with_payoffs(np.abs(COIN.payoffs)), BLUEPRINT, GUESS)
    game = jg.load("kuhn_poker(players=3)")
    with pytest.raises(jg.GameError, match="this game has 3"):
        solvers.resolve(game, jg.uniform_policy(game), (0, 0))
