"""The named members of the CFR family.

All return their average policy. On a two-player constant-sum game its NashConv falls at least as
1/√t; elsewhere nothing is promised about it. With ``alternating`` (the default, as in OpenSpiel)
each player sees the updates of those before; otherwise all update at once. Below, r is the
counterfactual regret of iteration t, and d(a) = (t−1)ᵃ / ((t−1)ᵃ + 1).
An exponent may be a schedule.
"""

import math
from typing import Self

from jaxtyping import ArrayLike

from solvers.protocol.checks import check_choice, check_range
from solvers.protocol.schedules import LinearSchedule, Scheduled
from solvers.regret.update import RegretMinimizer, Rule


class _Variant(RegretMinimizer):
    def __post_init__(self) -> None:
        check_choice(self, "alternating", (True, False))
        for name, least in (("alpha", -math.inf), ("beta", -math.inf), ("gamma", 0)):
            if hasattr(self, name):
                check_range(self, name, least, schedule=True)
        if hasattr(self, "prediction"):
            check_range(self, "prediction", high=1)


class CFR(_Variant):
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


class CFRPlus(_Variant):
    """CFR+ (Tammelin 2014).

    R ← (R + r)⁺. Returns the average with weight t on iteration t, which converges on two-player
    constant-sum games.
    """

    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(average=1, floor=True)


class LinearCFR(_Variant):
    """Linear CFR (Brown and Sandholm 2019).

    R ← R·d(1) + r. Returns the average with weight t on iteration t, which converges on
    two-player constant-sum games.
    """

    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(positive=1, average=1)


class DCFR(_Variant):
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


class DCFRPlus(_Variant):
    """DCFR+ (Xu et al. 2022).

    R ← (R·d(alpha) + r)⁺. Returns the average with weight t^gamma, which converges on two-player
    constant-sum games.
    """

    alpha: Scheduled = 1.5
    gamma: Scheduled = 4.0
    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(positive=self.alpha, average=self.gamma, floor=True)


class PCFRPlus(_Variant):
    """Predictive CFR+ (Farina, Kroer and Sandholm 2021).

    R ← (R + r)⁺, and the policy is in proportion to (R + r)⁺ again, as if r will recur. Returns
    the average with weight t^gamma, which converges on two-player constant-sum games.
    """

    gamma: Scheduled = 2.0
    alternating: bool = True

    def rule(self) -> Rule:
        return Rule(average=self.gamma, floor=True, prediction=1)


class PDCFRPlus(_Variant):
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
