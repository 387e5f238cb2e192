"""The extensive-form double oracle."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from jaxgames.tracing import nan_unless
from solvers.fictitious import responses
from solvers.protocol.hyperparameters import check_count, check_range, is_sound, static
from solvers.protocol.tabular import Average, TabularSolver
from solvers.regret.cfr import counterfactual_regret

# A float too large to count by ones is brought up to date once in this many iterations.
STRIDE = 2**14


class XDOState(NamedTuple):
    """The state of ``XDO``.

    Attributes:
        iteration: How many iterations are done.
        allowed: 1 for the actions of the restricted game, and 0 for the others.
        regret: CFR+'s regrets, which carry over when the restricted game widens.
        current: The policy that CFR+ plays next.
        average: The average of the plans played since the restricted game last widened.
        age: How many those are.
    """

    iteration: Int[Array, ""]
    allowed: Vectors
    regret: Vectors
    current: Vectors
    average: Average
    age: Float[Array, ""]


class XDO(TabularSolver):
    """The extensive-form double oracle (McAleer, Lanier, Wang, Baldi and Fox 2021).

    Its population is a set of allowed actions at each infoset, which needs no capacity. It starts
    with a best response to the uniform policy, or with the support of a starting policy. An
    iteration runs CFR+ on the game restricted to those actions. Once that game is solved well
    enough, it also allows the actions of each player's best response in the whole game.

    Returns CFR+'s average policy, which is the meta-strategy. It converges on two-player
    constant-sum games.

    Attributes:
        inner_iterations: How many of CFR+ make one iteration.
        tolerance: The restricted game widens when its NashConv is at most this share of the whole
            game's.
    """

    inner_iterations: int = static(20)
    tolerance: ArrayLike = 0.5

    check_every: ClassVar[int] = 1
    lanewise: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        count = check_count("XDO: inner_iterations", self.inner_iterations, 1)
        object.__setattr__(self, "inner_iterations", count)
        check_range(self, "tolerance", high=1, above=True)

    def budget(self, game: jg.Game) -> int:
        return max(1, super().budget(game) // self.inner_iterations)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> XDOState:
        current = sweeps.policy_vectors(game, policy)
        if policy is None:
            plans, players = sweeps.plans_of(game, current), range(game.num_players)
            current = Vectors(
                responses.best(game, p, sweeps.across_relative(game, p, plans)) for p in players
            )
        # The tolerance and the start are only compared, which would not pass a NaN on.
        current = nan_unless(is_sound(self), current)
        allowed = Vectors(jnp.where(own > 0, 1, jnp.maximum(own, 0)) for own in current)
        regret = Vectors(map(jnp.zeros_like, current))
        average = Average.of(sweeps.plans_of(game, current))
        return XDOState(jnp.int32(0), allowed, regret, current, average, jnp.zeros((), game.dtype))

    def step(self, game: jg.Game, state: XDOState) -> XDOState:
        allowed, widened = self._widen(game, state)
        done, age, inner = (
            state.iteration + 1,
            jnp.where(widened, 0, state.age),
            self.inner_iterations,
        )
        state = state._replace(iteration=done, allowed=allowed, age=age)
        state = lax.fori_loop(0, inner, lambda _, old: _cfr_plus(game, old), state)
        in_strides = jnp.where(done % STRIDE == 0, age + float(STRIDE * inner), age)
        exact = age < 1 / jnp.finfo(age.dtype).eps
        return state._replace(age=jnp.where(exact, state.age, in_strides))

    def sequence_policy(self, game: jg.Game, state: XDOState) -> Vectors:
        pairs = enumerate(zip(state.average.mean, state.allowed, strict=True))
        return Vectors(_restricted_policy(game, p, mean, allowed) for p, (mean, allowed) in pairs)

    def allowed(self, game: jg.Game, state: XDOState) -> tuple[Bool[Array, "I A"], ...]:
        """Per player, the actions of one game's restricted game."""
        return tuple(rows > 0 for rows in sweeps.dense_policy(game, state.allowed))

    def _widen(self, game: jg.Game, state: XDOState) -> tuple[Vectors, Bool[Array, "*L"]]:
        plans, wanted, played, gaps = state.average.mean, [], [], []
        for player, allowed in enumerate(state.allowed):
            payoffs = sweeps.across_relative(game, player, plans)
            whole = sweeps.up_max(game, player, payoffs)
            inside = sweeps.up_max(game, player, jnp.where(allowed > 0, payoffs, -jnp.inf))
            best = jnp.stack([sweeps.at_root(game, player, values) for values in (inside, whole)])
            gaps.append(best - (plans[player] * payoffs).sum(0))
            # Of equally good actions the response takes an allowed one.
            tops = responses.nearly_best(game, player, whole, 0)
            response = sweeps.greedy(game, player, tops * (1 + allowed))
            wanted.append(response > allowed)
            played.append((sweeps.down(game, player, response) > allowed).any(0))
        restricted_gap, gap = sum(gaps[1:], gaps[0])
        widened = jnp.stack(played).any(0) & (restricted_gap <= self.tolerance * gap)
        pairs = zip(state.allowed, wanted, strict=True)
        return Vectors(allowed + (widened & new) for allowed, new in pairs), widened


def _cfr_plus(game: jg.Game, state: XDOState) -> XDOState:
    """One alternating iteration in which only allowed actions gather regret."""
    regrets, current, average, age = state.regret, state.current, state.average, state.age + 1
    plans = sweeps.plans_of(game, current)
    for player, (policy, allowed) in enumerate(zip(state.current, state.allowed, strict=True)):
        latest = counterfactual_regret(game, player, plans, policy)
        regret = jnp.maximum(regrets[player] + latest, 0) * allowed
        policy = _restricted_policy(game, player, regret, allowed)
        regrets, current = regrets.updated(player, regret), current.updated(player, policy)
        plans = plans.updated(player, sweeps.down(game, player, policy))
        average = average.toward(player, plans[player], 2 / (age + 1))
    return state._replace(regret=regrets, current=current, average=average, age=age)


def _restricted_policy(game: jg.Game, player: int, weights: Vector, allowed: Vector) -> Vector:
    """``normalize``, but uniform over the allowed actions where there is no weight."""
    weighted = sweeps.infoset_max(game, player, weights) > 0
    return sweeps.normalize(game, player, jnp.where(weighted, weights, allowed))
