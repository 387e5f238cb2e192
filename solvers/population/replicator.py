"""Projected replicator dynamics."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from solvers.protocol.hyperparameters import check_range
from solvers.protocol.tabular import Average, TabularSolver, payoff_range, payoff_unit
from solvers.regret.cfr import counterfactual_regret
from solvers.regularized.regularizers import choose


class ReplicatorState(NamedTuple):
    """The current policy, the average of its plans, and the step size in use."""

    iteration: Int[Array, ""]
    current: Vectors
    average: Average
    step_size: Float[Array, ""]


class ProjectedReplicator(TabularSolver):
    """Projected replicator dynamics (Lanctot et al. 2017), a meta-solver for ``PSRO``.

    All players move at once to π + δ π (q − ⟨π, q⟩), and then to the nearest policy that gives
    each of an infoset's K actions at least γ/(K + 1). Returns the average policy, without a
    guarantee: on zero-sum games its error settles at a level that falls with δ and γ.

    Attributes:
        step_size: δ. The default is 0.5 over the range of the payoffs.
        exploration: γ.
    """

    step_size: ArrayLike | None = None
    exploration: ArrayLike = 1e-3

    def __post_init__(self) -> None:
        check_range(self, "step_size", above=True, optional=True)
        check_range(self, "exploration", high=1)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> ReplicatorState:
        current = sweeps.policy_vectors(game, policy)
        size = 0.5 / payoff_range(game) if self.step_size is None else self.step_size
        average = Average.of(sweeps.plans_of(game, current))
        return ReplicatorState(jnp.int32(0), current, average, jnp.asarray(size, game.dtype))

    def step(self, game: jg.Game, state: ReplicatorState) -> ReplicatorState:
        done, current, average, size = state
        plans, share = sweeps.plans_of(game, current), 1 / (done.astype(game.dtype) + 2)
        for player, policy in enumerate(state.current):
            step = size * payoff_unit(game, player)
            moved = policy + step * policy * counterfactual_regret(game, player, plans, policy)
            policy = self._project(game, player, moved)
            current = current.updated(player, policy)
            average = average.toward(player, sweeps.down(game, player, policy), share)
        return ReplicatorState(done + 1, current, average, size)

    def sequence_policy(self, game: jg.Game, state: ReplicatorState) -> Vectors:
        return state.average.policy(game)

    def _project(self, game: jg.Game, player: int, point: Vector) -> Vector:
        """What lies above the floor is a smaller simplex, so its projection is the usual one."""
        legal = sweeps.per_infoset(game, player, lambda _, x: jnp.ones_like(x), point)
        count = sweeps.infoset_sum(game, player, legal)
        floor = legal * self.exploration / (count + 1)
        room = 1 - count * floor
        return floor + room * choose(game, player, point / room, "euclidean")
