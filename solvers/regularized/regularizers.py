"""What the regularized solvers share: the regularizers, and the magnet that they pull toward.

A regularizer φ maps scores y to the policy argmax ⟨y, π⟩ − φ(π) at each infoset.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from solvers.protocol.hyperparameters import fitting

REGULARIZERS = ("entropy", "euclidean")
# Comparing all pairs of this few actions is far quicker than sorting them.
MAX_ACTIONS_TO_PAIR = 16


def choose(game: jg.Game, player: int, scores: Vector, regularizer: str) -> Vector:
    """The softmax of the scores, or the distribution nearest to them."""
    if regularizer == "entropy":
        return sweeps.softmax(game, player, scores)
    return sweeps.per_infoset(game, player, _project, centred(game, player, scores))


def centred(game: jg.Game, player: int, scores: Vector) -> Vector:
    """Scores less each infoset's largest. The choice is the same, and no digits are wasted."""

    def on_block(legal: Any, block: Float[Array, "A ..."]) -> Float[Array, "A ..."]:
        return block - jnp.where(legal, block, -jnp.inf).max(0)

    return sweeps.per_infoset(game, player, on_block, scores)


def _project(legal: Any, block: Float[Array, "A ..."]) -> Float[Array, "A ..."]:
    """(y − τ)⁺, where τ is the largest (sum of the k best − 1) / k."""
    # The best score is 0, so one of −1 or less gets no weight.
    block = jnp.where(legal, jnp.maximum(block, -2), -2)
    if len(block) <= MAX_ACTIONS_TO_PAIR:
        better = [(other >= block).astype(block.dtype) for other in block]
        sums, counts = sum(map(jnp.multiply, better, block)), sum(better)
    else:
        sums = jnp.cumsum(jnp.sort(block, axis=0, descending=True), axis=0)
        counts = 1 + lax.broadcasted_iota(block.dtype, block.shape, 0)
    return jnp.maximum(block - jnp.max((sums - 1) / counts, axis=0), 0)


def logits_of(policies: Vectors) -> Vectors:
    """Log-probabilities, finite even where the probability is zero."""
    return Vectors(jnp.log(jnp.maximum(own, jnp.finfo(own.dtype).tiny)) for own in policies)


def magnet_logits(game: jg.Game, magnet: Sequence[Any] | None, *, reduced: bool = False) -> Vectors:
    """A magnet's log-probabilities.

    None is the uniform policy or, if ``reduced``, the even mixture of reduced pure strategies.
    """
    tables = None if magnet is None else fitting(magnet, game, positive=True)

    def weights(player: int) -> Vector:
        if tables is not None:
            rows = jnp.where(game.legal[player], tables[player], 1)
            return sweeps.from_dense(game, player, jnp.log(rows), empty=0)
        zeros = sweeps.zeros(game, player)
        return sweeps.up_soft(game, player, zeros) if reduced else zeros

    return Vectors(sweeps.log_softmax(game, p, weights(p)) for p in range(game.num_players))


def path_sums(game: jg.Game, player: int, terms: Vector) -> Vector:
    """The sum of ``terms`` along each sequence: the derivative of a product at 1."""
    return jax.jvp(lambda x: sweeps.down(game, player, x), (jnp.ones_like(terms),), (terms,))[1]


def zero_sum_rewards(
    game: jg.Game,
    player: int,
    plans: Vectors,
    penalties: Sequence[Vector],
    alpha: ArrayLike,
) -> tuple[Vector, Vector]:
    """``across_relative`` and ``across_mass`` when each move pays the others alpha · log(π/ρ).

    Args:
        game: The game.
        player: Whose sequence payoffs to compute.
        plans: Every player's plan.
        penalties: Every player's ``path_sums`` of log(π/ρ).
        alpha: The weight of the penalties, in the unit of the player's relative payoffs.
    """
    # The mass is linear in each plan, so its derivative sums over the others who pay.
    paid = Vectors(map(jnp.multiply, plans, penalties))
    mass, received = jax.jvp(lambda x: sweeps.across_mass(game, player, x), (plans,), (paid,))
    transfers = received / max(game.num_players - 1, 1) - penalties[player] * mass
    return sweeps.across_relative(game, player, plans) + transfers * alpha, mass
