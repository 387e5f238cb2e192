"""A Pallas kernel in which one GPU thread keeps one small game in registers through all its steps.

The kernel is not written by hand: it is the solver's own ``step``, rewritten entry by entry.
"""

import functools
import math
import os
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr
from jaxtyping import Array, Int, Shaped

from jaxgames.tracing import varying
from solvers.engine import scalars, xla
from solvers.engine.backend import Backend
from solvers.engine.batch import Batch

# Beyond this a game spills far out of the registers, and the kernel is slow to compile.
MAX_OPERATIONS = 4000
MAX_SEQUENCES = 128
# The threads of one warpgroup.
LANES = 128


def declines(tile: Batch, device: Any) -> str | None:
    if os.environ.get("JAXGAMES_ON_CHIP") == "0":
        return "JAXGAMES_ON_CHIP is 0"
    if getattr(device, "compute_capability", "") != "9.0":
        return "it needs a Hopper GPU"
    if why := xla.without_lanes(tile, device):
        return why
    (game, solver, *_), (state, *_) = jax.eval_shape(xla.begin_lanes, tile)
    if not all(x.size and x.dtype in (jnp.float32, jnp.int32) for x in jax.tree.leaves(state)):
        return "the state must be all float32 and int32"
    if sum(own.num_sequences for own in game.treeplexes) > MAX_SEQUENCES:
        return f"the game has over {MAX_SEQUENCES} sequences"
    try:
        if scalars.operation_count(traced_step(solver, game, state)) > MAX_OPERATIONS:
            return f"a step takes over {MAX_OPERATIONS:,} operations"
        jax.eval_shape(kernel_steps, solver, game, state, 0)
    except (NotImplementedError, jax.errors.TracerArrayConversionError) as error:
        return f"the kernel lacks what a step needs ({str(error).splitlines()[0]})"
    return None


def traced_step(solver: Any, game: Any, state: Any) -> ClosedJaxpr:
    """The step of one game, from arguments whose leaves have a trailing lane axis."""
    one_game = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype), (solver, game, state)
    )
    return jax.make_jaxpr(lambda solver, *rest: solver.step(*rest))(*one_game)


def kernel_steps(solver: Any, game: Any, state: Any, count: Int[Array, ""]) -> Any:
    """``xla.steps`` for games in lanes, in one launch."""
    from jax.experimental import pallas
    from jax.experimental.pallas import mosaic_gpu

    step, (moving, treedef) = traced_step(solver, game, state), jax.tree.flatten(state)
    inputs, lanes = [*jax.tree.leaves((solver, game)), *moving], moving[0].shape[-1]
    shapes = [leaf.shape[:-1] for leaf in inputs]
    present = [index for index, leaf in enumerate(inputs) if leaf.size]
    programs, num_fixed = math.ceil(lanes / LANES), len(inputs) - len(moving)

    def rows(leaf: Shaped[Array, "... lanes"]) -> Shaped[Array, "entries padded"]:
        return jnp.pad(leaf.reshape(-1, lanes), ((0, 0), (0, programs * LANES - lanes)))

    def per_thread(entry: Any) -> Array:
        # A constant is otherwise kept once for all threads, which changes the type of the loop.
        layout = mosaic_gpu.Layout.WG_STRIDED((LANES,), vec_size=1)
        return mosaic_gpu.layout_cast(scalars.in_lanes(entry, LANES), layout)

    def kernel(count: Any, *refs: Any) -> None:
        own = pallas.ds(lax.axis_index("games") * LANES, LANES)
        loaded: list[list[Array]] = [[] for _ in inputs]
        for index, ref in zip(present, refs, strict=False):
            loaded[index] = [ref[row, own] for row in range(ref.shape[0])]

        def one_step(_: Any, carry: list[list[Array]]) -> list[list[Array]]:
            arguments = list(map(scalars.entries_of, [*loaded[:num_fixed], *carry], shapes))
            results = scalars.evaluate(step, arguments, LANES)
            return [[per_thread(entry) for entry in leaf.flat] for leaf in results]

        # In jax 0.10 a load keeps the varying axes of ``shard_map``, and any arithmetic drops them.
        first = jax.tree.map(lambda entry: entry * 1, loaded[num_fixed:])
        final = lax.fori_loop(0, count[0], one_step, first)
        for ref, entries in zip(refs[len(present) :], final, strict=True):
            for row, entry in enumerate(entries):
                ref[row, own] = entry

    outputs = mosaic_gpu.kernel(
        kernel,
        out_type=[jax.eval_shape(rows, leaf) for leaf in moving],
        grid=(programs,),
        grid_names=("games",),
        compiler_params=mosaic_gpu.CompilerParams(
            lowering_semantics=mosaic_gpu.LoweringSemantics.Lane
        ),
    )(jnp.asarray(count, jnp.int32)[None], *(rows(inputs[index]) for index in present))
    pairs = zip(varying(outputs, inputs), moving, strict=True)
    return jax.tree.unflatten(treedef, [out[:, :lanes].reshape(like.shape) for out, like in pairs])


# The caller's own ``jit`` may yet be compiled for another platform.
_steps = functools.partial(lax.platform_dependent, cuda=kernel_steps, default=xla.steps)
BACKEND = Backend("on_chip", declines, functools.partial(xla.run_lanes, steps=_steps), "gpu")
