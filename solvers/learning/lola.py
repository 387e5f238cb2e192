"""Learning with opponent-learning awareness, with exact gradients."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames.errors import kind_of
from jaxgames.forms.normal.environments import IteratedGame
from jaxgames.playing.environments import checked_table
from solvers.learning.parts.choices import softmax
from solvers.protocol.hyperparameters import Scheduled, check_range, value_at
from solvers.protocol.keys import threefry_key
from solvers.protocol.solver import Solver

Logits = tuple[Float[Array, "I A"], ...]


class LOLAState(NamedTuple):
    """How many iterations are done, and each player's logits."""

    iteration: Int[Array, ""]
    logits: Logits


class LOLA(Solver):
    """Learning with opponent-learning awareness (Foerster et al. 2018), with exact gradients.

    Each player expects the others to take a gradient step, and ascends the value that would
    follow: θ₁ += δ ∇₁ V₁(θ₁, θ₂ + η ∇₂V₂(θ₁, θ₂)). The gradient goes through that step, so a player
    shapes what the others learn. The last policy is returned. Nothing is guaranteed, and it need
    not be an equilibrium: in the iterated prisoner's dilemma it tends to tit-for-tat.

    It takes any compiled game, or ``jaxgames.iterated(game)``, on which V is the discounted sum of
    the payoffs. With a key the logits start as standard normal numbers, and otherwise at zero.

    Attributes:
        learning_rate: δ. Like η it multiplies a gradient of the payoffs, so depends on their unit.
        lookahead: η. With 0 the players are naive learners, who ascend their own value.
    """

    learning_rate: Scheduled = 1.0
    lookahead: Scheduled = 1.0

    def __post_init__(self) -> None:
        check_range(self, "learning_rate", schedule=True)
        check_range(self, "lookahead", schedule=True)

    def check(self, game: Any) -> None:
        if not isinstance(game, jg.Game | IteratedGame):
            raise jg.GameError(
                "LOLA differentiates exact values, so it needs a compiled game or "
                f"jaxgames.iterated(game), not {kind_of(game)}"
            )

    def init(
        self,
        game: jg.Game | IteratedGame,
        *,
        key: PRNGKeyArray | None = None,
        policy: jg.Policy | None = None,
    ) -> LOLAState:
        if isinstance(game, IteratedGame):
            shapes, dtype = game.policy_shapes, game.stage.payoffs.dtype
        else:
            shapes, dtype = tuple(legal.shape for legal in game.legal), game.dtype
        if policy is not None:
            rows = [jnp.asarray(own, dtype) for own in checked_table(game, policy)]
            logits = [jnp.log(jnp.maximum(own, jnp.finfo(dtype).tiny)) for own in rows]
        elif key is not None:
            keys = jax.random.split(threefry_key(key), len(shapes))
            logits = [jax.random.normal(keys[p], shape, dtype) for p, shape in enumerate(shapes)]
        else:
            logits = [jnp.zeros(shape, dtype) for shape in shapes]
        return LOLAState(jnp.int32(0), tuple(logits))

    def step(self, game: jg.Game | IteratedGame, state: LOLAState) -> LOLAState:
        done, logits = state
        step_size = value_at(self.learning_rate, done, logits[0].dtype)
        lookahead = value_at(self.lookahead, done, logits[0].dtype)
        players = range(game.num_players)

        def foreseen_values(logits: Logits) -> Float[Array, " P"]:
            slopes = jax.jacrev(_values, argnums=1)(game, logits)
            stepped = [logits[p] + lookahead * slopes[p][p] for p in players]
            futures = [(*stepped[:p], logits[p], *stepped[p + 1 :]) for p in players]
            return jnp.stack([_values(game, futures[p])[p] for p in players])

        slopes = jax.jacrev(foreseen_values)(logits)
        return LOLAState(done + 1, tuple(logits[p] + step_size * slopes[p][p] for p in players))

    def policy(self, game: jg.Game | IteratedGame, state: LOLAState) -> jg.Policy:
        return _policy(game, state.logits)


def _policy(game: jg.Game | IteratedGame, logits: Logits) -> jg.Policy:
    if isinstance(game, IteratedGame):
        return tuple(map(jax.nn.softmax, logits))
    return game.complete(tuple(map(softmax, logits, map(jnp.asarray, game.legal))))


def _values(game: jg.Game | IteratedGame, logits: Logits) -> Float[Array, " P"]:
    if isinstance(game, IteratedGame):
        return game.expected_values(_policy(game, logits)) / (1 - game.discount)
    return jg.expected_values(game, _policy(game, logits))
