"""The one choice of how to run: the device, the backend, the tiles and the compiler's options."""

import dataclasses
import functools
import math
import warnings
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh

from jaxgames.core.programs import Options, device_of
from jaxgames.memory import available_memory
from jaxgames.tracing import is_traced, runs_now, tuned_for
from solvers.engine import on_chip, postflop
from solvers.engine.backends import LANES, PLAIN, Backend
from solvers.engine.batch import Batch
from solvers.engine.resident import backend as resident

# The first that does not decline a tile runs it.
BACKENDS = (postflop.BACKEND, on_chip.BACKEND, resident.BACKEND, LANES, PLAIN)

AnyMesh = Mesh | AbstractMesh

# On a CPU a tile should stay in the cache, but XLA leaves gathers of fewer lanes unvectorised.
CPU_LANES, TUNED_CPU_LANES = 128, 64
CPU_MAX_TILE_BYTES = 2**29
# Lanes push a larger game out of the cache, and a tile that is not full helps only a tiny game.
MAX_LANE_BYTES, MAX_NARROW_LANE_BYTES = 2**20, 2**14
# On an accelerator a tile should be as wide as fits comfortably in memory, up to this.
ACCELERATOR_TILE_BYTES = 2**32

# At its default level LLVM unrolls a loop over 64 lanes, and then does not vectorise it.
VECTORISE_NARROW_TILES = ("xla_backend_optimization_level", 2)
# Without this, XLA copies each vector of the state that a step reads late.
UPDATE_IN_PLACE = ("xla_cpu_copy_insertion_use_region_analysis", True)
# XLA cuts large arrays up for several cores, which slows the code, and jax 0.12 then runs the whole
# loop as one kernel on one core. Only one large game is better shared out.
ONE_CORE = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner")
ALL_CORES = ("xla_disable_hlo_passes", "small-while-loop-hoisting")
MIN_BYTES_FOR_ALL_CORES = 2**26

# A call back to Python pays once the iterations go through this many bytes: a few milliseconds.
MIN_BYTES_TO_HAND_BACK = 2**27

HANDED_BACK = "Your jit calls back to Python for them, unless the solve is too short to gain."


@dataclasses.dataclass(frozen=True, repr=False)
class Route:
    """How a solve runs. ``path`` names the backend, and ``reason`` says why, in sentences.

    Attributes:
        mesh: The devices that share the batch, if several do.
        board_mesh: Those that share the boards of one game.
        tile: How many games run side by side.
        from_host: Whether the host feeds the tiles in chunks. If not, one program takes them all.
        options: Those of the compiler.
        in_line: Inside the caller's ``jit``, the route of a program that does not call back.
    """

    backend: Backend
    device: Any
    mesh: AnyMesh | None
    board_mesh: Mesh | None
    tile: int
    from_host: bool
    options: Options
    reason: str
    in_line: "Route | None" = None

    @property
    def path(self) -> str:
        return self.backend.name

    def __repr__(self) -> str:
        return f"Path: {self.path}. {self.reason}"


def choose(batch: Batch, mesh: AnyMesh | None = None) -> Route:
    """The route of one problem or a flat batch."""
    eager = runs_now(batch)
    route = _route(batch, mesh, eager)
    one_cpu = route.device.platform == "cpu" and route.mesh is None
    if eager or not (one_cpu and batch.is_batched and jax.sharding.get_abstract_mesh().empty):
        return route
    # Inside the caller's ``jit``, XLA would use one core, and none of our options.
    direct = _route(batch, None, True)
    if not (direct.from_host or direct.options):
        return route
    return dataclasses.replace(direct, reason=f"{direct.reason} {HANDED_BACK}", in_line=route)


def pays_to_hand_back(batch: Batch, iterations: int) -> bool:
    return batch.size * batch.member_bytes() * iterations >= MIN_BYTES_TO_HAND_BACK


def _route(batch: Batch, mesh: AnyMesh | None, eager: bool) -> Route:
    device = tuned_for.value or device_of(batch)
    mesh = _mesh_of(batch) if mesh is None else mesh
    if isinstance(mesh, Mesh) and list(mesh.devices.flat) == [device]:
        mesh = None
    board_mesh = None
    if isinstance(mesh, Mesh) and batch.is_one_divisible_game:
        # With automatic axes the compiler places all that the sweeps do not place themselves.
        board_mesh, device = Mesh(mesh.devices.ravel(), "boards"), mesh.local_devices[0]
    mesh = mesh if batch.is_batched else None
    device = mesh.local_devices[0] if isinstance(mesh, Mesh) else device
    on_cpu, share = device.platform == "cpu", math.ceil(batch.size / (mesh.size if mesh else 1))
    # Only the outermost ``jit`` may set options.
    options = cpu_options(batch) if on_cpu and eager else ()
    on_host = on_cpu or any(isinstance(leaf, np.ndarray) for leaf in batch.own_leaves())
    if not batch.is_batched:
        tile = 1
    elif on_cpu:
        tile = _cpu_tile(batch, share, options)
    else:
        room = _room(device, 0 if on_host and eager else share * batch.state_bytes())
        tile = _even_tile(share, room // batch.member_bytes())
    on_mesh = bool(mesh or board_mesh or not jax.sharding.get_abstract_mesh().empty)
    backend, declined = _first_willing(BACKENDS, batch.tile_shapes(tile), device, on_mesh)
    if backend.extra_bytes and tile > 1 and not on_cpu:
        with tuned_for(device):
            each = batch.member_bytes() + backend.extra_bytes(batch, device)
        tile = _even_tile(share, room // each)
    from_host = mesh is None and share > tile and on_host and eager

    what = f"{batch.size:,} games run in tiles of {tile:,}" if batch.size > 1 else "One game runs"
    where = f"{mesh.size} {device.platform} devices" if mesh else str(device)
    where = f"{board_mesh.size} {device.platform} devices, by its boards" if board_mesh else where
    fed = ", with a thread for each core" if on_cpu else ", sent from the host one by one"
    reason = [f"{what} on {where}{fed if from_host else ''}.", *declined]
    return Route(backend, device, mesh, board_mesh, tile, from_host, options, " ".join(reason))


@functools.lru_cache(maxsize=64)
def _first_willing(
    backends: tuple, tile: Batch, device: Any, on_mesh: bool
) -> tuple[Backend, list[str]]:
    declined = []
    for backend in backends:
        if backend.platform not in (None, device.platform) or not backend.is_for(
            tile.problems.game
        ):
            continue
        with tuned_for(device):
            unfit = on_mesh and not backend.takes_meshes
            why = "it does not run on a mesh" if unfit else backend.declines(tile, device)
        if why is None:
            break
        declined.append(f"Not {backend.name}: {why}.")
    return backend, declined


def cpu_options(batch: Batch) -> Options:
    """Compiler options for the tabular loop on a CPU."""
    if not batch.is_lanewise or jax.config.read("jax_disable_most_optimizations"):
        return ()
    share_out = not batch.is_batched and batch.member_bytes() >= MIN_BYTES_FOR_ALL_CORES
    wanted = VECTORISE_NARROW_TILES, UPDATE_IN_PLACE, ALL_CORES if share_out else ONE_CORE
    return tuple(filter(_is_known, wanted))


@functools.cache
def _is_known(option: tuple[str, Any]) -> bool:
    try:
        jax.jit(lambda: (), compiler_options=dict([option])).lower().compile()
    except jax.errors.JaxRuntimeError:
        warnings.warn(f"this JAX lacks the option {option[0]}, so solves are slower", stacklevel=1)
        return False
    return True


def _mesh_of(batch: Batch) -> AnyMesh | None:
    """The mesh on which a batch already lies, unless the caller's ``shard_map`` has split it."""
    for leaf in batch.own_leaves():
        placed = jax.typeof(leaf) if is_traced(leaf) else leaf
        mesh = getattr(getattr(placed, "sharding", None), "mesh", None)
        if mesh is not None and mesh.size > 1 and not mesh.manual_axes:
            return mesh
    return None


def _room(device: Any, results: int) -> int:
    """The bytes of a tile on an accelerator: half of what is free beside the batch's results."""
    # A device that is only described has no memory, and several hosts must choose alike.
    if device.local_hardware_id is None or jax.process_count() > 1:
        return ACCELERATOR_TILE_BYTES
    free = available_memory(device)[0]
    room = min(max(free - results, free / 8, 2) / 2, ACCELERATOR_TILE_BYTES)
    # Each width compiles anew, so small changes in free memory must not change it.
    return 2 ** int(math.log2(room))


def _even_tile(size: int, widest: int) -> int:
    return math.ceil(size / math.ceil(size / max(widest, 1)))


def _cpu_tile(batch: Batch, size: int, options: Options) -> int:
    """How many of ``size`` games to solve side by side."""
    per_game = batch.member_bytes()
    lanes = TUNED_CPU_LANES if VECTORISE_NARROW_TILES in options else CPU_LANES
    limit = MAX_LANE_BYTES if size >= lanes else MAX_NARROW_LANE_BYTES
    if batch.is_lanewise and per_game > limit:
        return 1
    return max(1, min(lanes, CPU_MAX_TILE_BYTES // per_game, size))
