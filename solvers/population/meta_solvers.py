"""From a population to a meta-strategy: each player's distribution over its members."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from jaxgames.tracing import varying
from solvers.equilibria.correlated import check_size
from solvers.equilibria.ranking import check_states, most_even_pair
from solvers.numerics.simplex import solve_matrix
from solvers.population.joint import JOINT
from solvers.population.population import Population
from solvers.protocol.hyperparameters import check_range
from solvers.protocol.solver import Solver
from solvers.protocol.tabular import Average, TabularSolver, payoff_range, payoff_unit
from solvers.regret.cfr import RegretMatching, counterfactual_regret
from solvers.regularized.regularizers import choose

MetaStrategy = Float[Array, "P K"]

# The default capacity keeps the empirical game within this many cells, and this many slots.
DEFAULT_ROOM = 2**16, 256
ROOM = {
    "uniform": (math.inf, 256),
    "nash_averaging": (2**16, 128),
    "alpha_rank": (1024, 32),
    **dict.fromkeys(("coarse", "coarse_welfare"), (8000, 64)),
    **dict.fromkeys(("correlated", "correlated_welfare"), (1728, 20)),
}
MAX_CELLS = 2**26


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


ITERATIVE = {"prd": ProjectedReplicator(), "regret_matching": RegretMatching()}
NAMES = ("nash", "nash_averaging", "uniform", *ITERATIVE, *JOINT)


def uniform(population: Population, dtype: jnp.dtype) -> MetaStrategy:
    """Every response so far with equal weight, repeated ones as often as they came."""
    counts = population.counts.astype(dtype)
    return counts / counts.sum(1, keepdims=True)


def nash(
    population: Population, previous: MetaStrategy, zero_sum: Bool[Array, ""], iterations: ArrayLike
) -> MetaStrategy:
    """An exact equilibrium if the game is ``zero_sum``, or else regret matching's estimate."""
    assert population.payoffs is not None
    # A loop of no steps costs nothing even under vmap, where a branch would run both sides.
    estimate = iterated(population, RegretMatching(), jnp.where(zero_sum, 0, iterations), None)
    if len(previous) != 2:
        return estimate
    rows, columns = (population.counts > 0) & zero_sum
    exact = solve_matrix(population.payoffs[0], (rows, columns), (previous[0], previous[1]))
    return jnp.where(zero_sum, jnp.stack(exact), estimate)


def iterated(
    population: Population, solver: Solver, iterations: ArrayLike, key: PRNGKeyArray | None
) -> MetaStrategy:
    """What any solver makes of the empirical game.

    It gets a game of fixed shape, in which the empty slots repeat the members in turn. Copies
    change no Nash equilibrium, nor the range or the sum of the payoffs.
    """
    game = sweeps.prepare(jg.normal_form(population.filled_payoffs()))
    state = varying(solver.init(game, key=key), game, iterations)
    state = lax.fori_loop(0, iterations, lambda _, state: solver.step(game, state), state)
    return _merged(population, jnp.concatenate(solver.policy(game, state)))


def nash_averaging(population: Population) -> MetaStrategy:
    """The equilibrium of greatest entropy of a two-player zero-sum game."""
    return _merged(population, jnp.stack(most_even_pair(population.filled_payoffs()[0])[:2]))


def _merged(population: Population, weights: MetaStrategy) -> MetaStrategy:
    return (population.owners(weights.dtype) * weights[:, None]).sum(-1)


def affordable(meta_solver: str, players: int) -> int:
    """The default capacity."""
    cells, slots = ROOM.get(meta_solver, DEFAULT_ROOM)
    return max(2, int(min(slots, cells ** (1 / players) + 1e-6)))


def check_fits(owner: str, meta_solver: str, capacity: int, players: int) -> None:
    """Refuses a capacity past the meta-solver's limit."""
    if meta_solver != "uniform" and capacity**players > MAX_CELLS:
        raise jg.GameError(
            f"{owner}: a capacity of {capacity:,} for {players} players "
            f"makes an empirical game past the limit of {MAX_CELLS:,} cells"
        )
    if meta_solver == "alpha_rank":
        check_states(f"{owner}: alpha_rank", capacity**players, "profiles of slots")
    elif meta_solver == "nash_averaging":
        check_states(f"{owner}: nash_averaging", capacity * players, "slots")
    elif meta_solver in JOINT:
        check_size((capacity,) * players, JOINT[meta_solver].coarse, remedy="lower the capacity")
