"""What the command line says of a result."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Bool

import jaxgames as jg
from jaxgames.core.payoff_scale import PayoffScale
from jaxgames.core.policy_checks import can_list_names
from solvers import Status
from solvers.cli import poker
from solvers.cli.printing import Facts, columns, game_line, note, per_player, printable, spread
from solvers.equilibria.nash import MAX_UNKNOWNS
from solvers.protocol.result import outcome, span
from solvers.running.runner import TimedResult

# The policies of a larger batch would take minutes to write as JSON, and gigabytes to hold.
MAX_JSON_PROBABILITIES = 10**6
# NashConv cannot be told from rounding below about this many last digits of a payoff.
_ROUNDING = 8
# A NashConv above this share of the range of the payoffs is far from an equilibrium.
FAR = 0.01


class RunFailed(Exception):
    """The input was sound, but a solver diverged or ran out of room."""


def summary(game: Any, solver: str, result: TimedResult, target: float | None) -> str:
    """A few aligned lines."""
    seconds = f"{result.seconds[-1]:.3g} s"
    if result.compile_seconds:
        seconds += f", after {result.compile_seconds:.2g} s to compile and start"
    rows = [
        ("game", game_line(game)),
        ("solver", solver),
        ("iterations", f"{span(result.iterations)} in {seconds}"),
    ]
    if np.any(np.asarray(result.status) != Status.DONE):
        rows.append(("status", outcome(result)))
    if result.nash_conv is not None and result.values is not None:
        rows += [("NashConv", spread(result.nash_conv)), ("values", per_player(result.values))]
    return "\n".join([columns(rows), *_caveats(game, result, target)])


def comparison(game: jg.Game, results: Mapping[str, TimedResult], target: float | None) -> str:
    """A table with a row for each solver."""
    rows = [("solver", "iterations", "seconds", "status", "NashConv")]
    for name, result in results.items():
        gaps = np.asarray(result.nash_conv)
        gap = spread(gaps) if np.isfinite(gaps).any() else ""
        seconds = f"{result.seconds[-1]:.3g}"
        rows.append((name, span(result.iterations), seconds, outcome(result), gap))
    notes = (text for own in results.values() for text in _caveats(game, own, target))
    return "\n".join([printable(game_line(game)), columns(rows), *dict.fromkeys(notes)])


def _caveats(game: Any, result: TimedResult, target: float | None) -> list[str]:
    """What a reader might otherwise take for granted."""
    sentences = []
    missed = np.asarray(result.iterations)[np.asarray(result.status) == Status.TARGET_MISSED]
    advice = "; try --x64" if isinstance(game, jg.Game) and game.dtype == np.float32 else ""
    if np.any(np.asarray(result.status) == Status.TARGET_UNRESOLVED):
        sentences.append(f"Rounding in {game.dtype} may hide a NashConv above the target{advice}.")
    if target is not None and missed.size:
        also = f" ({poker.exploitability(game, target)})" if poker.is_holdem(game) else ""
        ending = f"The target {target:g}{also} was not reached in {span(missed)} iterations"
        if target < _ROUNDING * float(np.finfo(game.dtype).eps) * _payoff_size(game):
            sentences.append(f"{ending}. It is within the rounding of {game.dtype}{advice}.")
        else:
            sentences.append(f"{ending}; allow more with --iterations, or try another solver.")
    if result.guaranteed is not None and not np.all(np.asarray(result.guaranteed)):
        cause = f"{game.num_players} players" if game.num_players > 2 else "general-sum payoffs"
        sentences.append(
            f"With {cause}, convergence is not guaranteed: NashConv is the gap that was reached."
        )
        sentences += _other_concepts(game, result)
    return sentences


def _other_concepts(game: jg.Game, result: TimedResult) -> list[str]:
    """What to ask for instead, where the dynamics have not settled and a search could."""
    if sum(own.shape[0] + own.num_sequences - 1 for own in game.treeplexes) > MAX_UNKNOWNS:
        return []
    if game.lists_payoffs:
        payoffs = np.asarray(game.payoffs).reshape(*game.batch_shape, game.num_players, -1)
    else:
        payoffs = np.asarray(game.payoff_bounds())
    far = np.asarray(result.nash_conv) > FAR * np.ptp(payoffs, -1).max(-1)
    if not (far := far & (np.asarray(result.status) != Status.TARGET_REACHED)).any():
        return []
    subject = f"{far.sum():,} of {far.size:,} games ended" if far.ndim else "This is"
    every = ", --concept all-nash lists all" * (game.num_players == 2 and not far.ndim)
    return [
        f"{subject} far from an equilibrium: --concept nash finds one{every}, and "
        "--concept correlated lets the players coordinate."
    ]


def _payoff_size(game: jg.Game) -> float:
    """How large the payoffs are, apart from an offset or outliers."""
    if not game.lists_payoffs:
        return float(np.abs(game.payoff_bounds()).max())
    scale = PayoffScale.of(
        np.asarray(game.payoffs).reshape(*game.batch_shape, game.num_players, -1)
    )
    return float(np.max(np.multiply(scale.size, scale.unit, dtype=float)))


def facts(game: Any, solver: str, result: TimedResult, target: float | None) -> Facts:
    """All but the policy, for JSON. In a batch each number becomes a list over the games."""
    return {
        "solver": solver,
        "status": status_names(result.status),
        "nash_conv": result.nash_conv,
        "values": result.values,
        "iterations": result.iterations,
        "guaranteed": result.guaranteed,
        "notes": _caveats(game, result, target),
        "seconds": result.seconds[-1],
        "compile_seconds": result.compile_seconds,
    }


def traces(game: jg.Game, results: Mapping[str, TimedResult], target: float | None) -> list[Facts]:
    """The facts of each result, with its trace."""
    found = []
    for name, result in results.items():
        iterations, nash_conv = result.trace.iterations, result.trace.nash_conv
        trace = {"iterations": iterations, "nash_conv": nash_conv, "seconds": result.seconds}
        found.append(facts(game, name, result, target) | {"trace": trace})
    return found


def status_names(status: ArrayLike) -> Any:
    """The status in words, or a list of them for a batch."""
    return np.vectorize(lambda code: str(Status(code)))(np.asarray(status)).tolist()


def policy_tables(game: Any, policy: Any, status: ArrayLike = Status.DONE) -> Any:
    """The policy by name, or a list of them for a batch; None where there is none to give."""
    if not isinstance(game, jg.Game):
        return None
    if not can_list_names(game):
        note("the policy of this game is too large for JSON; --out FILE.npz saves it")
        return None
    if not game.batch_shape:
        return jg.policy_table(game, policy)
    if math.prod(game.batch_shape) * sum(map(np.sum, game.legal)) > MAX_JSON_PROBABILITIES:
        note("the policies of this batch are too large for JSON; --out FILE.npz saves them")
        return None
    policy = jax.device_get(policy)
    diverged = np.broadcast_to(np.asarray(status) == Status.DIVERGED, game.batch_shape)
    return [
        None if diverged[index] else jg.policy_table(game, tuple(rows[index] for rows in policy))
        for index in np.ndindex(game.batch_shape)
    ]


def failure(solver: str, result: TimedResult) -> str | None:
    """Why the run counts as an error, if it does."""
    status, iterations = np.asarray(result.status), np.asarray(result.iterations)
    for code, event, advice in (
        (Status.DIVERGED, "diverged by", "its numbers are no longer finite; try a smaller step"),
        (Status.KERNEL_MISMATCH, "disagrees with XLA at", "JAXGAMES_ON_CHIP=0 avoids the kernel"),
        (Status.POPULATION_FULL, "has its population full at", "give it a larger capacity"),
    ):
        if (failed := status == code).any():
            return (
                f"{solver} {event} iteration {iterations[failed].min():,}{where(failed)}: {advice}"
            )
    return None


def where(failed: Bool[np.ndarray, "*batch"]) -> str:
    """For a batch, the end of a sentence about what went wrong."""
    return f" on {failed.sum():,} of {failed.size:,} games" if failed.ndim else ""
