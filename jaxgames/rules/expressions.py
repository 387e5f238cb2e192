"""Named numbers in a game's rules, and the arithmetic on them, which is kept as a formula."""

import contextlib
import math
import numbers
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from jaxgames.errors import GameError

# The functions that NumPy and JAX both know by these names. Stored games hold their positions.
BINARY = ("add", "subtract", "multiply", "divide", "power", "minimum", "maximum")
UNARY = ("negative", "absolute", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos")
OPERATIONS = BINARY + UNARY
# The text of every expression starts so, which gives away a name that was made from one.
MARK = "<expression of the parameter "


class ParameterError(GameError):
    """The rules use a parameter in a way that a formula cannot follow."""


def parameter(name: str, value: float) -> Any:
    """A named number for the payoffs and chance probabilities of rules.

    The compiled game keeps the arithmetic, and ``game.with_parameters`` does it again for another
    value. That may use ``+ - * / **``, ``abs``, and NumPy's ``minimum``, ``maximum``, ``sqrt``,
    ``exp``, ``expm1``, ``log``, ``log1p``, ``tanh``, ``sin`` and ``cos``. Whatever would make the
    tree depend on the value, such as a comparison, raises a ``GameError``.

    Args:
        name: A Python identifier. Parameters with one name are one parameter.
        value: Its value in the game that ``compile_game`` returns.
    """
    if not (isinstance(name, str) and name.isidentifier()):
        raise GameError(f"the name of a parameter must be an identifier, not {name!r}")
    with contextlib.suppress(TypeError, OverflowError):
        if np.isrealobj(value) and not np.ndim(value) and math.isfinite(value):
            return Expression("", (float(value),), name)
    raise GameError(
        f"the parameter {name!r} must start as one finite number, not {value!r}; "
        "give arrays and traced values to game.with_parameters"
    )


def _operator(operation: str, reflected: bool = False) -> Callable[["Expression", Any], Any]:
    def method(self: "Expression", other: Any) -> Any:
        if (operand := _operand(other)) is None:
            return NotImplemented
        return _apply(operation, operand, self) if reflected else _apply(operation, self, operand)

    return method


def _refusal(use: str, advice: str) -> Callable[..., NoReturn]:
    def method(self: "Expression", *_: Any, **__: Any) -> NoReturn:
        raise ParameterError(f"the parameter {self.name!r} cannot be {use}: {advice}")

    return method


_FUNCTIONS = "use + - * / **, abs, or NumPy's " + ", ".join(BINARY[5:] + UNARY[2:])
_branch = _refusal(
    "compared or branched on",
    "one tree must serve all its values. For the smaller or larger of two numbers use "
    "numpy.minimum or numpy.maximum, and for another tree an ordinary argument of the rules",
)
_freeze = _refusal(
    "turned into a plain number, which would fix its value",
    f"it is for the payoffs and probabilities of compile_game's rules, where you may {_FUNCTIONS}",
)


class Expression:
    """A number that depends on parameters. It hides its value, so nothing else comes to.

    Attributes:
        operation: One of ``OPERATIONS``, or "" for a parameter itself.
        operands: Those of the operation, or the parameter's value.
        name: The parameter, or the first that enters the expression.
        recorded: The latest recorder that has seen it, and the slot that it got there.
    """

    __slots__ = ("name", "operands", "operation", "recorded")

    def __init__(self, operation: str, operands: tuple[Any, ...], name: str) -> None:
        self.operation, self.operands, self.name = operation, operands, name
        self.recorded: tuple[object, int] = None, 0

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)

    def __neg__(self) -> "Expression":
        return Expression("negative", (self,), self.name)

    def __abs__(self) -> "Expression":
        return Expression("absolute", (self,), self.name)

    def __pos__(self) -> Self:
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if name.removesuffix("_equal") in ("less", "greater", "equal", "not"):
            _branch(self)
        if name not in OPERATIONS or method != "__call__" or options:
            raise ParameterError(
                f"the parameter {self.name!r} cannot go through numpy.{name}"
                f"{' in place or with options' if name in OPERATIONS else ''}: {_FUNCTIONS}"
            )
        operands = [_operand(value) for value in inputs]
        if not any(operand is None for operand in operands):
            return _apply(name, *operands)
        if not any(isinstance(value, np.ndarray | list | tuple) for value in inputs):
            return NotImplemented
        each = np.frompyfunc(lambda *entries: ufunc(*entries), len(inputs), 1)
        return each(*(np.array(value, object) for value in inputs))

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _branch
    __float__ = __int__ = __index__ = __complex__ = _freeze
    __round__ = __trunc__ = __floor__ = __ceil__ = __floordiv__ = __rfloordiv__ = __mod__ = (
        __rmod__
    ) = __divmod__ = __rdivmod__ = _refusal("rounded", _FUNCTIONS)
    __hash__ = _refusal(
        "part of an information set, a label or another key", "name the move, and not its amount"
    )

    def __eq__(self, other: object) -> bool:
        # Looking for a word in a state that also holds an amount is no branch on the amount.
        return NotImplemented if _operand(other) is None else _branch(self)

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def __format__(self, _: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"{MARK}{self.name!r}>"


Number = Expression | float


def _operand(value: Any) -> Number | None:
    if type(value) is Expression:
        return value
    return float(value) if isinstance(value, int | float | np.bool_ | numbers.Real) else None


def _apply(operation: str, *operands: Any) -> Number:
    if operation == "power" and type(operands[1]) is float and operands[1] == 0:
        return 1.0  # JAX would find no slope for this at zero.
    first = operands[0] if type(operands[0]) is Expression else operands[1]
    return Expression(operation, operands, first.name)
