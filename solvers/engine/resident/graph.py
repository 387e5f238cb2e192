"""A traced function as operations on single numbers, the nodes, each with its code in C.

An array is a NumPy array of entries, each of which names a node. Slices, gathers and concatenations
then only rearrange entries, so their index maps compose here and cost the kernel nothing.
"""

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

# The kernel knows them by these names too.
TYPES = ("bool", "int32", "int64", "uint32", "float32", "float64")

_OPERATORS = {
    **{"add": "+", "add_any": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_IN_C = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh", "erf"),
    *("erfc", "exp", "exp2", "expm1", "floor", "lgamma", "log", "log1p", "log2", "sin", "sinh"),
    *("sqrt", "tan", "tanh"),
)
CODE = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _OPERATORS.items()},
    **{name: f"{name}({{0}})" for name in _IN_C},
    "abs": "magnitude({0})",
    "atan2": "atan2({0}, {1})",
    "clamp": "smaller(larger({1}, {0}), {2})",
    "convert_element_type": "{0}",
    "div": "quotient({0}, {1})",
    "is_finite": "magnitude({0}) < INFINITE",
    "logistic": "1 / (1 + exp(-{0}))",
    "max": "larger({0}, {1})",
    "min": "smaller({0}, {1})",
    "neg": "-{0}",
    "nextafter": "nextafter({0}, {1})",
    "not": "inverse({0})",
    "pow": "power({0}, {1})",
    "rem": "left_over({0}, {1})",
    "rsqrt": "1 / sqrt({0})",
    "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "square": "{0} * {0}",
}

# Enough to work out indices while generating.
ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "and": np.bitwise_and, "or": np.bitwise_or},
    "convert_element_type": lambda x: x,
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases),
}

REDUCTIONS = {
    **{"reduce_sum": "add", "reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"},
    **{"reduce_and": "and", "reduce_or": "or"},
}

Entries = Int[np.ndarray, "..."]

# An entry is eight times a node, plus one of these kinds.
CONSTANT = 0
INPUT = 1
UNIFORM = 2  # Every thread of the game computes it.
FETCHED = 3  # It may lie in another thread than the one that uses it.
LOOSE = 4  # It lies in the thread that uses it.
HELD = 5  # As LOOSE, and that thread also holds a part of the state.

# One thread combines at most this many terms, and uses one number at most this often.
FEW = 16
# A longer chain of operations is computed once, and then passed on.
MAX_REPEATED = 5
MAX_NODES = 2**25
# The loop over steps lies within that over blocks of steps.
HOT_DEPTH = 2


class Declined(Exception):
    """Says why a loop cannot become a kernel."""


@functools.cache
def type_name(dtype: Any) -> str:
    """NumPy is slow to spell it."""
    return str(dtype)


def checked_type(dtype: Any) -> np.dtype:
    if type_name(dtype) not in TYPES:
        what = "random keys" if str(dtype).startswith("key") else f"numbers of type {dtype}"
        raise Declined(f"the loop uses {what}")
    return np.dtype(dtype)


def code_of(name: str, arity: int, params: Any) -> str:
    """A C expression with a field for each operand. The variable that takes it converts it."""
    if name == "select_n":
        if arity == 3:
            return "{0} ? {2} : {1}"
        return "".join(f"{{0}} == {k} ? {{{k + 1}}} : " for k in range(1, arity - 1)) + "{1}"
    if name == "integer_pow":
        product = " * ".join(["{0}"] * abs(params["y"])) or "1"
        return product if params["y"] >= 0 else f"1 / ({product})"
    if name == "round":
        return "rint({0})" if params["rounding_method"].name == "TO_NEAREST_EVEN" else "round({0})"
    if name not in CODE:
        raise Declined(f"the loop uses the primitive {name}")
    return CODE[name]


def identity_of(name: str, dtype: np.dtype) -> np.generic:
    """The number that changes nothing in a reduction by ``name``."""
    if name not in ("max", "min"):
        return np.int8({"add": 0, "or": 0, "mul": 1, "and": -1}[name]).astype(dtype)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max)
    lowest = 0 if dtype.kind == "b" else -np.inf
    return dtype.type(lowest if name == "max" else np.inf)


def literal(value: np.generic) -> str:
    number = value.item()
    if isinstance(number, int):
        # The least integer has no literal in C, so negative ones go by way of their bits.
        return f"{type_name(value.dtype)}({number % 2**64}{'ull' if number < 0 else ''})"
    names = {"nan": "NOT_A_NUMBER", "inf": "INFINITE", "-inf": "-INFINITE"}
    return f"{type_name(value.dtype)}({names.get(repr(number), repr(number))})"


class Role(enum.Enum):
    GIVEN = enum.auto()
    VALUE = enum.auto()
    EFFECT = enum.auto()
    ASSIGNMENT = enum.auto()
    OUTPUT = enum.auto()


class Operation(NamedTuple):
    """The same C code for several nodes, each with its own operands.

    Attributes:
        section: The number of times that a loop has begun or ended before it.
        given: The values of constants, or the places of inputs among all those of their type.
            The place of an input that is known to be zero has its bits inverted.
    """

    role: Role
    code: str
    dtype: np.dtype
    operands: Int[np.ndarray, "arity nodes"]
    kind: int
    first: int
    section: int
    given: Any

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + self.operands.shape[1])


def node(entries: Entries | np.integer) -> Entries:
    return np.asarray(entries >> 3)


def kind(entries: Entries | np.integer) -> Entries:
    return np.asarray(entries & 7)


def fetched(entries: Entries, kinds_from: int = LOOSE) -> Entries:
    """The same numbers, which whatever uses them need not share a thread with."""
    return np.where(kind(entries) >= kinds_from, entries - kind(entries) + FETCHED, entries)


def spread(entries: Entries, shape: tuple[int, ...]) -> Entries:
    """Broadcasts to ``shape``."""
    widely = math.prod(shape) > FEW * entries.size
    return np.broadcast_to(fetched(entries) if widely else entries, shape)


class Graph:
    """Operations in an order in which they can run. ``depths`` counts each section's loops."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.depths, self.size = [0], 0
        self._firsts = np.zeros(0, np.int32)
        self._inputs: dict[np.dtype, int] = {}
        self._stop = self.constant(np.False_)

    def constant(self, values: Any) -> Entries:
        values = np.asarray(values)
        bits = values.ravel().view(f"u{checked_type(values.dtype).itemsize}")
        distinct, which = np.unique(bits, return_inverse=True)
        nodes = self._given(CONSTANT, values.dtype, distinct.view(values.dtype))
        return nodes[which].reshape(values.shape)

    def input(self, shape: tuple[int, ...], dtype: Any, is_zero: Any = False) -> Entries:
        start = self._inputs.get(checked_type(dtype), 0)
        self._inputs[dtype] = end = start + math.prod(shape)
        places = np.arange(start, end, dtype=np.int32)
        places = np.where(np.ravel(is_zero), ~places, places)
        entries = self._given(INPUT, dtype, places).reshape(shape)
        return entries if shape else self.apply("{0}", dtype, entries)

    def apply(self, code: str, dtype: Any, *arrays: Entries, role: Role = Role.VALUE) -> Entries:
        """An elementwise operation. Scalars, and what follows from them alone, are uniform."""
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        operands = np.stack([spread(x, shape).ravel() for x in arrays])
        if not shape:
            return self._add(role, code, dtype, operands, UNIFORM).reshape(shape)
        kinds = kind(operands)
        if kinds.max(initial=0) <= UNIFORM and not (kinds == INPUT).any():
            distinct, which = np.unique(operands, axis=1, return_inverse=True)
            if distinct.shape[1] <= FEW:
                return self._add(role, code, dtype, distinct, UNIFORM)[which].reshape(shape)
        held = (kinds == HELD).any(0)
        entries = self._add(role, code, dtype, operands, LOOSE)
        return (entries + held * np.int32(HELD - LOOSE)).reshape(shape)

    def effect(self, code: str, *arrays: Entries) -> Entries:
        """A statement, which runs only in those turns of its loop that are not broken off."""
        return self.apply(code, np.dtype(bool), *arrays, self._stop, role=Role.EFFECT)

    def output(self, entries: Entries, dtype: Any) -> Entries:
        operands = entries.reshape(1, -1)
        return self._add(Role.OUTPUT, "{0}", dtype, operands, LOOSE).reshape(entries.shape)

    def reduce(self, code: str, identity: np.generic, terms: Entries) -> Entries:
        """Combines the first axis in a fixed order: a long one in stages, by many threads."""
        shape = terms.shape[1:]
        if len(terms) <= FEW:
            result = terms[0, ...] if len(terms) else spread(self.constant(identity), shape)
            for term in range(1, len(terms)):
                result = self.apply(code, identity.dtype, result, terms[term, ...])
            return result
        parts = math.ceil(len(terms) / FEW)
        padding = spread(self.constant(identity), (-len(terms) % parts, *shape))
        # Products are made where they are added. Any other terms would tie their tasks into one.
        are_products = terms.size and self.operation_of(terms.max()).code == CODE["mul"]
        terms = fetched(terms, HELD if are_products else LOOSE)
        padded = np.concatenate([terms, padding]).reshape(-1, parts, *shape)
        sums = fetched(self.reduce(code, identity, padded))
        # A single result is made a scalar, which all threads then have without a further barrier.
        sums = sums.ravel() if sums.size == parts else sums
        return self.reduce(code, identity, sums).reshape(shape)

    def loop(
        self,
        goes_on: Callable[[list[Entries]], Entries],
        body: Callable[[list[Entries]], Sequence[Entries]],
        start: Sequence[Entries],
    ) -> list[Entries]:
        """As ``lax.while_loop``, on a list of arrays."""
        variables, outer_stop = list(map(self._copy, start)), self._stop
        self.depths.append(self.depths[-1] + 1)
        current = list(map(self._copy, variables))
        self._stop = self.effect("if (!UNANIMOUS({0})) break", goes_on(current))
        for variable, new, old in zip(variables, body(current), current, strict=True):
            # Naming the old value makes sure that it is copied before it is overwritten.
            if variable.size:
                dtype = self.operation_of(variable.flat[0]).dtype
                self.apply("{1}", dtype, variable, new, old, self._stop, role=Role.ASSIGNMENT)
        self.depths.append(self.depths[-1] - 1)
        self._stop = outer_stop
        return list(map(self._copy, variables))

    def gathered(self, entries: Entries) -> Entries:
        """Entries for other threads to use. They repeat cheap work if that saves a barrier."""
        if self._is_cheap(entries, MAX_REPEATED):
            return self._repeated(entries)
        if not (terms := self._terms(entries)):
            return fetched(entries)
        dtype = self.operation_of(entries.max()).dtype
        return functools.reduce(functools.partial(self.apply, CODE["add"], dtype), terms)

    def operation_of(self, entry: np.integer) -> Operation:
        return self.operations[int(self._firsts.searchsorted(node(entry), "right")) - 1]

    def given(self, entries: Entries) -> Shaped[np.ndarray, "..."]:
        """The values of constants, or the places of inputs."""
        nodes = np.ravel(node(entries))
        if not nodes.size:
            return np.zeros(entries.shape, np.int32)
        if (operation := self.operation_of(entries.min())) is self.operation_of(entries.max()):
            return operation.given[nodes - operation.first].reshape(entries.shape)
        owners = np.searchsorted(self._firsts, nodes, "right") - 1
        found = np.empty(len(nodes), self.operations[owners[0]].given.dtype)
        for owner in np.unique(owners):
            operation, own = self.operations[owner], owners == owner
            found[own] = operation.given[nodes[own] - operation.first]
        return found.reshape(entries.shape)

    def _is_cheap(self, entries: Entries, depth: int) -> bool:
        """Whether they come from one short chain of operations on what was itself gathered."""
        if not (depth and entries.size and (kind(entries) == LOOSE).all()):
            return False
        operation = self.operation_of(entries.min())
        if operation is not self.operation_of(entries.max()):
            return False
        return operation.section == len(self.depths) - 1 and all(
            np.isin(kind(own), (CONSTANT, FETCHED)).all() or self._is_cheap(own, depth - 1)
            for own in operation.operands[:, node(entries) - operation.first]
        )

    def _repeated(self, entries: Entries) -> Entries:
        if kind(entries.flat[0]) != LOOSE:
            return entries
        operation = self.operation_of(entries.flat[0])
        operands = operation.operands[:, node(entries) - operation.first]
        return self.apply(operation.code, operation.dtype, *map(self._repeated, operands))

    def _terms(self, entries: Entries) -> list[Entries]:
        """If all are short sums of what was itself gathered: their terms, padded with zeros."""
        firsts = np.array(entries)
        terms: list[Entries] = []
        while (sums := kind(firsts) >= LOOSE).any():
            nodes = node(firsts[sums])
            owners = np.searchsorted(self._firsts, nodes, "right") - 1
            pairs = np.empty((2, len(nodes)), np.int32)
            for owner in np.unique(owners):
                operation, own = self.operations[owner], owners == owner
                if (operation.code, operation.section) != (CODE["add"], len(self.depths) - 1):
                    return []
                pairs[:, own] = operation.operands[:, nodes[own] - operation.first]
            if len(terms) == FEW or (kind(pairs[1]) >= LOOSE).any():
                return []
            terms.append(np.full_like(firsts, self.constant(operation.dtype.type(0))))
            firsts[sums], terms[-1][sums] = pairs
        return [firsts, *reversed(terms)] if terms else []

    def _copy(self, entries: Entries) -> Entries:
        if not entries.size:
            return entries
        dtype, own = self.operation_of(entries.flat[0]).dtype, HELD if entries.ndim else UNIFORM
        copies = self._add(Role.VALUE, "{0}", dtype, entries.reshape(1, -1), own)
        return copies.reshape(entries.shape)

    def _given(self, own: int, dtype: Any, given: Shaped[np.ndarray, " nodes"]) -> Entries:
        return self._add(Role.GIVEN, "", dtype, np.zeros((0, len(given)), np.int32), own, given)

    def _add(
        self, role: Role, code: str, dtype: Any, operands: Entries, own: int, given: Any = None
    ) -> Entries:
        first, section = self.size, len(self.depths) - 1
        self.size += operands.shape[1]
        if self.size > MAX_NODES:
            raise Declined(f"the loop computes more than {MAX_NODES:,} numbers")
        if self.size > first:
            dtype = checked_type(dtype)
            self.operations.append(
                Operation(role, code, dtype, operands, own, first, section, given)
            )
            self._firsts = np.append(self._firsts, np.int32(first))
        return np.arange(8 * first + own, 8 * self.size, 8, dtype=np.int32)
