"""The environment of a compiled tree."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgames.core.environment import TabularEnvironment, centred_like, centred_scale
from jaxgames.forms.tree.node_tables import ChanceRun, NodeTables
from jaxgames.layouts.gathers import unrolls
from jaxgames.playing.episodes import choose
from jaxgames.rules.tree import CHANCE, TERMINAL
from jaxgames.tracing import varying


class TreeState(NamedTuple):
    """A node, and one uniform number for each chance node that a path can hold."""

    node: Int[Array, ""]
    noise: Float[Array, " draws"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TreeEnvironment(TabularEnvironment):
    """Steps through a tree by table look-ups. Without features, an infoset is one-hot."""

    payoffs: Float[Array, "P Z"]
    chance: Float[Array, "C O"]
    tables: NodeTables = dataclasses.field(metadata={"static": True})

    @property
    def name(self) -> str:
        return self.tables.name

    @property
    def max_steps(self) -> int:
        return self.tables.max_steps

    @property
    def payoff_scale(self) -> Float[Array, ""]:
        return centred_scale(self.payoffs)

    def centred(self, payoffs: Float[Array, "*B P"]) -> Float[Array, "*B P"]:
        return centred_like(self.payoffs, payoffs)

    @property
    def policy_shapes(self) -> tuple[tuple[int, int], ...]:
        return self.tables.policy_shapes

    @property
    def legal_table(self) -> Bool[Array, "I A"]:
        return jnp.asarray(self.tables.legal)

    def init(self, key: PRNGKeyArray) -> TreeState:
        noise = jax.random.uniform(key, (int(self.tables.draws.max()),), jnp.float32)
        return self._pass_chance(TreeState(jnp.int32(0), noise), self.tables.opening)

    def step(self, state: TreeState, action: Int[Array, ""]) -> TreeState:
        move = jnp.where(self.current_player(state) >= 0, action, 0).astype(jnp.int32)
        node = _read(self.tables.first_child, state.node) + move
        return self._pass_chance(state._replace(node=node), self.tables.later)

    def current_player(self, state: TreeState) -> Int[Array, ""]:
        return _read(self.tables.player, state.node)

    def rewards(self, state: TreeState) -> Float[Array, " P"]:
        payoffs = _read(self.payoffs.T, _read(self.tables.row, state.node))
        return jnp.where(self.current_player(state) == TERMINAL, payoffs, 0)

    def observe(self, state: TreeState) -> Int[Array, ""]:
        return _read(self.tables.infoset, state.node)

    def legal(self, observation: Int[Array, ""]) -> Bool[Array, " A"]:
        return _read(self.tables.legal, observation)

    def features(self, observation: Int[Array, ""]) -> Float[Array, " F"]:
        if self.tables.features is None:
            return jax.nn.one_hot(observation, len(self.tables.legal), dtype=jnp.float32)
        return _read(self.tables.features, observation)

    def history_features(self, state: TreeState) -> Float[Array, " H"]:
        """The features of one infoset of each player, side by side, and then the mover."""
        infosets = _read(self.tables.viewpoints, state.node)
        views = jnp.where(infosets[:, None] >= 0, jax.vmap(self.features)(infosets), 0)
        mover = jax.nn.one_hot(self.current_player(state), self.num_players, dtype=views.dtype)
        return jnp.concatenate([views.ravel(), mover])

    def _pass_chance(self, state: TreeState, run: ChanceRun) -> TreeState:
        """Plays chance until a player moves or the episode ends."""
        if run.length == 0:
            return state
        chance = self.chance[:, : run.width]

        def draw(_: int, node: Array) -> Array:
            noise = _read(state.noise, _read(self.tables.draws, node))
            outcome = choose(noise, _read(chance, _read(self.tables.row, node)))
            child = _read(self.tables.first_child, node) + outcome
            return jnp.where(_read(self.tables.player, node) == CHANCE, child, node)

        node = varying(state.node, state, chance)
        node = jax.lax.fori_loop(0, run.length, draw, node, unroll=unrolls(run.length))
        return state._replace(node=node)


def _read(table: Array | np.ndarray, index: Int[Array, ""]) -> Array:
    """A row of a table. Clipping is the cheapest bounds check, and masked reads need one."""
    return jnp.take(table, index, axis=0, mode="clip")
