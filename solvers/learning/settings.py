"""The kinds of setting that a learner has. Each is None until a preset fills it in."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int

from solvers.protocol.hyperparameters import check_count, check_range, value_at

# Settings by the name of a game. Those under "default" fill the gaps, and serve other games.
# "iterations" is the budget; every other key names a field of the learner.
Presets = Mapping[str, Mapping[str, Any]]

# Games that share one preset, whatever their arguments.
_FAMILIES = {"dark_hex": "phantom", "phantom_ttt": "phantom"}


def count(at_least: int = 1) -> Any:
    """Declares a whole number. It shapes the program, so it is static."""
    return dataclasses.field(default=None, metadata={"static": True, "at_least": at_least})


def rate(at_most: float = math.inf) -> Any:
    """Declares a number of at least 0, or a schedule. ``jax.vmap`` can sweep it."""
    return dataclasses.field(default=None, metadata={"at_most": at_most})


def check_settings(learner: Any) -> None:
    """Refuses an impossible count or rate, and turns a count such as ``1e6`` into an int."""
    for field in dataclasses.fields(learner):
        if (value := getattr(learner, field.name)) is None:
            continue
        if "at_least" in field.metadata:
            name = f"{type(learner).__name__}: {field.name}"
            whole = check_count(name, value, field.metadata["at_least"])
            object.__setattr__(learner, field.name, whole)
        if "at_most" in field.metadata:
            check_range(learner, field.name, high=field.metadata["at_most"], schedule=True)


def preset_for(presets: Presets, name: str) -> dict[str, Any]:
    """The settings for a game. OpenSpiel's version of a game shares those of ours."""
    name = name.removeprefix("openspiel:")
    key = _FAMILIES.get(name.partition("(")[0], name)
    return {**presets["default"], **presets.get(key, {})}


def rates_after(learner: Any, done: Int[Array, ""]) -> dict[str, Array]:
    """The value of each rate once ``done`` iterations have run."""
    names = [field.name for field in dataclasses.fields(learner) if "at_most" in field.metadata]
    return {name: value_at(getattr(learner, name), done, jnp.float32) for name in names}
