"""What the exact methods for two players share: their input's checks, and their answer."""

import dataclasses
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

import jaxgames as jg
from jaxgames.core.abilities import sequences_at_terminals
from jaxgames.core.given import given_numbers, remembering, was_rounded
from jaxgames.errors import kind_of
from jaxgames.normal_forms.exact_table import in_float64
from jaxgames.normal_forms.plan_space import count_strategies, describe_count
from jaxgames.tracing import is_visible

# Policies are measured this many at a time, so that every count shares one compiled program.
_MEASURED_AT_ONCE = 64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """An answer of ``nash_equilibria`` or ``stackelberg``.

    Attributes:
        policy: Per player ``[infosets, actions]``, in the game's float type.
        values: Each player's expected payoff.
        gap: How far the rounded policy is from its concept, by ``jaxgames.deviation_gains``. It is
            NashConv, or for a Stackelberg equilibrium the gain of the follower alone.
        nash_conv: The sum of both players' deviation gains.
        exact_policy: The policy as arrays of ``fractions.Fraction``. It is None, as is
            ``exact_values``, for a batch and wherever the answer was found in floating point.
        exact_values: The values as fractions.
        component: Extreme equilibria have the same number if a path of equilibria joins them.
    """

    policy: jg.Policy
    values: Float[Array, "*batch 2"]
    gap: Float[Array, "*batch"]
    nash_conv: Float[Array, "*batch"]
    exact_policy: tuple[np.ndarray, ...] | None = None
    exact_values: np.ndarray | None = None
    component: int = 0

    def __repr__(self) -> str:
        gap = np.asarray(self.gap)
        if gap.ndim:
            return f"<Equilibrium: batch of {gap.size:,}; worst gap {gap.max():.3g}>"
        facts = [f"values {_listed(np.asarray(self.values))}", f"gap {gap:.3g}"]
        if all(len(rows) == 1 and rows.size <= 10 for rows in self.policy):
            facts.insert(0, " against ".join(_listed(np.asarray(own)[0]) for own in self.policy))
        return f"<Equilibrium: {'; '.join(facts)}>"


def check_two_players(game: Any, method: str, *, traced: str = "", more: str = "") -> None:
    """Refuses all but a concrete game of two players. ``traced`` and ``more`` end the message."""
    if not isinstance(game, jg.Game):
        raise jg.GameError(f"{method} needs a compiled Game, not {kind_of(game)}")
    if not is_visible(game):
        raise jg.GameError(f"{method} runs on the host, so not under jit, vmap or grad{traced}")
    if game.num_players != 2:
        raise jg.GameError(f"{method} needs two players, not {game.num_players}{more}")


def excess_size(game: jg.Game, most: float) -> str | None:
    """Words for the size of the reduced normal form, if it has more than ``most`` cells."""
    sequences_at_terminals(game)  # A factored game says here that it must be a tree.
    counts = [count_strategies(game, player) for player in range(2)]
    if math.prod(counts) <= most:
        return None
    return (
        f"its {'' if game.is_normal_form else 'reduced '}normal form has "
        f"{' x '.join(map(describe_count, counts))} cells, past the limit of {most:,.0f}"
    )


def each_of(games: jg.Game) -> Iterator[tuple[tuple[int, ...], jg.Game]]:
    """Each game of a batch after its index, with its numbers on the host."""
    given = given_numbers(games) if was_rounded(games) else {}
    on_host = jax.device_get(games)
    for index in np.ndindex(games.batch_shape):
        one = jax.tree.map(operator.itemgetter(index), on_host)
        yield index, remembering(one, **{name: table[index] for name, table in given.items()})


def gains_of(game: jg.Game, policies: Sequence[Sequence[np.ndarray]]) -> Float[np.ndarray, "N 2"]:
    """The deviation gains of many policies of one game."""
    gains = []
    for start in range(0, len(policies), _MEASURED_AT_ONCE):
        chosen = [(start + k) % len(policies) for k in range(_MEASURED_AT_ONCE)]
        stacks = tuple(np.stack([policies[n][player] for n in chosen]) for player in range(2))
        gains.append(given_gains(game, stacks))
    return np.concatenate(gains)[: len(policies)]


def given_gains(game: jg.Game, policy: Sequence[np.ndarray]) -> Float[np.ndarray, "*batch 2"]:
    """The deviation gains under the numbers as given, which are those that were solved."""
    with in_float64(game) as wide:
        gains = jg.deviation_gains(wide, jax.device_put(tuple(x.astype(float) for x in policy)))
    return np.asarray(gains).astype(game.dtype)


def _listed(numbers: np.ndarray) -> str:
    return f"({', '.join(f'{x:.5g}' for x in numbers)})"


def too_wide() -> jg.GameError:
    return jg.GameError(
        "the payoffs or probabilities of this game differ too much in size for float64, and it is "
        "too large for exact arithmetic; make its largest penalties smaller"
    )
