"""The section for a GPU, which ``python -m experiments.gpu`` runs too."""

import time
from typing import Any, NamedTuple

from experiments.benchmark.sections import cases
from experiments.benchmark.session import (
    OURS,
    Cell,
    Session,
    Target,
    agrees,
    duration,
    median,
    ratio,
)
from experiments.harness import Table, capabilities, device, draw_bars

# No measurement starts later than this, so that a short turn on a GPU ends with a report.
SECONDS = 350
MAX_OVER_YARDSTICK, MAX_OVER_CFR, MAX_COMPILE_SECONDS = 1.5, 2.5, 5
PATHS = ("resident", "on_chip", "XLA")
OTHER_SOLVERS = ("XFP", "MMD", "default")
IN_A_BLOCK = (("registers", 0, 1), ("shared", 256, 1), ("shared", 512, 1))


class Work(NamedTuple):
    """``size`` games with random payoffs, and the yardstick's designs that suit them.

    The figure is the time of a whole solve of ``iterations``, or else that per game and iteration.
    """

    label: str
    case: cases.Case
    size: int
    goal: float
    designs: tuple[tuple[str, int, int], ...]
    iterations: int | None = None

    def seconds(self, cell: Cell) -> float | None:
        if "call" not in cell or (each := median(cell)) is None:
            return None
        return cell["call"] + self.iterations * each if self.iterations else each / self.size


WORKS = (
    Work("4,096 Leduc games, per game and iteration", cases.LEDUC, 4096, 15e-9, IN_A_BLOCK),
    Work("One Leduc game, an iteration", cases.LEDUC, 1, 4e-6, IN_A_BLOCK),
    Work(
        "100,000 Kuhn games × 1,000 iterations", cases.KUHN, 100_000, 4.7e-3, IN_A_BLOCK[:1], 1000
    ),
    Work(
        "One Liar's dice game, an iteration",
        *(cases.LIARS_DICE, 1, 30e-6),
        (("cluster", 1024, 8), ("grid", 256, 96), ("grid", 1024, 96)),
    ),
)
QUICK = Work("32 Kuhn games × 1,000 iterations", cases.KUHN, 32, 4.7e-3, IN_A_BLOCK[:1], 1000)


def accelerator(session: Session, axes: Any) -> list[Table]:
    """The goals for an H100 or H200: both kernels and XLA, beside the CUDA yardstick."""
    works, deadline = (QUICK,) if session.quick else WORKS, time.monotonic() + SECONDS
    found = {work: _measured(session, work, deadline) for work in works}
    times = {
        work: {name: work.seconds(cell) for name, cell in cells.items()}
        for work, cells in found.items()
    }
    if not session.on_cpu:
        session.targets += [
            aim for work in works for aim in _targets(work, found[work], times[work])
        ]
    shares = {work.label: ratio(times[work].get("resident"), work.goal) for work in works}
    draw_bars(axes, "The goals for an H100", "the resident kernel's time over the goal", shares)

    def entry(work: Work, name: str) -> str | None:
        return duration(times[work].get(name)) or found[work].get(name, {}).get("stopped")

    def compiling(work: Work, name: str) -> str | None:
        return duration(found[work].get(name, {}).get("compile"))

    kind, paths = device()["kind"], (*PATHS, "yardstick")
    speeds = [[w.label, *(entry(w, name) for name in paths), duration(w.goal)] for w in works]
    others = [[w.label, *(entry(w, name) for name in OTHER_SOLVERS)] for w in works]
    waits = [[w.label, *(compiling(w, name) for name in (*paths, *OTHER_SOLVERS))] for w in works]
    note = (
        "A time counts only if its NashConv is that of XLA. The yardstick's is its best design's."
    )
    return [
        Table(f"CFR on {kind}", ("work", *paths, "goal on an H100"), speeds, note),
        Table(
            f"The resident kernel with other solvers on {kind}", ("work", *OTHER_SOLVERS), others
        ),
        Table(f"Compiling for {kind}", ("work", *paths, *OTHER_SOLVERS), waits),
    ]


def _measured(session: Session, work: Work, deadline: float) -> dict[str, Cell]:
    """The cells of CFR on each path and of the yardstick, and those of the other solvers."""

    def measure(name: str, contender: str, *arguments: Any) -> Cell:
        if time.monotonic() > deadline:
            return {"stopped": "out of time"}
        given = (
            contender,
            [work.case.ours, work.size, *arguments],
            work.case.checked,
            session.effort,
        )
        return session.measure(OURS, f"{work.label}: {name}", "timing:profile", *given)

    def checked(name: str, cell: Cell) -> Cell:
        if agrees(cell, cells["XLA"]):
            return cell
        if "stopped" in cell:
            return {"stopped": cell["stopped"]}
        if "nash_conv" not in cells["XLA"]:
            return {"stopped": "not checked"}
        gaps = f"{cell['nash_conv']:.6g}, where XLA finds {cells['XLA']['nash_conv']:.6g}"
        session.problems.append(f"{work.label}: {name} finds a NashConv of {gaps}")
        return {"stopped": "wrong NashConv"}

    cells: dict[str, Cell] = {}
    paths = ["XLA"] if session.on_cpu else ["XLA", "resident"]
    if not session.on_cpu and work.case == cases.KUHN and "9.0" in capabilities():
        paths.append("on_chip")
    for path in paths:
        # A new process has compiled nothing.
        session.close()
        cell = measure(path, "ours:OnPath", "CFR", path)
        cells[path] = cell if path == "XLA" else checked(path, cell)
        if path == "resident" and "stopped" not in cells[path]:
            cells |= {name: measure(name, "ours:OnPath", name, path) for name in OTHER_SOLVERS}
    if not session.on_cpu:
        designs = {f"the yardstick {design}": design for design in work.designs}
        trials = [
            checked(name, measure(name, "peers.cuda_yardstick:Solver", design))
            for name, design in designs.items()
        ]
        cells["yardstick"] = min(trials, key=lambda cell: work.seconds(cell) or float("inf"))
    session.close()
    return cells


def _targets(work: Work, cells: dict[str, Cell], times: dict[str, float | None]) -> list[Target]:
    ours = times["resident"]
    aims = {
        "over the goal": (ratio(ours, work.goal), 1),
        "over the yardstick": (ratio(ours, times.get("yardstick")), MAX_OVER_YARDSTICK),
        **{f"{x} over CFR": (ratio(times.get(x), ours), MAX_OVER_CFR) for x in OTHER_SOLVERS},
        "seconds to compile": (cells["resident"].get("compile"), MAX_COMPILE_SECONDS),
    }
    if "on_chip" in times:
        aims["over on_chip"] = ratio(ours, times["on_chip"]), 1
    return [Target(f"{work.label}: {name}", x, "≤", bound) for name, (x, bound) in aims.items()]
