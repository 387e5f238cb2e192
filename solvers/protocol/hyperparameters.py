"""Frozen dataclasses whose numbers are leaves, and whose other fields are static."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Self, TypeVar, Union, dataclass_transform, get_args, get_origin

import jax
import jax.numpy as jnp
import numpy as np

from jaxgames.tracing import is_traced

STATIC = "_static_fields"


def static(default: Any = dataclasses.MISSING) -> Any:
    """Declares a field that is a number but fixes a shape or a branch, so cannot be traced."""
    return dataclasses.field(default=default, metadata={"static": True})


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, Hyperparameters):
        return True  # Even with no leaves: as static data it would compare by identity.
    numeric = int | float | np.number | np.ndarray | jax.Array
    leaves = jax.tree.leaves(value)
    return bool(leaves) and all(isinstance(x, numeric) and not isinstance(x, bool) for x in leaves)


@dataclass_transform(frozen_default=True)
class Hyperparameters:
    """Makes each subclass a frozen dataclass and a pytree.

    The value decides what a field is, since one field may take a number (a leaf, which ``vmap``
    can sweep) or a function (static). Rebuilding from leaves skips ``__post_init__``, so checks
    there see only what a user passed.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[tuple[Any, Any]], tuple[tuple[str, Any], ...]]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        values = {field.name: getattr(self, field.name) for field in fields}
        for name in _declared_numbers(type(self)):  # type: ignore[arg-type]
            if isinstance(given := values.get(name), list | range):
                values[name] = (jnp if is_traced(given) else np).asarray(given)
        # JAX rebuilds trees around placeholders, which must not change what is static.
        names = vars(self).get(STATIC)
        if names is None:
            names = [
                field.name
                for field in fields
                if field.metadata.get("static") or not _holds_numbers(values[field.name])
            ]
        leaves = [(jax.tree_util.GetAttrKey(k), v) for k, v in values.items() if k not in names]
        return leaves, tuple((name, values[name]) for name in names)

    @classmethod
    def _unflatten(cls, statics: tuple[tuple[str, Any], ...], leaves: Any) -> Self:
        self, fixed = object.__new__(cls), dict(statics)
        names = [f.name for f in dataclasses.fields(cls) if f.name not in fixed]  # type: ignore[arg-type]
        vars(self).update(zip(names, leaves, strict=True), **fixed, **{STATIC: tuple(fixed)})
        return self


Owner = TypeVar("Owner", bound=Hyperparameters)


def with_fields(owner: Owner, **changes: Any) -> Owner:
    """``dataclasses.replace`` for values of our own making, which need no ``__post_init__``."""
    new = object.__new__(type(owner))
    vars(new).update(vars(owner), **changes, **{STATIC: None})
    return new


def swept_shapes(owner: Hyperparameters) -> list[tuple[int, ...]]:
    """The batch axes of each leaf: all the axes of an array that stands where a number belongs."""
    cls: type = type(owner)
    shapes, numbers = [], _number_fields(cls)
    for key, value in owner._flatten()[0]:
        if isinstance(value, Hyperparameters):
            shapes += swept_shapes(value)
        else:
            own = getattr(value, "shape", ()) if key.name in numbers else ()
            shapes += [own] * len(jax.tree.leaves(value))
    return shapes


def schedules_of(owner: Hyperparameters) -> dict[str, Callable[..., Any]]:
    """By name, the plain functions that stand where a built-in solver takes a number."""
    found: dict[str, Callable[..., Any]] = {}
    ours = next(filter(_is_ours, type(owner).__mro__))
    for field in dataclasses.fields(owner):  # type: ignore[arg-type]
        if isinstance(value := getattr(owner, field.name), Hyperparameters):
            found |= {f"{field.name}.{name}": own for name, own in schedules_of(value).items()}
        elif callable(value) and field.name in _declared_numbers(ours):
            found[field.name] = value
    return found


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("solvers.")


@functools.cache
def _number_fields(cls: type) -> set[str]:
    defaults = {x.name for x in dataclasses.fields(cls) if isinstance(x.default, int | float)}
    return _declared_numbers(cls) | defaults


@functools.cache
def _declared_numbers(cls: type) -> set[str]:
    """The fields whose annotation says that they hold one number."""
    names = set()
    for base in cls.__mro__:
        for name, kind in inspect.get_annotations(base).items():
            if isinstance(kind, str):
                # ``get_type_hints`` gives up on all fields if one names a local class.
                with contextlib.suppress(Exception):
                    kind = eval(kind, getattr(inspect.getmodule(base), "__dict__", {}))
            options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
            kinds = {get_origin(x) or x for x in options} - {None, NoneType}
            # A user's ``ArrayLike`` may mean a vector, unless it stands beside a schedule.
            is_scalar = _is_ours(base) or Callable in kinds
            if kinds & {int, float} and (is_scalar or kinds <= {int, float}):
                names.add(name)
    return names
