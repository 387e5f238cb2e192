import jax
import numpy as np
import scipy.optimize
import scipy.sparse

from solvers.numerics import highs, linear_systems
from solvers.numerics.simplex import solve_matrix

SHAPE = (12, 15)


def highs_value(matrix):
    shifted = (matrix - matrix.min()) / (np.ptp(matrix) or 1) + 1
    rows, columns = matrix.shape
    found = scipy.optimize.linprog(np.ones(rows), -shifted.T, -np.ones(columns))
    return matrix.min() + (1 / found.fun - 1) * np.ptp(matrix)


def matrices(rng):
    integers = rng.integers(-1, 2, SHAPE)
    yield rng.normal(size=SHAPE)
    yield integers
    yield integers * 1e-20
    yield integers * 1e20
    yield integers + 1e6
    yield rng.integers(-2, 3, (SHAPE[0], 2)) @ rng.integers(-2, 3, (2, SHAPE[1])) / 3
    yield np.where(rng.random(SHAPE) < 0.03, -1e4, integers)
    yield rng.normal(size=SHAPE) * 10 ** rng.uniform(-4, 4, (SHAPE[0], 1))
    yield np.zeros(SHAPE)


def test_the_simplex_method_agrees_with_highs_on_any_part_from_any_start():
    rng, solve = np.random.default_rng(0), jax.jit(solve_matrix)
    for matrix in (m.astype(np.float32) for _ in range(20) for m in matrices(rng)):
        used = tuple(rng.permutation(size) <= rng.integers(size) for size in SHAPE)
        start = tuple((own / own.sum()).astype(np.float32) for own in used)
        x, y = (np.asarray(own, float) for own in solve(matrix, used, start))
        for weights, mask in zip((x, y), used, strict=True):
            assert (weights >= 0).all()
            assert not weights[~mask].any()
        part = matrix[np.ix_(*used)].astype(float)
        part -= part.min()
        value, tolerance = highs_value(part), 3e-6 * np.ptp(part)
        assert (x[used[0]] @ part).min() >= value - tolerance
        assert (part @ y[used[1]]).max() <= value + tolerance


def test_the_iteration_limit_of_a_huge_linear_program_fits_an_int32(monkeypatch):
    monkeypatch.setattr(scipy.optimize, "linprog", lambda *_, options, **__: options["maxiter"])
    flows, rows = scipy.sparse.csr_array((1, 2)), scipy.sparse.coo_array((3_000_000, 2))
    assert highs.maximize(np.zeros(2), np.zeros((2, 2)), flows, rows=rows) == 2**31 - 1


def test_a_large_system_and_its_transpose_are_solved_without_the_matrix(monkeypatch):
    monkeypatch.setattr(linear_systems, "MAX_DENSE", 0)
    monkeypatch.setattr(linear_systems, "LARGEST_BASIS", 40)  # So that GMRES restarts.
    rng, size = np.random.default_rng(0), 80
    skew, right = rng.normal(size=(size, size)).astype(np.float32), rng.normal(size=size)
    matrix, right = np.eye(size, dtype=np.float32) + (skew - skew.T), 1e-12 * right

    @jax.jit
    def solve(matrix, right):
        solution, back = jax.vjp(
            lambda right: linear_systems.solve_differentiably(lambda x: matrix @ x, right), right
        )
        return solution, *back(right)

    expected = np.linalg.solve(matrix, right), np.linalg.solve(matrix.T, right)
    np.testing.assert_allclose(solve(matrix, right), expected, atol=1e-4 * abs(expected[0]).max())
    assert not np.any(solve(matrix, 0 * right))
