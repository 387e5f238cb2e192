"""A normal-form game that is played again and again, by players who recall only the last round.

Axis letters: P players, A actions, Z cells of the payoff table.
"""

import dataclasses
import functools
import math
import numbers
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgames.core.environment import TabularEnvironment
from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy
from jaxgames.errors import GameError
from jaxgames.forms.matrix.environment import NormalFormEnvironment, NormalFormState
from jaxgames.playing.environments import checked_table, environment
from jaxgames.rules.tree import TERMINAL

# Sampled play needs a last round. This share of the episodes would have gone on beyond it.
CUT_SHORT = 1e-4
# Values magnify rounding by 1 / (1 - discount), and an episode counts its steps in 32 bits.
MAX_DISCOUNT = {"float32": 0.9999, "float64": 0.999999}


class IteratedState(NamedTuple):
    """This round, the policy row that the last round selects, and how many rounds follow."""

    stage: NormalFormState
    row: Int[Array, ""]
    rounds_left: Int[Array, ""]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class IteratedGame(TabularEnvironment):
    """See ``iterated``.

    After each round an episode goes on with probability ``discount``, and it pays for its last
    round alone. On average that is the discounted mean of the payoffs of all rounds.
    """

    stage: NormalFormEnvironment
    discount: float = dataclasses.field(metadata={"static": True})

    @property
    def max_steps(self) -> int:
        rounds = math.ceil(math.log(CUT_SHORT, self.discount)) if self.discount else 1
        return rounds * self.num_players

    @property
    def payoff_scale(self) -> Float[Array, ""]:
        return self.stage.payoff_scale

    def centred(self, payoffs: Float[Array, "*B P"]) -> Float[Array, "*B P"]:
        return self.stage.centred(payoffs)

    @property
    def policy_shapes(self) -> tuple[tuple[int, int], ...]:
        return tuple((self._rows, actions) for _, actions in self.stage.policy_shapes)

    def expected_values(self, policy: Policy) -> Float[Array, " P"]:
        """Each player's discounted mean payoff per round, exactly, from one linear system."""

        def joint(cells: Array, own: Array) -> Array:
            return (cells[:, :, None] * own[:, None, :]).reshape(self._rows, -1)

        cells = functools.reduce(joint, checked_table(self, policy))
        first, onward = cells[0], cells[1:]
        visits = jnp.linalg.solve(jnp.eye(len(first)) - self.discount * onward.T, first)
        # A large common part of the payoffs would drown the gradient in its rounding.
        payoffs = self.centred(self.stage.payoffs.reshape(self.num_players, -1).T)
        offset = -self.centred(jnp.zeros_like(payoffs[0]))
        return offset + (1 - self.discount) * (payoffs.T * visits).sum(-1)

    def init(self, key: PRNGKeyArray) -> IteratedState:
        rounds = jax.random.geometric(key, 1 - self.discount, dtype=jnp.int32)
        rounds = jnp.clip(rounds, 1, self.max_steps // self.num_players)
        return IteratedState(self.stage.init(key), jnp.int32(0), rounds - 1)

    def step(self, state: IteratedState, action: Int[Array, ""]) -> IteratedState:
        stage = self.stage.step(state.stage, action)
        cell = jnp.ravel_multi_index(tuple(stage.actions), self.stage.payoffs.shape[1:], "clip")
        fresh = NormalFormState(jnp.int32(0), jnp.full_like(stage.actions, -1))
        again = (self.stage.current_player(stage) == TERMINAL) & (state.rounds_left > 0)
        return jax.tree.map(
            functools.partial(jnp.where, again),
            IteratedState(fresh, 1 + cell.astype(jnp.int32), state.rounds_left - 1),
            state._replace(stage=stage),
        )

    def current_player(self, state: IteratedState) -> Int[Array, ""]:
        return self.stage.current_player(state.stage)

    def rewards(self, state: IteratedState) -> Float[Array, " P"]:
        return self.stage.rewards(state.stage)

    def observe(self, state: IteratedState) -> Int[Array, ""]:
        return self.stage.observe(state.stage) * self._rows + state.row

    def legal(self, observation: Int[Array, ""]) -> Bool[Array, " A"]:
        return self.stage.legal(observation // self._rows)

    def features(self, observation: Int[Array, ""]) -> Float[Array, " F"]:
        return jax.nn.one_hot(observation, self.num_infosets, dtype=jnp.float32)

    @property
    def _rows(self) -> int:
        return 1 + math.prod(self.stage.payoffs.shape[1:])


def iterated(game: Game, discount: float = 0.96) -> IteratedGame:
    """A normal-form game played for ever, by players who recall only the last round.

    A policy has, per player, a row for the first round and then a row for each cell of the payoff
    table that the last round may have hit, in row-major order. Values are discounted means per
    round. Every learner can play the result, and its ``expected_values(policy)`` is exact.

    Args:
        game: The game of one round.
        discount: The weight of a round against that of the round before it: up to 0.9999, or in
            float64 up to 0.999999.
    """
    if not isinstance(stage := environment(game), NormalFormEnvironment):
        raise GameError(f"only a normal-form game can be iterated, not {game!r}")
    most = MAX_DISCOUNT[game.dtype.name]
    if not (isinstance(discount, numbers.Real) and 0 <= float(discount) <= most):
        raise GameError(
            f"the discount must be a number from 0 to {most} in {game.dtype}, not {discount!r}"
        )
    return IteratedGame(stage, float(discount))
