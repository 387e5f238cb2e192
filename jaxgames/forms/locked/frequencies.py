"""What a solver and a metric do about frequency locks, around any pass over the whole game."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxgames.errors import GameError
from jaxgames.forms.locked.prices import Prices
from jaxgames.forms.locked.sites import position_in
from jaxgames.layouts.gathers import take
from jaxgames.layouts.layout import Vector
from jaxgames.sweeps.vectors import Vectors
from jaxgames.tracing import varying

AtSites = Float[Array, "_ A H *L"]
Steer = Callable[[Vectors], Vectors]
PerPlayer = Float[Array, "2 *L"]
# Under the locks that it is given, a pass finds the values in any form; each player's gain; and at
# the player's sites each action's counterfactual value, under a best response from then on.
Measure = Callable[[Sequence[AtSites]], tuple[Any, PerPlayer, Sequence[AtSites]]]


class FrequencyLocks(NamedTuple):
    """Those of one game. Its methods take the game's vectors, which may have lanes.

    Attributes:
        players: Each player's side.
        stake: The most that a player can lose.
    """

    players: tuple[Prices, ...]
    stake: Float[Array, "*L"]

    @classmethod
    def of(cls, game: Any) -> Self:
        return cls((Prices.of(game, 0), Prices.of(game, 1)), game.base.stakes.max())

    def steering(self, player: int, regret: Vectors) -> tuple[Vectors, Steer]:
        """The regrets to update for a player, and what to call on the new ones."""
        own = self.players[player].skeleton
        if not own.sites:
            return regret, lambda new: new
        # Otherwise XLA copies all the regrets, to read these few after the update in place.
        before, regret = lax.optimization_barrier((self._on_skeletons(regret), regret))

        def steered(locks: Self, before: Sequence[Vector], new: Vector) -> Vector:
            other_plan = locks.players[1 - player].plan(before[1 - player])
            return locks.players[player].steered(before[player], new, other_plan)

        def steer(new: Vectors) -> Vectors:
            found = self._in_lanes(steered)(self, before, self._on_skeletons(new)[player])
            used, vector = own.layout.slot[1:], new[player]
            found = take(found, used).astype(vector.dtype)
            return new.updated(player, vector.at[own.slots[used]].set(found, unique_indices=True))

        return regret, steer

    def corrected_rows(self, rows: Sequence[Float[Array, "_ _"]]) -> list[Float[Array, "_ _"]]:
        """The skeletons' rows of one policy, changed a little so that they meet every quota."""
        weights = [own.skeleton.from_rows(x, 1) for own, x in zip(self.players, rows, strict=True)]
        return self._rows(self._corrected(weights))

    def measured(
        self, weights: Sequence[Vector], fixed: Sequence[AtSites], measure: Measure
    ) -> tuple[Any, PerPlayer]:
        """The values and gains of the corrected policy, given what a policy is in proportion to.

        The pass finds what is to be gained off the skeleton, by holding the play on it.
        """
        choices = self._in_lanes(type(self)._corrected)(self, self._on_skeletons(weights))
        held = list(fixed)
        for player, rows in enumerate(self._in_lanes(type(self)._rows)(self, choices)):
            site, hand, row = self._places(player)
            if len(row):
                held[player] = jnp.asarray(held[player]).at[site, :, hand].set(rows[row])
        values, gains, at_sites = measure(held)
        return values, self._in_lanes(type(self)._gains)(self, choices, gains, at_sites)

    def _corrected(self, weights: Sequence[Vector]) -> list[Vector]:
        players, weights = _without_derivative((self.players, weights))

        def once(_: Any, choices: list[Vector]) -> list[Vector]:
            choices = list(choices)
            for player, own in enumerate(players):
                if own.skeleton.sites:
                    other_plan = players[1 - player].plan(choices[1 - player])
                    choices[player] = own.corrected(choices[player], other_plan)
            return choices

        choices = varying([own.choice(x) for own, x in zip(players, weights, strict=True)], players)
        # A correction changes the ranges at the quotas that follow.
        return lax.fori_loop(0, max(own.skeleton.depth for own in players), once, choices)

    def _gains(
        self, choices: Sequence[Vector], gains: PerPlayer, at_sites: Sequence[AtSites]
    ) -> PerPlayer:
        found = []
        for player, (own, choice) in enumerate(zip(self.players, choices, strict=True)):
            site, hand, row = self._places(player)
            if not len(row):
                found.append(jnp.maximum(gains[player], 0))
                continue
            first = np.unique(row, return_index=True)[1]
            values = own.skeleton.from_rows(at_sites[player][site[first], :, hand[first]], 0)
            other_plan = self.players[1 - player].plan(choices[1 - player])
            gain = jnp.maximum(gains[player] + own.gain(choice, values, other_plan), 0)
            # A frequency that cannot be met must not pass for an equilibrium.
            found.append(gain + 2 * self.stake * own.missed(choice, other_plan))
        return jnp.stack(found)

    def _rows(self, choices: Sequence[Vector]) -> list[Float[Array, "_ _"]]:
        pairs = zip(self.players, choices, strict=True)
        return [own.skeleton.to_rows(own.policy(choice)) for own, choice in pairs]

    def _places(self, player: int) -> tuple[np.ndarray, ...]:
        """Each site and hand on the skeleton, and its row there."""
        own = self.players[player]
        sites = own.structure.sites[player]
        row = np.r_[position_in(own.skeleton.rows, sites.rows), -1][sites.members]
        return *np.nonzero(row >= 0), row[row >= 0]

    def _on_skeletons(self, vectors: Sequence[Vector]) -> list[Vector]:
        pairs = zip(self.players, vectors, strict=True)
        return [vector[own.skeleton.slots].astype(self.stake.dtype) for own, vector in pairs]

    def _in_lanes(self, function: Callable) -> Callable:
        return jax.vmap(function, -1, -1) if self.stake.ndim else function


@jax.custom_jvp
def _without_derivative(tree: Any) -> Any:
    return tree


@_without_derivative.defjvp
def _refuse_derivative(*_: Any) -> Any:
    raise GameError("a game with frequency locks has no derivatives")
