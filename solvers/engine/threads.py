"""Runs a function of one game over a batch, when each game takes its own number of steps.

Side by side, all games would wait for the slowest. That is still best on an accelerator, but a CPU
takes them one after another, with a thread for each core.
"""

import functools
import math
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.custom_batching import sequential_vmap

from jaxgames.core.batching import common_shape, over_batch
from jaxgames.core.programs import device_of, run_compiled
from jaxgames.layouts.gathers import platform
from jaxgames.tracing import is_visible, runs_now
from solvers.engine.chunks import _cores

Shapes = tuple[tuple[int, ...], ...]

# Larger batches are cut into chunks of this size, so they all share one compiled program.
CHUNK = 32


def map_games(function: Callable, arguments: tuple, shapes: Shapes, **static: Any) -> Any:
    """``function(*arguments, **static)``, compiled. ``shapes`` has each argument's batch axes."""
    settings, batch = tuple(static.items()), common_shape(shapes)
    if math.prod(batch) > CHUNK and _is_on_one_cpu(arguments):
        return _in_threads(function, settings, arguments, shapes)
    return run_compiled(_mapped, *arguments, one=function, settings=settings, shapes=shapes)


def _mapped(*arguments: Any, one: Callable, settings: tuple, shapes: Shapes) -> Any:
    one = functools.partial(one, **dict(settings))
    return over_batch(sequential_vmap(one) if platform() == "cpu" else one, arguments, shapes)


def _is_on_one_cpu(arguments: tuple) -> bool:
    if not (runs_now(arguments) and is_visible(arguments)):
        return False
    arrays = (leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array))
    return device_of(arguments).platform == "cpu" and all(len(x.devices()) == 1 for x in arrays)


def _in_threads(function: Callable, settings: tuple, arguments: tuple, shapes: Shapes) -> Any:
    batch, device, x64 = common_shape(shapes), device_of(arguments), jax.config.jax_enable_x64
    size, on_host = math.prod(batch), jax.device_get(arguments)
    chunk_shapes = tuple((CHUNK,) if shape else () for shape in shapes)

    def run(start: int) -> Any:
        # The last chunk is filled up with its last game.
        members = np.unravel_index(np.minimum(start + np.arange(CHUNK), size - 1), batch)
        chunk = [
            jax.tree.map(operator.itemgetter(members[-len(shape) :]), own) if shape else own
            for own, shape in zip(on_host, shapes, strict=True)
        ]
        # A thread does not see the caller's settings.
        with jax.enable_x64(x64), jax.default_device(device):
            return jax.device_get(
                run_compiled(_mapped, *chunk, one=function, settings=settings, shapes=chunk_shapes)
            )

    def joined(*parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts)[:size].reshape(batch + parts[0].shape[1:])

    first, pool = run(0), ThreadPoolExecutor(_cores())
    try:
        rest = list(pool.map(run, range(CHUNK, size, CHUNK)))
    finally:
        pool.shutdown(cancel_futures=True)
    with jax.default_device(device):
        return jax.device_put(jax.tree.map(joined, first, *rest))
