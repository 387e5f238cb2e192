"""Compiler options for the tabular loop on a CPU. Only the outermost ``jit`` may set any."""

import functools
from collections.abc import Callable
from typing import Any

import jax

import jaxgames as jg
from jaxgames.tracing import is_traced
from solvers.looping.batch import Batch

Options = tuple[tuple[str, Any], ...]

# At its default level LLVM unrolls a loop over 64 lanes, and then does not vectorise it.
VECTORISE_NARROW_TILES = ("xla_backend_optimization_level", 2)
# Without this, XLA copies each vector of the state that a step reads late.
UPDATE_IN_PLACE = ("xla_cpu_copy_insertion_use_region_analysis", True)
# jax 0.12 makes a loop one kernel on one core. That pays until a sweep is worth sharing out.
USE_ALL_CORES = ("xla_disable_hlo_passes", "small-while-loop-hoisting")
MIN_SEQUENCES_FOR_ALL_CORES = 2**18


def runs_now(batch: Batch) -> bool:
    """False under ``jit``, even where the batch is a constant of the traced function."""
    return not is_traced((batch, jax.device_put(0)))


def options_for(batch: Batch) -> Options:
    """The options that suit a batch, or none if the choice is the caller's."""
    if jax.default_backend() != "cpu" or not batch.is_lanewise or not runs_now(batch):
        return ()
    if jax.config.read("jax_disable_most_optimizations"):
        return ()
    options: Options = (VECTORISE_NARROW_TILES, UPDATE_IN_PLACE)
    game = batch.problems.game
    alone = isinstance(game, jg.Game) and not any(batch.mapped)
    if alone and sum(own.num_sequences for own in game.treeplexes) >= MIN_SEQUENCES_FOR_ALL_CORES:
        return (*options, USE_ALL_CORES)
    return options


@functools.cache
def jitted(function: Callable[..., Any], options: Options, *static: str) -> Any:
    """``jax.jit`` with those options. Each is made once, and so keeps its compiled programs."""
    return jax.jit(function, static_argnames=static, compiler_options=dict(options))
