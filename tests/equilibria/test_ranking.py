"""α-Rank and Nash averaging."""

import itertools
from decimal import Decimal, localcontext

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import Status

pytestmark = pytest.mark.usefixtures("x64")
SHAPE = 2, 3, 2
CYCLE = np.array([[0.0, 1, -1], [-1, 0, 1], [1, -1, 0]])


def ranked(tables, alpha):
    games = jg.normal_form(tables[0]).with_payoffs(tables)
    return np.asarray(solvers.alpha_rank(games, alpha, population=10))


def with_many_digits(table, alpha, population=10):
    """Gaussian elimination on the balance equations, with digits enough for all that cancels."""
    profiles = list(np.ndindex(SHAPE))
    with localcontext(prec=28):
        rates = np.full((len(profiles),) * 2, Decimal(0))
        for (i, old), (j, new) in itertools.permutations(enumerate(profiles), 2):
            if len(movers := np.flatnonzero(np.not_equal(old, new))) == 1:
                u = Decimal(alpha * (table[movers[0]][new] - table[movers[0]][old]))
                rates[i, j] = 1 / sum((-k * u).exp() for k in range(population))
    with localcontext(prec=3000):
        system = (rates - np.diag(rates.sum(1))).T
        for k in range(len(profiles) - 1):
            row = system[k] / system[k, k]
            system -= np.outer(system[:, k], row)
            system[k] = row
        mass = np.hstack([-system[:-1, -1], 1])
        return (mass / mass.sum()).astype(float).reshape(SHAPE)


def test_alpha_rank_is_openspiels():
    alpharank = pytest.importorskip("open_spiel.python.egt.alpharank")
    tables = np.random.default_rng(40).random((33, 3, *SHAPE))
    tables[0] = np.round(tables[0])
    for table, found in zip(tables[:4], ranked(tables, 2.0), strict=False):
        np.testing.assert_allclose(
            found.ravel(), alpharank.compute(list(table), 10, 2.0)[2], atol=1e-9
        )
    matrix = tables[1].reshape(6, 6)
    expected = alpharank.compute([matrix], 50, 0.3)[2]
    np.testing.assert_allclose(solvers.alpha_rank(matrix, 0.3), expected, atol=1e-9)


def test_alpha_rank_is_accurate_where_the_rates_underflow():
    # Whole payoffs that all players share make several sinks, some with equally hard ways out.
    tables = np.random.default_rng(41).integers(0, 4, (33, 1, *SHAPE)).repeat(3, 1) * 1.0
    tables[:16] += np.random.default_rng(42).integers(0, 2, (16, 3, *SHAPE))
    found = ranked(tables, 100.0)
    for index in range(10, 22):
        np.testing.assert_allclose(found[index], with_many_digits(tables[index], 100), atol=1e-12)
    for alpha in (1e30, np.inf):
        np.testing.assert_allclose(ranked(tables, alpha), found, atol=1e-12)
    np.testing.assert_allclose(ranked(tables, 0.0), 1 / 12, atol=1e-12)


def test_copies_of_an_agent_change_no_rating():
    margins = np.random.default_rng(43).integers(-1, 2, (40, 5, 5)) * 1.0
    margins -= margins.swapaxes(1, 2)
    margins[0] = np.pad(CYCLE, (0, 2))
    margins[0, :3, 3:], margins[0, 3:, :3] = 1, -1
    agents = [[0, 1, 2, 3, 4, 0, 0], [0, 1, 2, 3, 4, 2, 4]]
    first, second = jax.device_get(
        [solvers.nash_averaging(margins[:, own][:, :, own]) for own in agents]
    )
    assert np.all(first.status == Status.TARGET_REACHED)
    assert first.gap.max() <= 1e-8
    np.testing.assert_allclose(first.ratings[:, :5], second.ratings[:, :5], atol=1e-5)
    np.testing.assert_allclose(first.policy[0], np.array([1, 3, 3, 0, 0, 1, 1]) / 9, atol=1e-8)
    np.testing.assert_allclose(first.ratings[0], [0, 0, 0, -1, -1, 0, 0], atol=1e-8)


def test_agents_against_tasks():
    found = solvers.nash_averaging([[2, 0, 0, 5], [0, 1, 1, 5], [0, 0, 0, 9]], tasks=True)
    np.testing.assert_allclose(found.policy, [1 / 3, 2 / 3, 0], atol=1e-8)
    np.testing.assert_allclose(found.opponents, [1 / 3, 1 / 3, 1 / 3, 0], atol=1e-8)
    np.testing.assert_allclose(found.ratings, [2 / 3, 2 / 3, 0], atol=1e-7)


def test_win_rates_may_have_zeros_on_the_diagonal():
    rates = np.array([[0, 0.7, 0.2], [0.3, 0, 0.6], [0.8, 0.4, 0]])
    for found in map(solvers.nash_averaging, (rates, rates + np.eye(3) / 2)):
        assert int(found.status) == Status.TARGET_REACHED
        np.testing.assert_allclose(found.policy, [1 / 6, 1 / 2, 1 / 3], atol=1e-8)
        np.testing.assert_allclose(found.ratings, 0.5, atol=1e-8)


def test_what_alpha_rank_refuses_gives_nan_when_traced():
    rank, matrix = jax.jit(solvers.alpha_rank), np.eye(2)
    assert not np.isnan(rank(matrix, 1.0, 9.0)).any()
    for alpha, population in ((-1.0, 9.0), (np.nan, 9.0), (1.0, 1.0)):
        assert np.isnan(rank(matrix, alpha, population)).all()
    assert np.isnan(rank(np.where(matrix > 0, np.inf, matrix), 1.0, 9.0)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solvers.alpha_rank(CYCLE, -1), "alpha must be at least 0"),
        (lambda: solvers.alpha_rank(CYCLE, np.nan), "alpha must be at least 0"),
        (lambda: solvers.alpha_rank(CYCLE, 1, population=1), "at least 2"),
        (lambda: solvers.alpha_rank(CYCLE[:2], 1), "square matrix"),
        (lambda: solvers.alpha_rank(jg.zero_sum(np.eye(65)), 1), "at most 4,096 profiles"),
        (lambda: solvers.nash_averaging(CYCLE + np.eye(3, k=2)), "agents 0 and 2 .* sum to 1"),
        (lambda: solvers.nash_averaging(1e9 + np.eye(3, k=2)), "agents 0 and 2"),
        (lambda: solvers.nash_averaging([[3, 0], [5, 1]]), "agents 0 and 0 .* sum to 6"),
        (lambda: solvers.alpha_rank([CYCLE, CYCLE.T], 100), r"normal_form\(tables\) .* np.stack"),
        (lambda: solvers.nash_averaging([[0, np.inf], [0, 0]]), r"the entry \(0, 1\) is inf"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(jg.GameError, match=message):
        call()
