"""The trial of the GPU's kernel on a card: a small spot, by that kernel and in another way."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgames import sweeps
from jaxgames.core.game import Game
from jaxgames.cuda import driver
from jaxgames.forms.locked.locking import lock
from jaxgames.poker.kernel import calls, cpu, gpu
from jaxgames.poker.kernel.plan import FLOAT16, FLOAT64
from jaxgames.poker.spots import postflop
from jaxgames.sweeps import Vectors, gains

# Clubs and diamonds are merged. Over 64 hands take more than one warp.
SPOT: dict[str, Any] = {
    "board": "Ah8h3s2s",
    "pot": 100,
    "stack": 100,
    "ranges": ["55+,KQ:0.5", "99-44,KJ+,76s"],
    "bets": "a",
    "rake": 0.05,
}
LOCKS = {1: {"KQ allin": {"fold": 0.25, "call": 0.75}}}
RATES = calls.Rates(positive=0.75, negative=0.5, step=0.25, unit=1.0, dither=2**15)
# As a share of the largest number.
TOLERANCE, NARROW_TOLERANCE = 1e-4, 1e-2


def fault_of(kind: Any, device: Any, ready: Callable[[], None]) -> str | None:
    """Each player learns once from a random state, whose average is measured too."""
    types, is_local = kind
    with jax.enable_x64(types == FLOAT64):
        game = lock(postflop(**SPOT), LOCKS)
        rng: Any = np.random.default_rng(0)
        dtypes: Any = (jnp.bfloat16, np.float16) if types == FLOAT16 else (game.dtype, game.dtype)
        sizes = [own.layout.size for own in game.treeplexes]
        state = [
            Vectors(rng.uniform(*bounds, size).astype(dtype) for size in sizes)
            for bounds, dtype in zip([(-1e-4, 1e-4), (0, 1)], dtypes, strict=True)
        ]
        wide = jax.tree.map(lambda x: x.astype(game.dtype), state)
        if cpu.missing():
            # This takes far longer, since it must compile.
            expected = _flat(game, jax.jit(_by_sweeps)(game, wide))
        else:
            expected = _flat(game, _by_kernel(calls.Spot.of(jax.device_get(game), "cpu"), wide))
        state = jax.block_until_ready(jax.device_put(state, device))
        ready()
        spot = calls.Spot.of(jax.device_get(game), "gpu")
        if is_local:
            # These slots are just too many for shared memory.
            width = max(spot.extent.width, driver.card_of(device).shared_bytes // 2**14 * 64 + 64)
            slots = (gpu.LOCAL_ROWS[0],) * len(spot.extent.slots)
            spot = dataclasses.replace(spot, extent=spot.extent._replace(width=width, slots=slots))
        found = _flat(game, jax.jit(_by_kernel)(spot, state))
    tolerance = NARROW_TOLERANCE if types == FLOAT16 else TOLERANCE
    for name, right in expected.items():
        if not np.allclose(found[name], right, 0, tolerance * abs(right).max()):
            return f"the {name} are wrong"
    return None


def _by_kernel(spot: calls.Spot, state: list[Vectors]) -> tuple:
    spot = spot.prepared()
    copies = (jax.tree.map(lambda x: x.copy(), state) for _ in range(2))
    learned = [calls.learn(spot, own[0], own[1], RATES, [p]) for p, own in enumerate(copies)]
    return learned, calls.measure(spot, state[1], normalized=False)[:2]


def _by_sweeps(game: Game, state: list[Vectors]) -> tuple:
    def learn(latest: Any, old: Any, _: Any) -> tuple:
        return old * jnp.where(old > 0, RATES.positive, RATES.negative) + latest, None

    def observe(plan: Any, _: Any, mean: Any) -> tuple:
        return None, mean + (plan - mean) * RATES.step

    game = sweeps.prepare(game)
    learned = [sweeps.traverse(game, p, state, lambda x, _: x, learn, observe) for p in range(2)]
    policy = Vectors(sweeps.normalize(game, p, own) for p, own in enumerate(state[1]))
    return learned, gains.values_and_gains(game, policy)


def _flat(game: Game, results: tuple) -> dict[str, np.ndarray]:
    """Without the padding, whose entries mean nothing."""
    learned, measured = jax.device_get(results)
    used = [own.layout.slot[1:] for own in game.treeplexes]
    regrets, averages = (
        np.concatenate([own[k][p][used[p]] for own in learned for p in range(2)]).astype(float)
        for k in range(2)
    )
    return {"regrets": regrets, "averages": averages, "values and gains": np.concatenate(measured)}
