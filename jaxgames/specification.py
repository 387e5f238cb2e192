"""Reads specifications such as ``kuhn_poker(players=3)``. Nothing in them is ever evaluated."""

import ast
import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxgames.errors import GameError, unknown_name

Factories = Mapping[str, Callable[..., Any]]

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf}
# Two ranges that list every hand with its weight take about a third of this.
_MAX_LENGTH = 100_000


class Call(NamedTuple):
    """A parsed specification. An argument is a literal, a tuple of them, or another ``Call``."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def parse(spec: str) -> Call:
    """Parses ``name`` or ``name(value, argument=value)``.

    A value is a number, a string, ``true``, ``false`` or ``none`` (capitalised or not), a list
    (which becomes a tuple), a dict, or a nested call. Any other bare word is a string.
    """
    if len(spec) > _MAX_LENGTH:
        raise GameError(f"the specification {spec[:40]!r}... is over {_MAX_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(spec.strip(), mode="eval").body
        return Call(node.id, (), {}) if isinstance(node, ast.Name) else _call(node)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error) or "nested too deeply"
        raise GameError(f"cannot read {spec!r} as name(argument=value, ...): {cause}") from None


def build(
    spec: str | Call,
    factories: Factories,
    *,
    kind: str,
    nested: Factories | None = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Calls the factory that ``spec`` names, with the arguments that it gives.

    Args:
        spec: For example ``"mmd(alpha=0.1)"``.
        factories: The function or class behind each name.
        kind: What the factories make, for messages: "game", "solver".
        nested: The factories that arguments may call, such as schedules.
        context: Keyword arguments for the factories that accept them. ``spec`` cannot set these.

    Raises:
        GameError: ``spec`` is malformed, or has an unknown name or argument.
    """
    call = parse(spec) if isinstance(spec, str) else spec
    if call.name not in factories:
        raise unknown_name(kind, call.name, factories)
    factory, context = factories[call.name], context or {}
    signature = inspect.signature(factory)
    if all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
        known = [name for name in signature.parameters if name not in context]
        for name in call.kwargs:
            if name not in known:
                raise unknown_name(f"{call.name} argument", name, known)

    def resolve(value: Any) -> Any:
        if isinstance(value, Call):
            return build(value, nested or {}, kind="function", nested=nested)
        return tuple(map(resolve, value)) if isinstance(value, tuple) else value

    args = resolve(call.args)
    kwargs = {name: resolve(value) for name, value in call.kwargs.items()}
    kwargs |= {name: value for name, value in context.items() if name in signature.parameters}
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise GameError(f"{kind} {call.name}: {error}") from None
    return factory(*args, **kwargs)


def canonical(name: str, **arguments: tuple[Any, Any]) -> str:
    """The shortest specification of a call. Each argument is given as (value, default)."""
    changed = [f"{key}={value!r}" for key, (value, usual) in arguments.items() if value != usual]
    return f"{name}({', '.join(changed)})" if changed else name


def _call(node: ast.expr) -> Call:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise ValueError(f"{ast.unparse(node)} is not a name or a call of one")
    kwargs = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise ValueError("** is not allowed")
        if keyword.arg in kwargs:
            raise ValueError(f"{keyword.arg} is given twice")
        kwargs[keyword.arg] = _value(keyword.value)
    return Call(node.func.id, tuple(map(_value, node.args)), kwargs)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.Name(id=word):
            return _WORDS.get(word.lower(), word)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return tuple(map(_value, items))
        case ast.Dict(keys=keys, values=values) if all(keys):
            found = {_key(key): _value(value) for key, value in zip(keys, values, strict=True)}
            if len(found) < len(keys):
                raise ValueError(f"{ast.unparse(node)} has a key twice")
            return found
        case ast.Call():
            return _call(node)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            if type(number := _value(operand)) in (int, float):
                return -number if isinstance(sign, ast.USub) else number
    raise ValueError(f"{ast.unparse(node)} is not a number, a string, a list, a dict or a call")


def _key(node: Any) -> str | int:
    if not isinstance(key := _value(node), str | int):
        raise ValueError(f"the key {ast.unparse(node)} is neither a word nor an integer")
    return key
