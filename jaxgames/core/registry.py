"""The forms of game, by the name that stored files give them."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar, dataclass_transform

import jax

from jaxgames.core.game import Game

AnyGame = TypeVar("AnyGame", bound=Game)

FORMS: dict[str, type[Game]] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
def register_form(cls: type[AnyGame]) -> type[AnyGame]:
    """Makes a subclass of ``Game`` a dataclass and a pytree, and known to files and tests.

    Its ``structure`` is static, ``given`` is left out, and its other fields are leaves.
    """
    # ``dataclasses.replace`` passes the old operator on, which may not fit the new numbers.
    cls.__post_init__ = lambda self: object.__setattr__(self, "operator", None)  # type: ignore[attr-defined]
    dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)
    names = [x.name for x in dataclasses.fields(cls) if x.name not in ("structure", "given")]

    def flatten(game: Game) -> tuple[list[Any], Any]:
        return [getattr(game, name) for name in names], game.structure

    def flatten_with_keys(game: Game) -> tuple[list[Any], Any]:
        return [(jax.tree_util.GetAttrKey(n), getattr(game, n)) for n in names], game.structure

    def unflatten(structure: Any, leaves: Iterable[Any]) -> AnyGame:
        game = object.__new__(cls)
        vars(game).update(zip(names, leaves, strict=True), structure=structure)
        return game

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    FORMS[cls.variant or cls.form] = cls
    return cls
