"""Deals a report's boards out to the devices, and gathers their rows. Host side."""

import contextlib
import queue
import threading
import warnings
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from jaxgames.errors import GameError
from jaxgames.io.disk import PathLike
from jaxgames.memory import host_memory
from jaxgames.poker.hand_tables import Columns, NeverReached
from jaxgames.poker.playing import Play
from jaxgames.poker.reports import COLUMNS, OF_LINE
from jaxgames.tracing import default_device
from solvers.boards.nodes import figures_by_line
from solvers.boards.padded import Padding, solve_padded
from solvers.boards.plan import Plan
from solvers.boards.records import Records, Row
from solvers.protocol.result import Status
from solvers.running.pacing import redraw_seconds
from solvers.solving import solve

_MOST_NAMED = 5


class Report(NamedTuple):
    """A row for each board of the plan, in its order."""

    plan: Plan
    rows: dict[str, Row]

    @property
    def columns(self) -> Columns:
        line, shares = self.plan.line, dict(zip(self.rows, self.plan.shares, strict=True))
        rows = []
        for board, row in self.rows.items():
            if figures := row.figures.get(line):
                share, weight = shares[board] * figures["reach"], self.plan.weights[board]
                first = {"board": board, "weight": weight, "share": share, "line": line}
                rows.append(first | figures | {"exploitability": row.exploitability})
        if not rows:
            raise NeverReached(f"the line {line!r} is never played on these boards")
        names = dict.fromkeys([*COLUMNS[:3], *OF_LINE, *COLUMNS[3:], *self.plan.figures[line]])
        shown = [name for name in names if line or name not in OF_LINE]
        columns = {name: np.array([row[name] for row in rows]) for name in shown}
        return columns | {"share": columns["share"] / columns["share"].sum()}

    @property
    def missed(self) -> list[str]:
        return [board for board, row in self.rows.items() if row.missed]

    def caveats(self) -> list[str]:
        """What a reader of the columns might otherwise take for granted."""
        sentences = []
        if missed := self.missed:
            most = max(self.rows[board].iterations for board in missed)
            sentences.append(
                f"the target of {self.plan.identity['target']} was missed on {_some(missed)}; "
                f"allow more than {most:,} iterations"
            )
        if undealt := self.plan.undealt:
            sentences.append(f"there is no row for {_some(undealt)}: the ranges cannot be dealt")
        line = self.plan.line
        if unplayed := [board for board, row in self.rows.items() if line not in row.figures]:
            sentences.append(f"there is no row for {_some(unplayed)}: {line!r} is never played")
        return sentences

    def warn(self) -> None:
        for sentence in self.caveats():
            warnings.warn(sentence, stacklevel=3)


def _some(boards: Sequence[str]) -> str:
    others = len(boards) - _MOST_NAMED
    return ", ".join(boards[:_MOST_NAMED]) + (f" and {others:,} more" if others > 0 else "")


def report_on(
    spot: Any,
    boards: Any,
    target: Any,
    folder: PathLike | None,
    solver: Any,
    iterations: int | None,
    progress: bool,
    line: str,
) -> Report:
    """See ``poker.board_report``."""
    plan, records, rows = Plan.of(spot, boards, target, solver, iterations, line), None, {}
    if folder is not None:
        records = Records(folder, plan.identity, plan.figures)
        for board in plan.weights:
            row = records.get(board)
            if row and not (row.missed and row.iterations < plan.budget.iterations):
                rows[board] = row
            else:
                records.check_writable(board)
    left = [board for board in plan.weights if board not in rows]
    bar = tqdm(
        total=len(plan.weights),
        initial=len(rows),
        unit="board",
        disable=not (progress and left),
        mininterval=redraw_seconds(),
        miniters=1,
        smoothing=0,
        dynamic_ncols=True,
    )
    with bar, contextlib.closing(_solved(plan, left, records)) as solved:
        for board, row in solved:
            rows[board] = row
            bar.update()
    return Report(plan, {board: rows[board] for board in plan.weights})


def _solved(
    plan: Plan, boards: Sequence[str], records: Records | None
) -> Generator[tuple[str, Row], None, None]:
    """Each board with its row, as soon as a device has found and saved it."""
    if not boards:
        return
    stop, idle, x64 = threading.Event(), queue.SimpleQueue[Any](), jax.config.jax_enable_x64
    padding = Padding.of(plan)
    for device in (devices := _devices(plan)):
        idle.put(device)

    def work(board: str) -> tuple[str, Row]:
        device = idle.get()
        try:
            # Other threads do not see the caller's settings.
            with jax.default_device(device), jax.enable_x64(x64):
                row = _row(plan, padding, board, stop)
        finally:
            idle.put(device)
        if records:
            records.save(board, row)
        return board, row

    pool = ThreadPoolExecutor(len(devices))
    try:
        for done in as_completed([pool.submit(work, board) for board in boards]):
            yield done.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _row(plan: Plan, padding: Padding | None, board: str, stop: threading.Event) -> Row:
    game, at_deals = plan.game(board), None
    policy: Any
    end: Any
    if padding:
        policy, at_deals, end = solve_padded(plan, padding, game, stop)
    else:
        end = solve(game, plan.solver, plan.budget.iterations, target=plan.target)
        policy = end.policy
    if int(end.status) == Status.DIVERGED:
        raise GameError(f"on the board {board}, the solver's numbers are no longer finite")
    play = Play(game, policy)
    figures = figures_by_line(play, play.at_deals() if at_deals is None else at_deals)
    missed = int(end.status) not in (Status.TARGET_REACHED, Status.TARGET_UNRESOLVED)
    return Row(figures, float(end.nash_conv) / 2, int(end.iterations), missed)


def _devices(plan: Plan) -> list[Any]:
    """All local ones. Those of a CPU share its memory, so only as many as fit."""
    devices = jax.local_devices(backend=default_device().platform)
    if devices[0].platform != "cpu":
        return devices
    each = max(own.memory(getattr(plan.solver, "bits", 32)) for own in plan.shapes.values())
    return devices[: int(np.clip(host_memory()[0] / each, 1, len(devices)))]
