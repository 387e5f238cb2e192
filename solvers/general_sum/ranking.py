"""``alpha_rank`` and ``nash_averaging``: they check their arguments, and map over a batch."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

import jaxgames as jg
from jaxgames.core.game import check_has_games
from jaxgames.core.numbers import finite_array, unrounded
from jaxgames.normal_forms.strategies import count_strategies, describe_count
from jaxgames.tracing import is_visible, runs_now
from solvers.engine.threads import map_games
from solvers.general_sum import evolution
from solvers.general_sum.arguments import check_numbers
from solvers.general_sum.maximum_entropy import NashAverage, cross_table, rate

# Both methods hold a dense square matrix with this many rows, and take time as its cube.
MAX_STATES = 4096


def alpha_rank(game: Any, alpha: ArrayLike, population: ArrayLike = 50) -> Float[Array, "..."]:
    """α-Rank (Omidshafiei et al. 2019): the share of time that evolution spends at each profile.

    Each player is a population that plays one action, until a rare mutant takes it over. The
    result is accurate at any ``alpha``: payoffs that tie but for rounding count as tied. It works
    under ``jit`` and ``vmap``, where bad numbers give NaN.

    Args:
        game: A game with at most 4,096 profiles, or a batch. A tree stands for its
            ``reduced_normal_form``. Or a square matrix of each row's score against each column,
            which ranks the agents of one population, and as an array may have batch axes too.
        alpha: How strongly selection favours a higher payoff: from 0 to ``inf``, per unit of
            payoff. An array makes a batch.
        population: How many individuals a population has, at least 2.

    Returns:
        The distribution ``[a1, ..., an]``; for a matrix, ``[agents]``.
    """
    check_numbers("alpha_rank: alpha", alpha, least=0, infinite=True)
    check_numbers("alpha_rank: population", population, least=2)
    rank: Callable
    if isinstance(game, np.ndarray | jax.Array | list | tuple):
        _refuse_players_tables(game)
        table = _scores("alpha_rank", game, square=True)
        rank, batch, given = evolution.of_agents, table.shape[:-2], unrounded(game, table.dtype)
    else:
        check_has_games(game)
        profiles = math.prod(count_strategies(game, p) for p in range(game.num_players))
        check_states("alpha_rank", profiles, "profiles")
        game, rank, batch = jg.reduced_normal_form(game), evolution.of_game, game.batch_shape
        table, given = game.payoffs, game.given_numbers()["payoffs"] if game.given else None

    def ranked(table: Array) -> Array:
        settings = [jnp.asarray(x, table.dtype) for x in (alpha, population)]
        subject = game.with_payoffs(table) if isinstance(game, jg.Game) else table
        return map_games(rank, (subject, *settings), (batch, *(x.shape for x in settings)))

    if given is None or not runs_now((table, alpha, population)):
        return ranked(table)
    return _in_float64(ranked, given, table.dtype)


def nash_averaging(matrix: Any, *, tasks: bool = False) -> NashAverage:
    """Rates agents against the equilibrium of greatest entropy (Balduzzi et al. 2018).

    Copies of an agent or a task change no rating. The work is in float64. Under ``jit`` and
    ``vmap`` it is in the scores' float type, and bad scores give NaN and ``Status.DIVERGED``.

    Args:
        matrix: Each row's score against each column; leading axes make a batch. Between agents
            the scores of a pair must have a constant sum, as margins, log-odds and win rates do.
            The diagonal is half that sum, or all zeros, which stand for the same.
        tasks: Whether the columns are tasks rather than the same agents. The scores are then any
            numbers, and are compared as they are: put the tasks on one scale first.

    Returns:
        The agents' ``policy`` and ``ratings``, the ``opponents``, the ``gap`` and a ``status``.
    """
    table = _scores("nash_averaging", matrix, square=not tasks)

    def rated(table: Array) -> NashAverage:
        return map_games(rate, (table,), (table.shape[:-2],), tasks=bool(tasks))

    if not is_visible(table):
        return rated(table)
    given = table if (wider := unrounded(matrix, table.dtype)) is None else wider
    if not tasks:
        _check_constant_sum(np.asarray(given, np.float32 if given.dtype == np.float32 else float))
    return _in_float64(rated, given, table.dtype) if runs_now(table) else rated(table)


def _in_float64(function: Callable[[Array], Any], table: Any, dtype: np.dtype) -> Any:
    """The function of a table, which is then rounded to that float type."""
    with jax.enable_x64(True):
        wide = _as_decimals(table) if table.dtype == np.float32 else table.astype(float)
        found = function(jnp.asarray(wide))
        return jax.tree.map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, found)


@jax.jit
def _as_decimals(table: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """In float64, where a float32 is the short decimal that rounds to it, which keeps its ties."""
    wide = table.astype(float)
    scale = 10 ** (5 - jnp.floor(jnp.log10(abs(wide))))
    decimal = jnp.round(wide * scale) / scale
    return jnp.where((decimal.astype(table.dtype) == table) & (table % 1 != 0), decimal, wide)


def _refuse_players_tables(tables: Any) -> None:
    """A list with a table for each player is how others take a game, and looks like a batch."""
    if isinstance(tables, list | tuple) and len(tables) > 1:
        check_numbers("alpha_rank: the scores", tables)
        if jnp.asarray(tables[0], float).ndim == len(tables):
            raise jg.GameError(
                f"alpha_rank: a list of {len(tables)} tables may be one game or a batch; pass "
                "jaxgames.normal_form(tables) if each is a player's payoffs, or np.stack(tables) "
                "to rank the agents of each"
            )


def _scores(name: str, matrix: Any, square: bool) -> Float[Array, "*batch N T"]:
    check_numbers(f"{name}: the scores", matrix)
    table = finite_array(matrix, f"{name}: the scores", lambda index: f"the entry {index}")
    if table.ndim < 2 or 0 in table.shape or (square and table.shape[-1] != table.shape[-2]):
        kind = "square matrix" if square else "matrix"
        raise jg.GameError(f"{name} needs a {kind} of scores, not the shape {list(table.shape)}")
    rows, columns = table.shape[-2:]
    check_states(
        name, rows if square else rows + columns, "agents" if square else "rows and columns"
    )
    return table


def check_states(name: str, count: int, kind: str) -> None:
    if count > MAX_STATES:
        raise jg.GameError(
            f"{name} takes at most {MAX_STATES:,} {kind}, not {describe_count(count)}"
        )


def _check_constant_sum(table: Float[np.ndarray, "*batch N N"]) -> None:
    table, off = cross_table(table, float(np.finfo(table.dtype).eps))
    if off.any():
        *batch, row, column = index = tuple(np.argwhere(off)[0].tolist())
        sums = table + table.swapaxes(-1, -2)
        raise jg.GameError(
            f"nash_averaging: the scores of agents {row} and {column} against each other"
            f"{f' in matrix {batch}' if batch else ''} sum to {sums[index]:g}, but those of agents "
            f"0 and 1 to {sums[(*batch, 0, 1)]:g}; pass (matrix - matrix.T) / 2, or tasks=True if "
            "the columns are not the same agents"
        )
