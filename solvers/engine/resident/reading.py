"""Reads a jaxpr into a graph."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Literal, Primitive
from jaxtyping import Bool, Int

from solvers.engine.resident.graph import (
    CODE,
    CONSTANT,
    FEW,
    ON_CONSTANTS,
    REDUCTIONS,
    Declined,
    Entries,
    Graph,
    checked_type,
    code_of,
    fetched,
    identity_of,
    kind,
    spread,
)

# ``RECORD.bind(row, iterations, nash_conv)`` writes a row of the trace, straight to the result.
RECORD = Primitive("record")
RECORD.multiple_results = True
RECORD.def_abstract_eval(lambda *_: [])

CALLS = {
    **dict.fromkeys(("jit", "checkpoint", "remat2"), "jaxpr"),
    **dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"),
}


def read(function: Any, zeros: Sequence[Bool[np.ndarray, "..."]]) -> tuple[Graph, list[Entries]]:
    """The graph of a closed jaxpr, and its outputs. ``zeros`` are those of its first inputs."""
    graph = Graph()
    given = zip(function.in_avals, itertools.chain(zeros, itertools.repeat(False)), strict=False)
    inputs = [graph.input(aval.shape, aval.dtype, is_zero) for aval, is_zero in given]
    pairs = zip(_call(graph, function, inputs), function.out_avals, strict=True)
    return graph, [graph.output(entries, aval.dtype) for entries, aval in pairs]


def padding_of(function: Any) -> list[Bool[np.ndarray, "..."]]:
    """For each output of a closed jaxpr, the entries that are a constant zero, merely moved."""
    graph = Graph()
    unknown = graph.input((1,), np.dtype(bool))[0]

    def moves_only(graph: Graph, equation: Any, operands: list[Entries]) -> Any:
        name = equation.primitive.name
        with contextlib.suppress(Declined):
            if name in CALLS:
                return _call(graph, equation.params[CALLS[name]], operands, moves_only)
            if name in MOVES or name in INDEXED_MOVES:
                return _equation(graph, equation, operands)
        results = [np.full(own.aval.shape, unknown) for own in equation.outvars]
        return results if equation.primitive.multiple_results else results[0]

    found = []
    with contextlib.suppress(Declined):
        inputs = [np.full(aval.shape, unknown) for aval in function.in_avals]
        for entries in _call(graph, function, inputs, moves_only):
            found.append(is_zero := np.array(kind(entries) == CONSTANT))
            is_zero[is_zero.copy()] = graph.given(entries[is_zero]) == 0
    return found


def _call(
    graph: Graph, function: Any, arguments: Sequence[Entries], reader: Any = None
) -> list[Entries]:
    jaxpr, consts = getattr(function, "jaxpr", function), getattr(function, "consts", ())
    if any(isinstance(const, jax.core.Tracer) for const in consts):
        raise Declined("the solver closes over a traced array")

    def constant(value: Any, atom: Any) -> Entries:
        return graph.constant(np.asarray(value, checked_type(atom.aval.dtype)))

    def entries_of(atom: Any) -> Entries:
        return constant(atom.val, atom) if isinstance(atom, Literal) else known[atom]

    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known.update(zip(jaxpr.constvars, map(constant, consts, jaxpr.constvars), strict=True))
    for equation in jaxpr.eqns:
        results = (reader or _equation)(graph, equation, list(map(entries_of, equation.invars)))
        results = results if equation.primitive.multiple_results else [results]
        known.update(zip(equation.outvars, map(np.asarray, results), strict=True))
    return list(map(entries_of, jaxpr.outvars))


def _equation(graph: Graph, equation: Any, operands: list[Entries]) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in CALLS:
        return _call(graph, params[CALLS[name]], operands)
    if name in MOVES:
        return MOVES[name](*operands, **params)
    if name in INDEXED_MOVES:
        return INDEXED_MOVES[name](graph, *operands, **params)
    if name in CONTROL:
        return CONTROL[name](graph, equation, operands)
    if equation.primitive.multiple_results:
        raise Declined(f"the loop uses the primitive {name}")
    dtype = checked_type(equation.outvars[0].aval.dtype)
    if name in REDUCTIONS:
        return _reduce(graph, REDUCTIONS[name], dtype, operands[0], params["axes"])
    if name == "dot_general":
        return _dot(graph, dtype, *operands, numbers=params["dimension_numbers"])
    return _elementwise(graph, name, dtype, operands, params)


def _elementwise(
    graph: Graph, name: str, dtype: np.dtype, operands: Sequence[Entries], params: Any = None
) -> Entries:
    if name in ON_CONSTANTS and all(x.size and (kind(x) == CONSTANT).all() for x in operands):
        with np.errstate(all="ignore"):
            values = ON_CONSTANTS[name](*map(graph.given, operands))
            return graph.constant(np.asarray(values).astype(dtype))
    return graph.apply(code_of(name, len(operands), params), dtype, *operands)


def _reduce(graph: Graph, name: str, dtype: np.dtype, x: Entries, axes: Sequence[int]) -> Entries:
    x = np.moveaxis(x, axes, range(len(axes)))
    terms = x.reshape(math.prod(x.shape[: len(axes)]), *x.shape[len(axes) :])
    return graph.reduce(CODE[name], identity_of(name, dtype), terms)


def _dot(graph: Graph, dtype: np.dtype, *sides: Entries, numbers: Any) -> Entries:
    summed, batch = numbers
    shared = len(summed[0]) + len(batch[0])
    left, right = (
        np.moveaxis(side, (*own, *kept), range(shared))
        for side, own, kept in zip(sides, summed, batch, strict=True)
    )
    left, right = (
        left.reshape(left.shape + (1,) * (right.ndim - shared)),
        np.expand_dims(right, tuple(range(shared, left.ndim))),
    )
    if math.prod(left.shape[: len(summed[0])]) > FEW:
        left, right = fetched(left), fetched(right)
    products = graph.apply(CODE["mul"], dtype, left, right)
    return _reduce(graph, "add", dtype, products, range(len(summed[0])))


def _while(graph: Graph, equation: Any, operands: list[Entries]) -> list[Entries]:
    params = equation.params
    middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    return graph.loop(
        lambda carry: _call(graph, params["cond_jaxpr"], operands[:middle] + carry)[0],
        lambda carry: _call(graph, params["body_jaxpr"], operands[middle:end] + carry),
        operands[end:],
    )


def _scan(graph: Graph, equation: Any, operands: list[Entries]) -> list[Entries]:
    """A scan over arrays is unrolled, so that it may index by them. Any other is a loop."""
    jaxpr, length, reverse = map(equation.params.get, ("jaxpr", "length", "reverse"))
    # What is scanned has one more axis outside than inside. The parameters differ by version.
    fixed = sum(x.ndim == aval.ndim for x, aval in zip(operands, jaxpr.in_avals, strict=True))
    results = zip(equation.outvars, jaxpr.out_avals, strict=True)
    carried = sum(outside.aval.ndim == inside.ndim for outside, inside in results)
    consts, carry = operands[: fixed - carried], operands[fixed - carried : fixed]
    if fixed == len(operands) and carried == len(jaxpr.out_avals):
        one, turns = graph.constant(np.int32(1)), graph.constant(np.int32(length))
        return graph.loop(
            lambda old: graph.apply("{0} > 0", np.dtype(bool), old[0]),
            lambda old: [
                graph.apply(CODE["sub"], np.dtype(np.int32), old[0], one),
                *_call(graph, jaxpr, consts + old[1:]),
            ],
            [turns, *carry],
        )[1:]
    stacks = [np.zeros((length, *aval.shape), np.int32) for aval in jaxpr.out_avals[carried:]]
    for turn in range(length)[:: -1 if reverse else 1]:
        found = _call(graph, jaxpr, [*consts, *carry, *(x[turn, ...] for x in operands[fixed:])])
        carry = found[:carried]
        for stack, row in zip(stacks, found[carried:], strict=True):
            stack[turn] = row
    return carry + stacks


def _cond(graph: Graph, equation: Any, operands: list[Entries]) -> list[Entries]:
    """As under ``vmap``, every branch runs."""
    branches = equation.params["branches"]
    results = zip(*(_call(graph, branch, operands[1:]) for branch in branches), strict=True)
    return [
        _elementwise(graph, "select_n", aval.dtype, [operands[0], *cases])
        for cases, aval in zip(results, branches[0].out_avals, strict=True)
    ]


def _record(graph: Graph, _: Any, operands: list[Entries]) -> list[Entries]:
    graph.effect("RECORD({0}, {1}, {2})", *operands)
    return []


CONTROL: dict[str, Any] = {"while": _while, "scan": _scan, "cond": _cond, "record": _record}


def _broadcast(x: Entries, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Entries:
    new_axes = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    return spread(np.expand_dims(x, new_axes), shape)


def _reshape(x: Entries, *, new_sizes: Any, dimensions: Any, **_: Any) -> Entries:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(x: Entries, *, start_indices: Any, limit_indices: Any, strides: Any) -> Entries:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(x: Entries, fill: Entries, *, padding_config: Any) -> Entries:
    for axis, (low, high, inner) in enumerate(padding_config):
        size = x.shape[axis]
        place = np.arange(low + high + size + inner * max(size - 1, 0)) - low
        kept = (place >= 0) & (place % (inner + 1) == 0) & (place // (inner + 1) < size)
        x = np.insert(x, size, fill, axis).take(np.where(kept, place // (inner + 1), size), axis)
    return x


# The primitives that only rearrange entries.
MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "copy": lambda x: x,
    "optimization_barrier": lambda *xs: xs,
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "slice": _slice,
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda x, dimensions: np.squeeze(x, dimensions),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "stop_gradient": lambda x: x,
    "tile": lambda x, reps: np.tile(x, reps),
    "transpose": lambda x, permutation: np.transpose(x, permutation),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
}


def _known(graph: Graph, index: Entries) -> Int[np.ndarray, "..."]:
    if (kind(index) != CONSTANT).any():
        raise Declined("the loop indexes an array by a number that it computes")
    return graph.given(index).astype(np.int64)


def _window(graph: Graph, shape: Any, starts: Any, sizes: Any) -> tuple[slice, ...]:
    """As in XLA, a window is moved back inside the array, so a full one needs no index."""
    firsts = (
        int(np.clip(_known(graph, start), 0, whole - size)) if size < whole else 0
        for whole, start, size in zip(shape, starts, sizes, strict=True)
    )
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


def _dynamic_slice(graph: Graph, x: Entries, *starts: Entries, slice_sizes: Any) -> Entries:
    return x[_window(graph, x.shape, starts, slice_sizes)]


def _dynamic_update_slice(graph: Graph, x: Entries, new: Entries, *starts: Entries) -> Entries:
    x = x.copy()
    x[_window(graph, x.shape, starts, new.shape)] = new
    return x


def _gather(
    graph: Graph,
    x: Entries,
    index: Entries,
    *,
    dimension_numbers: Any,
    slice_sizes: Any,
    **params: Any,
) -> Entries:
    """A gather is where threads exchange numbers: the sweeps use one to leave an infoset."""
    numbers, starts = dimension_numbers, _known(graph, index)
    if numbers.operand_batching_dims:
        raise Declined("the loop uses a batched gather")
    windows = np.lib.stride_tricks.sliding_window_view(x, slice_sizes)
    corner = np.zeros((x.ndim, *starts.shape[:-1]), np.int64)
    corner[list(numbers.start_index_map)] = np.moveaxis(starts, -1, 0)
    inside = np.stack([np.clip(corner[k], 0, windows.shape[k] - 1) for k in range(x.ndim)])
    if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP and (inside != corner).any():
        raise Declined("the loop gathers outside an array")
    batch = starts.ndim - 1
    found = np.squeeze(
        windows[tuple(inside)], tuple(batch + k for k in numbers.collapsed_slice_dims)
    )
    return graph.gathered(np.moveaxis(found, range(batch, found.ndim), numbers.offset_dims))


def _iota(graph: Graph, *, dtype: Any, shape: Any, dimension: int, **_: Any) -> Entries:
    return graph.constant(np.indices(shape, dtype)[dimension])


# Those that do so by indices, which must be constants.
INDEXED_MOVES: dict[str, Callable[..., Entries]] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "iota": _iota,
}
