"""A compiled game as a header and arrays. Each form says what it needs to be rebuilt."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxgames.core.game import FORMS, Game
from jaxgames.errors import GameError
from jaxgames.forms.locked.game import with_stored_locks
from jaxgames.io.gambit_syntax import exact_number
from jaxgames.io.identity import (
    VERSION_WITH_FRACTIONS,
    VERSION_WITH_PARAMETERS,
    check_format,
    identity,
    make_header,
)
from jaxgames.io.stored_parameters import pack_parameters, with_stored_parameters
from jaxgames.normal_forms.rationals import as_floats
from jaxgames.rules.tree import Heading

Arrays = dict[str, np.ndarray]


def pack_game(game: Game) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays of a game or a batch, locked or not."""
    structure, arrays = game.to_stored()
    form = game.unlocked.variant or game.unlocked.form
    header = make_header("game", game) | {"form": form, "structure": structure}
    if (heading := game.unlocked.structure.heading) != Heading():
        header["heading"] = heading._asdict()
    if (own := game.unlocked.parametrization) is not None:
        header["parameters"], more = pack_parameters(own)
        header["version"], arrays = VERSION_WITH_PARAMETERS, arrays | more
    if game.given or game.unlocked.given:
        given = game.given_numbers()
        arrays |= {name: x.astype(float) if x.dtype == object else x for name, x in given.items()}
        if given["payoffs"].dtype == object and (x := as_floats(given["payoffs"])).dtype == object:
            header |= {"version": VERSION_WITH_FRACTIONS, "fractions": [*map(str, x.flat)]}
    return header, {name: np.asarray(array) for name, array in arrays.items()}


def unpack_game(header: Mapping[str, Any], arrays: Arrays, load: Callable[[str], Any]) -> Game:
    """The inverse of ``pack_game``, in the default float type. ``load`` finds a game by name."""
    check_format(header, "game")
    given = {name: arrays[name] for name in ("payoffs", "chance") if name in arrays}
    arrays = {k: v.astype(np.float64) if v.dtype.kind == "f" else v for k, v in arrays.items()}
    try:
        if header["form"] not in FORMS:
            raise GameError(
                f"its form {header['form']!r} is unknown: the file is damaged, or needs the "
                "module that registers that form"
            )
        structure = {**header["structure"], "name": str(header["game"]), "load": load}
        game = FORMS[header["form"]].from_stored(structure, arrays)
        if identity(game) != header["fingerprint"]:
            raise GameError("the file is damaged: its content does not match its fingerprint")
        if "fractions" in header:
            fractions = np.array([*map(exact_number, header["fractions"])], object)
            if not np.array_equal(fractions.astype(float), given["payoffs"].ravel()):
                raise GameError("the file is damaged: its fractions do not match its payoffs")
            given["payoffs"] = fractions.reshape(given["payoffs"].shape)
        if game.tree is not None or game.is_normal_form:
            game = game.remembering(**given)
        if "parameters" in header:
            game = with_stored_parameters(game, header["parameters"], arrays)
        title, players, comment = Heading(**header.get("heading", {}))
        heading = Heading(str(title), tuple(map(str, players)), str(comment))
        return with_stored_locks(with_heading(game, heading), arrays)
    except GameError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise GameError(f"the file is damaged ({type(error).__name__}: {error})") from None


def with_heading(game: Game, heading: Heading) -> Game:
    """The same game, which remembers what its file said about it."""
    if heading == game.structure.heading:
        return game
    return dataclasses.replace(game, structure=dataclasses.replace(game.structure, heading=heading))
