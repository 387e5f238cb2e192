"""The CFR family: one update, made of a regret rule, a discount and an average.

All return their average policy. On a two-player constant-sum game its NashConv falls at least as
1/√t; elsewhere nothing is promised about it. With ``alternating`` (the default, as in OpenSpiel)
each player sees the updates of those before; otherwise all update at once. Below, r is the
counterfactual regret of iteration t, and d(a) = (t−1)ᵃ / ((t−1)ᵃ + 1).
An exponent may be a schedule.
"""

import dataclasses
import functools
import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from solvers.protocol.hyperparameters import (
    LinearSchedule,
    Scheduled,
    check_choice,
    check_range,
    value_at,
)
from solvers.protocol.tabular import Average, TabularSolver, payoff_unit


class RegretState(NamedTuple):
    """The state of every CFR variant.

    Attributes:
        iteration: How many iterations are done.
        regret: The cumulative, discounted regrets, in the unit of ``sweeps.payoff_scale``.
        current: The policy that the next iteration plays.
        plans: Its realization plans.
        average: The average of the plans played.
        weight: The total weight of that average, in units of its latest term.
        play: With ``track_play``, the same average of the regrets against joint play.
    """

    iteration: Int[Array, ""]
    regret: Vectors
    current: Vectors
    plans: Vectors
    average: Average
    weight: Float[Array, ""]
    play: Average | None


class Rule(NamedTuple):
    """The options that tell the variants apart. An exponent of None means no discount.

    Attributes:
        positive: The exponent α of the discount on positive regret.
        negative: The exponent β of the discount on negative regret.
        average: The exponent γ of the discount on the average.
        floor: Whether regrets are kept from falling below zero.
        prediction: The share of the latest regret that the policy expects to recur, if any.
        forgets_outliers: Whether the first iterations shed what huge payoffs leave behind.
    """

    positive: Scheduled | None = None
    negative: Scheduled | None = None
    average: Scheduled | None = None
    floor: bool = False
    prediction: ArrayLike | None = None
    forgets_outliers: bool = False


class RegretMinimizer(TabularSolver):
    """Regret matching at every infoset, on counterfactual values.

    Attributes:
        track_play: Whether to keep what ``cce_gap`` needs, which costs up to twice the time.
    """

    _: dataclasses.KW_ONLY
    track_play: bool = False

    lanewise: ClassVar[bool] = True
    separable: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_choice(self, "alternating", (True, False))
        for name, least in (("alpha", -math.inf), ("beta", -math.inf), ("gamma", 0)):
            if hasattr(self, name):
                check_range(self, name, least, schedule=True)
        if hasattr(self, "prediction"):
            check_range(self, "prediction", high=1)

    def rule(self) -> Rule:
        raise NotImplementedError(f"{type(self).__name__} must define rule")

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> RegretState:
        current = sweeps.policy_vectors(game, policy)
        plans, regret = sweeps.plans_of(game, current), Vectors(map(jnp.zeros_like, current))
        weight, play = jnp.zeros((), game.dtype), Average.of(regret) if self.track_play else None
        return RegretState(jnp.int32(0), regret, current, plans, Average.of(plans), weight, play)

    def step(self, game: jg.Game, state: RegretState) -> RegretState:
        rule, done = self.rule(), state.iteration
        _, regrets, current, plans, average, weight, play = state
        kept = _share_kept(game, done) if rule.forgets_outliers else None
        weight = weight if kept is None else jnp.where(kept < 1, 0, weight)
        weight = next_weight(rule, weight, done)

        for player, policy in enumerate(state.current):
            seen = plans if self.alternating else state.plans  # type: ignore[attr-defined]
            latest = counterfactual_regret(game, player, seen, policy)
            outlook = regret = accumulate(rule, regrets[player], latest, done, kept)
            if rule.prediction is not None:
                outlook = accumulate(rule, regret, latest * rule.prediction, done + 1, kept)
            policy = sweeps.normalize(game, player, outlook)

            average = average.toward(player, plans[player], 1 / weight)
            if play is not None:
                joint = counterfactual_regret(game, player, state.plans, state.current[player])
                play = play.toward(player, joint, 1 / weight)
            regrets, current = regrets.updated(player, regret), current.updated(player, policy)
            plans = plans.updated(player, sweeps.down(game, player, policy))
        return RegretState(done + 1, regrets, current, plans, average, weight, play)

    def sequence_policy(self, game: jg.Game, state: RegretState) -> Vectors:
        return state.average.policy(game)

    def current_policy(self, game: jg.Game, state: RegretState) -> jg.Policy:
        """The policy that the next iteration plays. It need not converge."""
        return game.complete(sweeps.dense_policy(game, state.current))

    def regrets(self, game: jg.Game, state: RegretState) -> jg.Policy:
        """Per player ``[I, A]``: the cumulative regrets, after this variant's discounts."""
        return sweeps.dense_policy(
            game, [x * payoff_unit(game, p) for p, x in enumerate(state.regret)]
        )

    def cce_gap(self, game: jg.Game, state: RegretState) -> Float[Array, " P"]:
        """What each player would gain by leaving the joint play for one fixed policy.

        The joint play draws an iteration, with its weight in the average, and all players follow
        that iteration's policies. It is a coarse correlated equilibrium where all gains are zero.
        It needs ``track_play``, except for plain CFR with simultaneous updates.
        """
        if state.play is not None:
            regrets = state.play.mean
        elif self.rule().average is None and not self.alternating:  # type: ignore[attr-defined]
            regrets = Vectors(regret / jnp.maximum(state.weight, 1) for regret in state.regret)
        else:
            raise ValueError(f"cce_gap needs a run of {type(self).__name__}(track_play=True)")
        # A fixed policy's regret is the sum of its counterfactual regrets, weighted by its plan.
        best = [sweeps.at_root(game, p, sweeps.up_max(game, p, r)) for p, r in enumerate(regrets)]
        return jnp.maximum(jnp.stack([x * payoff_unit(game, p) for p, x in enumerate(best)]), 0)


def counterfactual_regret(game: jg.Game, player: int, plans: Vectors, policy: Vector) -> Vector:
    """How much more each action earns than ``policy``, in relative counterfactual value."""
    return sweeps.up_regret(game, player, sweeps.across_relative(game, player, plans), policy)


def next_weight(rule: Rule, weight: Float[Array, "*L"], done: Int[Array, "*L"]) -> Array:
    """The sum of (s/t)^γ over the iterations s up to t."""
    t = limit = (done + 1).astype(weight.dtype)
    if rule.average is not None:
        gamma = value_at(rule.average, done, weight.dtype)
        # Discounting the old weight avoids t**γ, which would overflow.
        weight, limit = weight * (jnp.maximum(t - 1, 1) / t) ** gamma, t / (gamma + 1)
    # In float32 the running sum drifts, and stalls at 2²⁴. From 2²⁰ on its limit is closer.
    return jnp.where(t < 1 / (8 * jnp.finfo(weight.dtype).eps), weight + 1, limit)


def _share_kept(game: jg.Game, done: Int[Array, "*L"]) -> Float[Array, "*L"]:
    """One half until the outliers are halved down to the other payoffs, and then 1.

    Trying an action that costs M leaves regrets of that size, which take some M steps to outgrow.
    """
    excess = (sweeps.payoff_scale(game, player).excess for player in range(game.num_players))
    early = done.astype(game.dtype) < functools.reduce(jnp.maximum, excess)
    return 1 - early.astype(game.dtype) / 2


def discount(exponent: Scheduled, done: Int[Array, "*L"], dtype: Any) -> Float[Array, "*L"]:
    """nᵃ / (nᵃ + 1), in a form that cannot overflow."""
    log_n = jnp.log(jnp.maximum(done, 1).astype(dtype))
    return jax.nn.sigmoid(value_at(exponent, done, dtype) * log_n)


def accumulate(
    rule: Rule, regret: Vector, latest: Vector, done: Int[Array, "..."], kept: Array | None = None
) -> Vector:
    def factor(exponent: Scheduled) -> Float[Array, "*L"]:
        share = discount(exponent, done, regret.dtype)
        return share if kept is None else share * kept

    if rule.positive is not None and rule.negative is not None:
        regret *= jnp.where(regret > 0, factor(rule.positive), factor(rule.negative))
    elif rule.positive is not None:
        regret *= factor(rule.positive)
    return jnp.maximum(regret + latest, 0) if rule.floor else regret + latest


class CFR(RegretMinimizer):
    """Counterfactual regret minimization (Zinkevich et al. 2007).

    R ← R + r, and the policy is in proportion to R⁺. Returns the plain average, which converges
    on two-player constant-sum games.
    """

    alternating: bool = True

    def rule(self) -> Rule:
        return Rule()


class RegretMatching(CFR):
    """Regret matching (Hart and Mas-Colell 2000): CFR with simultaneous updates.

    On a normal-form game r is each action's expected payoff less that of the policy. Returns the
    average policy, which converges on two-player constant-sum games; on any game the joint play
    approaches the coarse correlated equilibria.
    """

    alternating: bool = False


class CFRPlus(RegretMinimizer):
    """CFR+ (Tammelin 2014).

    R ← (R + r)⁺. Returns the average with weight t on iteration t, which converges on two-player
    constant-sum games.
    """

    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(average=1, floor=True)


class LinearCFR(RegretMinimizer):
    """Linear CFR (Brown and Sandholm 2019).

    R ← R·d(1) + r. Returns the average with weight t on iteration t, which converges on
    two-player constant-sum games.
    """

    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(positive=1, average=1)


class DCFR(RegretMinimizer):
    """Discounted CFR (Brown and Sandholm 2019).

    Positive regrets are multiplied by d(alpha) and negative ones by d(beta) before r is added.
    Returns the average with weight t^gamma, which converges on two-player constant-sum games.
    """

    alpha: Scheduled = 1.5
    beta: Scheduled = 0.0
    gamma: Scheduled = 2.0
    alternating: bool = True

    @classmethod
    def scheduled(cls, iterations: int) -> Self:
        """HS-DCFR (Zhang, McAleer and Sandholm 2024), for a run of ``iterations``.

        Over that run alpha goes from 1 to 4, beta from −1 to −3 and gamma from 30 to 25.
        """
        ends = ((1.0, 4.0), (-1.0, -3.0), (30.0, 25.0))
        alpha, beta, gamma = (LinearSchedule(*pair, iterations) for pair in ends)
        return cls(alpha, beta, gamma)

    def rule(self) -> Rule:
        return Rule(self.alpha, self.beta, self.gamma)


class DCFRPlus(RegretMinimizer):
    """DCFR+ (Xu et al. 2022).

    R ← (R·d(alpha) + r)⁺. Returns the average with weight t^gamma, which converges on two-player
    constant-sum games.
    """

    alpha: Scheduled = 1.5
    gamma: Scheduled = 4.0
    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(positive=self.alpha, average=self.gamma, floor=True)


class PCFRPlus(RegretMinimizer):
    """Predictive CFR+ (Farina, Kroer and Sandholm 2021).

    R ← (R + r)⁺, and the policy is in proportion to (R + r)⁺ again, as if r will recur. Returns
    the average with weight t^gamma, which converges on two-player constant-sum games.
    """

    gamma: Scheduled = 2.0
    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(average=self.gamma, floor=True, prediction=1)


class PDCFRPlus(RegretMinimizer):
    """Predictive discounted CFR+ (Xu et al. 2024).

    R ← (R·d(alpha) + r)⁺, and the policy is in proportion to the next such update if r recurs.
    Returns the average with weight t^gamma, which converges on two-player constant-sum games. A
    ``prediction`` below 1 expects only that share of r to recur, which helps on poker.

    Unlike in the paper, where some payoffs are over 1,000 times as large as the rest, the first
    iterations also halve the regrets, once for each doubling between the two, and the average
    starts after them.
    """

    alpha: Scheduled = 2.3
    gamma: Scheduled = 5.0
    alternating: bool = True
    prediction: ArrayLike = 1.0

    def rule(self) -> Rule:
        return Rule(
            self.alpha,
            average=self.gamma,
            floor=True,
            prediction=self.prediction,
            forgets_outliers=True,
        )
