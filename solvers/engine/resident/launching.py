"""Lays a batch out for the threads of a kernel, launches that, and gathers the results."""

import ctypes
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from jaxgames.cuda import driver
from solvers.engine.resident.placement import Team
from solvers.engine.resident.source import Kernel
from solvers.protocol.result import Trace


class Counts(NamedTuple):
    """The counts of one kernel.

    Attributes:
        team: The threads that solve one game.
        registers: Those of one thread.
        spilled_bytes: A thread's local memory, for the whole kernel and not only for its steps.
        barriers: How often the team meets in one iteration.
        cell_bytes: The memory through which one game's threads pass numbers.
        parked_bytes: What a thread keeps in shared memory, for want of registers.
    """

    team: Team
    registers: int
    spilled_bytes: int
    barriers: int
    cell_bytes: int
    parked_bytes: int


def counts(kernel: Kernel) -> Counts:
    """Compiles the kernel for its card."""
    made = driver.compiled(kernel.source, kernel.card.capability)
    memory = kernel.cell_bytes, kernel.parked_bytes
    return Counts(kernel.team, made.registers, made.spilled_bytes, kernel.barriers, *memory)


def teams_at_once(kernel: Kernel, groups: int) -> int:
    """Blocks that wait for each other must all be on the card, so they take games in turn."""
    room = kernel.card.processors // kernel.team.blocks
    return min(groups, room) if kernel.team.cooperative else groups


def launch(kernel: Kernel, arguments: Sequence[Array], records: int) -> tuple[list[Array], Trace]:
    """What ``jax.vmap`` of the kernel's function gives, and the rows that it recorded."""
    team, size = kernel.team, len(arguments[0])
    groups = math.ceil(size / team.games)
    teams = teams_at_once(kernel, groups)
    code = driver.compiled(kernel.source, kernel.card.capability).code
    needs = team.block, kernel.shared_bytes, team.clustered * team.blocks, team.cooperative
    function, blocks = driver.Function(code, "resident", *needs), teams * team.blocks

    def enqueue(stream: driver.Stream, addresses: list[int]) -> None:
        if team.cooperative:
            # The last buffer has a flag for each block.
            stream.clear(addresses[-1], 4 * blocks)
        sizes = map(ctypes.c_int, (groups, records))
        stream.launch(function, blocks, *sizes, *map(ctypes.c_void_p, addresses))

    def by_thread(dtype: np.dtype, places: Int[np.ndarray, "columns threads"]) -> Array:
        flat = jnp.concatenate([x.reshape(size, -1) for x in arguments if x.dtype == dtype], 1)
        # A last block that is not full repeats a game, which is sure to be valid.
        flat = jnp.pad(flat, ((0, -size % team.games), (0, 0)), mode="edge")
        return _taken(flat, places).reshape(groups, team.games, *places.shape).swapaxes(1, 2)

    def by_game(array: Shaped[Array, "groups rows games *rest"]) -> Shaped[Array, "size n"]:
        return array.swapaxes(1, 2).reshape(groups * team.games, -1)[:size]

    shapes = [
        *(((groups, len(x.columns), team.games, team.size), x.dtype) for x in kernel.outputs),
        ((groups, records, team.games), np.int32),
        ((groups, records, team.games), kernel.real),
        ((teams, max(kernel.scratch_bytes, 1)), np.uint8),
        ((teams, team.blocks), np.uint32),
    ]
    operands = [
        *(own.table() for own in kernel.tables),
        *(by_thread(own.dtype, own.table()) for own in kernel.inputs),
    ]
    new = [jax.ShapeDtypeStruct(*shape) for shape in shapes]
    *outputs, iterations, nash_conv, _, _ = driver.call(enqueue, operands, new)
    flat = {output.dtype: by_game(output) for output in outputs}
    results = [
        _taken(flat[dtype], places) if places.size else jnp.zeros((size, *places.shape), dtype)
        for dtype, places in kernel.places
    ]
    return results, Trace(by_game(iterations), by_game(nash_conv))


def buffer_bytes(kernel: Kernel) -> int:
    """The device memory that a launch takes for each game, beside its arguments and results."""
    buffers = kernel.inputs + kernel.outputs
    columns = kernel.team.size * sum(len(own.columns) * own.dtype.itemsize for own in buffers)
    scratch = 0 if kernel.team.cooperative else kernel.scratch_bytes // kernel.team.games
    # Each buffer is there twice while it is laid out.
    return 2 * columns + scratch


def _taken(flat: Shaped[Array, "games n"], places: Int[np.ndarray, "..."]) -> Array:
    return flat.at[:, places.astype(np.int32)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )
