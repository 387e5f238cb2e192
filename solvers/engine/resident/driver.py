"""Compiles a kernel with NVIDIA's ``cuda-bindings``, and launches it from a traced function."""

import contextlib
import ctypes
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from solvers.engine.resident.placement import MAX_BLOCK, Card, Team
from solvers.engine.resident.source import Kernel
from solvers.protocol.result import Trace

# What JAX calls the platform of NVIDIA's cards.
PLATFORM = "cuda"
# Division is within two units of the last place, as in XLA's own kernels.
OPTIONS = (
    "--std=c++17",
    "--prec-div=false",
    "--diag-suppress=177,186,550",
    "--ptxas-options=--verbose",
)
# A cluster of more than eight blocks needs a permission, and a card with room for it.
PORTABLE_CLUSTER, LARGEST_CLUSTER = 8, 16


class KernelError(RuntimeError):
    """A kernel that should work could not be made or launched."""


class Compiled(NamedTuple):
    """Machine code, and the assembler's report of its registers and spills."""

    code: bytes
    report: str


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


def missing() -> str | None:
    """What keeps this machine from compiling a kernel, if anything."""
    try:
        from cuda.bindings import nvrtc

        _checked(nvrtc.nvrtcVersion())
    except (ImportError, RuntimeError) as error:
        return cause_of(error)
    return None


def versions() -> tuple[int, ...]:
    """Those of the driver and of the compiler."""
    from cuda.bindings import driver, nvrtc

    return _checked(driver.cuDriverGetVersion()), *nvrtc.nvrtcVersion()[1:]


def cause_of(error: Exception) -> str:
    """One line, though XLA wraps what a callback raises in its traceback."""
    found = re.search(r"CUDA failed with \w+", str(error))
    return found[0] if found else str(error).partition("\n")[0]


def card_of(device: Any) -> Card:
    """The card of a JAX device. One that is only described, to compile for, has no driver."""
    if device.local_hardware_id is not None:
        return card(device.local_hardware_id)
    capability, processors = int(device.compute_capability.replace(".", "")), device.core_count
    # A cluster lies within one of at most eight groups of processors.
    cluster = LARGEST_CLUSTER if processors > 8 * (LARGEST_CLUSTER - 1) else PORTABLE_CLUSTER
    shared_bytes = device.shared_memory_per_block_optin
    return Card(capability, processors, shared_bytes, cluster if capability >= 90 else 0)


@functools.cache
def card(ordinal: int) -> Card:
    from cuda.bindings import driver

    _checked(driver.cuInit(0))
    device = _checked(driver.cuDeviceGet(ordinal))

    def attribute(name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return _checked(driver.cuDeviceGetAttribute(which, device))

    found = Card(
        10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        watchdog=bool(attribute("KERNEL_EXEC_TIMEOUT")),
    )
    if not attribute("CLUSTER_LAUNCH"):
        return found
    # This is the context that XLA uses and keeps.
    with _current(_checked(driver.cuDevicePrimaryCtxRetain(device))) as context:
        return found._replace(cluster=_largest_cluster(found, context))


def _largest_cluster(card: Card, context: int) -> int:
    """The driver answers only for a kernel. Like ours, each block of this fills a processor."""
    from cuda.bindings import driver

    code = compiled('extern "C" __global__ void resident() {}', card.capability).code
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = LARGEST_CLUSTER, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = MAX_BLOCK, 1, 1
    config.sharedMemBytes = card.shared_bytes
    function = _loaded(code, card.shared_bytes, LARGEST_CLUSTER, context)
    blocks = _checked(driver.cuOccupancyMaxPotentialClusterSize(function, config))
    return min(2 ** int(math.log2(blocks)), LARGEST_CLUSTER) if blocks > 1 else 0


@functools.lru_cache(maxsize=64)
def compiled(source: str, capability: int) -> Compiled:
    """It needs no GPU. A driver may be too old for NVRTC's PTX, but not for its machine code."""
    from cuda.bindings import nvrtc

    options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture=sm_{capability}")]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"resident.cu", 0, [], []))
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(nvrtc.nvrtcGetProgramLog(program, log))
        report = log.rstrip(b"\0").decode()
        if failed:
            raise KernelError(f"the kernel did not compile: {report[:500].strip()}")
        code = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        return Compiled(bytes(code), report)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def counts(kernel: Kernel) -> Counts:
    """Compiles the kernel for its card."""
    report = compiled(kernel.source, kernel.card.capability).report
    registers, spilled = (
        max(map(int, re.findall(rf"(\d+) {what}", report)))
        for what in ("registers", "bytes stack frame")
    )
    memory = kernel.cell_bytes, kernel.parked_bytes
    return Counts(kernel.team, registers, spilled, kernel.barriers, *memory)


def teams_at_once(kernel: Kernel, groups: int) -> int:
    """Blocks that wait for each other must all be on the card, so they take games in turn."""
    room = kernel.card.processors // kernel.team.blocks
    return min(groups, room) if kernel.team.cooperative else groups


def launch(kernel: Kernel, arguments: Sequence[Array], records: int) -> tuple[list[Array], Trace]:
    """What ``jax.vmap`` of the kernel's function gives, and the rows that it recorded."""
    # This is jaxlib's own FFI handler, which hands over XLA's stream and buffers without a copy.
    from jax.experimental.buffer_callback import buffer_callback

    team, size = kernel.team, len(arguments[0])
    groups = math.ceil(size / team.games)
    code = compiled(kernel.source, kernel.card.capability).code

    def enqueue(context: Any, results: list[Any], *operands: Any) -> None:
        stream, pointers = handles(context, [*operands, *results])
        _enqueue(kernel, code, stream, groups, records, pointers)

    def by_thread(dtype: np.dtype, places: Int[np.ndarray, "columns threads"]) -> Array:
        flat = jnp.concatenate([x.reshape(size, -1) for x in arguments if x.dtype == dtype], 1)
        # A last block that is not full repeats a game, which is sure to be valid.
        flat = jnp.pad(flat, ((0, -size % team.games), (0, 0)), mode="edge")
        return _taken(flat, places).reshape(groups, team.games, *places.shape).swapaxes(1, 2)

    def by_game(array: Shaped[Array, "groups rows games *rest"]) -> Shaped[Array, "size n"]:
        return array.swapaxes(1, 2).reshape(groups * team.games, -1)[:size]

    teams = teams_at_once(kernel, groups)
    shapes = [
        *(((groups, len(x.columns), team.games, team.size), x.dtype) for x in kernel.outputs),
        ((groups, records, team.games), np.int32),
        ((groups, records, team.games), kernel.real),
        ((teams, max(kernel.scratch_bytes, 1)), np.uint8),
        ((teams, team.blocks), np.uint32),
    ]
    *outputs, iterations, nash_conv, _, _ = buffer_callback(
        enqueue, [jax.ShapeDtypeStruct(*shape) for shape in shapes]
    )(
        *(own.table() for own in kernel.tables),
        *(by_thread(own.dtype, own.table()) for own in kernel.inputs),
    )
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


def handles(context: Any, buffers: Sequence[Any]) -> tuple[int, list[int]]:
    """XLA's stream, and the addresses of its buffers on the GPU."""
    return context.stream, [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]


def _taken(flat: Shaped[Array, "games n"], places: Int[np.ndarray, "..."]) -> Array:
    return flat.at[:, places.astype(np.int32)].get(
        mode="promise_in_bounds", wrap_negative_indices=False
    )


def _enqueue(
    kernel: Kernel, code: bytes, stream: int, groups: int, records: int, pointers: Sequence[int]
) -> None:
    """Queues the kernel on a stream, and does not wait. The last pointer is to the flags."""
    from cuda.bindings import driver

    team, blocks = kernel.team, teams_at_once(kernel, groups) * kernel.team.blocks
    types = (ctypes.c_int, ctypes.c_int, *[ctypes.c_void_p] * len(pointers))
    arguments = (groups, records, *pointers), types
    with _current(_checked(driver.cuStreamGetCtx(stream))) as context:
        function = _loaded(code, kernel.shared_bytes, team.clustered * team.blocks, context)
        shape = function, blocks, 1, 1, team.block, 1, 1, kernel.shared_bytes, stream
        if team.cooperative:
            _checked(driver.cuMemsetD32Async(pointers[-1], 0, blocks, stream))
            _checked(driver.cuLaunchCooperativeKernel(*shape, arguments))
        else:
            _checked(driver.cuLaunchKernel(*shape, arguments, 0))


@contextlib.contextmanager
def _current(context: Any) -> Iterator[int]:
    from cuda.bindings import driver

    _checked(driver.cuCtxPushCurrent(context))
    try:
        yield int(context)
    finally:
        driver.cuCtxPopCurrent()


@functools.cache
def _loaded(code: bytes, shared_bytes: int, cluster: int, context: int) -> Any:
    """The kernel in the current ``context``: each GPU has its own."""
    from cuda.bindings import driver

    module = _checked(driver.cuModuleLoadData(code))
    function = _checked(driver.cuModuleGetFunction(module, b"resident"))
    settings = {"MAX_DYNAMIC_SHARED_SIZE_BYTES": shared_bytes}
    if cluster > PORTABLE_CLUSTER:
        settings["NON_PORTABLE_CLUSTER_SIZE_ALLOWED"] = 1
    for name, value in settings.items():
        which = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        _checked(driver.cuFuncSetAttribute(function, which, value))
    return function


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *results = returned
    if status:
        raise KernelError(f"CUDA failed with {status.name}; JAXGAMES_ON_CHIP=0 avoids the kernel")
    return results[0] if results else None
