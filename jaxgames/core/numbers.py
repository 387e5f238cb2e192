"""Checks payoffs and probabilities on their way into a game. A tracer at fault becomes NaN."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxgames.errors import GameError
from jaxgames.memory import check_fits
from jaxgames.tracing import is_visible, nan_unless

Place = Callable[[tuple[int, ...]], str]

_IN_PARTS = "take fewer or smaller games at a time"


def first_true(mask: Bool[np.ndarray, "..."]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def finite_array(values: Any, what: str, place: Place = str) -> Float[Array, "..."]:
    """Converts to a float array. ``place`` describes the index of an entry that is not finite."""
    if not is_visible(values):
        array = jnp.asarray(values)
        return _nan_if_infinite(array.astype(float_type(array.dtype)))
    try:
        given = np.asarray(values)
        if given.dtype.kind in "cSU":
            raise TypeError(f"they have type {given.dtype}")
        # A broadcast view may stand for far more numbers than it holds.
        needed, shape = given.size * float_type(given.dtype).itemsize, list(given.shape)
        check_fits(needed, f"an array {shape} of {what}", _IN_PARTS, on_host=True)
        # Overflow is reported below, with its place.
        with np.errstate(over="ignore"):
            converted = given.astype(float_type(given.dtype), copy=False)
    except GameError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise GameError(f"{what} must be a rectangular array of real numbers: {error}") from None
    if not (finite := np.isfinite(converted)).all():
        index = first_true(~finite)
        raise GameError(
            f"{what} must be finite in {converted.dtype}, but {place(index)} is {given[index]}"
        )
    if isinstance(values, jax.Array) and values.dtype == converted.dtype and not values.weak_type:
        return values
    with jax.ensure_compile_time_eval():
        # The copy keeps the game from changing when the caller reuses its buffer.
        return jax.device_put(converted.copy())


def unrounded(values: Any, dtype: np.dtype) -> np.ndarray | None:
    """A copy on the host of real numbers, unless they are traced or already of that float type.

    It holds floats, or as objects the integers and fractions that a float64 may not.
    """
    if getattr(values, "dtype", object) == dtype or not is_visible(values):
        return None
    given = np.asarray(values)
    if given.dtype.kind in "iu" and abs(given.astype(float)).max(initial=0) >= 2**53:
        return given.astype(object)
    given = given.astype(given.dtype if given.dtype in (np.float32, object) else float)
    return None if given.dtype == dtype else given


@jax.jit
def _nan_if_infinite(array: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return nan_unless(jnp.isfinite(array), array)


def float_type(dtype: Any) -> np.dtype:
    """float32 stays; all else becomes the default float type, which follows the x64 flag."""
    return np.dtype(dtype if dtype == np.float32 else jax.dtypes.canonicalize_dtype(float))


def check_batch_fits(batch: tuple[int, ...], each: float, *, on_host: bool = False) -> None:
    """Refuses a batch that takes ``each`` bytes a game, on the host or over all the devices."""
    if batch:
        sizes = " x ".join(f"{n:,}" for n in batch)
        what = f"a batch of {sizes} games at {each / 1e3:,.1f} kB each"
        sharing = 1 if on_host else jax.device_count()
        check_fits(math.prod(batch) * each / sharing, what, _IN_PARTS, on_host=on_host)


def is_distribution(rows: Float[Array, "*batch A"], legal: Any, tolerance: float) -> Array:
    """What ``check_distributions`` asks of each row, in JAX."""
    stray = (rows < -tolerance) | (rows > tolerance) & ~legal
    return abs(jnp.where(stray, np.nan, rows).sum(-1, np.result_type(rows, "f4")) - 1) <= tolerance


def check_distributions(rows: Any, legal: Any, place: Place, tolerance: float) -> Any:
    """Refuses a row that is not a distribution over its ``legal`` columns.

    Returns:
        The rows, which the caller must go on with: if they are traced, such a row becomes NaN.
    """
    if is_visible((rows, legal)):
        _refuse_bad_row(np.asarray(rows), np.asarray(legal), place, tolerance)
        return rows
    return nan_unless(is_distribution(jnp.asarray(rows), legal, tolerance), rows)


def _refuse_bad_row(
    rows: np.ndarray, legal: Bool[np.ndarray, "rows columns"], place: Place, tolerance: float
) -> None:
    # NumPy's reductions over a short axis are ten times slower than these, on millions of rows.
    stray = (rows < -tolerance) | (rows > tolerance) & ~legal
    bad = ~(abs(np.einsum("...a->...", rows, dtype=np.result_type(rows, "f4")) - 1) <= tolerance)
    if stray.any() or bad.any():
        index = first_true(bad | stray.any(-1))
        raise GameError(
            f"{place(index)} must be non-negative, sum to 1 and be zero beyond the first "
            f"{legal[index[-1]].sum()}, but are {rows[index].tolist()}"
        )


def replacement(values: Any, shape: tuple[int, ...], what: str) -> Float[Array, "..."]:
    """Converts a table that replaces one of ``shape``. It may have leading axes."""
    table = finite_array(values, what, lambda index: f"the entry {index}")
    if table.shape[-len(shape) :] != shape:
        raise GameError(f"{what} must have the shape {list(shape)}, not {list(table.shape)}")
    return table
