"""The kernel of ``jaxgames.poker.kernel`` as a backend: it takes the steps, and measures them."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jax import lax
from jaxtyping import Array, Float, Int

from jaxgames.core.abilities import is_spot
from jaxgames.tracing import target_device, varying
from solvers.engine.backends import Backend
from solvers.engine.batch import Batch
from solvers.engine.loop import Budget, Problem, solve_one
from solvers.protocol.result import Result
from solvers.regret.compact import PLAN_UNIT, CompactDCFR, CompactState

if TYPE_CHECKING:
    from jaxgames.poker.kernel.calls import Spot

_ITS_OWN = "init", "step", "sequence_policy"


def _kernel() -> Any:
    # Other games never load the poker package.
    from jaxgames.poker.kernel import calls

    return calls


def declines(tile: Batch, device: Any) -> str | None:
    problem: Any = tile.problems
    game, solver, state = problem.game, problem.solver, problem.state
    if any(getattr(type(solver), x, None) is not getattr(CompactDCFR, x) for x in _ITS_OWN):
        return "it runs only CompactDCFR"
    if tile.is_batched and device.platform != "cpu" and not game.unlocked.is_divisible:
        return "one river at a time does not fill a GPU"
    if isinstance(state, CompactState):
        pairs = zip((state.regret, state.average), solver.types(game), strict=True)
        if any(own.dtype != dtype for vectors, dtype in pairs for own in vectors):
            return "the state has other float types than this solver would give it"
    return _kernel().declines(game, device, narrow=solver.bits == 16)


def where_it_runs(calling: Callable, portable: Callable, batch: Batch, budget: Budget) -> Result:
    """For a solve inside the caller's ``jit``, which may be exported or split among devices."""
    from jaxgames.poker.kernel.measuring import where_the_kernel_runs

    return where_the_kernel_runs(calling, portable, batch, budget)


def first_state(problem: Problem) -> CompactState:
    return placed(problem.solver.init(problem.game))


def placed(state: CompactState) -> CompactState:
    """A state of zeros, in the memory that suits the kernel."""
    if target_device().platform != "cpu":
        return state
    regret, average = _kernel().cpu.zeros_like((state.regret, state.average))
    return state._replace(regret=regret, average=average)


def run(tile: Batch, budget: Budget) -> Result:
    def one(problem: Problem) -> Result:
        problem = problem._replace(state=first_state(problem)) if problem.state is None else problem
        spot = _kernel().Spot.of(problem.game, target_device().platform)
        steps = functools.partial(take_steps, spot)
        return solve_one(problem, budget, steps, assess=functools.partial(assess, spot))

    if not tile.is_batched:
        return one(tile.problems)
    return lax.map(lambda own: one(tile.member(own).problems), tile.own_leaves())


def take_steps(
    spot: "Spot", solver: Any, game: Any, state: CompactState, count: Int[Array, ""]
) -> CompactState:
    """What ``loop.take_steps`` does."""

    def step(_: Any, state: CompactState) -> CompactState:
        positive, negative, weight, dither = solver.coefficients(state)
        rates = _kernel().Rates(positive, negative, 1 / weight, PLAN_UNIT, dither)
        regret, average = _kernel().learn(spot, state.regret, state.average, rates)
        return varying(CompactState(state.iteration + 1, regret, average, weight))

    return lax.fori_loop(0, count, step, state)


def assess(
    spot: "Spot", solver: Any, game: Any, state: CompactState
) -> tuple[Float[Array, " 2"], Float[Array, " 2"]]:
    """What ``loop.assess_policy`` does."""
    return _kernel().measure(spot, state.average, normalized=False)[:2]


BACKEND = Backend("postflop", declines, run, is_for=is_spot, takes_meshes=False)
