"""Discounted CFR for games so large that the state is most of the memory."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.abilities import is_spot
from jaxgames.sweeps import Vector, Vectors
from jaxgames.sweeps.traversal import steering
from solvers.protocol.hyperparameters import Scheduled, check_choice, check_range, static
from solvers.protocol.result import Status
from solvers.protocol.tabular import TabularSolver, payoff_range
from solvers.regret.cfr import Rule, discount, next_weight

# A plan is at most 1, so this uses the top of float16's range, and small plans keep their digits.
PLAN_UNIT = 2.0**15
# The golden ratio in 16 bits. Its multiples spread evenly, so that roundings soon cancel.
_GOLDEN = 40503


class CompactState(NamedTuple):
    """The state of ``CompactDCFR``.

    Attributes:
        iteration: How many iterations are done.
        regret: The cumulative, discounted regrets.
        average: The average of the plans played, times ``PLAN_UNIT``.
        weight: The total weight of that average, in units of its latest term.
    """

    iteration: Int[Array, ""]
    regret: Vectors
    average: Vectors
    weight: Float[Array, ""]


class Coefficients(NamedTuple):
    """The numbers of one iteration.

    Attributes:
        positive: The discount on positive regrets.
        negative: That on the others.
        weight: The next ``CompactState.weight``.
        dither: Sixteen bits that decide how a state in 16 bits is rounded.
    """

    positive: Float[Array, "*L"]
    negative: Float[Array, "*L"]
    weight: Float[Array, "*L"]
    dither: UInt32[Array, "..."]


class CompactDCFR(TabularSolver):
    """Discounted CFR that keeps two numbers for each sequence, where ``DCFR`` keeps five.

    It works the policy out from the regrets when it needs it, and on a flop it updates one board
    at a time. Updates alternate. Returns the average policy with weight t^gamma, which converges
    on two-player constant-sum games.

    Attributes:
        alpha: Positive regrets are multiplied by (t−1)ᵃ / ((t−1)ᵃ + 1) with this exponent.
        beta: The same for negative regrets.
        gamma: The exponent of the average's weights.
        restart: Whether the average starts again at each power of four, as in postflop-solver.
        bits: 32 keeps the state in the game's float type. 16 halves that, and does as well
            down to about 0.02% of the pot.
    """

    alpha: Scheduled = 1.5
    beta: Scheduled = 0.0
    gamma: Scheduled = 3.0
    _: dataclasses.KW_ONLY
    restart: bool = False
    bits: int = static(32)

    check_every: ClassVar[int] = 10
    lanewise: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, least in (("alpha", -jnp.inf), ("beta", -jnp.inf), ("gamma", 0)):
            check_range(self, name, least, schedule=True)
        check_choice(self, "restart", (True, False))
        check_choice(self, "bits", (16, 32))

    def budget(self, game: jg.Game) -> int:
        return 1000

    def types(self, game: jg.Game) -> tuple[Any, Any]:
        """Those of the regrets and of the average."""
        return (jnp.bfloat16, jnp.float16) if self.bits == 16 else (game.dtype, game.dtype)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> CompactState:
        regret = average = Vectors(sweeps.zeros(game, p) for p in range(game.num_players))
        if policy is not None:
            # Regrets this small play the starting policy once, and then count for nothing.
            start = sweeps.policy_vectors(game, policy)
            sizes = (
                payoff_range(game) / sweeps.payoff_scale(game, p).unit for p in range(len(start))
            )
            regret = Vectors(own * size * 2.0**-40 for own, size in zip(start, sizes, strict=True))
            average = Vectors(plan * PLAN_UNIT for plan in sweeps.plans_of(game, start))
        regret, average = (
            Vectors(own.astype(dtype) for own in vectors)
            for vectors, dtype in zip((regret, average), self.types(game), strict=True)
        )
        return CompactState(jnp.int32(0), regret, average, jnp.zeros((), game.dtype))

    def coefficients(self, state: CompactState) -> Coefficients:
        """Those of the next iteration."""
        rule, dtype = Rule(self.alpha, self.beta, self.gamma), state.weight.dtype
        age = done = state.iteration
        if self.restart:
            age -= jnp.where(done > 0, 1 << ((31 - lax.clz(done)) & ~1), 0)
        weight = next_weight(rule, jnp.where(age > 0, state.weight, 0), age)
        dither = jnp.uint32(2**15)
        if self.bits == 16:
            dither = (dither + done.astype(jnp.uint32) * _GOLDEN) % 2**16
        positive, negative = (discount(own, done, dtype) for own in (self.alpha, self.beta))
        return Coefficients(positive, negative, weight, dither)

    def step(self, game: jg.Game, state: CompactState) -> CompactState:
        positive, negative, weight, dither = self.coefficients(state)
        vectors = [state.regret, state.average]

        def learn(latest: Vector, regret: Vector, _: Vector) -> tuple[Vector, None]:
            old = regret.astype(game.dtype)
            new = old * jnp.where(old > 0, positive, negative) + latest
            return _rounded(new, regret.dtype, dither), None

        def observe(plan: Vector, _: Vector, average: Vector) -> tuple[None, Vector]:
            mean = average.astype(game.dtype)
            new = mean + (plan * PLAN_UNIT - mean) * (1 / weight)
            return None, _rounded(new, average.dtype, dither)

        for player in range(game.num_players):
            vectors[0], steer = steering(game, player, vectors[0])
            vectors = sweeps.traverse(
                game, player, vectors, lambda regret, _: regret, learn, observe
            )
            vectors[0] = steer(vectors[0])
        return CompactState(state.iteration + 1, vectors[0], vectors[1], weight)

    def sequence_policy(self, game: jg.Game, state: CompactState) -> Vectors:
        return Vectors(
            sweeps.normalize(game, p, own.astype(game.dtype)) for p, own in enumerate(state.average)
        )

    def status(self, game: Any, state: CompactState) -> Int[Array, ""]:
        if game is not None and not is_spot(game):
            return super().status(game, state)
        # Regrets that are not finite spoil the average and so NashConv, which saves a pass here.
        return jnp.where(jnp.isfinite(state.weight), Status.RUNNING.value, Status.DIVERGED.value)

    def policy_weights(self, state: CompactState) -> Vectors:
        return state.average


def _rounded(exact: Vector, dtype: Any, dither: UInt32[Array, "..."]) -> Vector:
    """Rounds to 16 bits up or down, by the dither. To the nearest, small steps would be lost."""
    if dtype.itemsize > 2:
        return exact
    cut = 23 - jnp.finfo(dtype).nmant
    bits = lax.bitcast_convert_type(exact.astype(jnp.float32), jnp.uint32) + (dither >> (16 - cut))
    # On a GPU a NaN has all its bits set, and the dither would carry it into a zero.
    return jnp.where(jnp.isnan(exact), exact, lax.bitcast_convert_type(bits >> cut << cut, "f4"))
