"""Locks on what a whole range does, against the tables and against a linear program."""

import tracemalloc

import chex
import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.io.disk import read_npz, write_npz
from jaxgames.poker.cards import blocked_by
from jaxgames.poker.hand_tables import decision_at
from tests.forms.constrained import best_gain, fixed_shares, share_of
from tests.poker.test_kernel import by_xla, needs_kernel, sequences

pytestmark = pytest.mark.usefixtures("unoptimized")

RANGES = ["AA,KQs,65s,AJs", "88,JTs,54s:0.5,AQs"]
RIVERS = [rank + suit for rank in "K9" for suit in "cdhs"]
# Clubs and spades are merged. Both players have a frequency on the way to those of the river.
LOCKS = {
    0: {
        "any x b": {"overall": {"fold": "30%", "raise": 0.1}},
        "AA x b": {"each": {"fold": 0}},
        f"any x b c {','.join(RIVERS)}": {"overall": {"bet": 0.4}},
    },
    1: {"any x": {"overall": {"bet": 0.7}}, "any b": {"each": {"raise": 0}}},
}
WANTED = [
    {("x b", "fold"): 0.3, ("x b", "all-in"): 0.1}
    | {(f"x b c {x}", "bet100"): 0.4 for x in RIVERS},
    {("x", "bet50"): 0.7},
]
FIXED = [{"AA x b": {"fold": 0}}, {"any b": {"all-in": 0}}]


@pytest.fixture(scope="module")
def turn():
    return poker.postflop("Ah8h3d2d", pot=100, stack=200, ranges=RANGES, bets="50%", raises="a")


@pytest.fixture(scope="module")
def river():
    return poker.postflop(
        "Ah8h3d2d7c", pot=100, stack=400, ranges=RANGES, bets="50%", raises="3x,a"
    )


def gain_by_program(game, policy, player):
    own, constraints = game.treeplexes[player], fixed_shares(game, player, FIXED[player])
    for (line, action), share in WANTED[player].items():
        at = decision_at(game, policy, line)
        hands, board = at.play.lines.hands_at(at.deal, player), at.play.lines.board_at(at.deal)
        weights = (np.asarray(game.ranges)[player] * ~blocked_by(board))[hands]
        weights = weights * at.play.facing(player, at.weights[1 - player])
        rows, actions = own.rows_at(at.node, at.deal.board), [at.actions.index(action)]
        constraints.append(share_of(own, rows, weights / weights.sum(), actions, share))
    return best_gain(game, policy, player, constraints)


@pytest.mark.parametrize("iterations", [0, 10, 300])
def test_frequencies_hold_and_nash_conv_is_that_of_a_linear_program(turn, iterations):
    result = solvers.solve(jg.lock(turn, LOCKS), iterations=iterations, target=0.6)
    for (line, action), share in (WANTED[0] | WANTED[1]).items():
        found = poker.action_frequencies(turn, result.policy, line)[action]
        assert found == pytest.approx(share, abs=1e-4)
    assert poker.action_frequencies(turn, result.policy, "b")["all-in"] == 0
    exact = sum(gain_by_program(turn, result.policy, player) for player in range(2))
    assert exact - 1e-3 < result.nash_conv < exact + 1e-2
    assert (result.status == solvers.Status.TARGET_REACHED) == (iterations == 300)


def test_the_solver_chooses_the_hands(turn):
    policy = solvers.solve(jg.lock(turn, LOCKS), iterations=300, target=0.6).policy
    table = poker.hand_table(turn, policy, "x b")
    folding, staying = (table["share"] * x for x in (table["fold"], 1 - table["fold"]))
    equities = [np.average(table["equity"], weights=own) for own in (folding, staying)]
    assert equities[0] < equities[1]
    assert table["fold"].max() > 0.9


@needs_kernel
def test_the_kernel_equals_xla(x64):
    spot = poker.postflop("Ah8h3d2d7c", pot=100, stack=200, ranges=RANGES, bets="50%", raises="a")
    game = jg.lock(spot, {0: {"any x b": {"overall": {"call": 0.4}, "each": {"raise": 0.1}}}})
    solver = solvers.CompactDCFR()
    state, (values, gains) = by_xla(game, solver, solvers.solve(game, solver, 0).state, 3)
    result = solvers.solve(game, solver, 3)
    ours, theirs = (sequences(game, own.regret) for own in (result.state, state))
    np.testing.assert_allclose(ours, theirs, atol=1e-7)
    np.testing.assert_allclose(result.values, values, atol=1e-7)
    np.testing.assert_allclose(result.nash_conv, gains.sum(), atol=1e-5)


def test_rows_on_the_host_are_those_of_the_whole_policy(turn):
    game, rng = jg.lock(turn, LOCKS), np.random.default_rng(0)
    weights = [rng.random(legal.shape, np.float32) * legal for legal in turn.legal]
    policy = [own / own.sum(1, keepdims=True) for own in weights]
    rows = game.complete_rows(lambda player, index: policy[player][index])
    for player, whole in enumerate(map(np.asarray, jax.jit(game.complete)(policy))):
        for index in (
            slice(None),
            slice(7, 90),
            slice(None, None, -3),
            np.array([[40, -1], [3, 3]]),
        ):
            np.testing.assert_allclose(rows(player, index), whole[index], atol=1e-5)


def test_a_frequency_that_is_missed_counts_in_nash_conv(river):
    """Traced, the contradiction cannot be refused."""

    def measured(share):
        locks = {"any b": {"overall": {"fold": share}}, "88,AQs b": "call"}
        return jg.nash_conv(jg.lock(river, {1: locks}), jg.uniform_policy(river))

    possible, impossible = jax.jit(jax.vmap(measured))(np.array([0.3, 0.9]))
    assert impossible > possible + 50


def test_they_are_stored_and_add_up(turn, tmp_path):
    game = jg.lock(
        jg.lock(turn, {0: LOCKS[0], 1: {"any x": {"overall": {"x": 0.9}}}}), [None, LOCKS[1]]
    )
    chex.assert_trees_all_equal(game, jg.lock(turn, LOCKS))
    jg.save_game(game, path := tmp_path / "game.npz")
    chex.assert_trees_all_equal(jg.load(path), game)
    header, arrays = read_npz(path)
    for name in ("rows_0", "plays_1", "quota_rows_0", "quota_sizes_0", "frequencies_1"):
        with path.open("wb") as file:
            write_npz(file, header, arrays | {f"locked_{name}": -1 - arrays[f"locked_{name}"]})
        with pytest.raises(jg.GameError, match=r"its locks"):
            jg.load(path)


def test_locks_take_memory_only_for_their_rows():
    flop = poker.postflop("Jd8d3d", pot=100, stack=900, ranges=["22+,A2s+"] * 2, bets="50%")
    table = {0: {"any x b": {"overall": {"fold": 0.6}}, "AA x x Ad x x Kd": "x"}}
    jg.lock(flop, table)  # Fills the caches of the game itself.
    tracemalloc.start()
    hash(jg.lock(flop, table).structure)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < flop.treeplexes[0].shape[0]


@pytest.mark.parametrize(
    ("locks", "message"),
    [
        ({"any b": "raise"}, "does not say how to split raise150, all-in"),
        ({"any b": {"each": {"raise": 0.2}}}, "leaves two choices open"),
        ({"any b": {"each": {"raise": 0, "allin": 0}}}, "names all-in twice"),
        ({"any b": {"overall": {"fold": 0.6, "call": 0.6}}}, "sum to at most 1"),
        ({"any b": {"overall": {"fold": 0.6}}, "88 b": {"overall": {"c": 1}}}, "in two 'overall'"),
        (
            {"any b": {"overall": {"fold": 0.1}}, "JTs b": "f"},
            "cannot fold 10.0% of the time after",
        ),
    ],
)
def test_contradictions_are_refused(river, locks, message):
    with pytest.raises(jg.GameError, match=message):
        jg.lock(river, {1: locks})


def test_what_cannot_take_them_says_so(river):
    game = jg.lock(river, {1: {"any b": {"overall": {"fold": 0.6}}}})
    policy = jg.uniform_policy(river)
    with pytest.raises(jg.GameError, match="solved only by CompactDCFR"):
        solvers.solve(game, solvers.DCFR())
    with pytest.raises(jg.GameError, match='holds an "overall" lock'):
        jg.subgame(game, policy, at=(1, "b"))
    with pytest.raises(jg.GameError, match="has no derivatives"):
        jax.eval_shape(jax.grad(lambda policy: jg.nash_conv(game, policy)), policy)
