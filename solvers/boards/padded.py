"""Solves boards of every shape by one compiled program, around the kernel for poker.

The kernel reads a game's shape from its tables, and ignores zeros at the end of any array. So each
board is padded to the largest of the report.
"""

import concurrent.futures
import dataclasses
import functools
import itertools
import threading
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

import jaxgames as jg
from jaxgames.core.programs import Options, run_compiled
from jaxgames.poker.kernel.calls import Measured, Spot, measure
from jaxgames.poker.measures import AtDeals, at_deals_of
from jaxgames.policies.weighted import WeightedPolicy, Weights
from jaxgames.sweeps import Vectors
from jaxgames.tracing import default_device
from solvers.boards.plan import Plan
from solvers.engine import postflop
from solvers.engine.loop import Problem, Progress, advance
from solvers.protocol.result import Status
from solvers.regret.compact import CompactDCFR, CompactState
from solvers.solving import explain


class Padding(NamedTuple):
    """The largest sizes among the boards of a report.

    Attributes:
        extent: That of a ``Spot``.
        tables: The length of each of its tables.
        state: The shapes of the solver's state.
        opening: How many entries at the start of a vector hold the first street.
        options: Those of the compiler.
    """

    extent: Any
    tables: tuple[int, ...]
    state: CompactState
    opening: int
    options: Options

    @classmethod
    def of(cls, plan: Plan) -> Self | None:
        """None unless ``solve`` would give every board to the kernel."""
        if type(plan.solver) is not CompactDCFR:
            return None
        sizes = []
        for board in plan.shapes:
            game = jax.device_get(plan.game(board))
            if (route := explain(game, plan.solver)).backend is not postflop.BACKEND:
                return None
            spot = Spot.of(game, route.device.platform)
            state = jax.eval_shape(plan.solver.init, game)
            opening = max(own.order.streets[0].stop for own in game.treeplexes)
            sizes.append((spot.extent, tuple(map(len, spot.tables)), state, opening))
        return cls._make((*jax.tree.map(_largest, *sizes), route.options))

    def spot(self, game: jg.Game) -> Spot:
        spot = Spot.of(jax.device_get(game), default_device().platform)
        tables = zip(spot.tables, self.tables, strict=True)
        padded = tuple(np.pad(table, (0, size - len(table))) for table, size in tables)
        return jax.device_put(dataclasses.replace(spot, extent=self.extent, tables=padded))


def _largest(*sizes: Any) -> Any:
    return max(sizes, key=lambda own: own.size if isinstance(own, jax.ShapeDtypeStruct) else own)


def solve_padded(
    plan: Plan, padding: Padding, game: jg.Game, stop: threading.Event
) -> tuple[WeightedPolicy, AtDeals, Progress]:
    """A policy of which only the first street can be read, its values, and where ``solve`` ends.

    The host starts each block, so that it can ``stop`` after any.
    """
    target = jax.device_put(np.asarray(plan.target, game.dtype))
    spot, problem = padding.spot(game), Problem(None, plan.solver, target=target)
    progress = run_compiled(_start, state=padding.state)
    how: Any = {"options": padding.options}
    total, block, done = plan.budget.iterations, plan.budget.block, 0
    for until in itertools.chain(range(0, total, block), [total]):
        if stop.is_set():
            raise concurrent.futures.CancelledError
        progress = run_compiled(_block, progress, spot, problem, until - done, donates=True, **how)
        if int(progress.status) != Status.RUNNING:
            break
        done = until
    opening, measured = run_compiled(_end, spot, progress.state, opening=padding.opening, **how)
    at_deals = at_deals_of(game, jax.device_get(measured))
    return WeightedPolicy(Weights(game, opening)), at_deals, progress._replace(state=None)


def _start(*, state: CompactState) -> Progress:
    zeros = postflop.placed(jax.tree.map(jnp.zeros_like, state))
    values = jnp.zeros(2, state.weight.dtype)
    return Progress(zeros, jnp.int32(Status.RUNNING), zeros.iteration, values, values.sum())


def _block(progress: Progress, spot: Spot, problem: Problem, count: Int[Array, ""]) -> Progress:
    spot = spot.prepared()
    steps = functools.partial(postflop.take_steps, spot)
    return advance(problem, steps, progress, count, functools.partial(postflop.assess, spot))


def _end(spot: Spot, state: CompactState, *, opening: int) -> tuple[Vectors, Measured]:
    first_street = Vectors(own[:opening] for own in state.average)
    return first_street, measure(spot, state.average, normalized=False)
