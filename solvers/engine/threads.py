"""Runs a function of one game over a batch, when each game takes its own number of steps.

Side by side, all games would wait for the slowest. That is still best on an accelerator, but a CPU
takes them one after another, with a thread for each core.

XLA runs one program's tiles on one core, so on a CPU each core gets a thread. An accelerator gets
one tile at a time, so the batch may be larger than its memory.
"""

import dataclasses
import functools
import itertools
import math
import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.custom_batching import sequential_vmap

from jaxgames.core.batching import common_shape, over_batch
from jaxgames.core.programs import device_of, program_for, run_compiled
from jaxgames.layouts.gathers import platform
from jaxgames.tracing import is_visible, runs_now
from solvers.engine.batch import Batch
from solvers.engine.callbacks import where_callbacks_work
from solvers.engine.loop import Budget
from solvers.engine.paths import Route
from solvers.engine.tiles import run_tiles
from solvers.protocol.keys import with_keys, without_keys
from solvers.protocol.result import Result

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


# A chunk is large enough to hide its call from Python, and small enough to balance the threads.
CHUNKS_PER_THREAD = 4
MAX_CHUNK_BYTES = 2**25


@dataclasses.dataclass(frozen=True)
class _Cut:
    """The chunks of a batch. One program, for ``width`` games, serves them all."""

    chunks: list[slice]
    width: int
    threads: int

    @classmethod
    def of(cls, batch: Batch, route: Route) -> "_Cut":
        tile, on_cpu = route.tile, route.device.platform == "cpu"
        threads = _cores() if on_cpu else 1
        capacity = _tiles_per_chunk(batch, tile, threads) if on_cpu else 1
        return cls(_even_chunks(batch.size, tile, capacity, threads), capacity * tile, threads)

    def members(self, batch: Batch, chunk: slice) -> Batch:
        """A chunk that is short goes on with the next games, or at the end repeats its last."""
        members: Any = slice(chunk.start, chunk.start + self.width)
        if members.stop > self.chunks[-1].stop:
            members = np.minimum(np.arange(members.start, members.stop), chunk.stop - 1)
        return batch.with_own_leaves(jax.tree.map(lambda x: x[members], batch.own_leaves()))

    def solve(self, program: Callable, batch: Batch, budget: Budget, results: Any) -> None:
        """Fills the NumPy arrays of ``results``."""
        x64 = jax.config.jax_enable_x64

        # Other threads do not see the caller's settings, such as float64, so they only execute.
        def solve_chunk(chunk: slice) -> None:
            wanted = chunk.stop - chunk.start
            with jax.enable_x64(x64):
                found = program(self.members(batch, chunk), budget, wanted)
            for whole, part in zip(*map(jax.tree.leaves, (results, found)), strict=True):
                whole[chunk] = np.asarray(part)[:wanted]

        pool = ThreadPoolExecutor(self.threads)
        try:
            list(pool.map(solve_chunk, self.chunks))
        finally:
            pool.shutdown(cancel_futures=True)


def run_chunks(batch: Batch, budget: Budget, route: Route) -> Result:
    """Solves a concrete batch. From an accelerator the results come back as NumPy arrays."""
    cut, size, plain = _Cut.of(batch, route), batch.size, without_keys(batch)
    plain = plain.with_own_leaves(jax.tree.map(np.asarray, plain.own_leaves()))
    first = cut.members(plain, cut.chunks[0]), budget, 0
    jitted, tables = program_for(_run_chunk, first, route.options, route=route)
    program = jitted.lower(*tables, *first).compile()
    results = jax.tree.map(functools.partial(_room, size), program.out_info)
    cut.solve(functools.partial(program, *tables), plain, budget, results)
    on_cpu = route.device.platform == "cpu"
    return with_keys(jax.device_put(results, may_alias=True) if on_cpu else results)


def hand_back(batch: Batch, budget: Budget, route: Route, in_line: Callable) -> Result:
    """``run_chunks`` from within the caller's ``jit`` on a CPU, by a call back to Python.

    A program that cannot call back runs ``in_line(batch)``.
    """
    from jax.experimental.buffer_callback import buffer_callback

    cut, place = _Cut.of(batch, route), jax.sharding.make_single_device_sharding(_own_cpu())
    size, plain = batch.size, without_keys(batch)
    shapes = jax.eval_shape(lambda same: same, plain)
    shapes = shapes.with_own_leaves(_resized(cut.width, shapes.own_leaves(), place))
    traced = program_for(_run_chunk, (), route.options, route=route)[0].trace(shapes, budget, 0)
    # A tracer that a user's function closes over becomes one more argument.
    if len(traced.jaxpr.in_avals) > len(jax.tree.leaves(traced.args_info)) or traced.jaxpr.effects:
        return in_line(batch)
    like = _resized(size, traced.out_info)
    x64 = jax.config.jax_enable_x64

    def calling(plain: Batch) -> Result:
        program = traced.lower().compile()

        def fill(_: Any, results: Result, plain: Batch) -> None:
            plain, results = jax.tree.map(np.asarray, (plain, results))
            with jax.enable_x64(x64):
                cut.solve(program, plain, budget, results)

        return buffer_callback(fill, like)(plain)

    def portable(plain: Batch) -> Result:
        return without_keys(in_line(with_keys(plain)))

    return with_keys(where_callbacks_work("cpu", calling, portable, like, plain))


@functools.cache
def _own_cpu() -> Any:
    """A device with its own threads. JAX's are waiting for the callback, so could deadlock."""
    from jaxlib.xla_client import make_cpu_client

    client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    return client.devices()[0]


def _run_chunk(plain: Batch, budget: Budget, wanted: int, route: Route) -> Result:
    return without_keys(run_tiles(with_keys(plain), budget, wanted, route=route))


def _resized(size: int, tree: Any, place: Any = None) -> Any:
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype, sharding=place), tree
    )


def _tiles_per_chunk(batch: Batch, tile: int, threads: int) -> int:
    """A power of two, so that batches of similar sizes share a program."""
    tile_bytes = sum(x.size * x.dtype.itemsize for x in batch.own_leaves()) * tile / batch.size
    tiles = min(batch.size / tile / threads / CHUNKS_PER_THREAD, MAX_CHUNK_BYTES / tile_bytes)
    return 2 ** int(math.log2(max(tiles, 1)))


def _even_chunks(size: int, tile: int, capacity: int, threads: int) -> list[slice]:
    """Ranges of whole tiles, so many that the threads finish together."""
    tiles = math.ceil(size / tile)
    count = min(tiles, threads * math.ceil(tiles / capacity / threads))
    edges = (min(size, tile * (tiles * k // count)) for k in range(count + 1))
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _room(size: int, like: jax.ShapeDtypeStruct) -> np.ndarray:
    """An empty result, aligned so that JAX on a CPU can adopt it without a copy."""
    shape = (size, *like.shape[1:])
    length = math.prod(shape) * like.dtype.itemsize
    memory = np.empty(length + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:length].view(like.dtype).reshape(shape)
