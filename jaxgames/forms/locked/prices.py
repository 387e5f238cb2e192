"""Keeps frequency locks, by putting a price on each action that they name.

Against a given opponent a quota is a linear constraint on the player's plan, and its price is the
Lagrange multiplier (Davis, Waugh and Bowling 2019). A price is in chips, for each time that the
action is taken, less what the wanted frequencies would cost. Only the mover feels it. All the work
is on the skeleton, whose axis letters these are.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxgames.forms.locked.skeleton import Skeleton
from jaxgames.forms.public.structure import Prior
from jaxgames.layouts.gathers import largest, prepend, sum_segments, take, total
from jaxgames.layouts.layout import Columns, Fold, Legal, PerInfoset, Report, Vector, masked
from jaxgames.layouts.overruled import FREE, FreeLayout, overruled_up, played
from jaxgames.sweeps.down_across_up import BEST, EXPECTED, REGRET
from jaxgames.sweeps.vectors import proportional, shifted
from jaxgames.tracing import varying

Table = Float[Array, "K A"]

# How many prices a search tries: in each iteration, to correct a policy, and for a best response.
STEERING_STEPS, CORRECTING_STEPS, BOUNDING_STEPS = 32, 48, 96
# The temperature of that response falls between these shares of the pot.
WARMEST, COLDEST = 1e-1, 1e-5
# A correction can bring in an action that a hand never takes, as if it had this probability.
LEAST_PROBABILITY, MAX_LOG_FACTOR = 1e-12, 35.0
# A frequency is met if it is this close.
TOLERANCE = 1e-4


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Prices:
    """One player's side of the frequency locks of one game. Its vectors are the skeleton's.

    Attributes:
        fixed: The player's other locks there.
        wanted: The frequency of each group of actions, spread evenly over the group.
        pots: The pot at each quota.
        weights: The weight of each hand on each quota's board, for the player and for the other.
    """

    structure: Any = dataclasses.field(metadata={"static": True})
    player: int = dataclasses.field(metadata={"static": True})
    fixed: Vector
    wanted: Table
    pots: Float[Array, " K"]
    weights: tuple[Float[Array, "K H"], Float[Array, "K other"]]

    @classmethod
    def of(cls, game: Any, player: int) -> Self:
        own, base = game.structure.skeletons[player], game.base
        prior = base.structure.deal.prior(base.structure.tree, base.tables)
        starts = np.cumsum([0, *(len(street[0]) for street in prior.weights)])
        boards = np.array([starts[site.street] + site.board for site in own.sites], np.int32)
        weights = [take(jnp.concatenate(each), boards) for each in zip(*prior.weights, strict=True)]
        pots = 2 * take(base.stakes, np.array([site.node for site in own.sites], np.int32))
        fixed = own.from_rows(game.fixed_at(player, own.rows), FREE)
        wanted = game.frequencies[player]
        return cls(
            game.structure, player, fixed, wanted, pots, (weights[player], weights[1 - player])
        )

    @property
    def skeleton(self) -> Skeleton:
        return self.structure.skeletons[self.player]

    def choice(self, weights: Vector) -> Vector:
        """The choice among free actions that is in proportion to the positive weights."""
        return self._choices.per_infoset(proportional, weights)

    def policy(self, weights: Vector) -> Vector:
        return played(self.skeleton.layout, self.fixed, self.choice(weights))

    def plan(self, weights: Vector) -> Vector:
        return self.skeleton.layout.down(self.policy(weights))

    def reach(self, other_plan: Vector) -> Vector:
        """The reach of chance and the other at each slot that counts in a quota."""
        own, (mine, theirs) = self.skeleton, self.weights
        coming = theirs * take(other_plan, own.seen)
        facing = self.structure.base.deal.mass(
            Prior(weights=((mine, theirs),)), self.player, coming
        )
        return take(prepend(0, (mine * facing).ravel()), own.hand) * own.copies.astype(mine.dtype)

    def taken(self, reach: Vector, plan: Vector) -> Table:
        """How likely it is that play comes to each quota and takes each action."""
        return sum_segments(self.skeleton.sums, prepend(0, reach * plan)).reshape(self.wanted.shape)

    def excess(self, reach: Vector, plan: Vector) -> Table:
        """How much of ``taken`` is more than wanted, spread evenly over each group."""
        taken, groups = self.taken(reach, plan), self.structure.quotas[self.player].groups
        alike = groups[:, :, None] == groups[:, None]
        means = (taken[:, None] * (alike / alike.sum(2, keepdims=True)).astype(taken.dtype)).sum(2)
        return means - self.wanted * taken.sum(1, keepdims=True)

    def steered(self, before: Vector, regret: Vector, other_plan: Vector) -> Vector:
        """Adds to new regrets those of the prices at which the next policy meets the quotas.

        ``before`` are the regrets from which the iteration was played.
        """
        reach, choice = self.reach(other_plan), self.choice(before)

        def priced(prices: Table) -> Vector:
            return regret + self._up(*REGRET, self._bonus(reach, prices), choice)

        def excess(prices: Table, _: Array) -> Table:
            return self.excess(reach, self.plan(priced(prices)))

        return priced(_search(excess, varying(self._first_step / 2, regret, reach), STEERING_STEPS))

    def corrected(self, weights: Vector, other_plan: Vector) -> Vector:
        """The choice that meets the quotas, by one factor on each action for all hands.

        That moves mainly the hands that mix, which lose the least by it.
        """
        reach, choice = self.reach(other_plan), self.choice(weights)

        def tilted(logs: Table) -> Vector:
            factors = jnp.exp(self._spread(jnp.clip(logs, -MAX_LOG_FACTOR, MAX_LOG_FACTOR)))
            return (choice + LEAST_PROBABILITY * (self.skeleton.cell > 0)) * factors

        def excess(logs: Table, _: Array) -> Table:
            return self.excess(reach, self.plan(tilted(logs)))

        first = varying(jnp.ones_like(self.wanted), self, choice, reach)
        found = self.choice(tilted(_search(excess, first, CORRECTING_STEPS)))
        # What is left of the least probability would show as an action that is played.
        return jnp.where((choice == 0) & (found < LEAST_PROBABILITY**0.5), 0, found)

    def gain(self, choice: Vector, values: Vector, other_plan: Vector) -> Float[Array, ""]:
        """At most what the player gains by another choice on the skeleton that meets the quotas.

        ``values`` are those of its actions under ``choice``. A best response at any prices gives
        such a bound, and the best prices give the gain itself. They are found with a soft response.
        """
        own = self.skeleton
        policy = played(own.layout, self.fixed, choice)
        advantages = own.layout.per_infoset(_advantage, values, policy)
        if not own.sites:
            return self._up(*BEST, advantages)[own.layout.root]
        reach = self.reach(other_plan)
        scale = own.layout.up(_widest, _everywhere, self._spread(self._first_step) * reach)

        def excess(prices: Table, progress: Array) -> Table:
            share = WARMEST * (COLDEST / WARMEST) ** progress
            warmth = jnp.maximum(share * scale, jnp.finfo(scale.dtype).tiny ** 0.5)
            q = self._up(
                _soft_maximum, EXPECTED[1], advantages + self._bonus(reach, prices), warmth
            )
            return self.excess(reach, self.plan(self._choices.per_infoset(_odds, q, warmth)))

        prices = _search(excess, varying(self._first_step / 4, advantages, reach), BOUNDING_STEPS)
        return self._up(*BEST, advantages + self._bonus(reach, prices))[own.layout.root]

    def missed(self, choice: Vector, other_plan: Vector) -> Float[Array, ""]:
        """How likely it is that play takes an action beyond its frequency."""
        if not self.skeleton.sites:
            return jnp.zeros((), choice.dtype)
        reach, plan = self.reach(other_plan), self.plan(choice)
        allowed = TOLERANCE * self.taken(reach, plan).sum(1, keepdims=True)
        return jnp.maximum(self.excess(reach, plan) - allowed, 0).sum()

    @property
    def _choices(self) -> Any:
        return FreeLayout(self.skeleton.layout, lambda: self.fixed >= 0)

    @property
    def _first_step(self) -> Table:
        return jnp.broadcast_to(self.pots[:, None], self.wanted.shape)

    def _spread(self, table: Table) -> Vector:
        return take(prepend(0, table.ravel()), self.skeleton.cell)

    def _bonus(self, reach: Vector, prices: Table) -> Vector:
        return reach * self._spread(prices - (prices * self.wanted).sum(1, keepdims=True))

    def _up(self, fold: Fold, report: Report, *vectors: Vector) -> Vector:
        layout = self.skeleton.layout
        return overruled_up(
            layout, lambda *given: (layout.up(*given), None), self.fixed, fold, report, *vectors
        )[0]


def _search(excess: Callable[[Table, Array], Table], first: Table, steps: int) -> Table:
    """The point at which no action is in excess. ``excess`` also gets the share of steps done.

    Each entry moves against its excess, by a step that halves when that changes sign and else
    grows (Rprop). So it needs no slope and no scale, and entries may depend on each other.
    """

    def step(done: Array, carry: tuple[Table, Table, Table]) -> tuple[Table, Table, Table]:
        point, size, before = carry
        sign = jnp.sign(excess(point, (done / steps).astype(point.dtype)))
        size *= jnp.where(sign * before < 0, 0.5, jnp.where(sign * before > 0, 1.2, 1))
        size = jnp.minimum(size, 4 * first)
        return point - sign * size, size, sign

    zeros = jnp.zeros_like(first)
    return lax.fori_loop(0, steps, step, (zeros, first, zeros))[0]


def _advantage(legal: Legal, q: Columns, policy: Columns) -> Columns:
    return masked(legal, q - total(q * policy), 0)


def _widest(legal: Legal, q: Columns) -> PerInfoset:
    return largest(masked(legal, q, 0))


def _everywhere(q: Columns, v: PerInfoset) -> Columns:
    return jnp.broadcast_to(v, q.shape)


def _odds(legal: Legal, q: Columns, warmth: Columns) -> Columns:
    return jnp.exp(shifted(legal, q)[0] / warmth)


def _soft_maximum(legal: Legal, q: Columns, warmth: Columns) -> PerInfoset:
    return shifted(legal, q)[1] + warmth[0] * jnp.log(total(_odds(legal, q, warmth)))
