"""One question of dominance, as a game between a challenger and all who would show it up.

The challenger picks a plan to beat an incumbent, which is a policy or an action. Its adversaries
are the other players and, for an action, the incumbent's own later play. Its lead is linear in each
one's plan, so they need only their pure plans: one adversary's are swept, the others' are listed.

In one scenario the challenger's plan x leads by ε per unit of reach, whatever the swept adversary
does, if some q has Fᵀq ≤ Mx − εm and q₀ ≥ 0 (duality). Scenarios join the program only once they
refute its answer, so most questions are settled by one small program.

Axis letters: Z terminals, S sequences, K scenarios side by side.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

import jaxgames as jg
from jaxgames.normal_forms.plan_space import PlanSpace
from solvers.numerics.highs import maximize, sizes_of, units

Weights = Float[np.ndarray, " Z"]
Plan = Float[np.ndarray, " S"]
Plans = Shaped[np.ndarray, "_S _K"]

_ENTRIES_AT_ONCE = 2**20
_STARTS, _TURNS = 32, 3
MAX_SCENARIOS = 200_000
_FEW_SCENARIOS, _JOINING_AT_ONCE = 512, 4
# A probability or a share of a payoff below this is the noise of a float64 linear program.
NOISE = 1e-11


class Side(NamedTuple):
    """Whose plans these are, and their last sequence at each terminal: 0 if they have no say."""

    space: PlanSpace
    ends: Int[np.ndarray, " Z"]


class Scenarios(NamedTuple):
    """Plans of the listed adversaries, and the least lead that the swept one then leaves."""

    plans: list[Plans]
    leads: Float[np.ndarray, " K"]


@dataclasses.dataclass(frozen=True, eq=False)
class Contest:
    """The terminals of the challenger and of the incumbent, side by side.

    Attributes:
        challenger: The plans that may dominate.
        continuation: The incumbent's later play.
        opponents: The other players.
        payoffs: Weighted by chance, and negated at the incumbent's terminals.
        rounding: How far each of those may be from the number that the game's author meant.
        mass: The reach of chance at the incumbent's terminals, and 0 at the challenger's.
    """

    challenger: Side
    continuation: Side
    opponents: tuple[Side, ...]
    payoffs: Weights
    rounding: Weights
    mass: Weights

    @functools.cached_property
    def adversaries(self) -> list[Side]:
        """The listed ones, and last the swept one, who has the most pure plans."""
        return sorted((self.continuation, *self.opponents), key=lambda side: side.space.num_pure)

    @property
    def num_scenarios(self) -> int:
        return math.prod(side.space.num_pure for side in self.adversaries[:-1])

    def weights(self, plan: Float[np.ndarray, " S"], benefit: float, margin: float = 0) -> Weights:
        """What each terminal adds to the lead of the challenger's plan over ``margin``.

        It gets the ``benefit`` of the doubt about rounding: 1 is all of it, and -1 the opposite.
        """
        payoffs = self.payoffs + benefit * self.rounding
        return plan[self.challenger.ends] * payoffs - margin * self.mass

    def even_lead(self, plan: Float[np.ndarray, " S"], benefit: float) -> float:
        """The lead over the best continuation, against opponents who play uniformly."""
        weights = self.against_even_play(self.weights(plan, benefit))
        return -self.continuation.space.up_max(-sequence_sums(self.continuation, weights))[0]

    def matrix(self, weights: Weights, scenario: Sequence[Float[np.ndarray, " S"]]) -> Any:
        """The lead in one scenario, by the sequences of the swept adversary and the challenger."""
        import scipy.sparse

        *listed, swept = self.adversaries
        for side, plan in zip(listed, scenario, strict=True):
            weights = weights * plan[side.ends]
        shape = swept.space.size, self.challenger.space.size
        return scipy.sparse.coo_array((weights, (swept.ends, self.challenger.ends)), shape=shape)

    def all_scenarios(self, weights: Weights) -> Iterator[Scenarios]:
        """Every combination of pure plans, some at a time. ``weights`` include the challenger's."""
        listed, step = self.adversaries[:-1], max(1, _ENTRIES_AT_ONCE // len(weights))
        for start in range(0, self.num_scenarios, step):
            numbers, plans = np.arange(start, min(start + step, self.num_scenarios)), []
            for side in listed:
                numbers, own = np.divmod(numbers, side.space.num_pure)
                plans.append(side.space.pure_plans(own))
            yield self._swept(weights, plans)

    def likely_scenarios(self, weights: Weights) -> Scenarios:
        """Bad cases, found by the adversaries responding to each other from random starts."""
        random, sides = np.random.default_rng(0), self.adversaries
        plans = [random_plans(side.space, random, _STARTS) for side in sides]
        for turn in list(range(len(sides))) * _TURNS:
            plans[turn] = sides[turn].space.best_plans(-self._faced(turn, weights, plans))
        return self._swept(weights, plans[:-1])

    def against_even_play(self, weights: Weights) -> Weights:
        """``weights`` times the reach of opponents who play uniformly."""
        return math.prod((s.space.even_plan()[s.ends] for s in self.opponents), start=weights)

    def _swept(self, weights: Weights, plans: list[Plans]) -> Scenarios:
        leads = -self.adversaries[-1].space.up_max(-self._faced(len(plans), weights, plans))[0]
        return Scenarios(plans, leads)

    def _faced(self, turn: int, weights: Weights, plans: Sequence[Plans]) -> Plans:
        reached = weights[:, None]
        for other, (side, own) in enumerate(zip(self.adversaries, plans, strict=False)):
            if other != turn:
                reached = reached * own[side.ends]
        return sequence_sums(self.adversaries[turn], reached)


def sequence_sums(side: Side, values: Float[np.ndarray, "Z *K"]) -> Float[np.ndarray, "S *K"]:
    """Adds up the terminals at which each sequence ends."""
    import scipy.sparse

    count = len(side.ends)
    entries = np.ones(count), side.ends, np.arange(count + 1)
    return scipy.sparse.csc_array(entries, shape=(side.space.size, count)) @ values


def random_plans(space: PlanSpace, random: np.random.Generator, count: int) -> Plans:
    """Plans that play every action, from evenly to almost purely."""
    sharpness = np.linspace(1, 12, count)
    return space.down(space.normalize(random.uniform(0.01, 1, (space.size, count)) ** sharpness))


class Dominator(NamedTuple):
    """The challenger's winning plan, and whether it is better against all play."""

    plan: Plan
    strict: bool


def find_dominator(contest: Contest, question: str, *, weak: bool) -> Dominator | None:
    """A plan that dominates by more than rounding, if there is one."""
    if not contest.payoffs.any() or not contest.mass.any():
        return None
    challenge = _Challenge(contest, question)
    reach = sequence_sums(contest.continuation, contest.mass).max()
    widest = challenge.widest_margin(least=-2 * contest.rounding.sum() / reach if weak else 0)
    if widest is None:
        return None
    plan, margin = widest
    if margin > 0 and challenge.always_leads(contest.weights(plan, -1, margin / 1e3)):
        return Dominator(plan, strict=True)
    if weak:
        for plan in _never_losing_plans(challenge):
            if contest.even_lead(plan, -1) > 0 and challenge.always_leads(contest.weights(plan, 1)):
                return Dominator(plan, strict=False)
    return None


def _never_losing_plans(challenge: "_Challenge") -> Iterator[Plan]:
    """The one that gains most, and then the same with the benefit of rounding.

    That benefit can also be traded for a gain, which is told apart by growing with it.
    """
    if (exact := challenge.greatest_gain(0)) is not None:
        yield exact
    plan = challenge.greatest_gain(0.5)
    if plan is None or (gain := challenge.contest.even_lead(plan, -1)) <= 0:
        return
    indulged = challenge.greatest_gain(4)
    if indulged is not None and challenge.contest.even_lead(indulged, -1) < 2 * gain:
        yield plan


class _Challenge:
    """A contest, and the scenarios that its linear program holds so far."""

    def __init__(self, contest: Contest, question: str) -> None:
        self.contest, self.question = contest, question
        self.scenarios: dict[bytes, list[Plan]] = {}
        # Even play reaches the incumbent, which bounds the margin.
        self._join([side.space.even_plan() for side in contest.adversaries[:-1]])

    def widest_margin(self, least: float) -> tuple[Plan, float] | None:
        """The plan whose worst lead is greatest, and that lead; None if it is at most ``least``."""
        return self._solve(None, 0, least)

    def greatest_gain(self, benefit: float) -> Plan | None:
        """Of the plans that never lose, the best against opponents who try everything."""
        contest = self.contest
        gains = sequence_sums(contest.challenger, contest.against_even_play(contest.payoffs))
        found = self._solve(gains, benefit, -np.inf)
        return None if found is None else found[0]

    def always_leads(self, weights: Weights) -> bool:
        if any((part.leads < 0).any() for part in self._scenarios(weights)):
            return False
        if (count := self.contest.num_scenarios) > MAX_SCENARIOS:
            raise jg.GameError(
                f"to prove that {self.question} is dominated takes "
                f"{f'{count:,}' if count < 10**15 else 'over 10^15'} combinations of pure "
                f"strategies, past the limit of {MAX_SCENARIOS:,}"
            )
        return True

    def _solve(self, gains: Plan | None, benefit: float, least: float) -> tuple[Plan, float] | None:
        while (found := self._solve_so_far(gains, benefit)) is not None and found[1] > least:
            weights = self.contest.weights(found[0], benefit, found[1])
            if not self._join_worst(self._scenarios(weights + NOISE * abs(weights))):
                return found
        return None

    def _scenarios(self, weights: Weights) -> Iterator[Scenarios]:
        """Of many, first the likely ones; then all, unless they are too many."""
        if self.contest.num_scenarios > _FEW_SCENARIOS:
            yield self.contest.likely_scenarios(weights)
        if self.contest.num_scenarios <= MAX_SCENARIOS:
            yield from self.contest.all_scenarios(weights)

    def _join_worst(self, parts: Iterable[Scenarios]) -> bool:
        """Adds the worst new scenarios of the first part that has any."""
        for part in parts:
            joined = 0
            for column in np.argsort(part.leads)[: (part.leads < 0).sum()]:
                joined += self._join([plans[:, column].astype(float) for plans in part.plans])
                if joined == _JOINING_AT_ONCE:
                    break
            if joined:
                return True
        return False

    def _join(self, scenario: list[Plan]) -> bool:
        name = b"".join(plan.tobytes() for plan in scenario)
        return self.scenarios.setdefault(name, scenario) is scenario

    def _solve_so_far(self, gains: Plan | None, benefit: float) -> tuple[Plan, float] | None:
        """Maximizes the margin ε, or else ``gains`` at a margin of 0."""
        from scipy import sparse

        contest, scenarios = self.contest, self.scenarios.values()
        own, swept = contest.challenger.space, contest.adversaries[-1].space
        payoffs = contest.payoffs + benefit * contest.rounding
        leads = sparse.vstack([contest.matrix(payoffs, scenario) for scenario in scenarios])
        mass = np.concatenate([contest.matrix(contest.mass, each).sum(1) for each in scenarios])
        duals = sparse.block_diag([swept.constraints().T] * len(scenarios))
        # The variables are x, ε, and each scenario's q.
        bounds = np.repeat([[0, np.inf], [-np.inf, np.inf]], [own.size, 1 + duals.shape[1]], axis=0)
        bounds[own.size + 1 :: 1 + len(swept.parent), 0] = 0
        objective = np.eye(1, len(bounds), own.size)[0]
        if gains is not None:
            objective[: own.size], bounds[own.size] = gains / sizes_of(gains).max(), 0
        for unit, method in units(contest.payoffs):
            rows = sparse.hstack([-leads / unit, (mass / mass.max())[:, None], duals])
            found = maximize(objective, bounds, own.constraints(), rows=rows, method=method)
            if found.success:
                weights = np.where(found.x[: own.size] > NOISE, found.x[: own.size], 0)
                return own.down(own.normalize(weights)), found.x[own.size] * unit / mass.max()
            if gains is not None:
                return None
        raise jg.GameError(f"HiGHS cannot decide whether {self.question} is dominated")
