"""Locks that fix some actions of an infoset, against a linear program with those constraints."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from tests.forms.constrained import best_gain, fixed_shares
from tests.forms.test_locked import random_policy

pytestmark = pytest.mark.usefixtures("unoptimized")

PLAYS = {
    0: {"1": {"1x1": 0.3, "2x2": 0}, "2": {"1x2": 0.5}},
    1: {"2 1x1": {"liar": 0.25}, "1 1x2": {"2x1": 0.5, "liar": 0.5}},
}
LOCKS = {p: {name: {"each": play} for name, play in own.items()} for p, own in PLAYS.items()}


@pytest.fixture(scope="module")
def dice():
    return jg.load("liars_dice(sides=2, form='tree')")


def gains_by_program(game, plays, policy):
    return [best_gain(game, policy, p, fixed_shares(game, p, plays[p])) for p in plays]


def test_gains_are_those_of_a_linear_program(x64):
    rng, game, plays = np.random.default_rng(0), jg.random_tree(1, 3, 5), {}
    for player, own in enumerate(jg.policy_table(game, random_policy(game, rng))):
        named = {x: {a: p for a, p in row.items() if rng.random() < 0.3} for x, row in own.items()}
        plays[player] = {name: play for name, play in named.items() if play}
    locked = jg.lock(game, [{x: {"each": y} for x, y in own.items()} for own in plays.values()])
    assert all(own.free.any() for own in locked.structure.locks)
    policy = random_policy(game, rng)
    expected = gains_by_program(game, plays, locked.complete(policy))
    assert min(expected) > 1e-6
    np.testing.assert_allclose(jg.deviation_gains(locked, policy), expected, atol=1e-9)


@pytest.mark.parametrize(("form", "solver"), [("factored", None), ("tree", solvers.MMD())])
def test_solvers_share_out_the_rest(dice, form, solver):
    game = jg.lock(jg.load(f"liars_dice(sides=2, form={form!r})"), LOCKS)
    table = jg.policy_table(game, solvers.solve(game, solver, 300).policy)
    for player, own in PLAYS.items():
        for name, play in own.items():
            assert {action: table[player][name][action] for action in play} == pytest.approx(play)
    assert sum(gains_by_program(dice, PLAYS, jg.policy_from_table(dice, table))) < 1e-4


def test_a_subgame_keeps_them(dice):
    game = jg.lock(dice, LOCKS)
    policy = game.complete(random_policy(dice, np.random.default_rng(1)))
    part = jg.subgame(game, jg.uniform_policy(dice), at=(1, "2 1x1"))
    row = jg.policy_table(part, jg.uniform_policy(part))[1]["2 1x1"]
    assert row == pytest.approx({"1x2": 0.25, "2x1": 0.25, "2x2": 0.25, "liar": 0.25})
    assert part.structure.locks[1].free.sum() == 3
    # Only ones change, so a subgame meets the beliefs that the policy makes.
    jax.tree.map(np.testing.assert_allclose, game.within_locks(policy), policy)
    most = game.within_locks(tuple(map(jax.numpy.ones_like, policy)))
    np.testing.assert_allclose(most[0][dice.select_infosets(0, "1")[0]], [0.3, 0.7, 0.7, 0])


def test_one_action_left_makes_an_ordinary_lock():
    kuhn = jg.load("kuhn_poker")
    short = jg.lock(kuhn, {0: {"J": {"each": {"bet": "25%"}}}})
    jax.tree.map(np.testing.assert_array_equal, short, jg.lock(kuhn, {0: {"J": [0.75, 0.25]}}))


@pytest.mark.parametrize(
    "use",
    [solvers.linear_program, solvers.remove_dominated, jg.reduced_normal_form, jg.environment],
)
def test_what_cannot_take_them_says_so(dice, use):
    with pytest.raises(jg.GameError, match='a game with "each" or "overall" locks'):
        use(jg.lock(dice, LOCKS))


@pytest.mark.parametrize(
    ("play", "message"),
    [
        ({"eech": {"1x1": 0}}, "where it takes 'each' or 'overall'"),
        ({"each": 0.5}, "where it takes 'each' or 'overall'"),
        ({"each": {}}, "with some actions"),
        ({"1x2": 0.5, "each": {"1x1": 0}}, "has '1x2': 0.5, where"),
        ({"each": {"1x9": 0}}, "unknown action"),
        ({"each": {"1x1": 60}}, "sum to at most 1"),
        ({"each": {"1x1": -0.1}}, "must be non-negative"),
        ({"each": {"1x1": np.nan}}, "must be non-negative"),
        ({"each": {"1x1": "often"}}, "must give probabilities"),
        ({"each": dict.fromkeys(["1x1", "1x2", "2x1", "2x2"], 0.2)}, "sum to 1"),
        ({"overall": {"1x1": 0.5}}, "for a range of hands in hold'em"),
    ],
)
def test_bad_plays_are_refused(dice, play, message):
    with pytest.raises(jg.GameError, match=message):
        jg.lock(dice, {0: {"1": play}})
