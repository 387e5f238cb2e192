"""The first player's sparse sequence-form payoff matrix, in float64, for any form of game."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.normal_forms.exact_table import in_float64
from solvers.exact.highs import centred

# A factored game has no table of terminals, so its matrix is read off one column at a time.
MAX_PROBED_ENTRIES = 200_000_000
MAX_NONZEROS = 500_000
_COLUMNS_AT_ONCE = 128


class PayoffMatrix(NamedTuple):
    """The first player earns ``x @ entries @ y + offset``, and the second ``total`` less that."""

    entries: Any
    offset: float
    total: float


def payoff_matrices(game: jg.Game) -> Iterator[PayoffMatrix]:
    """The matrix of each constant-sum game of a batch."""
    import scipy.sparse

    if game.variant == "padded":
        # A copy of an action changes no value, and ``game.complete`` gives its weight back.
        first = game.payoffs[(0,) * len(game.batch_shape)]
        game = jg.normal_form(first).with_payoffs(game.given_numbers()["payoffs"])
    try:
        game.terminal_sequences()
    except jg.GameError:
        for index in np.ndindex(game.batch_shape):
            one = jax.tree.map(lambda leaf, index=index: leaf[index], game)
            entries, values = _probed_matrix(one), jg.expected_values(one, jg.uniform_policy(one))
            yield PayoffMatrix(entries, 0, np.sum(np.asarray(values, float)))
        return
    with in_float64(game) as wide:
        form = jg.sequence_form(wide)
    payoffs, reach = np.asarray(form.payoffs), np.asarray(form.chance_reach)
    for index in np.ndindex(game.batch_shape):
        own = centred(payoffs[index][0])
        cells = tuple(form.terminal_sequences)
        entries = scipy.sparse.csr_array((own * reach[index], cells), shape=form.num_sequences)
        # An outlier's terminal has no digits left for either constant.
        central = abs(own).argmin()
        at_central = payoffs[index][:, central]
        yield PayoffMatrix(entries, at_central[0] - own[central], at_central.sum())


def _probed_matrix(game: jg.Game) -> Any:
    import scipy.sparse

    rows, columns = (1 + int(legal.sum()) for legal in game.legal)
    live = np.flatnonzero(_live_columns(game))
    advice = "narrow the ranges, or use an iterative solver"
    if rows * len(live) > MAX_PROBED_ENTRIES:
        raise jg.GameError(
            f"the payoff matrix of this factored game is {rows:,} x {len(live):,}, past the linear "
            f"program's limit of {MAX_PROBED_ENTRIES:,} entries; {advice}"
        )
    blocks, nonzeros = [], 0
    for start in range(0, len(live), _COLUMNS_AT_ONCE):
        wanted = live[start : start + _COLUMNS_AT_ONCE]
        block = np.asarray(_columns(game, np.resize(wanted, _COLUMNS_AT_ONCE)))[: len(wanted)]
        blocks.append(scipy.sparse.csr_array(block))
        if (nonzeros := nonzeros + blocks[-1].nnz) > MAX_NONZEROS:
            raise jg.GameError(
                "the payoff matrix of this factored game is past the linear program's limit of "
                f"{MAX_NONZEROS:,} entries other than zero; {advice}"
            )
    found = scipy.sparse.vstack(blocks).tocoo()
    entries = found.data.astype(float), (found.col, live[found.row])
    return scipy.sparse.csr_array(entries, shape=(rows, columns))


@jax.jit
def _live_columns(game: jg.Game) -> Bool[Array, " columns"]:
    """The second player's sequences with which a play can end."""
    plans = sweeps.plans_of(game, sweeps.policy_vectors(game, None))
    return sweeps.to_sequences(game, 1, sweeps.across_mass(game, 1, plans)) > 0


@jax.jit
def _columns(game: jg.Game, sequences: Int[Array, " K"]) -> Float[Array, "K rows"]:
    game = sweeps.prepare(game)

    def column(sequence: Int[Array, ""]) -> Float[Array, " rows"]:
        unit = (jnp.arange(1 + game.legal[1].sum()) == sequence).astype(game.dtype)
        plans = sweeps.zeros(game, 0), sweeps.from_sequences(game, 1, unit)
        return sweeps.to_sequences(game, 0, sweeps.across(game, 0, plans))

    return jax.vmap(column)(sequences)
