"""Neither rounding nor a penalty that nobody plays may decide the answer, in float32 either."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import Status


def nash(matrix):
    result = solvers.nash_equilibrium(jg.zero_sum(matrix))
    return result.status, result.policy[0][0]


def correlated(matrix):
    result = solvers.correlated_equilibrium(jg.zero_sum(matrix), objective="entropy")
    return result.status, result.distribution.sum(1)


def averaged(matrix):
    result = solvers.nash_averaging(matrix, tasks=True)
    return result.status, result.policy


@pytest.mark.parametrize("solve", [nash, correlated, averaged, jax.jit(averaged)])
def test_an_avoided_penalty_changes_nothing(solve):
    for penalty in (-1e3, -1e7, -1e12, -1e20):
        matrix = np.array([[2, -1, 5], [-1, 1, 5], [penalty, penalty, 5]], np.float32)
        status, mixture = solve(matrix)
        assert status == Status.TARGET_REACHED
        np.testing.assert_allclose(mixture, [0.4, 0.6, 0], atol=1e-4)


def test_the_correlated_equilibrium_of_a_zero_sum_game_has_its_value_beside_outliers():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(8, 8)) * 1e12
    matrix[:5, 5:], matrix[5:, :5] = abs(matrix[:5, 5:]), -abs(matrix[5:, :5])
    matrix[:5, :5] = rng.normal(size=(5, 5))
    found = solvers.correlated_equilibrium(jg.zero_sum(matrix))
    assert found.status == Status.TARGET_REACHED
    expected = solvers.linear_program(jg.zero_sum(matrix[:5, :5])).values
    np.testing.assert_allclose(found.values, expected, atol=1e-6)


@pytest.mark.parametrize("solve", [averaged, jax.jit(averaged)])
def test_the_agent_that_is_best_at_tasks_of_any_scale_gets_all(solve):
    scores = np.array([[19.5, 280000, 380], [20.9, 830000, 420], [20.6, 400000, 350]])
    status, policy = solve(scores)
    assert status == Status.TARGET_REACHED
    np.testing.assert_allclose(policy, [0, 1, 0], atol=1e-4)


@pytest.mark.parametrize("solve", [solvers.nash_averaging, jax.jit(solvers.nash_averaging)])
def test_a_narrow_lead_counts_beside_wide_ones(solve):
    found = solve(np.array([[0, 0.1, 900], [-0.1, 0, 990], [-900, -990, 0]]))
    assert found.status == Status.TARGET_REACHED
    assert found.policy.dtype == np.float32
    np.testing.assert_allclose(found.policy, [1, 0, 0], atol=1e-4)


@pytest.mark.parametrize("rank", [solvers.alpha_rank, jax.jit(solvers.alpha_rank)])
def test_equilibria_that_tie_share_the_time_at_any_alpha(rank):
    stag_hunt, alphas = np.array([[0.7, 0.1], [0.5, 0.3]]), np.array([100, 1e7, 1e20, np.inf])
    tied = rank(jg.normal_form([stag_hunt, stag_hunt.T]), alphas)
    np.testing.assert_allclose(tied, [np.eye(2) / 2] * 4, atol=1e-5)
    stag_hunt[0, 0] += 1e-5
    np.testing.assert_allclose(rank(jg.normal_form([stag_hunt, stag_hunt.T]), alphas)[1:, 0, 0], 1)
