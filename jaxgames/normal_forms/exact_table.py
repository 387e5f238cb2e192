"""One game's payoffs and reduced normal form, in exact arithmetic. Host side, NumPy."""

import contextlib
import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from typing import Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxgames.core.abilities import sequences_at_terminals
from jaxgames.core.game import Game
from jaxgames.core.given import given_numbers, was_rounded
from jaxgames.core.payoff_scale import PayoffScale
from jaxgames.normal_forms.plan_space import PlanSpace, strategy_plans
from jaxgames.normal_forms.rationals import (
    Fractions,
    Integers,
    as_distributions,
    as_fractions,
    over_one_denominator,
)
from jaxgames.rules.tree import CHANCE, Tree


@dataclasses.dataclass(frozen=True, eq=False)
class ExactTable:
    """The reduced normal form without rounding, in the order of ``pure_policies``.

    Attributes:
        game: The game that was reduced.
        numerators: ``[players, a1, ..., an]``, as Python integers.
        denominator: That of every payoff.
        plans: Per player, the sequences that each strategy plays.
    """

    game: Game
    numerators: Integers
    denominator: int
    plans: tuple[Bool[np.ndarray, "_ _"], ...]

    @classmethod
    def of(cls, game: Game) -> Self:
        """The table of one concrete game. The caller decides whether it is small enough."""
        plans = tuple(strategy_plans(game, player) for player in range(game.num_players))
        shape = game.num_players, *map(len, plans)
        sequences, weights, denominator = exact_terminals(game)
        if game.is_normal_form:
            return cls(game, weights.reshape(shape), denominator, plans)
        table = np.zeros(shape, object)
        for ends, weight in zip(sequences.T, weights.T, strict=True):
            allowing = (own[:, end] for own, end in zip(plans, ends, strict=True))
            table[:, *np.ix_(*allowing)] += weight.reshape(-1, *[1] * len(plans))
        return cls(game, table, denominator, plans)

    def policy(self, player: int, weights: Shaped[np.ndarray, " N"]) -> Shaped[np.ndarray, "I A"]:
        """The fractions that play like a mixture in proportion to whole ``weights``.

        They are uniform at the infosets to which the player's own choices never lead.
        """
        used, legal = np.flatnonzero(weights), self.game.legal[player]
        rows = np.zeros(legal.shape, object)
        rows[legal] = weights[used] @ self.plans[player][used, 1:].astype(object)
        rows += legal * (rows.sum(1, keepdims=True) == 0)
        rows = np.asarray(np.frompyfunc(Fraction, 2, 1)(rows, rows.sum(1, keepdims=True)))
        if (locked := self.game.locked[player]).any():
            rows[locked] = _locks(self.game, player)
        return rows


def exact_terminals(game: Game, *, centred: bool = False) -> tuple[np.ndarray, Integers, int]:
    """The payoffs of one game times their chance, summed over terminals with the same sequences.

    Args:
        game: A concrete game that lists its terminals.
        centred: Whether to take each player's payoff nearest to zero off the others. That changes
            no comparison, and saves digits for a caller who goes on in floats.

    Returns:
        The distinct columns of ``terminal_sequences``, each player's numerator for each of them,
        and the denominator.
    """
    sequences, where = np.unique(sequences_at_terminals(game), axis=1, return_inverse=True)
    base = game.unlocked
    if base.tree is None:
        payoffs, chance = map(np.asarray, jax.device_get(base).weighted_terminals())
        reach = as_fractions(chance)
        if base.is_normal_form:
            payoffs = given_numbers(game)["payoffs"].reshape(payoffs.shape)
    else:
        given = given_numbers(game)
        payoffs, reach = given["payoffs"], _chance_reach(base.tree, given["chance"])
    for player, ends in enumerate(sequences_at_terminals(base)):
        if game.locked[player].any():
            reach = reach * _lock_reach(game, player)[ends]
    amounts, unit = over_one_denominator(as_fractions(payoffs))
    if centred:
        nearest = abs(amounts).argmin(1, keepdims=True)
        amounts = amounts - np.take_along_axis(amounts, nearest, axis=1)
    shares, whole = over_one_denominator(reach)
    sums = np.zeros(sequences.shape, object)
    np.add.at(sums.T, where.ravel(), (amounts * shares).T)
    return sequences, sums, unit * whole


@contextlib.contextmanager
def in_float64(game: Game) -> Iterator[Game]:
    """Turns float64 on, and gives a concrete game or batch in it, with its numbers as given."""
    given = given_numbers(game) if was_rounded(game) else {}
    with jax.enable_x64(True):
        wide = jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, game)
        if given:
            wide = wide.with_payoffs(given["payoffs"].astype(float))
            wide = wide.with_chance(given["chance"].astype(float))
        yield wide


def without_offset(payoffs: Float[np.ndarray, " Z"]) -> Float[np.ndarray, " Z"]:
    """Without a common offset, which changes no comparison but would use up digits."""
    return payoffs - (
        np.sum(PayoffScale.of(payoffs).offset) or np.clip(0, payoffs.min(), payoffs.max())
    )


def _chance_reach(tree: Tree, chance: np.ndarray) -> Fractions:
    probabilities, last = as_distributions(chance), tree.last_move(CHANCE)
    reach = np.ones(len(last), object)
    for node in np.unique(last[last > 0]):
        above = tree.parent[node]
        reach[node] = reach[last[above]] * probabilities[tree.row[above], tree.action[node]]
    return reach[last[tree.terminals]]


def _lock_reach(game: Game, player: int) -> Fractions:
    """The product of the locked probabilities on the way to each sequence of the base."""
    space, legal = PlanSpace.of(game.unlocked, player), game.legal[player]
    rows = np.ones(legal.shape, object)
    rows[game.locked[player]] = _locks(game, player)
    reach = np.append(np.ones(1, object), rows[legal])
    for parent, sequences in space.levels:
        reach[sequences] *= reach[parent][:, None]
    return reach


def _locks(game: Game, player: int) -> Fractions:
    empty = jax.device_put(tuple(np.zeros(legal.shape, game.dtype) for legal in game.legal))
    return as_distributions(np.asarray(game.complete(empty)[player])[game.locked[player]])
