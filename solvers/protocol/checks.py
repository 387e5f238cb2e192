"""Refuses impossible hyperparameters and arguments. Those that are traced become NaN."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Bool

import jaxgames as jg
from jaxgames.errors import unknown_name
from jaxgames.tracing import is_traced, nan_unless
from solvers.protocol.hyperparameters import Hyperparameters
from solvers.protocol.result import OWN_COLUMNS


def check_range(
    owner: object,
    name: str,
    low: float = 0.0,
    high: float = math.inf,
    *,
    above: bool = False,
    schedule: bool = False,
    optional: bool = False,
) -> None:
    """Checks that the field ``name`` is finite and in ``[low, high]``.

    A list of numbers, which makes a batch of solvers, becomes an array. A traced value becomes NaN
    where it is out of range.

    Args:
        owner: The solver or schedule.
        name: Its field.
        low: The least value, which is itself excluded if ``above``.
        high: The greatest value.
        above: Whether the value must exceed ``low``.
        schedule: Whether the field may be a schedule, of which the first value is checked.
        optional: Whether the field may be None.
    """
    value = getattr(owner, name)
    if optional and value is None:
        return
    if isinstance(value, list | tuple | range):
        value = (jnp if is_traced(value) else np).asarray(value)
        object.__setattr__(owner, name, value)
    given = value
    if schedule and callable(value):
        with jax.ensure_compile_time_eval():
            value = value(0)
    field = f"{type(owner).__name__}: {name}"
    number: Any = value if isinstance(value, jax.core.Tracer) else np.asarray(value)
    if number.dtype.kind not in "iuf" and not jnp.issubdtype(number.dtype, jnp.floating):
        raise ValueError(f"{field} must be a number, not {value!r}")
    valid = (abs(number) < math.inf) & (number > low if above else number >= low) & (number <= high)
    if is_traced(valid):
        object.__setattr__(owner, name, _times(jnp.where(valid, 1.0, jnp.nan), given))
    elif not np.all(np.asarray(valid)):
        bounds = ["finite"]
        if low > -math.inf:
            bounds.append(f"{'above' if above else 'at least'} {low:g}")
        if high < math.inf:
            bounds.append(f"at most {high:g}")
        raise ValueError(f"{field} must be {' and '.join(bounds)}, not {value}")


def _times(factor: Array, parameter: Any) -> Any:
    """A number or a schedule times 1 or NaN, which lies in a leaf for ``is_sound`` to see."""
    if isinstance(parameter, Hyperparameters) or not callable(parameter):
        return jax.tree.map(lambda leaf: leaf * factor, parameter)
    return Partial(
        _scaled, factor, parameter if isinstance(parameter, Partial) else Partial(parameter)
    )


def _scaled(factor: Array, schedule: Any, count: Any) -> Array:
    return factor * schedule(count)


def is_sound(tree: Any) -> Bool[Array, ""]:
    """Whether no leaf is NaN, as one is that was traced and impossible."""
    floats = (x for x in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(x), jnp.floating))
    return ~jnp.array([jnp.isnan(leaf).any() for leaf in floats], bool).any()


def without_slope_unless(valid: Bool[Array, ""], tree: Any) -> Any:
    """The tree as it is, but with NaN for the derivative of its floats unless ``valid``."""

    def mark(leaf: Array) -> Array:
        return _marked(leaf, valid) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(mark, tree)


@jax.custom_jvp
def _marked(leaf: Array, valid: Bool[Array, ""]) -> Array:
    return leaf


@_marked.defjvp
def _marked_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # Zero must stay zero, so that a caller can mask a game out of a sum. That is not linear, and
    # only as a "solve" can it be transposed.
    def solve(_: Any, slope: Array) -> Array:
        return jnp.where(primals[1] | (slope == 0), slope, jnp.nan)

    slope = lax.custom_linear_solve(lambda x: x, tangents[0], solve, symmetric=True)
    return _marked(*primals), slope


def check_choice(owner: object, name: str, choices: tuple[Any, ...]) -> None:
    """Checks that the field ``name`` is one of ``choices``."""
    if is_traced(value := getattr(owner, name)):
        raise ValueError(f"{type(owner).__name__}: {name} shapes the program, so cannot be traced")
    if value not in choices:
        raise unknown_name(f"{name} of {type(owner).__name__}:", value, map(str, choices))


def check_count(name: str, value: Any, least: int) -> int:
    """Returns a whole number that fixes a shape or a loop, so must not be traced."""
    if isinstance(value, jax.core.Tracer):
        raise ValueError(f"{name} must be a Python int; under jit, make it a static argument")
    number = np.asarray(value)
    whole = number.shape == () and number.dtype.kind in "iuf" and float(number).is_integer()
    if not whole or not least <= number < 2**31:
        raise ValueError(f"{name} must be a whole number from {least} to 2**31 - 1, not {value!r}")
    return int(number)


def checked_records(record_at: Any) -> tuple[int, ...]:
    """The distinct whole numbers nearest to those given, in order."""
    if is_traced(record_at):
        raise ValueError("record_at must be concrete; under jit, make it with NumPy")
    given = np.asarray(record_at)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or not given.size:
        raise ValueError(f"record_at must list iterations, such as [1, 10, 100], not {record_at!r}")
    rounded = np.rint(given.astype(float))
    if not (valid := (given >= 0) & (rounded < 2**31)).all():
        raise ValueError(f"record_at must lie between 0 and 2**31 - 1, but has {given[~valid][0]}")
    return tuple(np.unique(rounded).astype(int).tolist())


def checked_measurements(found: Any) -> dict[str, jax.Array]:
    """What a caller's ``measure`` gave, as arrays."""
    if not isinstance(found, Mapping) or not all(isinstance(name, str) for name in found):
        raise ValueError(f"measure must return a dict of numbers by name, not {found!r:.80}")
    for name, value in found.items():
        if name in OWN_COLUMNS:
            raise ValueError(f"a measurement cannot be called {name!r}, which a table has already")
        is_number = isinstance(value, int | float | np.number | np.ndarray | jax.Array)
        if not is_number or not np.size(value):
            raise ValueError(f"the measurement {name!r} must be one array or number, not {value!r}")
    return {name: jnp.asarray(value) for name, value in found.items()}


def check_state(solver: Any, game: Any, state: Any) -> None:
    """Refuses a state that has not the shapes of this solver's on this game."""

    def shapes(tree: Any) -> Any:
        return jax.tree.structure(tree), [np.shape(leaf) for leaf in jax.tree.leaves(tree)]

    def fits(seed: int | None) -> bool:
        def init() -> Any:
            return solver.init(game, key=None if seed is None else jax.random.key(seed))

        try:
            return shapes(jax.eval_shape(init)) == shapes(state)
        except ValueError:
            return False  # It needs a key.

    if not (fits(0) or fits(None)):
        raise ValueError(f"the state does not come from {type(solver).__name__} on {game}")


def store_rows(owner: object, name: str) -> None:
    """Turns the field ``name`` into one ``[infosets, actions]`` array of weights per player."""
    field, value = f"{type(owner).__name__}: {name}", getattr(owner, name)
    if value is None:
        return
    try:
        tables = [jnp.asarray(own) if is_traced(own) else np.asarray(own, float) for own in value]
    except (TypeError, ValueError):
        raise ValueError(f"{field} must be one array per player, not {value!r}") from None
    for player, table in enumerate(tables):
        if table.ndim not in (1, 2):
            raise ValueError(
                f"{field} of player {player} must be [infosets, actions], not {list(table.shape)}"
            )
        valid = ((table >= 0) & (table < np.inf)).all()
        if is_traced(valid):
            tables[player] = nan_unless(valid, 1.0 * table)
        elif not valid:
            raise ValueError(f"{field} of player {player} must be finite and not negative")
    object.__setattr__(owner, name, tuple(own[None] if own.ndim == 1 else own for own in tables))


def check_rows(owner: object, name: str, game: jg.Game, *, positive: bool = False) -> None:
    """Checks a field that ``store_rows`` made against a game. ``fitting`` does so for a tracer."""
    field, tables = f"{type(owner).__name__}: {name}", getattr(owner, name)
    if tables is None:
        return
    if len(tables) != game.num_players:
        raise jg.GameError(
            f"{field} must have one array for each of {game.num_players} players, not {len(tables)}"
        )
    for player, (table, legal) in enumerate(zip(tables, game.legal, strict=True)):
        if table.shape != legal.shape:
            raise jg.GameError(
                f"{field} of player {player} must have the shape {list(legal.shape)}, "
                f"not {list(table.shape)}"
            )
        if is_traced(table):
            continue
        weighted = np.asarray(table) > 0
        for row, column in np.argwhere(weighted != legal if positive else weighted & ~legal)[:1]:
            place = f"of player {player} at infoset {game.infoset_name(player, row)!r}"
            if not legal[row, column]:
                raise jg.GameError(f"{field} {place} has weight in column {column}, not an action")
            raise jg.GameError(
                f"{field} must be positive on every legal action, but is zero on "
                f"{game.actions(player)[row][column]!r} {place}"
            )


def fitting(tables: Sequence[Any], game: jg.Game, *, positive: bool = False) -> list[Array]:
    """The tables in the game's float type, and all NaN if ``check_rows`` would refuse them."""
    rows = [jnp.asarray(table, game.dtype) for table in tables]
    pairs = zip(rows, game.legal, strict=True)
    fits = [jnp.where(legal, (x > 0) | (not positive), x == 0).all() for x, legal in pairs]
    return nan_unless(jnp.stack(fits).all(), rows)
