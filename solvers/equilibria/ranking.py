"""Rankings of agents and profiles: α-Rank and Nash averaging.

α-Rank is the stationary distribution of a chain in which a mutant appears in one population, and
dies out or takes it over. Nash averaging rates agents against the equilibrium of greatest entropy.

Axis letters: P players, N agents or profiles in row-major order, T opponents: agents or tasks.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

import jaxgames as jg
from jaxgames.core.game import check_has_games
from jaxgames.core.given import given_numbers
from jaxgames.core.numbers import finite_array, unrounded
from jaxgames.normal_forms.plan_space import count_strategies, describe_count
from jaxgames.tracing import is_visible, nan_unless, runs_now
from solvers.engine.threads import map_games
from solvers.equilibria.checks import (
    check_numbers,
    default_tolerance,
    range_in_play,
    rounding_of,
    status_of,
)
from solvers.equilibria.profiles import Owners, merged, owners_in
from solvers.numerics.interior_point import Optimum, best_distribution
from solvers.numerics.markov_chains import Graded, Rates, stationary

# Both methods hold a dense square matrix with this many rows, and take time as its cube.
MAX_STATES = 4096
# How far, as a share of the range, a pair of agents' scores may be from the sum of any other pair.
CONSTANT_SUM = 1e-5


class NashAverage(NamedTuple):
    """Ratings against an equilibrium. For a batch, every array has its leading axes.

    Attributes:
        policy: The weight of each agent in the equilibrium.
        ratings: Each agent's expected score against ``opponents``.
        opponents: The weight of each column: ``policy`` again, or the weights of the tasks.
        gap: The NashConv of the two in the zero-sum game.
        status: ``Status.TARGET_REACHED`` if the gap and the entropy are both right to 1e-6 of
            their ranges (1e-4 if traced in float32), and otherwise ``Status.TARGET_MISSED``.
    """

    policy: Float[Array, "*batch N"]
    ratings: Float[Array, "*batch N"]
    opponents: Float[Array, "*batch T"]
    gap: Float[Array, "*batch"]
    status: Int[Array, "*batch"]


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
        rank, batch, given = _rank_agents, table.shape[:-2], unrounded(game, table.dtype)
    else:
        check_has_games(game)
        profiles = math.prod(count_strategies(game, p) for p in range(game.num_players))
        check_states("alpha_rank", profiles, "profiles")
        game, rank, batch = jg.reduced_normal_form(game), _rank_game, game.batch_shape
        table, given = game.payoffs, given_numbers(game)["payoffs"] if game.given else None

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
        return map_games(_rate, (table,), (table.shape[:-2],), tasks=bool(tasks))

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
    table, off = _cross_table(table, float(np.finfo(table.dtype).eps))
    if off.any():
        *batch, row, column = index = tuple(np.argwhere(off)[0].tolist())
        sums = table + table.swapaxes(-1, -2)
        raise jg.GameError(
            f"nash_averaging: the scores of agents {row} and {column} against each other"
            f"{f' in matrix {batch}' if batch else ''} sum to {sums[index]:g}, but those of agents "
            f"0 and 1 to {sums[(*batch, 0, 1)]:g}; pass (matrix - matrix.T) / 2, or tasks=True if "
            "the columns are not the same agents"
        )


def _rank_game(
    game: jg.Game, alpha: Float[Array, ""], population: Float[Array, ""]
) -> Float[Array, "..."]:
    return rank_profiles(game.payoffs, alpha, population, owners_in(game))


def rank_profiles(
    table: Float[Array, "P *profiles"],
    alpha: Float[Array, ""],
    population: Float[Array, ""],
    owners: Owners,
) -> Float[Array, "*profiles"]:
    """With a population for each player. Copies of actions get no weight."""
    shape = table.shape[1:]
    actions = jnp.indices(shape).reshape(len(shape), -1)
    differs = actions[:, :, None] != actions[:, None]
    payoffs = table.reshape(len(shape), math.prod(shape))
    before = jnp.where(differs, payoffs[:, :, None], 0).sum(0)
    # No mutant leads from the real profiles to the others, so the chain leaves those for good.
    real = merged(jnp.ones_like(table[0]), owners).ravel() > 0
    possible = (differs.sum(0) == 1) & (real | ~real[:, None])
    return _settled(before, possible, alpha, population).reshape(shape)


def _rank_agents(
    matrix: Float[Array, "N N"], alpha: Float[Array, ""], population: Float[Array, ""]
) -> Float[Array, " N"]:
    """With one population, in which a mutant's fitness is its payoff against a resident."""
    return _settled(matrix, ~jnp.eye(len(matrix), dtype=bool), alpha, population)


def _settled(
    before: Float[Array, "N N"],
    possible: Bool[Array, "N N"],
    alpha: Float[Array, ""],
    population: Float[Array, ""],
) -> Float[Array, " N"]:
    """``before[i, j]`` is what a resident earns that a move from i to j would replace.

    A mutant that gains g takes over with the probability (1 − e^(−αg)) / (1 − e^(−mαg)).
    """
    valid = (alpha >= 0) & (population >= 2) & jnp.isfinite(population) & jnp.isfinite(before).all()
    gains, doubt = before.T - before, jnp.maximum(rounding_of(before), rounding_of(before.T))
    gains = jnp.where(possible & (abs(gains) > doubt), gains, 0)
    # A power of two, so that sums of whole payoffs stay exact.
    unit = jnp.ldexp(jnp.ones_like(alpha), jnp.frexp(abs(gains).max())[1])
    gains, info = gains / unit, jnp.finfo(gains.dtype)
    alpha = jnp.clip(alpha * unit, info.eps**2, info.max**0.5)
    strength = jnp.maximum(alpha * abs(gains), info.eps**2)
    log = jnp.log(jnp.expm1(-strength) / jnp.expm1(-population * strength))
    rates = Rates(log, jnp.maximum(-gains, 0), jnp.where(gains < 0, doubt / unit, 0))
    return nan_unless(valid, stationary(Graded.only(rates, possible), alpha * (population - 1)))


def _cross_table(scores: Float[Array | np.ndarray, "*batch N N"], eps: float) -> tuple[Any, Any]:
    """The scores with a diagonal of zeros filled in, and the pairs whose sum is not the first's."""
    xp, size, axes = scores.__array_namespace__(), scores.shape[-1], (-2, -1)
    own, second = np.eye(size, dtype=bool), min(1, size - 1)
    total = (scores[..., 0, second] + scores[..., second, 0])[..., None, None]
    scores = xp.where(own & ((scores == 0) | ~own).all(axes, keepdims=True), total / 2, scores)
    low, high = scores.min(axes, keepdims=True), scores.max(axes, keepdims=True)
    slack = CONSTANT_SUM * (high - low) + 4 * eps * xp.maximum(high, -low)
    return scores, abs(scores + scores.swapaxes(*axes) - total) > slack


def _rate(matrix: Float[Array, "N T"], tasks: bool) -> NashAverage:
    valid = jnp.isfinite(matrix).all()
    if tasks:
        policy, opponents, error = most_even_pair(matrix)
    else:
        # Even a float64 may have been widened from float32.
        matrix, off = _cross_table(matrix, float(np.finfo(np.float32).eps))
        valid &= ~off.any()
        is_lead = abs(matrix - matrix.T) > jnp.maximum(rounding_of(matrix), rounding_of(matrix.T))
        opponents, error = _most_even(jnp.where(is_lead, matrix - matrix.T, 0) / 2)
        policy = opponents
    game, pair = jg.zero_sum(matrix), (policy[None], opponents[None])
    gap = nan_unless(valid, jg.nash_conv(game, pair))
    in_play = range_in_play(game, lambda sized: jg.expected_values(sized, pair))
    status = status_of(jnp.maximum(gap / in_play, error), default_tolerance(game.dtype))
    ratings = (matrix * opponents).sum(1)
    return nan_unless(valid, NashAverage(policy, ratings, opponents, gap, status))


def most_even_pair(
    matrix: Float[Array, "N T"],
) -> tuple[Float[Array, " N"], Float[Array, " T"], Float[Array, ""]]:
    """Both players' mixtures, and the error, through Gale, Kuhn and Tucker's symmetric game.

    For a matrix of value v > 0, the equilibria of that game are (x, y, v) / (2 + v).
    """
    # The value lies between what pure strategies secure, which no avoided outlier moves.
    (n, t), secured, conceded = matrix.shape, matrix.min(1).max(), matrix.max(0).min()
    leads = jnp.where(abs(matrix - secured) > rounding_of(matrix), matrix - secured, 0)
    finest = jnp.where(leads != 0, abs(leads), jnp.inf).min()
    positive = 1 + leads / jnp.maximum(conceded - secured, finest)
    upper = jnp.zeros((n + t + 1,) * 2, matrix.dtype).at[:n, n:-1].set(positive)
    upper = upper.at[:n, -1].set(-1).at[n:-1, -1].set(1)
    weights, error = _most_even(upper - upper.T)
    x, y = weights[:n], weights[n:-1]
    return x / x.sum(), y / y.sum(), error


def _most_even(advantages: Float[Array, "N N"]) -> Optimum:
    """Of an antisymmetric matrix. Copies share one agent's prior, so they change nothing."""
    copies = lax.map(lambda row: (advantages == row).all(1).sum(), advantages)
    return best_distribution(advantages, -jnp.log(copies.astype(advantages.dtype)), entropy=True)
