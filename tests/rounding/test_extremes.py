"""Games that float32 can barely hold: a large offset, huge outliers, and very long histories."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.policies.metrics import infoset_losses
from solvers import Status
from solvers.running.stored_states import state_from_arrays, state_to_arrays

HUGE = [1e4, 1e6, 1e12, 1e25, 3e38]


def with_row(last):
    """The value is 0.2 as long as the last row is worse than the mixture (0.4, 0.6)."""
    return np.array([[2, -1], [-1, 1], last])


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e6), (1e-30, 0), (1e37, 0)])
def test_a_target_that_is_reached_is_truly_reached(scale, shift):
    kuhn = jg.load("kuhn_poker")
    game = kuhn.with_payoffs(scale * np.asarray(kuhn.payoffs, float) + shift)
    result = solvers.solve(game, target=1e-4 * scale)
    assert result.status == Status.TARGET_REACHED
    assert result.guaranteed
    true = float(jg.nash_conv(kuhn, result.policy))
    assert float(result.nash_conv) / scale == pytest.approx(true, abs=1e-6)


def test_a_gap_too_small_for_the_float_type_is_not_zero():
    kuhn = jg.load("kuhn_poker")
    result = solvers.solve(kuhn.with_payoffs(1e-36 * kuhn.payoffs), iterations=100, target=0.0)
    assert result.status == Status.TARGET_MISSED
    assert 0 < float(result.nash_conv) < 3e-38
    assert jg.nash_conv(kuhn, result.policy) < 1e-4


def test_the_status_says_when_rounding_cannot_resolve_the_target():
    def status(matrix, target):
        return solvers.solve(jg.zero_sum(np.array(matrix)), target=target).status

    # A payoff of 0 leaves no offset to take out, and at 1e7 float32 counts in whole numbers.
    assert status(with_row([-1e7, -1e7]) + 1e7, 1e-3) != Status.TARGET_REACHED
    pennies = [[1e7, -1e7], [-1e7, 1e7], [-1e7, -1e7]]
    assert status(pennies, 0.1) == Status.TARGET_UNRESOLVED
    assert status(pennies, 100.0) == Status.TARGET_REACHED
    games = [jg.zero_sum(np.array(pennies)), jg.load("matching_pennies")]
    found = [int(result.status) for result in solvers.solve_many(games, target=0.1)]
    assert found == [Status.TARGET_UNRESOLVED, Status.TARGET_REACHED]


@pytest.mark.parametrize("huge", HUGE)
def test_a_huge_dominated_row_changes_no_value(huge):
    for last in ([-huge, -huge], [-huge, -huge / 3]):
        game = jg.zero_sum(with_row(last))
        found = solvers.solve(game, target=1e-5)
        assert found.status == Status.TARGET_REACHED
        assert found.iterations <= 2000
        exact, oracle = solvers.linear_program(game), solvers.solve(game, solvers.DoubleOracle(), 9)
        for result in (found, exact, oracle):
            np.testing.assert_allclose(result.values, [0.2, -0.2], atol=1e-5)
        assert exact.status == Status.DONE
        assert solvers.remove_dominated(game).game.payoffs.shape == (2, 2, 2)


def test_outliers_of_several_sizes_for_both_players_beside_an_offset():
    matrix = np.full((6, 3), 1e20)
    matrix[:, :2] = np.vstack([with_row([-1e9, -1e9]) + 1e5, *[[-1e18, -1e30]] * 3])
    game = jg.normal_form([matrix, 5 - matrix])
    for result in (solvers.solve(game, target=1e-4), solvers.linear_program(game)):
        np.testing.assert_allclose(result.values, [1e5 + 0.2, 4.8 - 1e5], rtol=1e-7)
        for rows in result.policy:
            np.testing.assert_allclose(rows[0, :2], [0.4, 0.6], atol=1e-4)


def test_a_population_that_was_stored_without_its_residue_resumes():
    game, solver = jg.zero_sum(with_row([-4, -4]) + 100), solvers.DoubleOracle()
    state = solvers.solve(game, solver, 1).state
    arrays = state_to_arrays(game, state, 0)
    del arrays["state.population.residue"]
    result = solvers.solve(game, solver, 9, state=state_from_arrays(game, arrays, state, 0))
    np.testing.assert_allclose(result.values, [100.2, -100.2], atol=1e-4)


def test_an_outlier_makes_no_ties_in_fictitious_play():
    games = [jg.zero_sum(with_row([-size, -size])) for size in (5, 1e30)]
    solver = solvers.FictitiousPlay(beliefs=([1, 1, 0], [1, 1]))
    plays = [solver.history(game, 50).play for game in games]
    np.testing.assert_array_equal(plays[0][0], plays[1][0])


def test_a_constant_sum_is_judged_cell_by_cell():
    dilemma = np.asarray(jg.load("prisoners_dilemma").payoffs)[:, [0, 1, 1]]
    outliers = np.array([[[-1e7, -1e7]], [[1e7, 1e7]]])
    for payoffs in (np.hstack([dilemma[:, :2], outliers]), dilemma + 1e6, dilemma * 1e-36):
        assert not jg.normal_form(payoffs).is_constant_sum()
    first = np.random.default_rng(0).normal(size=(3, 2)).astype("float32")
    for own in (first, first + 1e6, first * [[1], [1], [1e30]], first * 1e-36):
        for total in (0, 0.7):
            assert jg.normal_form([own, total - own]).is_constant_sum()


class Centipede:
    """Taking pays the mover 1 and the other -1, but at every third move it is the reverse."""

    num_players = 2
    moves = 300

    def root(self):
        return 0

    def expand(self, move):
        if move < 0 or move == self.moves:
            return jg.Terminal(self.paid(-1 - move))
        return jg.Decision(move % 2, move, {"take": -1 - move, "pass": move + 1})

    def paid(self, move):
        won = (-1 if move % 3 == 0 else 1) * (-1) ** move if move >= 0 else 0
        return won, -won


@pytest.mark.parametrize("locked", [False, True])
def test_conditional_values_do_not_underflow_in_a_deep_game(locked):
    rules = Centipede()
    game = jg.compile_game(rules)
    if locked:
        game = jg.lock(game, {1: {name: [0.5, 0.5] for name in game.infosets(1)}})

    @jax.jit
    def measured(game, policy):
        response, losses = jg.best_response(game, policy, 0), infoset_losses(game, policy)[0]
        return jg.action_values(game, policy)[0], response.policy.argmax(1), losses.best_action

    found, *choices = measured(game, (np.full((rules.moves // 2, 2), 0.5),) * 2)
    values, best_values, even, best = [], [], 0.0, 0.0
    for move in reversed(range(rules.moves)):
        taken = rules.paid(move)[0]
        values, best_values = [[taken, even], *values], [[taken, best], *best_values]
        even, best = (taken + even) / 2, (taken + best) / 2 if move % 2 else max(taken, best)
    np.testing.assert_allclose(found, values[::2], atol=1e-6)
    actions = np.argmax(best_values[::2], axis=1)
    assert set(actions[-10:]) == {0, 1}
    np.testing.assert_array_equal(choices, [actions] * 2)
