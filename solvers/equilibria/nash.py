"""One Nash equilibrium of any game: a pure one if its table has one, or else a path's end.

Axis letters: S all players' sequences but the empty ones, in the public order.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.game import check_has_games
from jaxgames.core.payoff_scale import PayoffScale
from jaxgames.policies.metrics import nash_conv_ceiling
from jaxgames.sweeps import Vectors
from jaxgames.tracing import nan_unless, varying
from solvers.engine.threads import map_games
from solvers.equilibria.central_path import Polytope, follow
from solvers.equilibria.checks import check_numbers, default_tolerance, range_in_play, status_of
from solvers.equilibria.profiles import shortfalls
from solvers.numerics.interior_point import SPREAD
from solvers.protocol.hyperparameters import check_count
from solvers.protocol.result import Result, Status, Trace
from solvers.protocol.tabular import payoff_range, payoff_unit

Sequences = Float[Array, " S"]

# Each step factors a dense matrix with a row for every sequence and infoset.
MAX_UNKNOWNS = 4096


def nash_equilibrium(
    game: jg.Game, *, target: ArrayLike | None = None, max_steps: int = 10_000
) -> Result:
    """One Nash equilibrium of a game with any number of players, or of each game of a batch.

    Of a normal-form game with pure equilibria, it is the one with the highest welfare. Otherwise
    Newton's method follows the equilibria of the game with a fading logarithmic barrier, round any
    turning points, for as long as rounding allows. It works under ``jit`` and ``vmap``. It has no
    derivative; ``qre`` has.

    Args:
        game: A normal form or a tree, with at most 4,096 sequences and infosets in all.
        target: The NashConv that counts as an equilibrium. The default is 1e-6 of the range of the
            payoffs in float64, and 1e-4 in float32. Outliers that the policy avoids do not
            widen that range.
        max_steps: How many steps to try.

    Returns:
        A result whose ``status`` is ``TARGET_REACHED``, or else ``TARGET_MISSED`` with the best
        policy found. Its ``state`` is None. The method needs no special class of game, so
        ``guaranteed`` is always true.

    Raises:
        GameError: The game is too large.
    """
    check_has_games(game)
    unknowns = sum(own.shape[0] + int(own.num_actions.sum()) for own in game.treeplexes)
    if unknowns > MAX_UNKNOWNS:
        raise jg.GameError(
            f"nash_equilibrium takes at most {MAX_UNKNOWNS:,} sequences and infosets, but this "
            f"game has {unknowns:,}; use solvers.solve, and read the nash_conv of its result"
        )
    if target is not None:
        check_numbers("nash_equilibrium: target", target, least=0)
        target = jnp.asarray(target, game.dtype)
    arguments = game, target, check_count("max_steps", max_steps, 1)
    return map_games(_search, arguments, (game.batch_shape, getattr(target, "shape", ()), ()))


class Attempt(NamedTuple):
    """A policy, measured in the whole game. ``in_play`` is its ``range_in_play``."""

    policy: jg.Policy
    values: Float[Array, " P"]
    gap: Float[Array, ""]
    in_play: Float[Array, ""]
    steps: Int[Array, ""]


def _search(game: jg.Game, target: Float[Array, ""] | None, max_steps: ArrayLike) -> Result:
    """An outlier that play avoids leaves the other payoffs no digits, and need only be large.

    So while the answer misses, the payoffs are cut down to the range that it meets.
    """
    game, target = varying((game, target))

    def wanted(found: Attempt) -> Float[Array, ""]:
        return default_tolerance(game.dtype) * found.in_play if target is None else target

    def again(carry: tuple[Attempt, Array, Array]) -> tuple[Attempt, Array, Array]:
        best, limit, _ = carry
        found = attempt(limit, max_steps - best.steps)
        steps, worse = best.steps + found.steps, found.gap / found.in_play > best.gap / best.in_play
        best = jax.tree.map(functools.partial(jnp.where, worse), best, found)._replace(steps=steps)
        narrows = found.in_play < jnp.minimum(limit, payoff_range(game)) / 2
        is_coarse = best.gap > wanted(best) / (SPREAD if target is None else 1)
        return best, found.in_play, narrows & is_coarse & (steps < max_steps)

    attempt, one = functools.partial(_attempt, game, target), jnp.ones((), game.dtype)
    policy = tuple(jnp.zeros(legal.shape, game.dtype) for legal in game.legal)
    unknown = Attempt(policy, jnp.full(len(policy), one), jnp.inf * one, one, jnp.int32(0))
    first = varying((unknown, jnp.inf * one, jnp.array(True)), game, target)
    found = lax.while_loop(lambda carry: carry[2], again, first)[0]

    valid = jnp.isfinite(game.payoff_bounds()).all() & (wanted(found) >= 0)
    policy, values, gap = nan_unless(valid & jnp.isfinite(wanted(found)), found[:3])
    status = status_of(gap, wanted(found))
    if target is not None:
        plain = _without_padding(game)
        ceiling = nash_conv_ceiling(plain, sweeps.policy_vectors(plain, policy), gap)
        doubtful = (status == Status.TARGET_REACHED) & (ceiling / 2 > target)
        status = jnp.where(doubtful, Status.TARGET_UNRESOLVED.value, status)
    return Result(
        policy=policy,
        nash_conv=gap,
        values=values,
        iterations=found.steps,
        state=None,
        trace=Trace(found.steps[None], gap[None]),
        status=status,
        guaranteed=jnp.array(True),
    )


def _attempt(
    given: jg.Game, target: Float[Array, ""] | None, limit: Float[Array, ""], max_steps: ArrayLike
) -> Attempt:
    """Follows the path of the game whose payoffs lie within ``limit`` of their offset."""
    game = clipped = _without_padding(given)
    if game.lists_payoffs:
        rows = game.payoffs.reshape(game.num_players, -1)
        offset = PayoffScale.of(rows).offset
        rows = jnp.clip(rows, offset - limit, offset + limit)
        clipped = sweeps.prepare(game.with_payoffs(rows.reshape(game.payoffs.shape)))
    scale = payoff_range(clipped)
    target = default_tolerance(game.dtype) * scale if target is None else target
    if game.is_normal_form:
        pure, is_pure = _best_pure(game.payoffs, shortfalls(game.payoffs))
        payoffs = functools.partial(_table_payoffs, -shortfalls(clipped.payoffs))
    else:
        pure, is_pure = jnp.ones((), game.dtype), jnp.array(False)
        payoffs = functools.partial(_swept_payoffs, clipped)
    logits, steps = follow(payoffs, Polytope.of(game), target / scale, max_steps, ~is_pure)
    logits = jnp.where(is_pure, jnp.log(pure), logits)

    def measured(least: Float[Array, ""]) -> tuple:
        policies = _policies(game, logits, least)
        values, gains = sweeps.values_and_gains(game, policies)
        return sweeps.dense_policy(game, policies), values, gains.sum()

    # The barrier leaves a trace on every action. Without the traces the answer is easier to read.
    eps = jnp.finfo(game.dtype).eps
    both = jax.vmap(measured)(jnp.array([eps**0.5, 0], game.dtype))
    is_clean = both[2][0] <= jnp.maximum(both[2][1], jnp.minimum(target, eps**0.75 * scale))
    policy, values, gap = jax.tree.map(lambda x: jnp.where(is_clean, x[0], x[1]), both)
    policy = given.complete(policy)
    in_play = range_in_play(given, lambda sized: jg.expected_values(sized, policy))
    return Attempt(policy, values, gap, in_play, steps)


def _without_padding(game: jg.Game) -> jg.Game:
    """The path runs through the whole table, padding included. ``complete`` takes that away."""
    return sweeps.prepare(jg.normal_form(game.payoffs) if game.is_normal_form else game)


def _best_pure(
    table: Float[Array, "P *profiles"], losses: Float[Array, "P *profiles"]
) -> tuple[Sequences, Bool[Array, ""]]:
    """The plans of the pure equilibrium with the highest welfare, and whether there is any."""
    stable = (losses == 0).all(0)
    cell = jnp.unravel_index(jnp.where(stable, table.mean(0), -jnp.inf).argmax(), stable.shape)
    plans = [jnp.arange(size) == own for size, own in zip(stable.shape, cell, strict=True)]
    return jnp.concatenate(plans).astype(table.dtype), stable.any()


def _table_payoffs(
    table: Float[Array, "P ..."], plans: Sequences
) -> tuple[Sequences, Float[Array, "S S"]]:
    """Each block of the Jacobian is the matrix game of two players, given all the others' plans."""
    sizes, players = table.shape[1:], range(len(table))
    own = jnp.split(plans, np.cumsum(sizes)[:-1])

    def block(p: int, q: int) -> Array:
        if p == q:
            return jnp.zeros((sizes[p], sizes[p]), plans.dtype)
        others = [other for other in players if other not in (p, q)]
        tensor = table[p].transpose(*others, p, q)
        for other in others:
            tensor = jnp.tensordot(own[other], tensor, axes=1, precision="highest")
        return tensor

    slopes = jnp.block([[block(p, q) for q in players] for p in players])
    # Euler's theorem, since a payoff is linear in each other player's plan.
    return (slopes * plans).sum(1) / (len(table) - 1) if len(table) > 1 else table[0], slopes


def _swept_payoffs(game: jg.Game, plans: Sequences) -> tuple[Sequences, Float[Array, "S S"]]:
    ranges = jnp.ptp(game.payoff_bounds(), axis=1)

    def payoffs(plans: Sequences) -> tuple[Sequences, Sequences]:
        vectors, found = _vectors(game, plans, empty=1), []
        for player, size in enumerate(jnp.where(ranges > 0, ranges, 1)):
            own = sweeps.to_sequences(game, player, sweeps.across_relative(game, player, vectors))
            found.append(own[1:] / (size / payoff_unit(game, player)))
        return (jnp.concatenate(found),) * 2

    return jax.jacfwd(payoffs, has_aux=True)(plans)[::-1]


def _policies(game: jg.Game, logits: Sequences, least: Float[Array, ""]) -> Vectors:
    """The policy with these log-plans, less the actions whose probability is under ``least``."""
    vectors = _vectors(game, logits, empty=0)
    policies = (sweeps.softmax(game, p, own) for p, own in enumerate(vectors))
    return Vectors(sweeps.normalize(game, p, x * (x >= least)) for p, x in enumerate(policies))


def _vectors(game: jg.Game, joined: Sequences, empty: float) -> Sequence[sweeps.Vector]:
    parts = jnp.split(joined, np.cumsum([legal.sum() for legal in game.legal])[:-1])
    padded = (jnp.pad(own, (1, 0), constant_values=empty) for own in parts)
    return Vectors(sweeps.from_sequences(game, p, own) for p, own in enumerate(padded))
