"""Reads a jaxpr into a graph."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal, Primitive
from jaxtyping import Bool

from solvers.engine.resident import arithmetic
from solvers.engine.resident.arithmetic import CODE, ON_CONSTANTS, REDUCTIONS, identity_of
from solvers.engine.resident.graph import CONSTANT, FEW, Entries, Graph, fetched, kind
from solvers.engine.resident.moves import INDEXED_MOVES, MOVES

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
        with contextlib.suppress(arithmetic.Declined):
            if name in CALLS:
                return _call(graph, equation.params[CALLS[name]], operands, moves_only)
            if name in MOVES or name in INDEXED_MOVES:
                return _equation(graph, equation, operands)
        results = [np.full(own.aval.shape, unknown) for own in equation.outvars]
        return results if equation.primitive.multiple_results else results[0]

    found = []
    with contextlib.suppress(arithmetic.Declined):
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
        raise arithmetic.Declined("the solver closes over a traced array")

    def constant(value: Any, atom: Any) -> Entries:
        return graph.constant(np.asarray(value, arithmetic.checked_type(atom.aval.dtype)))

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
        raise arithmetic.Declined(f"the loop uses the primitive {name}")
    dtype = arithmetic.checked_type(equation.outvars[0].aval.dtype)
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
    return graph.apply(arithmetic.code_of(name, len(operands), params), dtype, *operands)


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
