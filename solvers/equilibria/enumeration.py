"""All extreme Nash equilibria of a two-player game (Avis, Rosenberg, Savani, von Stengel 2010).

The mixtures of each player form a polyhedron, with a facet for each own action that is not played
and each reply that is best. A pair of vertices is an equilibrium if between them they lie on a
facet for every action.

Axis letters: M rows, N columns, V vertices, E equilibria.
"""

import numbers
from fractions import Fraction
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int, Shaped

import jaxgames as jg
from jaxgames.normal_forms.exact_table import ExactTable
from solvers.equilibria.two_players import Equilibrium, check_two_players, excess_size, gains_of
from solvers.numerics.exact_simplex import Program, Tableau
from solvers.numerics.polyhedra import (
    PAIRS_PER_STEP,
    Budget,
    OverBudget,
    extreme_rays,
    overlaps,
    packed,
)

# What an effort of 1 allows: the size of the table, and some seconds of work on it.
MAX_CELLS, STEPS = 25_000, 40_000_000
# A table this many times too large is not worth suggesting more effort for.
HOPELESS = 100
# The steps that it takes to turn a mixture into a policy, per entry, and to hand back an answer.
STEPS_PER_PROBABILITY, STEPS_PER_ANSWER = 10, 500
# With this many columns for each row, the columns' polyhedron has so many more vertices that it is
# quicker to list only the face that goes with each vertex of the rows'.
LOPSIDED = 3


class Side(NamedTuple):
    """One player's policy in an equilibrium, and the most that the other earns against it."""

    exact: Shaped[np.ndarray, "I A"]
    rounded: np.ndarray
    conceded: Fraction


def nash_equilibria(game: jg.Game, *, effort: float = 1) -> list[Equilibrium]:
    """All extreme Nash equilibria of a two-player game, in exact arithmetic.

    Without ties between payoffs these are all of its equilibria. With ties there may be whole
    regions of them, of which these are the corners. A tree is solved through its reduced normal
    form: these are the corners as mixtures, and mixtures that play alike count once. It runs on
    the host, and cannot be traced.

    Args:
        game: One normal-form game or small tree. A float is read as the short decimal or simple
            fraction that rounds to it, so 0.1 is 1/10.
        effort: How many times the usual limits on size and work to allow.

    Returns:
        The equilibria, component by component. Those with the highest sum of values come first.

    Raises:
        GameError: The game does not have two players, is a batch, or is too large.
    """
    instead = "; for one equilibrium, use solvers.nash_equilibrium"
    check_two_players(game, "nash_equilibria", traced=instead, more=instead)
    if game.batch_shape:
        raise jg.GameError(f"nash_equilibria takes one game, not a batch{instead}")
    if not (isinstance(effort, numbers.Real) and effort > 0):
        raise jg.GameError(f"effort must be a number above 0, not {effort!r}")
    if size := excess_size(game, MAX_CELLS * effort):
        raise _too_large(game, size)
    table, budget = ExactTable.of(game), Budget(STEPS * effort)
    try:
        mixtures, indices = extreme_equilibria(table.numerators, budget)
        first, ours = _sides(table, 0, mixtures[0], indices[:, 0], budget)
        second, theirs = _sides(table, 1, mixtures[1], indices[:, 1], budget)
        indices = np.unique(np.stack([ours, theirs], axis=1), axis=0)
        budget.spend(len(indices) * STEPS_PER_ANSWER)
    except OverBudget:
        shape = " x ".join(f"{size:,}" for size in table.numerators.shape[1:])
        raise _too_large(game, f"its {shape} strategies need more than {effort=:g}") from None
    return _answers(game, [(first[i], second[j]) for i, j in indices], _components(indices))


def _too_large(game: jg.Game, reason: str) -> jg.GameError:
    constant_sum = np.asarray(jax.device_get(game).is_constant_sum())
    call = "linear_program" if constant_sum else "nash_equilibrium"
    hope = "" if excess_size(game, HOPELESS * MAX_CELLS) else "raise the effort, or "
    return jg.GameError(
        f"this game is too large to enumerate: {reason}; {hope}for one equilibrium use "
        f"solvers.{call}"
    )


def _sides(
    table: ExactTable,
    player: int,
    mixtures: Shaped[np.ndarray, "V N"],
    chosen: Int[np.ndarray, " E"],
    budget: Budget,
) -> tuple[list[Side], Int[np.ndarray, " E"]]:
    """The distinct policies of the chosen mixtures, and which of them each one is."""
    used, where = np.unique(chosen, return_inverse=True)
    budget.spend(len(used) * table.game.legal[player].size * STEPS_PER_PROBABILITY)
    theirs = np.moveaxis(table.numerators[1 - player], player, 0)
    sides: list[Side] = []
    numbering: dict[tuple[Fraction, ...], int] = {}
    found = []
    for weights in mixtures[used]:
        policy, support = table.policy(player, weights), np.flatnonzero(weights)
        found.append(numbering.setdefault(tuple(policy.flat), len(sides)))
        if found[-1] == len(sides):
            most = max(weights[support] @ theirs[support])
            conceded = Fraction(most, sum(weights) * table.denominator)
            sides.append(Side(policy, policy.astype(table.game.dtype), conceded))
    return sides, np.array(found)[where]


def _components(indices: Int[np.ndarray, "E 2"]) -> Int[np.ndarray, " E"]:
    """Equilibria that share one player's policy are joined by a line of equilibria."""
    component = np.arange(len(indices))
    while True:
        before = component
        for side in indices.T:
            least = np.full(side.max() + 1, len(indices))
            np.minimum.at(least, side, component)
            component = least[side]
        if np.array_equal(component, before):
            return component


def _answers(
    game: jg.Game, pairs: list[tuple[Side, Side]], components: Int[np.ndarray, " E"]
) -> list[Equilibrium]:
    values = np.array([[second.conceded, first.conceded] for first, second in pairs])
    policies = [(first.rounded, second.rounded) for first, second in pairs]
    gaps, welfare = gains_of(game, policies).sum(1), values.sum(1)
    order = sorted(
        range(len(pairs)),
        key=lambda n: (welfare[n], *values[n], *(own.tolist() for own in policies[n])),
        reverse=True,
    )
    number = {old: new for new, old in enumerate(dict.fromkeys(components[order]))}
    arrays = jax.device_put(list(zip(policies, values.astype(game.dtype), gaps, strict=True)))
    answers = [
        Equilibrium(
            policy=arrays[n][0],
            values=arrays[n][1],
            gap=arrays[n][2],
            nash_conv=arrays[n][2],
            exact_policy=tuple(side.exact.copy() for side in pairs[n]),
            exact_values=values[n],
            component=number[components[n]],
        )
        for n in order
    ]
    return sorted(answers, key=lambda answer: answer.component)


class Pairs(NamedTuple):
    """Mixtures as whole weights, and which of the first player's go with which of the second's."""

    mixtures: tuple[Shaped[np.ndarray, "_ M"], Shaped[np.ndarray, "_ N"]]
    indices: Int[np.ndarray, "E 2"]


def extreme_equilibria(payoffs: Shaped[np.ndarray, "2 M N"], budget: Budget) -> Pairs:
    """Those of a table of integers, each once. A mixture may be repeated, or be in no pair."""
    rows, columns = _undominated(payoffs, budget)
    A, B = payoffs[:, rows][:, :, columns]
    if (A[0, 0] + B[0, 0] == A + B).all():
        x, y = _optimal_mixtures(A, budget), _optimal_mixtures(B.T, budget)
        budget.spend(len(x) * len(y))
        indices = np.indices((len(x), len(y))).reshape(2, -1).T
    elif rows.sum() <= columns.sum():
        (x, y), indices = _complementary_vertices(A, B, budget)
    else:
        (y, x), indices = _complementary_vertices(B.T, A.T, budget)
        indices = indices[:, ::-1]
    return Pairs((_widened(x, rows), _widened(y, columns)), indices)


def _undominated(
    payoffs: Shaped[np.ndarray, "2 M N"], budget: Budget
) -> tuple[Bool[np.ndarray, " M"], Bool[np.ndarray, " N"]]:
    """What is left once no action earns strictly less than another. No equilibrium is lost."""
    ranks = np.unique(payoffs, return_inverse=True)[1].reshape(payoffs.shape)
    kept, before = [np.ones(size, bool) for size in payoffs.shape[1:]], 0
    while before != (before := sum(map(np.sum, kept))):
        for player, table in enumerate((ranks[0], ranks[1].T)):
            left = table[np.ix_(kept[player], kept[1 - player])]
            budget.spend(len(left) * left.size / PAIRS_PER_STEP)
            kept[player][kept[player].copy()] = [not (left > own).all(1).any() for own in left]
    return kept[0], kept[1]


def _complementary_vertices(
    A: Shaped[np.ndarray, "M N"], B: Shaped[np.ndarray, "M N"], budget: Budget
) -> Pairs:
    """The equilibria of a table with no more rows than columns."""
    x, best_columns = _vertices(B, budget)
    # A reply that is never best is never played, which leaves the larger polyhedron fewer axes.
    replies = best_columns.any(0)
    if replies.sum() >= LOPSIDED * len(A):
        faces = [
            _face(A, own != 0, best, budget) for own, best in zip(x, best_columns, strict=True)
        ]
        first = np.repeat(np.arange(len(x)), list(map(len, faces)))
        return Pairs((x, np.vstack(faces)), np.stack([first, np.arange(len(first))], axis=1))
    y, best_rows = _vertices(A.T[replies], budget)
    y = _widened(y, replies)
    missed = packed(np.hstack([x != 0, ~best_columns])), packed(np.hstack([~best_rows, y != 0]))
    budget.spend(len(x) * missed[1].size / PAIRS_PER_STEP)
    pairs = []
    for start, counts in overlaps(*missed):
        pairs.append(start * len(y) + np.flatnonzero(counts == 0))
        budget.spend(len(pairs[-1]))
    return Pairs((x, y), np.stack(np.divmod(np.concatenate(pairs), len(y)), axis=1))


def _face(
    A: Shaped[np.ndarray, "M N"],
    rows: Bool[np.ndarray, " M"],
    columns: Bool[np.ndarray, " N"],
    budget: Budget,
) -> Shaped[np.ndarray, "V N"]:
    """The corner mixtures of these columns against which all of these rows are best."""
    shortfalls = A[rows.argmax(), columns] - A[:, columns]
    points = extreme_rays(np.vstack([shortfalls, -shortfalls[rows]]), budget).points
    budget.spend(len(points) * len(columns) / 10)
    return _widened(points, columns)


def _vertices(
    theirs: Shaped[np.ndarray, "M N"], budget: Budget
) -> tuple[Shaped[np.ndarray, "V M"], Bool[np.ndarray, "V N"]]:
    """The corner mixtures of rows, and which columns earn the most against each."""
    # The last coordinate is what the best column earns beyond the first.
    shortfalls = np.vstack([theirs[:, :1] - theirs, np.ones(theirs.shape[1], object)]).T
    points, tight = extreme_rays(shortfalls, budget)
    mixed = ~tight[:, : len(theirs)].all(1)
    return points[mixed, :-1], tight[mixed, len(theirs) + 1 :]


def _optimal_mixtures(own: Shaped[np.ndarray, "M N"], budget: Budget) -> Shaped[np.ndarray, "V M"]:
    """The corners of the rows' maximin mixtures. In a constant-sum game, any two of these pair."""
    # With positive payoffs, they are the largest weights that concede at most 1 to every column.
    gains, limits = (np.ones(size, object) for size in own.shape)
    tableau = Tableau(Program.plain((own.max() + 1 - own).T, limits, gains), budget)
    tableau.solve()
    return tableau.optimal_vertices()


def _widened(
    mixtures: Shaped[np.ndarray, "V _"], kept: Bool[np.ndarray, " M"]
) -> Shaped[np.ndarray, "V M"]:
    wide = np.zeros((len(mixtures), len(kept)), object)
    wide[:, kept] = mixtures
    return wide
