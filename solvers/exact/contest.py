"""One question of dominance, as a game between a challenger and all who would show it up.

The challenger picks a plan to beat an incumbent, which is a policy or an action. Its adversaries
are the other players and, for an action, the incumbent's own later play. Its lead is linear in each
one's plan, so they need only their pure plans: one adversary's are swept, the others' are listed.

Axis letters: Z terminals, S sequences, K scenarios side by side.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxgames.normal_forms.plan_space import PlanSpace

Weights = Float[np.ndarray, " Z"]
Plans = Shaped[np.ndarray, "_S _K"]

_ENTRIES_AT_ONCE = 2**20
_STARTS, _TURNS = 32, 3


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
