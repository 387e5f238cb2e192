"""A spot as the arrays that a kernel reads, and what a kernel does: learn, and measure."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.forms.locked.frequencies import FrequencyLocks
from jaxgames.poker.cards import HANDS
from jaxgames.poker.kernel import cpu, gpu
from jaxgames.poker.kernel.plan import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    LEARN,
    PROBABILITIES,
    TOTALS,
    WEIGHTS,
    Extent,
    Launch,
    plan_of,
)
from jaxgames.poker.kernel.rules import Rules, rules_of
from jaxgames.rules.public_tree import COMPARISON
from jaxgames.sweeps.vectors import Vectors

# By platform, a module with ``CUTTING``, ``lacks``, ``declines`` and ``sweep``; perhaps ``derive``.
MACHINES: dict[str, Any] = {"cpu": cpu, "gpu": gpu}

Numbers = Any  # An array of JAX or of NumPy.


class Rates(NamedTuple):
    """The numbers of one iteration of discounted CFR.

    Attributes:
        positive: What positive regrets are multiplied by.
        negative: The same for the others.
        step: How far the average moves toward the latest plan.
        unit: The average of a plan that is always 1.
        dither: In 16 bits, a number below 2**16 that stands in for the bits that are cut off.
    """

    positive: ArrayLike
    negative: ArrayLike
    step: ArrayLike
    unit: ArrayLike
    dither: ArrayLike


class Measured(NamedTuple):
    """What a policy earns, and what each player would gain by a best response.

    Attributes:
        found: What ``values_at_deals`` reads.
        best_at_sites: Per player, shaped like ``Rules.fixed``: each action's counterfactual value
            if the player responds best from then on.
    """

    values: Float[Numbers, " 2"]
    gains: Float[Numbers, " 2"]
    found: Float[Numbers, " _"]
    best_at_sites: tuple[Float[Numbers, "_ A H"], ...]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Spot:
    """One game. Zeros at the end of its flat tables, or of a state's vectors, change nothing.

    So spots that are padded alike, and have one ``extent``, share a compiled program.

    Attributes:
        tables: The buffers from ``PLAN`` to ``RAKES`` of ``plan.h``.
        derived: What the machine works out from them on its device, once ``prepared``.
    """

    platform: str = dataclasses.field(metadata={"static": True})
    extent: Extent = dataclasses.field(metadata={"static": True})
    tables: tuple[Numbers, ...]
    rules: tuple[Rules, ...]
    frequency_locks: FrequencyLocks | None = None
    derived: tuple[Numbers, ...] = ()

    @classmethod
    def of(cls, game: Game, platform: str) -> Self:
        """If the game's tables are NumPy arrays, so are these. If not, it is prepared."""
        base: Any = game.unlocked
        _check_shapes(base)
        plan, numbers = plan_of(base.structure, MACHINES[platform].CUTTING), base.tables
        cards, ranges = base.structure.deal.opening(numbers)
        xp = ranges[0].__array_namespace__()
        given = xp.concat(ranges), *(numbers[name] for name in ("strength", "stakes", "rakes"))
        weights, *floats = (own.astype(game.dtype, copy=False) for own in given)
        cards, boards = (own.astype(np.int32) for own in (xp.concat(cards), numbers["boards"]))
        tables = plan.table, cards, weights, boards, *floats
        locks = FrequencyLocks.of(game) if getattr(game, "frequencies", ()) else None
        spot = cls(platform, plan.extent, tuple(x.ravel() for x in tables), rules_of(game), locks)
        return spot if xp is np else spot.prepared()

    def prepared(self) -> Self:
        """Each sweep does this if it must, so it only saves work to do it before a loop."""
        derive = getattr(MACHINES[self.platform], "derive", None)
        if self.derived or not derive:
            return self
        return dataclasses.replace(self, derived=derive(self.extent, self.tables))

    @property
    def dtype(self) -> np.dtype:
        return self.tables[-1].dtype


def is_available(device: Any) -> bool:
    """Whether the device has a kernel. That may still decline a spot, or fail its trial."""
    return not _lacks(device)


def declines(game: Any, device: Any, narrow: bool = False) -> str | None:
    """Why no kernel takes a spot on that device, with a state in 16 bits if ``narrow``; or None."""
    if lacking := _lacks(device):
        return lacking
    structure, machine = game.unlocked.structure, MACHINES[device.platform]
    if structure.tree.player.min() < COMPARISON:
        return "the game has terminals other than folds and showdowns"
    if game.dtype not in ((np.float32,) if narrow else (np.float32, np.float64)):
        return f"it does not take {game.dtype}{' with a state in 16 bits' * narrow}"
    extent = plan_of(structure, machine.CUTTING).extent
    return machine.declines(Launch(extent, LEARN, _types(game.dtype, narrow)), device)


def learn(
    spot: Spot, regret: Vectors, average: Vectors, rates: Rates, players: Sequence[int] = (0, 1)
) -> tuple[Vectors, Vectors]:
    """``sweeps.traverse`` for each of the players in turn. NumPy arrays are changed in place."""
    if locks := spot.frequency_locks:
        plain = dataclasses.replace(spot, frequency_locks=None)
        for player in players:
            regret, steer = locks.steering(player, regret)
            regret, average = learn(plain, regret, average, rates, [player])
            regret = steer(regret)
        return regret, average
    xp = regret[0].__array_namespace__()
    numbers = xp.stack([xp.asarray(rate, spot.dtype) for rate in rates])
    new = _sweep(spot, LEARN, numbers, [*regret, *average], players)
    return Vectors(new[:2]), Vectors(new[2:4])


def measure(
    spot: Spot, policy: Sequence[Numbers], *, normalized: bool, players: Sequence[int] = (0, 1)
) -> Measured:
    """Measures a policy's vectors; or, unless ``normalized``, weights that it is in proportion to.

    What is found for anyone but the ``players`` means nothing.
    """
    if locks := spot.frequency_locks:

        def holding(fixed: Sequence[Numbers]) -> tuple[Measured, Numbers, Sequence[Numbers]]:
            rules = tuple(own._replace(fixed=x) for own, x in zip(spot.rules, fixed, strict=True))
            held = dataclasses.replace(spot, rules=rules, frequency_locks=None)
            found = measure(held, policy, normalized=normalized, players=players)
            return found, found.gains, found.best_at_sites

        fixed: list[Numbers] = [own.fixed for own in spot.rules]
        found, gains = locks.measured(policy, fixed, holding)
        return found._replace(gains=gains)
    nothing, mode = np.zeros(0, spot.dtype), PROBABILITIES if normalized else WEIGHTS
    *_, found, first, second = _sweep(spot, mode, nothing, [nothing, nothing, *policy], players)
    return Measured(found[:2], found[2:TOTALS].clip(min=0), found, (first, second))


def values_at_deals(game: Game, measured: Measured, player: int, street: int) -> Numbers:
    """``[boards, deals, hands]``: the player's counterfactual values where a street ends.

    They hold both ranges' weights, the other's reach, and the chance of the deal, of the board and
    of its copies. A hand holds the sum over those that it stands in for, and they hold zero.
    """
    base: Any = game.unlocked
    own = base.treeplexes[player].order.streets[street]
    start, stop = plan_of(base.structure, cpu.CUTTING).deals[player, street : street + 2]
    return measured.found[start:stop].reshape(own.count, len(own.deals), own.hands)


def _lacks(device: Any) -> str | None:
    if os.environ.get("JAXGAMES_ON_CHIP") == "0":
        return "JAXGAMES_ON_CHIP is 0"
    if device.platform not in MACHINES:
        return f"there is no kernel for a {device.platform}"
    return MACHINES[device.platform].lacks(device)


def _check_shapes(game: Any) -> None:
    """A kernel reads raw memory, and a game may be hand-made or damaged."""
    structure, hands = game.structure, [*map(len, game.structure.deal.hands)]
    if max(hands) > len(HANDS):
        raise GameError(f"a player has {max(hands):,} hands, where there are {len(HANDS):,}")
    rivers, nodes = len(structure.deal.runouts[-1]), structure.tree.parent.shape
    wanted = {"strength": (rivers, sum(hands)), "boards": (rivers, 5), "stakes": nodes}
    for name, shape in (wanted | {"rakes": nodes}).items():
        if (found := game.tables[name].shape) != shape:
            raise GameError(f"this spot's table {name!r} has the shape {found}, not {shape}")


def _sweep(spot: Spot, mode: int, rates: Numbers, state: list, players: Sequence[int]) -> list:
    narrow, chosen = state[-1].dtype.itemsize == 2, sum(1 << player for player in players)
    launch = Launch(spot.extent, mode, _types(spot.dtype, narrow), chosen)
    sites, fixed = zip(*spot.rules, strict=True)
    regret, average = (jnp.bfloat16, np.float16) if narrow else (spot.dtype, spot.dtype)
    wanted = [regret if launch.learns else spot.dtype] * 2 + [average] * 2 + [spot.dtype] * 2
    given = [own.dtype for own in (*state, *fixed)]
    if given != wanted or (narrow and spot.dtype != np.float32):
        names = ", ".join(map(str, given))
        raise TypeError(f"a spot in {spot.dtype} cannot take a state and locks in {names}")
    found = [(spot.extent.found,), *(own.shape for own in fixed)]
    shapes = [(spot.extent.work,), *([(0,)] * len(found) if launch.learns else found)]
    new = [jax.ShapeDtypeStruct(shape, spot.dtype) for shape in shapes]
    inputs = [*spot.tables, rates, *sites, *fixed, *spot.prepared().derived]
    return MACHINES[spot.platform].sweep(launch, inputs, state, new)


def _types(dtype: np.dtype, narrow: bool) -> int:
    return FLOAT16 if narrow else FLOAT64 if dtype == np.float64 else FLOAT32
