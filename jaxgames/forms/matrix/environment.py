"""The environment of a normal-form game."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgames.core.environment import TabularEnvironment, centred_like, centred_scale
from jaxgames.rules.tree import TERMINAL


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
