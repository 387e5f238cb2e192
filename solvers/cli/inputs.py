"""From arguments to a game and a solver. Whatever is wrong with them shows here, before a run."""

import argparse
import collections
import dataclasses
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxgames as jg
import solvers
from jaxgames import specification
from jaxgames.io.policies import check_policy_path
from solvers import registry
from solvers.protocol.hyperparameters import swept_shapes
from solvers.running.checkpoints import HEADER, latest_iteration
from solvers.running.runner import default_solver
from solvers.solving import checked_solver

SOLVERS: Any = collections.ChainMap({"lp": solvers.linear_program}, registry.SOLVERS)  # type: ignore[arg-type]
SCHEDULES = {"power": solvers.PowerSchedule, "linear": solvers.LinearSchedule}
# A solve holds about this many arrays of the size of a game's payoffs.
_COPIES = 4
_READING = "max_nodes", "labels", "cells", "diagonal"


def load_game(arguments: argparse.Namespace) -> Any:
    """The game or environment, with ``--lock`` and ``--batch`` applied."""
    options = {name: getattr(arguments, name) for name in _READING}
    game = jg.load(arguments.game, **{k: v for k, v in options.items() if v is not None})
    return with_options(game, arguments)


def with_options(game: Any, arguments: argparse.Namespace) -> Any:
    if arguments.lock is not None:
        game = jg.lock(game, jg.read_lock(compiled(game, "--lock"), arguments.lock))
    if arguments.batch is not None:
        game = _random_batch(compiled(game, "--batch"), arguments.batch, arguments.seed)
    return game


def compiled(game: Any, what: str) -> jg.Game:
    """The game, if it is one whose infosets can be listed."""
    if not isinstance(game, jg.Game):
        raise jg.GameError(f"{what} needs a compiled game, and {game.name} is too large to compile")
    return game


def build_solver(spec: str | None, game: Any, checkpoint: str | None = None) -> Any:
    """A ``Solver``; or for ``lp``, a function from a game to its result."""
    if not isinstance(game, jg.Game):
        name = spec and specification.parse(spec).name
        if name is None or (name in SOLVERS and name not in registry.family("learning")):
            raise jg.GameError(
                f"{game.name} is too large to compile, so it needs a learner such as --solver nfsp"
            )
    if spec is None:
        return _tracking(checked_solver(game, default_solver(game, checkpoint)), game)
    if (call := specification.parse(spec)).name == "lp":
        if call.args or call.kwargs:
            raise jg.GameError("the solver lp takes no arguments")
        return solvers.linear_program
    solver = named_solver(spec, SOLVERS, lambda own: checked_solver(game, own))
    if any(swept_shapes(solver)):
        raise jg.GameError(f"solver {spec}: give one number for each setting, not a list")
    return solver if "track_play" in call.kwargs else _tracking(solver, game)


def named_solver(spec: str, known: Any, checked: Callable[[Any], Any] = lambda own: own) -> Any:
    """One of the ``known`` solvers, whose arguments may be schedules or other solvers."""
    nested = collections.ChainMap(SCHEDULES, registry.SOLVERS)  # type: ignore[arg-type]
    try:
        return checked(specification.build(spec, known, kind="solver", nested=nested))
    except TypeError as error:
        raise jg.GameError(f"solver {spec}: {error}") from None


def _tracking(solver: Any, game: Any) -> Any:
    """Where regret minimizers promise only a coarse correlated equilibrium, has them measure it."""
    if hasattr(solver, "track_play") and not (game.num_players == 2 and is_constant_sum(game)):
        return dataclasses.replace(solver, track_play=True)
    return solver


def check_out(game: Any, arguments: argparse.Namespace) -> None:
    """Refuses now what saving the policy to ``--out`` would refuse after a long run."""
    if arguments.out is not None:
        check_policy_path(compiled(game, "--out"), arguments.out)
        check_apart(arguments, arguments.out)


def check_apart(arguments: argparse.Namespace, output: str) -> None:
    """Refuses to write over a file that the command reads, or that its checkpoints consist of."""
    # An OpenSpiel game may name a file among its parameters.
    named = re.findall(r"=\s*([^=(),]*[^=(),\s])", arguments.game)
    for source in (arguments.game, *named, arguments.lock, getattr(arguments, "policy", None)):
        exists = source is not None and os.path.isfile(source) and os.path.isfile(output)
        if exists and Path(output).samefile(str(source)):
            raise jg.GameError(f"{output}: this is an input of the command; name another file")
    if (checkpoint := getattr(arguments, "checkpoint", None)) is not None:
        folder, target = Path(checkpoint).resolve(), Path(output).resolve()
        latest = folder / str(latest_iteration(folder))
        if target in (folder, folder / HEADER) or target.is_relative_to(latest):
            raise jg.GameError(f"{output}: this is part of the checkpoint; name another file")


def _random_batch(game: jg.Game, size: int, seed: int) -> jg.Game:
    if game.batch_shape:
        raise jg.GameError(f"--batch needs one game, and this is a batch already: {game}")
    needed = _COPIES * size * game.payoffs.nbytes
    if hasattr(os, "sysconf") and needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise jg.GameError(
            f"--batch {size} needs over {needed / 2**30:,.0f} GiB, more than this machine has"
        )
    return _draw(game, jax.random.key(seed), size, is_constant_sum(game))


def is_constant_sum(game: jg.Game) -> bool:
    """Whether the game is, or every game of the batch."""
    # NumPy answers sooner than JAX compiles.
    return bool(np.all(np.asarray(jax.device_get(game).is_constant_sum())))


@functools.partial(jax.jit, static_argnames=("size", "zero_sum"))
def _draw(game: jg.Game, key: jax.Array, size: int, zero_sum: bool) -> jg.Game:
    draw = functools.partial(jg.random_payoffs, game=game, zero_sum=zero_sum)
    return jax.vmap(draw)(jax.random.split(key, size))
