"""A normal-form game as an environment: played once, or again and again.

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

from jaxgames.core.environment import TabularEnvironment, centred_like, centred_scale
from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy
from jaxgames.errors import GameError
from jaxgames.playing.environments import checked_table, environment
from jaxgames.rules.tree import TERMINAL

# Sampled play needs a last round. This share of the episodes would have gone on beyond it.
CUT_SHORT = 1e-4
# Values magnify rounding by 1 / (1 - discount), and an episode counts its steps in 32 bits.
MAX_DISCOUNT = {"float32": 0.9999, "float64": 0.999999}


class NormalFormState(NamedTuple):
    """How many players have moved, and their actions; -1 for the others."""

    turn: Int[Array, ""]
    actions: Int[Array, " P"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NormalFormEnvironment(TabularEnvironment):
    """The players move in turn, and each sees only that it is their turn."""

    payoffs: Float[Array, "P *actions"]
    game_name: str = dataclasses.field(metadata={"static": True})

    @property
    def name(self) -> str:
        return self.game_name

    @property
    def max_steps(self) -> int:
        return self.num_players

    @property
    def payoff_scale(self) -> Float[Array, ""]:
        return centred_scale(self.payoffs.reshape(self.num_players, -1))

    def centred(self, payoffs: Float[Array, "*B P"]) -> Float[Array, "*B P"]:
        return centred_like(self.payoffs.reshape(self.num_players, -1), payoffs)

    @property
    def policy_shapes(self) -> tuple[tuple[int, int], ...]:
        return tuple((1, count) for count in self.payoffs.shape[1:])

    def init(self, key: PRNGKeyArray) -> NormalFormState:
        return NormalFormState(jnp.int32(0), jnp.full(self.num_players, -1, jnp.int32))

    def step(self, state: NormalFormState, action: Int[Array, ""]) -> NormalFormState:
        actions = jnp.where(jnp.arange(self.num_players) == state.turn, action, state.actions)
        turn = jnp.minimum(state.turn + 1, self.num_players)
        return NormalFormState(turn, actions.astype(jnp.int32))

    def current_player(self, state: NormalFormState) -> Int[Array, ""]:
        return jnp.where(state.turn < self.num_players, state.turn, TERMINAL)

    def rewards(self, state: NormalFormState) -> Float[Array, " P"]:
        return jnp.where(state.turn < self.num_players, 0, self.payoffs[:, *state.actions])

    def observe(self, state: NormalFormState) -> Int[Array, ""]:
        return state.turn % self.num_players

    def legal(self, observation: Int[Array, ""]) -> Bool[Array, " A"]:
        return jnp.arange(self.num_actions) < jnp.array(self.payoffs.shape[1:])[observation]

    def features(self, observation: Int[Array, ""]) -> Float[Array, " P"]:
        return jax.nn.one_hot(observation, self.num_players, dtype=jnp.float32)

    def history_features(self, state: NormalFormState) -> Float[Array, " H"]:
        moves = jax.nn.one_hot(state.actions, self.num_actions, dtype=jnp.float32)
        return jnp.concatenate([moves.ravel(), self.features(self.observe(state))])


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
