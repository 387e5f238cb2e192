"""Compiles a kernel with NVIDIA's ``cuda-bindings``, and launches it from a traced function."""

import contextlib
import ctypes
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jaxtyping import Array

# What JAX calls the platform of NVIDIA's cards.
PLATFORM = "cuda"
INSTALL = 'the fastest GPU kernel needs `pip install "cuda-bindings<14" "jax[cuda13]"`'
# Division is within two units of the last place, as in XLA's own kernels.
OPTIONS = (
    "--std=c++17",
    "--prec-div=false",
    "--diag-suppress=177,186,550",
    "--ptxas-options=--verbose",
)
WARP, MAX_BLOCK = 32, 1024
# Those of a processor, and the most for one thread.
REGISTERS, MAX_REGISTERS = 2**16, 255
# A cluster of more than eight blocks needs a permission, and a card with room for it.
PORTABLE_CLUSTER, LARGEST_CLUSTER = 8, 16


class KernelError(RuntimeError):
    """A kernel that should work could not be made or launched."""


class Card(NamedTuple):
    """What matters of a GPU.

    Attributes:
        capability: 90 for compute capability 9.0.
        processors: How many multiprocessors it has.
        shared_bytes: The most shared memory that a block may have.
        cluster: The most blocks in a cluster, a power of two; 0 if it has no clusters.
        watchdog: Whether it drives a display, and so kills a kernel after a few seconds.
        registers: The most for one thread. With fewer, a small game is laid out like a large one.
    """

    capability: int
    processors: int
    shared_bytes: int
    cluster: int = 0
    watchdog: bool = False
    registers: int = MAX_REGISTERS


class Compiled(NamedTuple):
    """Machine code, and the assembler's report."""

    code: bytes
    report: str

    @property
    def registers(self) -> int:
        """Those of one thread."""
        return max(map(int, re.findall(r"(\d+) registers", self.report)))

    @property
    def spilled_bytes(self) -> int:
        """A thread's local memory."""
        return max(map(int, re.findall(r"(\d+) bytes stack frame", self.report)))


class Function(NamedTuple):
    """A kernel in some machine code, and what each of its blocks needs.

    Attributes:
        cluster: How many blocks form one, if any do.
        cooperative: Whether its blocks wait for each other, so must all be on the card at once.
    """

    code: bytes
    name: str
    threads: int
    shared_bytes: int
    cluster: int = 0
    cooperative: bool = False


class Stream(NamedTuple):
    """XLA's queue of work on a card. Nothing here waits for the work."""

    handle: int
    context: int

    def launch(self, function: Function, blocks: int, *arguments: Any) -> None:
        """The arguments are objects of ``ctypes``."""
        from cuda.bindings import driver

        places = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        shape = blocks, 1, 1, function.threads, 1, 1, function.shared_bytes
        given = _loaded(function, self.context), *shape, self.handle, ctypes.addressof(places)
        if function.cooperative:
            _checked(driver.cuLaunchCooperativeKernel(*given))
        else:
            _checked(driver.cuLaunchKernel(*given, 0))

    def clear(self, address: int, size: int) -> None:
        """Zeroes that many bytes, a multiple of four."""
        from cuda.bindings import driver

        _checked(driver.cuMemsetD32Async(address, 0, size // 4, self.handle))


def call(
    enqueue: Callable[[Stream, list[int]], None],
    operands: Sequence[Any],
    shapes: Sequence[Any],
    aliases: dict[int, int] | None = None,
) -> list[Array]:
    """Traced. ``enqueue`` gets the addresses of the operands and of the results, which it fills.

    ``aliases`` maps an operand's number to that of the result which takes over its memory.
    """
    # This is jaxlib's own FFI handler, which hands over XLA's stream and buffers without a copy.
    from jax.experimental.buffer_callback import buffer_callback

    def callback(execution: Any, results: list[Any], *given: Any) -> None:
        from cuda.bindings import driver

        stream, addresses = handles(execution, [*given, *results])
        with _current(_checked(driver.cuStreamGetCtx(stream))) as context:
            enqueue(Stream(stream, context), addresses)

    how: Any = {"input_output_aliases": aliases, "vmap_method": "sequential"}
    return buffer_callback(callback, list(shapes), **how)(*operands)


def handles(execution: Any, buffers: Sequence[Any]) -> tuple[int, list[int]]:
    """XLA's stream, and the addresses of its buffers on the GPU."""
    return execution.stream, [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]


def lacks(device: Any) -> str | None:
    """Why no kernel can be launched on a device, if so."""
    if PLATFORM not in device.client.platform_version:
        return "it needs an NVIDIA GPU"
    return missing() and INSTALL


def missing() -> str | None:
    """What keeps this machine from compiling a kernel, if anything."""
    try:
        compiler_version()
    except (ImportError, RuntimeError) as error:
        return cause_of(error)
    return None


def compiler_version() -> tuple[int, int]:
    from cuda.bindings import nvrtc

    _checked(returned := nvrtc.nvrtcVersion())
    return returned[1:]


def versions() -> tuple[int, ...]:
    """Those of the driver and of the compiler."""
    from cuda.bindings import driver

    return _checked(driver.cuDriverGetVersion()), *compiler_version()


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

    code = compiled('extern "C" __global__ void nothing() {}', card.capability).code
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = LARGEST_CLUSTER, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = MAX_BLOCK, 1, 1
    config.sharedMemBytes = card.shared_bytes
    largest = Function(code, "nothing", MAX_BLOCK, card.shared_bytes, LARGEST_CLUSTER)
    function = _loaded(largest, context)
    blocks = _checked(driver.cuOccupancyMaxPotentialClusterSize(function, config))
    return min(2 ** int(math.log2(blocks)), LARGEST_CLUSTER) if blocks > 1 else 0


@functools.lru_cache(maxsize=64)
def compiled(source: str, capability: int) -> Compiled:
    """It needs no GPU. A driver may be too old for NVRTC's PTX, but not for its machine code."""
    from cuda.bindings import nvrtc

    options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture=sm_{capability}")]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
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


@contextlib.contextmanager
def _current(context: Any) -> Iterator[int]:
    from cuda.bindings import driver

    _checked(driver.cuCtxPushCurrent(context))
    try:
        yield int(context)
    finally:
        driver.cuCtxPopCurrent()


@functools.cache
def _loaded(function: Function, context: int) -> Any:
    """The kernel in the current ``context``: each GPU has its own."""
    from cuda.bindings import driver

    module = _checked(driver.cuModuleLoadData(function.code))
    loaded = _checked(driver.cuModuleGetFunction(module, function.name.encode()))
    settings = {"MAX_DYNAMIC_SHARED_SIZE_BYTES": function.shared_bytes}
    if function.cluster > PORTABLE_CLUSTER:
        settings["NON_PORTABLE_CLUSTER_SIZE_ALLOWED"] = 1
    for name, value in settings.items():
        which = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        _checked(driver.cuFuncSetAttribute(loaded, which, value))
    return loaded


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *results = returned
    if status:
        raise KernelError(f"CUDA failed with {status.name}; JAXGAMES_ON_CHIP=0 avoids the kernel")
    return results[0] if results else None
