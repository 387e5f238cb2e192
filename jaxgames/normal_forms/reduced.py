"""The reduced normal form of a small tree."""

import math
from typing import Any

import jax.numpy as jnp

from jaxgames.core.batching import over_batch
from jaxgames.core.game import Game
from jaxgames.errors import GameError, kind_of
from jaxgames.forms.normal.game import normal_form
from jaxgames.normal_forms import strategies
from jaxgames.normal_forms.exact_table import ExactTable
from jaxgames.tracing import is_visible

MAX_CELLS = 1_000_000
# With at most this many cells, and as many terminals, exact sums are as quick as compiling.
EXACT_UP_TO = 25_000


def reduced_normal_form(game: Game, *, max_cells: int = MAX_CELLS) -> Game:
    """The normal-form game whose actions are the reduced pure strategies of ``game``.

    Strategies that differ only where their own choices never lead count as one. They are in the
    order of ``pure_policies``, with labels such as ``"J=check; J check bet=fold; Q=bet"``. Of one
    small game the payoffs are summed exactly and rounded once, so that they keep their ties.

    Args:
        game: A tree, or a batch of them. A normal-form game is returned as it is.
        max_cells: The most strategy profiles to tabulate.

    Raises:
        GameError: The game is factored, or too large.
    """
    if not isinstance(game, Game):
        raise GameError(f"expected a Game, not {kind_of(game)}")
    if game.is_normal_form:
        return game
    players, terminal_sequences = range(game.num_players), game.terminal_sequences()
    counts = [strategies.count_strategies(game, player) for player in players]
    if math.prod(counts) > max_cells:
        raise GameError(
            f"the reduced normal form has {' x '.join(map(strategies.describe_count, counts))} "
            f"cells, past the limit of {max_cells:,} (max_cells)"
        )
    # Axis 0 is the paid player, axis 1 the terminals, and axis 2 + p the strategies of player p.
    operands: list[Any] = []
    for player, sequences in enumerate(terminal_sequences):
        strategies.check_table(game, player, len(sequences))
        allows = strategies.strategy_plans(game, player)[:, sequences]
        operands += [allows.astype(game.dtype), [2 + player, 1]]
    labels = [strategies.strategy_labels(game, player) for player in players]
    name = f"reduced normal form of {game.name}" if game.name else ""
    small = max(math.prod(counts), terminal_sequences.shape[1]) <= EXACT_UP_TO
    if small and is_visible(game) and not game.batch_shape:
        exact = ExactTable.of(game)
        given = (exact.numerators / exact.denominator).astype(float)
        rounded = normal_form(given.astype(game.dtype), actions=labels, name=name)
        return rounded.remembering(payoffs=given)

    def of_one_game(one: Game) -> Game:
        payoffs, reach = one.weighted_terminals()
        axes = [0, *(2 + player for player in players)]
        table = jnp.einsum(
            payoffs * reach, [0, 1], *operands, axes, optimize="greedy", precision="highest"
        )
        return normal_form(table, actions=labels, name=name)

    return over_batch(of_one_game, (game,), (game.batch_shape,))
