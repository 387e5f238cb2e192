"""From one board to its row of a report."""

import functools
import threading
from collections.abc import Callable

import jaxgames as jg
from jaxgames.poker.hand_tables import decision_at
from solvers.boards.plan import Plan
from solvers.boards.records import Row
from solvers.protocol.result import Status
from solvers.solving import solve


def row_finder(plan: Plan, stop: threading.Event) -> Callable[[str], Row]:
    return functools.partial(_by_solve, plan)


def _by_solve(plan: Plan, board: str) -> Row:
    game = plan.game(board)
    result = solve(game, plan.solver, plan.budget.iterations, target=plan.target)
    if int(result.status) == Status.DIVERGED:
        raise jg.GameError(f"on the board {board}, the solver's numbers are no longer finite")
    root = decision_at(game, result.policy, "")
    lead = root.weights[0] @ root.play.lead(0, root.deal, root.weights[1][None])[0]
    numbers = {
        "equity": float(1 + lead / root.reach(0).sum()) / 2,
        "ev": result.values.tolist()[0] + plan.pot / 2,
        "exploitability": float(result.nash_conv) / 2,
    }
    missed = int(result.status) != Status.TARGET_REACHED
    return Row(numbers | root.frequencies(), int(result.iterations), missed)
