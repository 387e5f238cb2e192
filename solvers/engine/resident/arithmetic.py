"""JAX's types and elementwise primitives in C. ``kernel.cu`` defines what C lacks."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

# The kernel knows them by these names too.
TYPES = ("bool", "int32", "int64", "uint32", "float32", "float64")


class Declined(Exception):
    """Says why a loop cannot become a kernel."""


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
