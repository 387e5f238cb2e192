"""Solves a linear system that is given as a function: by LU if it is small, otherwise by GMRES.

GMRES is our own, since those of Lineax 0.1.1 and of JAX both raise under ``shard_map``, on jax 0.10
and 0.12. Nor are they quicker: the first ``qre`` of Leduc takes 8.7 s of CPU time with ours, 9.7 s
with Lineax's and 10.7 s with JAX's, which also does not say whether it converged.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import lu_factor, lu_solve, solve_triangular
from jaxtyping import Array, Bool, Float

from jaxgames.tracing import varying

Vector = Float[Array, " n"]
Map = Callable[[Vector], Vector]

# Beyond this, a few hundred sweeps are cheaper than building the matrix and factoring it.
MAX_DENSE = 600
# Every step of GMRES reads its whole basis, so that should fit in a cache.
BASIS_ENTRIES, SMALLEST_BASIS, LARGEST_BASIS = 2**19, 50, 300
# Newton's method corrects a rough step; a derivative has no second chance.
ROUGH_TOLERANCE, ROUGH_RESTARTS, EXACT_RESTARTS = 1e-3, 3, 100

# Accelerators multiply matrices with fewer bits than float32 unless told otherwise.
dot = functools.partial(jnp.matmul, precision="highest")


def solve_with_sign(
    matrix: Float[Array, "n n"], right: Float[Array, "n *k"]
) -> tuple[Float[Array, "n *k"], Float[Array, ""]]:
    """The solution, and the sign of the determinant, from one factorization."""
    lu, pivots = lu_factor(matrix)
    flips = jnp.where(pivots == jnp.arange(len(pivots)), 1, -1)
    return lu_solve((lu, pivots), right), (flips * jnp.sign(jnp.diag(lu))).prod()


def solve_roughly(linear: Map, right: Vector) -> tuple[Vector, Float[Array, ""]]:
    """The solution, and the sign of the determinant. GMRES cannot tell the sign, and gives 1."""
    if len(right) > MAX_DENSE:
        return _gmres(linear, right, ROUGH_TOLERANCE, ROUGH_RESTARTS)[0], jnp.ones((), right.dtype)
    return solve_with_sign(_matrix(linear, right), right)


def solve_differentiably(linear: Map, right: Vector) -> Vector:
    """The solution to most of the float type's digits. NaN, not a wrong one, if GMRES stalls."""
    if len(right) <= MAX_DENSE:
        return jnp.linalg.solve(_matrix(linear, right), right)

    def solve(linear: Map, right: Vector) -> Vector:
        tolerance = float(jnp.finfo(right.dtype).eps) ** 0.75
        solution, solved = _gmres(linear, right, tolerance, EXACT_RESTARTS)
        return jnp.where(solved, solution, jnp.nan)

    return lax.custom_linear_solve(linear, right, solve, transpose_solve=solve)


def largest_size(vector: Vector) -> Float[Array, ""]:
    """``abs(vector).max()``, which on a CPU would compile to twice as many kernels."""
    return abs(vector[abs(vector).argmax()])


def _length(vector: Vector) -> Float[Array, ""]:
    return jnp.sqrt(dot(vector, vector))


def _matrix(linear: Map, like: Vector) -> Float[Array, "n n"]:
    return jax.vmap(linear, in_axes=1, out_axes=1)(
        varying(jnp.eye(len(like), dtype=like.dtype), like)
    )


def _gmres(
    linear: Map, right: Vector, tolerance: float, restarts: int
) -> tuple[Vector, Bool[Array, ""]]:
    """Restarted GMRES (Saad and Schultz 1986), and whether it reached the relative tolerance."""
    size = jnp.maximum(largest_size(right), jnp.finfo(right.dtype).tiny)
    goal = tolerance * _length(right / size)

    def restart(carry: tuple[Array, Vector, Vector]) -> tuple[Array, Vector, Vector]:
        count, solution, residual = carry
        change, residual = _cycle(linear, residual, goal)
        return count + 1, solution + change, residual

    _, solution, residual = lax.while_loop(
        lambda carry: (carry[0] < restarts) & (_length(carry[2]) > goal),
        restart,
        varying((jnp.int32(0), jnp.zeros_like(right), right / size)),
    )
    return size * solution, _length(residual) <= goal


def _cycle(linear: Map, right: Vector, goal: Float[Array, ""]) -> tuple[Vector, Vector]:
    """The best solution in one Krylov space, and its residual."""
    rank = min(max(BASIS_ENTRIES // len(right), SMALLEST_BASIS), LARGEST_BASIS)
    length, put = _length(right), functools.partial(lax.dynamic_update_index_in_dim, axis=0)

    def extend(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        k, basis, hessenberg, null = carry
        new, overlaps = linear(basis[k]), jnp.zeros_like(null)
        for _ in range(2):  # One round of Gram-Schmidt is not enough in float32.
            along = dot(basis, new)
            new, overlaps = new - dot(along, basis), overlaps + along
        rest = _length(new)
        return (
            k + 1,
            put(basis, new / jnp.where(rest > 0, rest, 1), k + 1),
            put(hessenberg, put(overlaps, rest, k + 1), k),
            put(null, -dot(overlaps, null) / rest, k + 1),
        )

    # The residual lies along the Hessenberg matrix's left null vector, which gives its length.
    first = jnp.zeros(rank + 1, right.dtype).at[0].set(1)
    basis, hessenberg = jnp.outer(first, right / length), jnp.eye(rank, rank + 1, 1, right.dtype)
    _, basis, hessenberg, _ = lax.while_loop(
        lambda carry: (carry[0] < rank) & (length > goal * _length(carry[3])),
        extend,
        varying((jnp.int32(0), basis, hessenberg, first)),
    )
    q, r = jnp.linalg.qr(hessenberg.T)
    weights = solve_triangular(r, length * q[0])
    return dot(weights, basis[:-1]), dot(length * first - dot(weights, hessenberg), basis)
