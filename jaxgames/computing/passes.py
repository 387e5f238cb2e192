"""The three sweeps: down to a plan, across to sequence values, and up to the root."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxgames.compiling.layout import Layout, Piece, Run
from jaxgames.computing.game import Game, PayoffOperator
from jaxgames.computing.kernels import (
    largest,
    multiply_paths,
    prepend,
    read,
    stored,
    stored_on_cpu,
    sum_segments,
    take,
    total,
)
from jaxgames.computing.vectors import Columns, Legal, Vector, columns_of, join, masked, shifted

AnyGame = TypeVar("AnyGame", bound=Game)
Fold = Callable[..., Float[Array, "infosets *L"]]


def prepare(game: AnyGame) -> AnyGame:
    """One game with its payoff operator built, so that a loop of sweeps does not rebuild it."""
    return dataclasses.replace(game, operator=_operator(game))


def _operator(game: Game) -> PayoffOperator:
    return game.build_operator() if game.operator is None else game.operator


def down(game: Game, player: int, policy: Vector) -> Vector:
    """The realization plan of a policy: the player's own probability of playing each sequence."""
    layout = game.treeplex(player).layout
    inner = multiply_paths(layout.inner, policy)
    return join(columns_of(block, policy) * read(inner, block.parent) for block in layout.blocks)


def across(game: Game, player: int, plans: Sequence[Vector]) -> Vector:
    """The payoff that ends each sequence, weighted by the reach of chance and the others.

    It is the gradient of the player's value in the player's plan, which is ignored in ``plans``.
    """
    return _operator(game).values(player, plans)


def across_mass(game: Game, player: int, plans: Sequence[Vector]) -> Vector:
    """``across`` for a game that pays 1 everywhere.

    Swept ``up`` under any policy, it gives the reach of chance and the others at each infoset.
    """
    return _operator(game).mass(player, plans)


def up(game: Game, player: int, values: Vector, policy: Vector) -> Vector:
    """Counterfactual values: each sequence's value plus what ``policy`` earns after it."""
    return _fold_up(game.treeplex(player).layout, lambda _, q, pi: total(q * pi), values, policy)


def up_max(game: Game, player: int, values: Vector) -> Vector:
    """Each sequence's value plus what the best continuation earns after it."""
    layout = game.treeplex(player).layout
    return _fold_up(layout, lambda legal, q: largest(masked(legal, q, -np.inf)), values)


def up_soft(game: Game, player: int, values: Vector, temperature: ArrayLike = 1.0) -> Vector:
    """``up_max`` with ``temperature * logsumexp(q / temperature)`` for the maximum."""

    def soft_maximum(legal: Legal, q: Columns) -> Float[Array, "infosets *L"]:
        logits, top = shifted(legal, q)
        return top + jnp.log(total(jnp.exp(logits)))

    return _fold_up(game.treeplex(player).layout, soft_maximum, values / temperature) * temperature


def _fold_up(layout: Layout, fold: Fold, values: Vector, *others: Vector) -> Vector:
    """``fold(legal, q, *others)`` gives an infoset's value from those of its actions."""
    blocks = [[columns_of(block, v) for v in (values, *others)] for block in layout.blocks]
    found: list[Float[Array, "infosets *L"]] = []
    results: list[list[Columns]] = [[] for _ in layout.blocks]

    def action_values(piece: Piece, below: Float[Array, "listed *L"]) -> Columns:
        q = blocks[piece.block][0][:, piece.columns]
        if piece.children is not None:
            q = stored(q + sum_segments(piece.children, below).reshape(q.shape))
        results[piece.block].append(q)
        return q

    below = jnp.zeros_like(values[:1])
    for level in layout.levels:
        for piece in level:
            legal = layout.blocks[piece.block].legal[:, piece.columns]
            rest = [block[:, piece.columns] for block in blocks[piece.block][1:]]
            found.append(stored_on_cpu(fold(legal, action_values(piece, below), *rest)))
        below = prepend(0, *found)
    for run in layout.runs:
        below = _scan_heights(run, fold, below, values, others)
    for piece in layout.scanned:
        action_values(piece, below)
    return join(lax.concatenate(pieces, 1) for pieces in results)


def _scan_heights(
    run: Run, fold: Fold, below: Float[Array, "listed *L"], values: Vector, others: Sequence[Vector]
) -> Float[Array, "more *L"]:
    heights, _, width = run.slots.shape

    def one_height(listed: Array, step: tuple[Array, Run]) -> tuple[Array, None]:
        start, (slots, legal, children) = step
        q = take(values, slots) + total(take(listed, children))
        found = fold(legal, q, *(masked(legal, take(vector, slots), 0) for vector in others))
        return lax.dynamic_update_slice_in_dim(listed, found, start, 0), None

    room = jnp.zeros_like(below, shape=(heights * width, *below.shape[1:]))
    starts = len(below) + width * jnp.arange(heights)
    return lax.scan(one_height, jnp.concatenate([below, room]), (starts, run))[0]
