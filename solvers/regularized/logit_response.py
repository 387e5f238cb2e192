"""The logit response of all players, as a map on one flat vector of log-probabilities.

Compiling takes time in proportion to the number of sweeps. So the players share each down and up
sweep, and the slope of the soft best response is a formula, which is shorter than what JAX derives.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.structure import Structure, Treeplex
from jaxgames.sweeps import Vector, Vectors
from solvers.protocol.tabular import payoff_unit

# The public sequences of ``_as_one_player``.
Logits = Float[Array, " sequences"]

# A score that gets no weight. The sweeps take nothing infinite.
_NEVER = -1e30


def respond(
    game: jg.Game, logits: Logits, precision: ArrayLike, scale: ArrayLike, form: str
) -> Logits:
    """The response's log-probabilities, at the temperature ``scale / precision``."""
    everyone, policy = _as_one_player(game.structure), _policy(game, logits)
    plans = _apart(game, sweeps.down(everyone, 0, policy))
    sharpness = [precision / (scale / payoff_unit(game, p)) for p in range(game.num_players)]
    if form == "agent":
        factors = [sweeps.zeros(game, p) + own for p, own in enumerate(sharpness)]
        scores = _agent_values(game, policy, plans) * _joined(game, factors)
        response = sweeps.log_softmax(everyone, 0, _unless_absent(game, scores, _NEVER))
    else:
        payoffs = [sweeps.across_relative(game, p, plans) * own for p, own in enumerate(sharpness)]
        response = _soft_response(everyone, _unless_absent(game, _joined(game, payoffs), _NEVER))
    return sweeps.to_sequences(everyone, 0, _unless_absent(game, response, 0))


def zero_logits(game: jg.Game) -> Logits:
    return jnp.zeros(_as_one_player(game.structure).treeplex(0).num_sequences, game.dtype)


def policies_of(game: jg.Game, logits: Logits) -> Vectors:
    """Each player's policy."""
    return _apart(game, _policy(game, logits))


def _policy(game: jg.Game, logits: Logits) -> Vector:
    everyone = _as_one_player(game.structure)
    scores = sweeps.from_sequences(everyone, 0, logits)
    return sweeps.softmax(everyone, 0, _unless_absent(game, scores, _NEVER))


def _unless_absent(game: jg.Game, vector: Vector, filler: float) -> Vector:
    """Fills in the actions that a padded game lacks, of which its structure knows nothing."""
    if game.action_masks is None:
        return vector
    shares = _joined(game, [sweeps.uniform(game, p) for p in range(game.num_players)])
    return jnp.where(shares > 0, vector, filler)


def _apart(game: jg.Game, vector: Vector) -> Vectors:
    listed = sweeps.to_sequences(_as_one_player(game.structure), 0, vector)
    parts = enumerate(_sequences_of(game.structure))
    return Vectors(sweeps.from_sequences(game, p, listed[own]) for p, own in parts)


def _joined(game: jg.Game, vectors: Sequence[Vector]) -> Vector:
    """The empty sequence, which offers no choice, takes the entry of player 0."""
    parts = [sweeps.to_sequences(game, p, own)[bool(p) :] for p, own in enumerate(vectors)]
    return sweeps.from_sequences(_as_one_player(game.structure), 0, jnp.concatenate(parts))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _soft_response(everyone: jg.Game, payoffs: Vector) -> Vector:
    return sweeps.log_softmax(everyone, 0, sweeps.up_soft(everyone, 0, payoffs))


@_soft_response.defjvp
def _soft_response_jvp(
    everyone: jg.Game, primals: tuple[Vector], tangents: tuple[Vector]
) -> tuple[Vector, Vector]:
    # The slope of a log-sum-exp is the mean of its terms' slopes, under their softmax.
    response = _soft_response(everyone, *primals)
    policy = sweeps.softmax(everyone, 0, response)
    slopes = sweeps.up(everyone, 0, *tangents, policy)
    return response, slopes - sweeps.infoset_sum(everyone, 0, policy * slopes)


def _agent_values(game: jg.Game, policy: Vector, plans: Vectors) -> Vector:
    """Action values given that the infoset is reached.

    At a low temperature the reach underflows. A tremble to uniform play, far too rare to show in
    any value that is reached, keeps the beliefs there defined and smooth.
    """
    everyone, tremble = _as_one_player(game.structure), jnp.finfo(game.dtype).tiny ** 0.5
    uniform = _apart(game, sweeps.down(everyone, 0, _policy(game, zero_logits(game))))

    def swept(across: Callable[..., Vector]) -> Vector:
        ends = [
            across(game, p, plans) + tremble * across(game, p, uniform)
            for p in range(game.num_players)
        ]
        return sweeps.up(everyone, 0, _joined(game, ends), policy)

    return sweeps.conditional(swept(sweeps.across_relative), swept(sweeps.across_mass))


@functools.lru_cache(maxsize=8)
def _as_one_player(structure: Structure) -> jg.Game:
    """All infosets as one player's, without payoffs. The players' sequences follow in order."""
    pairs = list(zip(structure.treeplexes, _sequences_of(structure), strict=True))
    parent = np.concatenate([sequences[own.parent] for own, sequences in pairs])
    num_actions = np.concatenate([own.num_actions for own, _ in pairs])
    # No sweep reads a name, so those of any player will do.
    joined = Treeplex(parent, num_actions, structure.treeplexes[0].naming)
    return jg.Game(structure=Structure((joined,), structure.name))


def _sequences_of(structure: Structure) -> list[Int[np.ndarray, " _"]]:
    """Per player, where each of that player's sequences lies among those of ``_as_one_player``."""
    ends = np.cumsum([1, *(own.num_sequences - 1 for own in structure.treeplexes)])
    return [np.r_[0, start:end].astype(np.int32) for start, end in itertools.pairwise(ends)]
