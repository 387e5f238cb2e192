import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.learning.lola import LOLA


def test_a_step_on_a_matrix_game_is_the_closed_form(x64):
    payoffs = np.random.default_rng(0).normal(size=(2, 2, 3))
    policy = np.array([[0.3, 0.7]]), np.array([[0.2, 0.5, 0.3]])
    game, solver = jg.normal_form(payoffs), LOLA(learning_rate=0.5, lookahead=2.0)
    found = jax.jit(
        lambda: solver.policy(game, solver.step(game, solver.init(game, policy=policy)))
    )

    def moved(p, change):
        return p * np.exp(change) / (p * np.exp(change)).sum()

    def slope(p):
        return np.diag(p) - np.outer(p, p)

    def expected(x, y, own, other):
        ahead = moved(y, 2.0 * slope(y) @ other.T @ x)
        shaping = 2.0 * other @ slope(y) @ slope(ahead) @ own.T @ x
        return moved(x, 0.5 * slope(x) @ (own @ ahead + shaping))

    (x,), (y,), (a, b) = *policy, payoffs
    first, second = found()
    np.testing.assert_allclose(first[0], expected(x, y, a, b), rtol=1e-10)
    np.testing.assert_allclose(second[0], expected(y, x, b.T, a.T), rtol=1e-10)


def test_lola_cooperates_in_the_iterated_dilemma_where_naive_learners_defect():
    row = np.array([[-1, -3], [0, -2]])
    game = jg.iterated(jg.normal_form(np.stack([row, row.T])), discount=0.96)

    @jax.jit
    def values(solver):
        def one_pair(key):
            return game.expected_values(solvers.solve(game, solver, 200, key=key).policy)

        return jax.vmap(one_pair)(jax.random.split(jax.random.key(0), 32))

    assert np.median(values(LOLA())) > -1.2
    assert np.median(values(LOLA(lookahead=0.0))) < -1.95


def test_what_does_not_fit_is_refused():
    with pytest.raises(jg.GameError, match="LOLA differentiates exact values"):
        solvers.solve(jg.load("limit_holdem"), LOLA())
    game = jg.iterated(jg.load("prisoners_dilemma"))
    with pytest.raises(jg.GameError, match="must have the shapes"):
        LOLA().init(game, policy=[np.full((1, 2), 0.5)] * 2)
    with pytest.raises(jg.GameError, match="player 1 in row 0 must be non-negative, sum to 1"):
        LOLA().init(game, policy=[np.full((5, 2), 0.5), np.ones((5, 2))])
