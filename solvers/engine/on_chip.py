"""A Pallas kernel in which one GPU thread keeps one small game in registers through all its steps.

The kernel is not written by hand: it is the solver's own ``step``, rewritten entry by entry. Each
array becomes a NumPy array of objects, one per entry. Gathers, slices and concatenations then
happen while tracing and cost nothing, and only arithmetic is left. An entry may be a scalar, or a
vector with one lane per game.
"""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jaxtyping import Array, Int, Shaped

from jaxgames.tracing import varying
from solvers.engine.backends import Backend, begin_lanes, run_lanes, without_lanes
from solvers.engine.batch import Batch
from solvers.engine.loop import take_steps

# Beyond this a game spills far out of the registers, and the kernel is slow to compile.
MAX_OPERATIONS = 4000
MAX_SEQUENCES = 128
# The threads of one warpgroup.
LANES = 128

Entries = np.ndarray

# Those that Pallas can compile for a GPU.
ELEMENTWISE = frozenset(
    {"abs", "add", "and", "convert_element_type", "div", "eq", "exp", "ge", "gt", "le", "log"}
    | {"logistic", "lt", "max", "min", "mul", "ne", "neg", "not", "or", "pow", "select_n", "sub"}
)
REDUCTIONS = {"reduce_sum": lax.add, "reduce_max": lax.max, "reduce_min": lax.min}
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}


def declines(tile: Batch, device: Any) -> str | None:
    if os.environ.get("JAXGAMES_ON_CHIP") == "0":
        return "JAXGAMES_ON_CHIP is 0"
    if getattr(device, "compute_capability", "") != "9.0":
        return "it needs a Hopper GPU"
    if why := without_lanes(tile, device):
        return why
    (game, solver, *_), (state, *_) = jax.eval_shape(begin_lanes, tile)
    if not all(x.size and x.dtype in (jnp.float32, jnp.int32) for x in jax.tree.leaves(state)):
        return "the state must be all float32 and int32"
    if sum(own.num_sequences for own in game.treeplexes) > MAX_SEQUENCES:
        return f"the game has over {MAX_SEQUENCES} sequences"
    try:
        if operation_count(traced_step(solver, game, state)) > MAX_OPERATIONS:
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
    """``take_steps`` for games in lanes, in one launch."""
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
        return mosaic_gpu.layout_cast(in_lanes(entry, LANES), layout)

    def kernel(count: Any, *refs: Any) -> None:
        own = pallas.ds(lax.axis_index("games") * LANES, LANES)
        loaded: list[list[Array]] = [[] for _ in inputs]
        for index, ref in zip(present, refs, strict=False):
            loaded[index] = [ref[row, own] for row in range(ref.shape[0])]

        def one_step(_: Any, carry: list[list[Array]]) -> list[list[Array]]:
            arguments = list(map(entries_of, [*loaded[:num_fixed], *carry], shapes))
            results = evaluate(step, arguments, LANES)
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
_steps = functools.partial(lax.platform_dependent, cuda=kernel_steps, default=take_steps)
BACKEND = Backend("on_chip", declines, functools.partial(run_lanes, steps=_steps), "gpu")


def _broadcast(x: Entries, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Entries:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(x: Entries, *, start_indices: Any, limit_indices: Any, strides: Any) -> Entries:
    ranges: Any = (*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)
    return x[ranges]


def _gather(x: Entries, index: Entries, **_: Any) -> Entries:
    if not all(isinstance(entry, np.generic) for entry in index.flat):
        raise NotImplementedError("a gather with computed indices")
    return x[index.astype(int)[..., 0], ...]


def _unstack(x: Entries, *, axis: int) -> list[Entries]:
    return [part.squeeze(axis) for part in np.split(x, x.shape[axis], axis)]


def _iota(*, dtype: Any, shape: Any, dimension: int, **_: Any) -> Entries:
    return entries_of(np.indices(shape)[dimension].astype(dtype))


MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "copy": lambda x: x,
    "gather": _gather,
    "iota": _iota,
    "optimization_barrier": lambda *xs: xs,
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(
        dimensions or range(x.ndim)
    ).reshape(new_sizes),
    "slice": _slice,
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "stop_gradient": lambda x: x,
    "transpose": lambda x, permutation: x.transpose(permutation),
    "unstack": _unstack,
}


def entries_of(values: Any, shape: tuple[int, ...] | None = None) -> Entries:
    """The entries of a constant array, or a flat list of entries in ``shape``."""
    if shape is None:
        values, shape = list(np.asarray(values).flat), np.shape(values)
    return np.fromiter(values, object, len(values)).reshape(shape)


def operation_count(function: ClosedJaxpr) -> int:
    """How many scalar operations the rewritten function has, or ``NotImplementedError``."""
    return sum(map(_operations, _equations(function.jaxpr)))


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for equation in jaxpr.eqns:
        if equation.primitive.name in CALLS:
            yield from _equations(equation.params[CALLS[equation.primitive.name]].jaxpr)
        else:
            yield equation


def _operations(equation: JaxprEqn) -> int:
    name = equation.primitive.name
    sizes = [variable.aval.size for variable in (*equation.invars, *equation.outvars)]  # type: ignore[attr-defined]
    if name in ELEMENTWISE or name in REDUCTIONS:
        return max(sizes)
    # Of gathers only ``vector[index]``, the form that the sweeps use.
    if name not in MOVES or equation.params.get("slice_sizes", (1,)) != (1,):
        raise NotImplementedError(name)
    return 0


def evaluate(function: ClosedJaxpr, arguments: Sequence[Entries], lanes: int) -> list[Entries]:
    """Applies a function entry by entry. Each entry is a constant, or an array ``[lanes]``."""
    jaxpr = function.jaxpr
    inputs = (*map(entries_of, function.consts), *arguments)
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), inputs, strict=True))

    def value_of(atom: Any) -> Entries:
        if isinstance(atom, Literal):
            return entries_of(np.asarray(atom.val, atom.aval.dtype))  # type: ignore[attr-defined]
        return known[atom]

    for equation in jaxpr.eqns:
        results = _apply(equation, [value_of(atom) for atom in equation.invars], lanes)
        results = results if equation.primitive.multiple_results else [results]
        known.update(zip(equation.outvars, results, strict=True))
    return [value_of(atom) for atom in jaxpr.outvars]


def in_lanes(entry: Any, lanes: int) -> Any:
    """An entry as an array ``[lanes]``, even if it is a constant."""
    return jnp.full(lanes, np.asarray(entry)) if isinstance(entry, np.generic) else entry


def _apply(equation: JaxprEqn, operands: list[Entries], lanes: int) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in CALLS:
        return evaluate(params[CALLS[name]], operands, lanes)
    if name in MOVES:
        return MOVES[name](*operands, **params)
    shape = equation.outvars[0].aval.shape  # type: ignore[attr-defined]
    if name in REDUCTIONS:
        terms = np.moveaxis(operands[0], params["axes"], range(-len(params["axes"]), 0))
        rows = ([in_lanes(x, lanes) for x in row] for row in terms.reshape(math.prod(shape), -1))
        return entries_of([functools.reduce(REDUCTIONS[name], row) for row in rows], shape)

    def on_entry(*entries: Any) -> Any:
        if isinstance(entries[0], np.generic):
            if name == "select_n":
                return entries[1 + int(entries[0])]
            if name == "convert_element_type":
                return entries[0].astype(params["new_dtype"])
        arrays = [in_lanes(entry, lanes) for entry in entries]
        return _power(*arrays) if name == "pow" else equation.primitive.bind(*arrays, **params)

    return entries_of(
        list(map(on_entry, *(np.broadcast_to(x, shape).flat for x in operands))), shape
    )


def _power(base: Any, exponent: Any) -> Any:
    """``base ** exponent``, which Pallas lacks."""
    whole, exponent = exponent.astype(jnp.int32), exponent.astype(base.dtype)
    size = jnp.exp(exponent * jnp.log(jnp.where(whole == exponent, abs(base), base)))
    return jnp.where(exponent == 0, 1, jnp.where((base < 0) & (whole & 1 == 1), -size, size))
