"""The logit quantal response equilibrium and its derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.special

import jaxgames as jg
import solvers

BATCH = 40


def qres(tables, temperature, **options):
    """Solves games of up to 3 × 3 as a batch of one size, so that all share their compiled code."""
    if isinstance(tables, np.ndarray):
        tables = np.broadcast_to(tables, (BATCH, 2, 3, 3))
    games = jg.stack_padded(map(jg.normal_form, tables))
    return jax.device_get(solvers.qre(games, np.broadcast_to(temperature, BATCH), **options))


def zero_sum(matrix):
    return np.stack([matrix, np.negative(matrix)])


def test_the_published_qre():
    result = qres(zero_sum((np.array([[0, -3, 3], [3, 0, -1], [-3, 1, 0]]) + 3) / 6), 0.1)
    assert result.converged.all()
    np.testing.assert_allclose(result.policy[0][0, 0], (0.173478, 0.4863032, 0.3402187), atol=1e-6)


def test_a_badly_scaled_matrix_has_its_value_at_any_scale():
    matrix = np.array([[113, 65, 112], [141, 93, -56], [120, 73, -76]])
    scales = np.geomspace(2.0**-40, 2.0**40, BATCH)
    result = qres(scales[:, None, None, None] * zero_sum(matrix), 0.05 * scales)
    assert result.converged.all()
    values = np.einsum("gxi,ij,gxj->g", result.policy[0], matrix, result.policy[1])
    np.testing.assert_allclose(values, 502 / 7, atol=0.01)


def principal_branch(payoffs, precision):
    """Integrates the branch's tangent with SciPy. Returns its end, and whether it bent back."""

    def tangent(_, point):
        x, y = scipy.special.softmax(point[:6].reshape(2, 3), axis=1)
        jacobian = np.eye(6, 7)
        jacobian[:3, 3:6] = -point[6] * payoffs[0] @ (np.diag(y) - np.outer(y, y))
        jacobian[3:, :3] = -point[6] * payoffs[1].T @ (np.diag(x) - np.outer(x, x))
        jacobian[:, 6] = -np.concatenate([payoffs[0] @ y, x @ payoffs[1]])
        null = np.linalg.svd(jacobian)[2][-1]
        return null * np.sign(np.linalg.det(np.vstack([jacobian, null])))

    def arrival(_, point):
        return point[6] - precision

    arrival.terminal = True
    path = scipy.integrate.solve_ivp(
        tangent, (0, 1e4), np.zeros(7), "DOP853", events=arrival, rtol=1e-9, atol=1e-9
    ).y
    return scipy.special.softmax(path[:6, -1].reshape(2, 3), axis=1), (np.diff(path[6]) < 0).any()


def test_general_sum_games_follow_the_principal_branch_also_where_it_bends_back():
    # Near a coordination game there are many equilibria, and the branch has sharp turns.
    payoffs = 0.6 * np.eye(3) + 0.5 * np.random.default_rng(0).uniform(size=(BATCH, 2, 3, 3))
    expected, bent = zip(*(principal_branch(table, 30) for table in payoffs), strict=True)
    result = qres(payoffs, 1 / 30)
    assert any(bent)
    assert result.converged.all()
    np.testing.assert_allclose(np.concatenate(result.policy, axis=1), expected, atol=1e-4)


def test_a_symmetric_game_goes_through_its_bifurcation():
    result = qres(np.stack([np.diag([1, 1, 0])] * 2), np.geomspace(1, 1e-3, BATCH))
    assert result.converged.all()


def test_float32_reaches_a_thousandth_of_the_payoff_range():
    payoffs = np.random.default_rng(1).uniform(size=(BATCH, 2, 3, 3))
    result = qres(payoffs, 1e-3)
    assert result.converged.all()
    x, y = (own[:, 0].astype(float) for own in result.policy)
    response = scipy.special.softmax(np.einsum("gij,gj->gi", payoffs[:, 0], y) / 1e-3, axis=1)
    np.testing.assert_allclose(x, response, atol=1e-3)


def test_the_caller_can_tell_where_it_did_not_converge():
    payoffs = zero_sum(np.array([[0, -1, 4], [1, 0, -1], [-4, 1, 0]]))
    for result in (qres(payoffs, 0.01, max_steps=1), qres(payoffs * 1.1, 1e-9)):
        assert not result.converged.any()
        assert np.all(result.residual > 0.01)
        np.testing.assert_allclose(result.policy[0].sum(-1), 1, rtol=1e-6)


def test_leduc_at_a_thousandth_of_the_payoff_range():
    game, temperature = jg.load("leduc_poker"), 0.026
    result = solvers.qre(game, temperature)
    assert result.converged
    response = jg.best_response(game, result.policy, 0, temperature=temperature)
    np.testing.assert_allclose(result.policy[0], response.policy, atol=1e-4)


def test_the_agent_form_responds_to_conditional_values():
    game = jg.load("kuhn_poker")
    for temperature in (1.0, 0.1, 0.004):
        result = solvers.qre(game, temperature, form="agent")
        assert result.converged
        response = scipy.special.softmax(
            np.array(jg.action_values(game, result.policy)) / temperature, axis=-1
        )
        np.testing.assert_allclose(result.policy, response, atol=1e-3)


@pytest.mark.parametrize("form", ["sequence", "agent"])
def test_the_padding_of_a_batch_gets_no_weight(form):
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=(2, *shape)) for shape in ((2, 3), (3, 1)) * (BATCH // 2)]
    result = qres(tables, 0.5, form=form)
    assert result.converged.all()
    for table, (x,), (y,) in zip(tables, *result.policy, strict=True):
        x, y = x[: table.shape[1]], y[: table.shape[2]]
        np.testing.assert_allclose(x, scipy.special.softmax(table[0] @ y / 0.5), atol=1e-5)
        np.testing.assert_allclose(y, scipy.special.softmax(x @ table[1] / 0.5), atol=1e-5)


def test_derivatives_in_payoffs_chance_and_temperature_agree_with_finite_differences(x64):
    kuhn, rng = jg.load("kuhn_poker"), np.random.default_rng(0)
    payoffs, weights = rng.normal(size=kuhn.payoffs.shape), rng.normal(size=(2, 6, 2))
    tilt = rng.normal(size=kuhn.chance.shape)

    def score(x):
        chance = kuhn.chance * jnp.exp(x[1] * tilt)
        game = kuhn.with_payoffs(kuhn.payoffs + x[0] * payoffs)
        game = game.with_chance(chance / chance.sum(1, keepdims=True))
        return (jnp.stack(solvers.qre(game, 0.02 + x[2]).policy) * weights).sum()

    measure = jax.jit(jax.value_and_grad(score))
    differences = [float(measure(x)[0]) - float(measure(-x)[0]) for x in 1e-7 * np.eye(3)]
    np.testing.assert_allclose(measure(np.zeros(3))[1], np.array(differences) / 2e-7, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0}, "temperature must be finite and above 0"),
        ({"temperature": [1, np.nan]}, "temperature must be"),
        ({"temperature": "hot"}, "temperature must be"),
        ({"temperature": 1, "tolerance": -1}, "tolerance must be"),
        ({"temperature": 1, "form": "agents"}, "did you mean 'agent'"),
        ({"temperature": 1, "max_steps": 0}, "max_steps must be"),
    ],
)
def test_impossible_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        solvers.qre(jg.load("matching_pennies"), **options)
