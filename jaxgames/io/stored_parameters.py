"""A game's parameters and formulas as part of its stored file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxgames.core.game import Game
from jaxgames.core.numbers import finite_array
from jaxgames.core.parameters import Parametrization
from jaxgames.errors import GameError
from jaxgames.rules.expressions import OPERATIONS
from jaxgames.rules.formulas import FIXED, Formulas

_CELLS = "formula_cells_"


def pack_parameters(own: Parametrization) -> tuple[dict[str, Any], dict[str, Any]]:
    """An entry for the header, and arrays by name."""
    formulas = own.formulas
    arrays = {
        "parameter_values": own.values,
        "parameter_in_force": own.in_force,
        "formula_constants": formulas.constants,
        "formula_steps": formulas.steps,
        **{_CELLS + table: cells for table, cells in formulas.cells.items()},
    }
    return {"names": formulas.names, "digest": formulas.digest}, arrays


def with_stored_parameters(
    game: Game, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> Game:
    """The inverse of ``pack_parameters``. No fingerprint covers them, so they are checked."""
    formulas = Formulas(
        tuple(map(str, header["names"])),
        arrays["formula_constants"],
        arrays["formula_steps"],
        {name.removeprefix(_CELLS): x for name, x in arrays.items() if name.startswith(_CELLS)},
    )
    leaves = [
        finite_array(arrays[name], "its parameters")
        for name in ("parameter_values", "parameter_in_force")
    ]
    fits = all(leaf.shape == (*game.batch_shape, len(formulas.names)) for leaf in leaves)
    if not (fits and formulas.digest == header["digest"] and _is_program_for(game, formulas)):
        raise GameError("the file is damaged: its parameters do not fit its game")
    return dataclasses.replace(game, parametrization=Parametrization(formulas, *leaves))


def _is_program_for(game: Game, formulas: Formulas) -> bool:
    """Whether steps read only earlier slots, and cells lie in the game's tables."""
    steps, tables, axes = formulas.steps, game.numbers(), len(game.batch_shape)
    slots = formulas.num_inputs + np.arange(len(steps))
    limits = np.stack([np.full(len(steps), len(OPERATIONS)), slots, slots], axis=1)
    return (
        all(table.dtype.kind == "i" for table in (steps, *formulas.cells.values()))
        and formulas.constants.ndim == 1
        and steps.shape == limits.shape
        and bool(((steps >= 0) & (steps < limits)).all())
        and all(
            cells.shape == tables[name].shape[axes:]
            and ((cells >= FIXED) & (cells < formulas.num_inputs + len(steps))).all()
            for name, cells in formulas.cells.items()
        )
    )
