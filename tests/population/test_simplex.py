import jax
import numpy as np
import scipy.optimize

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


def test_it_agrees_with_highs_on_any_part_from_any_start():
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
