"""Policy-space response oracles, and the double oracle."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.programs import run_compiled
from jaxgames.normal_forms.plan_space import count_strategies
from jaxgames.sweeps import Vectors
from jaxgames.tracing import is_visible, nan_unless, runs_now
from solvers.engine.loop import is_guaranteed
from solvers.equilibria.profiles import independent
from solvers.population import joint, meta_solvers, oracles
from solvers.population.meta_solvers import affordable, check_fits
from solvers.population.oracles import LearningOracle, Oracle
from solvers.population.population import Population
from solvers.protocol.hyperparameters import check_choice, check_count, is_sound, static
from solvers.protocol.keys import threefry_key
from solvers.protocol.result import Status
from solvers.protocol.solver import Solver
from solvers.protocol.tabular import TabularSolver, payoff_unit


class PopulationState(NamedTuple):
    """The state of ``PSRO`` and ``DoubleOracle``.

    Attributes:
        iteration: How many rounds of responses have been taken in.
        population: The members: their ``size`` per player, and their empirical game ``payoffs``.
        meta_strategy: Each player's distribution over the slots.
        status: ``Status.RUNNING``, or why the population has stopped growing.
        oracle: The state of an oracle that has one.
        key: The root of the random keys of the oracle and the meta-solver.
        distribution: With a joint meta-solver, ``[K, ..., K]``, the probability of each profile of
            members. ``meta_strategy`` then holds its marginals.
    """

    iteration: Int[Array, ""]
    population: Population
    meta_strategy: Float[Array, "P K"]
    status: Int[Array, ""]
    oracle: Any
    key: PRNGKeyArray
    distribution: Float[Array, "..."] | None = None


class PSRO(TabularSolver):
    """Policy-space response oracles (Lanctot et al. 2017), for any number of players.

    Each population starts with the uniform policy. An iteration adds every player's response to
    the meta-strategy, and solves the empirical game for the next. A response that is a member
    already takes no slot. One that finds no room ends the run with ``Status.POPULATION_FULL``.

    Returns the policy that plays like the meta-strategy. The defaults give ``DoubleOracle`` and
    its guarantee, and the uniform meta-solver gives ``XFP``.

    Attributes:
        meta_solver: ``"nash"``, ``"uniform"``, ``"prd"`` (``ProjectedReplicator``),
            ``"regret_matching"``, or any ``Solver``. ``"nash"`` is exact on two-player
            constant-sum games, and is regret matching on others. ``"nash_averaging"`` is the
            equilibrium of greatest entropy of such a game. The joint meta-solvers draw all
            players' members together: ``"alpha_rank"``, and for JPSRO (Marris et al. 2021) the
            equilibria ``"correlated"`` and ``"coarse"`` of greatest entropy, or
            ``"correlated_welfare"`` and ``"coarse_welfare"``. In JPSRO a target bounds
            ``correlated_gap``.
        oracle: ``oracle(game, policy, key)`` gives a policy in which every player responds to the
            others' part of ``policy``. An oracle with a memory has ``init(game, key)`` and
            ``respond(game, state, policy) -> (responses, state)`` instead. Responses that are no
            policy end the run with NaN and ``Status.DIVERGED``. The default is the exact best
            response; of several, the best against the whole population. With it a run ends once
            nothing new gains, unless the meta-solver is uniform.
        capacity: The most members of each player. The default is 256 for two players, 40 for three
            and 16 for four, or fewer if that holds every pure strategy. It is smaller for the joint
            meta-solvers and Nash averaging.
        meta_iterations: How long an iterative meta-solver runs, each time from its start.
    """

    meta_solver: str | Solver = "nash"
    oracle: Oracle | None = None
    capacity: int | None = static(None)
    meta_iterations: int = static(1000)

    check_every: ClassVar[int] = 1
    may_stop: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = False
    _meta_solver_names: ClassVar[tuple[str, ...]] = meta_solvers.NAMES

    def __post_init__(self) -> None:
        name = type(self).__name__
        if not isinstance(self.meta_solver, Solver):
            check_choice(self, "meta_solver", self._meta_solver_names)
        if not (self.oracle is None or callable(self.oracle) or self._oracle_learns):
            raise ValueError(f"{name}: oracle must be a function, not {self.oracle!r}")
        if self.oracle is not None and not self.stops_on_nash_conv:
            raise ValueError(
                f"{name}: an oracle responds to a policy, in which players are independent, so "
                f"the meta-solver {self.meta_solver!r} needs the default one"
            )
        for field in ("meta_iterations",) + (() if self.capacity is None else ("capacity",)):
            count = check_count(f"{name}: {field}", getattr(self, field), 1)
            object.__setattr__(self, field, count)

    def check(self, game: jg.Game) -> None:
        if self.meta_solver == "nash_averaging":
            known = is_visible(game) and runs_now(game)
            if game.num_players != 2 or (known and not game.is_constant_sum().all()):
                raise jg.GameError("nash_averaging needs a two-player constant-sum game")

    def slots(self, game: jg.Game) -> int:
        """The capacity that is used on this game."""
        if self.capacity is None:
            most = affordable(self._meta_solver_name, game.num_players)
            return min(most, self._most_members(game) or most)
        check_fits(type(self).__name__, self._meta_solver_name, self.capacity, game.num_players)
        return self.capacity

    def budget(self, game: jg.Game) -> int:
        """Enough to finish if every pure strategy has room, and otherwise what surely fits."""
        slots, most = self.slots(game), self._most_members(game)
        if most is None or most > slots:
            return max(1, slots - 1)
        return game.num_players * most if self._reads_payoffs else super().budget(game)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> PopulationState:
        plans = sweeps.plans_of(game, sweeps.policy_vectors(game, policy))
        population = Population.of(game, plans, self.slots(game), with_payoffs=self._reads_payoffs)
        key, memory = jax.random.key(0) if key is None else key, None
        if isinstance(self.oracle, LearningOracle):
            key, own_key = jax.random.split(key)
            memory = self.oracle.init(game, own_key)
        weights = meta_solvers.uniform(population, game.dtype)
        if self.meta_solver == "nash_averaging":
            weights = nan_unless(game.is_constant_sum(), weights)
        together = None if self._joint is None else independent(weights)
        is_valid = is_sound((plans, weights, self))
        status = jnp.where(is_valid, jnp.int32(Status.RUNNING), jnp.int32(Status.DIVERGED))
        weights = nan_unless(is_valid, weights)
        return PopulationState(jnp.int32(0), population, weights, status, memory, key, together)

    def step(self, game: jg.Game, state: PopulationState) -> PopulationState:
        population, memory, finished = state.population, state.oracle, jnp.array(False)
        if self.oracle is None:
            plans, gains = self._best_responses(game, state)
        else:
            policy, key = self.policy(game, state), _key_for(state, 0)
            plans, memory = oracles.consult(self.oracle, game, policy, memory, key)
            # Responses that are no policy have become NaN.
            is_valid = is_sound(plans) | (state.status != Status.RUNNING)
            state = state._replace(
                meta_strategy=nan_unless(is_valid, state.meta_strategy),
                status=jnp.where(is_valid, state.status, jnp.int32(Status.DIVERGED)),
            )
        slots = population.slots_for(plans)
        if self.oracle is None and self._reads_payoffs:
            finished = ~gains | (slots < population.size).all()

        status = jnp.select(
            [state.status != Status.RUNNING, finished, (slots == population.capacity).any()],
            [state.status, jnp.int32(Status.DONE), jnp.int32(Status.POPULATION_FULL)],
            jnp.int32(Status.RUNNING),
        )
        grows = status == Status.RUNNING
        population = population.added(game, plans, slots, grows)
        (weights, together), memory = jax.tree.map(
            functools.partial(jnp.where, grows),
            (self._solve_meta_game(game, state, population, grows), memory),
            ((state.meta_strategy, state.distribution), state.oracle),
        )
        iteration = state.iteration + grows
        return PopulationState(iteration, population, weights, status, memory, state.key, together)

    def status(self, game: jg.Game, state: PopulationState) -> Int[Array, ""]:
        return state.status

    def stopping_gap(self, game: jg.Game, state: PopulationState, nash_conv: Any) -> Any:
        return nash_conv if self.stops_on_nash_conv else self.correlated_gap(game, state)

    @property
    def stops_on_nash_conv(self) -> bool:
        is_jpsro = self._joint is not None and self._joint.objective is not None
        return not is_jpsro and type(self).stopping_gap is PSRO.stopping_gap

    def correlated_gap(self, game: jg.Game, state: PopulationState) -> Float[Array, ""]:
        """What players gain in one whole game by leaving ``state.distribution`` for any policy.

        It is the coarse gap, unless the meta-solver is a correlated equilibrium that is not coarse.
        """
        if self._joint is None:
            raise ValueError(f"correlated_gap needs a joint meta-solver, not {self.meta_solver!r}")
        arguments = game, state.population, state.distribution
        return run_compiled(joint.gap, *arguments, coarse=self._joint.coarse)

    def sequence_policy(self, game: jg.Game, state: PopulationState) -> Vectors:
        plans = state.population.mixed(state.meta_strategy)
        return Vectors(sweeps.normalize(game, p, plan) for p, plan in enumerate(plans))

    def members(self, game: jg.Game, state: PopulationState) -> tuple[Float[Array, "K I A"], ...]:
        """Per player, the policy in each slot of one game's population; uniform in empty slots."""

        def member(plans: Vectors) -> jg.Policy:
            policies = [sweeps.normalize(game, p, plan) for p, plan in enumerate(plans)]
            return game.complete(sweeps.dense_policy(game, policies))

        return jax.jit(jax.vmap(member, in_axes=1))(state.population.plans)

    @property
    def _reads_payoffs(self) -> bool:
        return self.meta_solver != "uniform"

    @property
    def _joint(self) -> joint.JointSolver | None:
        return joint.JOINT.get(self._meta_solver_name)

    @property
    def _meta_solver_name(self) -> str:
        return self.meta_solver if isinstance(self.meta_solver, str) else ""

    @property
    def _oracle_learns(self) -> bool:
        return isinstance(self.oracle, LearningOracle)

    def _most_members(self, game: jg.Game) -> int | None:
        """The start and every pure strategy. An oracle's mixed responses have no such bound."""
        if self.oracle is not None:
            return None
        return 1 + max(count_strategies(game, player) for player in range(game.num_players))

    def _meta_solver_for(self, game: jg.Game) -> str | Solver:
        return self.meta_solver

    def _best_responses(
        self, game: jg.Game, state: PopulationState
    ) -> tuple[Vectors, Bool[Array, ""]]:
        population, everyone = state.population, None
        if self._reads_payoffs:
            everyone = population.mixed(meta_solvers.uniform(population, game.dtype))
        if self._joint is None or state.distribution is None:
            return oracles.best_responses(game, population.mixed(state.meta_strategy), everyone)
        coarse = self._joint.coarse
        return joint.best_responses(game, population, state.distribution, coarse, everyone)

    def _solve_meta_game(
        self, game: jg.Game, state: PopulationState, population: Population, needed: Bool[Array, ""]
    ) -> tuple[Float[Array, "P K"], Float[Array, "..."] | None]:
        """The meta-strategy, and the distribution of a joint meta-solver."""
        solver, iterations = self._meta_solver_for(game), jnp.where(needed, self.meta_iterations, 0)
        if solver == "uniform":
            return meta_solvers.uniform(population, game.dtype), None
        payoffs = population.relative_payoffs(game)
        if isinstance(solver, Solver) or self._joint is not None:
            # Steps, temperatures and the welfare are in the game's own unit.
            payoffs = jnp.stack([own * payoff_unit(game, p) for p, own in enumerate(payoffs)])
        population = population._replace(payoffs=payoffs)
        if self._joint is not None:
            together = self._joint.solve(population)
            return joint.marginals(together), together
        if solver == "nash_averaging":
            return meta_solvers.nash_averaging(population), None
        if solver == "nash":
            zero_sum = is_guaranteed(game) & (game.num_players == 2)
            return meta_solvers.nash(population, state.meta_strategy, zero_sum, iterations), None
        if isinstance(solver, str):
            solver = meta_solvers.ITERATIVE[solver]
        return meta_solvers.iterated(population, solver, iterations, _key_for(state, 1)), None


class DoubleOracle(PSRO):
    """The double oracle (McMahan, Gordon and Blum 2003).

    It solves the matrix game between the policies found so far, adds each player's best response,
    and stops when none gains. Returns the policy that plays like the last solution: on a
    two-player constant-sum game an exact equilibrium, unless the run ends before that.

    Attributes:
        capacity: As for ``PSRO``.
    """

    meta_solver: str = dataclasses.field(default="nash", init=False, repr=False)
    oracle: None = dataclasses.field(default=None, init=False, repr=False)


def _key_for(state: PopulationState, purpose: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.fold_in(threefry_key(state.key), state.iteration), purpose)
