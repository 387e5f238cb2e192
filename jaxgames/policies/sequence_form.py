"""The sequence form of a game, as tables and matrices in the public order."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.abilities import ListsTerminals, need, sequences_at_terminals
from jaxgames.core.batching import over_batch
from jaxgames.core.game import Game, check_is_game
from jaxgames.core.structure import flow_entries
from jaxgames.errors import GameError
from jaxgames.memory import check_fits


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class SequenceForm:
    """A game in sequence form (von Stengel 1996).

    A player's sequence 0 is the empty one. The legal actions of each infoset follow in order, so
    a plan as a vector is ``concatenate([[1], plan[p][game.legal[p]]])``. For two players with
    plans x and y, the constraints are ``E x = e`` and ``F y = f``, and the expected payoffs are
    ``x A y`` and ``x B y``.

    Attributes:
        parents: Per player, the sequence that leads to each infoset.
        sequences: Per player, the sequence of each action; -1 where it is illegal.
        terminal_sequences: Each player's last sequence at each terminal.
        chance_reach: The probability that chance leads to each terminal.
        payoffs: Each player's payoff at each terminal.
        dense: Whether matrices are JAX arrays, rather than SciPy sparse arrays.
    """

    parents: tuple[Int[np.ndarray, " I"], ...]
    sequences: tuple[Int[np.ndarray, "I A"], ...]
    terminal_sequences: Int[np.ndarray, "P Z"]
    chance_reach: Float[Array, "*batch Z"]
    payoffs: Float[Array, "*batch P Z"]
    num_sequences: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    dense: bool = dataclasses.field(metadata={"static": True})

    def constraints(self, player: int) -> Any:
        """``[1 + I, sequences]``: row 0 picks the empty sequence, row 1 + i conserves flow at i."""
        parents, legal = np.asarray(self.parents[player]), np.asarray(self.sequences[player]) >= 0
        signs, rows, columns = flow_entries(parents, legal.sum(1))
        shape = 1 + len(parents), self.num_sequences[player]
        return self._matrix(signs.astype(self.payoffs.dtype), rows, columns, shape)

    def payoff_matrix(self, player: int) -> Any:
        """One of two players' payoffs. Its rows are always the sequences of player 0."""
        if len(self.parents) != 2:
            raise GameError(f"payoff matrices need two players, not {len(self.parents)}")
        weights = self.payoffs[..., player, :] * self.chance_reach
        rows, columns = self.terminal_sequences
        return self._matrix(weights, rows, columns, self.num_sequences)

    @property
    def E(self) -> Any:
        """The constraints of player 0."""
        return self.constraints(0)

    @property
    def F(self) -> Any:
        """The constraints of player 1."""
        return self.constraints(1)

    @property
    def e(self) -> Float[np.ndarray, " rows"]:
        """The right-hand side of ``E``."""
        return np.eye(1, 1 + len(self.parents[0]), dtype=self.payoffs.dtype)[0]

    @property
    def f(self) -> Float[np.ndarray, " rows"]:
        """The right-hand side of ``F``."""
        return np.eye(1, 1 + len(self.parents[1]), dtype=self.payoffs.dtype)[0]

    @property
    def A(self) -> Any:
        """The payoffs of player 0."""
        return self.payoff_matrix(0)

    @property
    def B(self) -> Any:
        """The payoffs of player 1."""
        return self.payoff_matrix(1)

    def _matrix(self, values: Any, rows: Any, columns: Any, shape: tuple[int, ...]) -> Any:
        if self.dense:
            whole = values.shape[:-1] + shape
            needed = math.prod(whole) * values.dtype.itemsize
            check_fits(needed, f"a dense matrix {list(whole)}", "pass dense=False")
            empty = jnp.zeros(whole, values.dtype)
            return empty.at[..., rows, columns].add(values)
        if values.ndim > 1 or isinstance(values, jax.core.Tracer):
            raise GameError("sparse matrices need one concrete game; pass dense=True")
        import scipy.sparse

        return scipy.sparse.csr_array((np.asarray(values), (rows, columns)), shape=shape)


def sequence_form(game: Game, *, dense: bool = False) -> SequenceForm:
    """The compiled tables of a game. Dense matrices can also be traced and batched."""
    check_is_game(game)
    terminal_sequences = sequences_at_terminals(game)
    payoffs, chance_reach = _weighted_terminals(game)
    return SequenceForm(
        parents=tuple(own.parent.copy() for own in game.treeplexes),
        sequences=tuple(
            np.where(own.legal, own.first[:, None] + np.arange(own.legal.shape[1]), -1)
            for own in game.treeplexes
        ),
        terminal_sequences=terminal_sequences.copy(),
        chance_reach=chance_reach,
        payoffs=payoffs,
        num_sequences=tuple(own.num_sequences for own in game.treeplexes),
        dense=dense,
    )


@jax.jit
def _weighted_terminals(game: Game) -> tuple[Float[Array, "*batch P Z"], Float[Array, "*batch Z"]]:
    return over_batch(
        lambda one: need(one, ListsTerminals).weighted_terminals(), (game,), (game.batch_shape,)
    )
