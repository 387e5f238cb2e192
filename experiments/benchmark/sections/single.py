"""The speed of CFR on single games: beside the peers, and as the games grow."""

import math
from typing import Any

from experiments.benchmark.sections import cases
from experiments.benchmark.sections.cases import Case
from experiments.benchmark.session import (
    AGREEMENT,
    LABELS,
    OPENSPIEL,
    OURS,
    YARDSTICK,
    Cell,
    Session,
    agrees,
    duration,
    mebibytes,
    median,
    ratio,
    time_to_target,
    timing,
)
from experiments.harness import Table

# From small to large.
GAMES = {
    "kuhn": cases.KUHN,
    "kuhn_3": cases.KUHN_3,
    "leduc": cases.LEDUC,
    "goofspiel": cases.GOOFSPIEL,
    "liars_dice": cases.LIARS_DICE,
    "large": cases.LARGE,
}
PEERS = (OPENSPIEL, "openspiel_jax", "liteefg", "noregret", YARDSTICK)
TWO_PLAYERS_ONLY = ("noregret", YARDSTICK)
TIMES_OPENSPIEL = {cases.KUHN: 100, cases.LEDUC: 500, cases.LIARS_DICE: 300}
# A peer's time to the target is run if it takes less than this, and otherwise estimated.
SHORT_SECONDS = 2

COLUMNS = (
    *("solver", "build", "compile", "iteration", "× ours", "to NashConv 1e-3"),
    *("peak MiB", "NashConv", "same", "remark"),
)
PEERS_NOTE = f"""Alternating vanilla CFR. Times are medians, ± half the range of the samples. An \
iteration leaves out the fixed cost of a call. "Same" is a NashConv within {AGREEMENT:.1%} of \
ours. ≈ is our count of iterations times that solver's time for one; > is a run that was given up, \
with the NashConv it had. Peak memory is that of the whole process, or for us on an accelerator \
that of the device. We, OpenSpiel JAX and C compute in float32, and the others in float64."""

LEDUC_FAMILY = [
    Case(f"Leduc, {ranks} ranks", f"leduc_poker(ranks={ranks}, form=tree)")
    for ranks in (3, 5, 10, 21)
]
FAMILIES = (LEDUC_FAMILY, [cases.LIARS_DICE, cases.LARGE])
QUICK_FAMILIES = ([Case("the dominated bet", "dominated_bet"), cases.KUHN],)
QUANTITIES = ("build", "iteration", "memory")
SCALING_NOTE = """Growth is from the game in the row above, scaled to ten times the histories. \
Memory is the process's peak, less what it held before it built the game. For the growth of an \
iteration the two games are timed again, in turns."""


def games(session: Session, axes: Any) -> list[Table]:
    """Vanilla CFR on one game at a time, beside each peer."""
    chosen = [case for name, case in GAMES.items() if name in session.games]
    cells: dict[Case, dict[str, Cell]] = {}
    tables = []
    for case in chosen:
        ours, before = cases.our_rate(session, case), next(reversed(cells.values()), None)
        peers = {peer: _peer(session, peer, case, ours, before) for peer in PEERS}
        cells[case] = {OURS: ours} | peers
        _aim(session, case, cells[case])
        size = f"{ours['histories']:,} histories; " if "histories" in ours else ""
        title = f"{case.label} ({size}NashConv after {case.checked} iterations)"
        note = PEERS_NOTE if case == chosen[-1] else ""
        tables.append(Table(title, COLUMNS, _rows(session, case, cells[case]), note))

    for who in (OURS, *PEERS):
        points = [(own[OURS].get("histories"), median(own[who])) for own in cells.values()]
        if points := [point for point in points if all(point)]:
            axes.loglog(*zip(*points, strict=True), "o-", label=LABELS[who])
    axes.set(title="CFR on one game", xlabel="histories", ylabel="seconds per iteration")
    axes.legend(fontsize="small")
    return tables


def _peer(session: Session, peer: str, case: Case, ours: Cell, before: Any) -> Cell:
    """A peer's cell, unless the last game shows that it would only meet the cap."""
    if session.pythons.get(peer):
        if case.players > 2 and peer in TWO_PLAYERS_ONLY:
            return {"stopped": "two players only"}
        if before and "cap" in before[peer].get("stopped", ""):
            return {"stopped": "not run: a smaller game met the cap"}
        if before and "build" in before[peer]:
            growth = ratio(ours.get("histories"), before[OURS].get("histories")) or 0
            if (build := before[peer]["build"] * growth) > 2 * session.caps.seconds:
                return {"stopped": f"not run: a build of about {duration(build)} is past the cap"}
    return cases.peer_rate(session, peer, case)


def _rows(session: Session, case: Case, cells: dict[str, Cell]) -> list[list[Any]]:
    rows, ours = [], cells[OURS]
    solved = cases.our_time_to_target(session, case, "CFR")
    for who, cell in cells.items():
        same = None if who == OURS else agrees(cell, ours)
        if same is False:
            session.problems.append(f"{LABELS[who]} has another NashConv than ours on {case.label}")
        rows.append(
            [
                LABELS[who],
                duration(cell.get("build")),
                duration(cell.get("compile")),
                timing(cell) if cell.get("iteration") else None,
                ratio(median(cell), median(ours)),
                time_to_target(solved)
                if who == OURS
                else _to_target(session, who, case, solved, cell),
                mebibytes(cell.get("device_peak_bytes") or cell.get("peak_bytes")),
                f"{cell['nash_conv']:.6f}" if "nash_conv" in cell else None,
                same,
                cell.get("stopped") or cell.get("tuning", ""),
            ]
        )
    return rows


def _to_target(session: Session, peer: str, case: Case, solved: Cell, cell: Cell) -> str | None:
    if "iterations" not in solved or not (each := median(cell)):
        return None
    estimate = each * solved["iterations"]
    if not solved["reached"]:
        return f"> {duration(estimate)}"
    if estimate + cell["build"] + cell.get("compile", 0) > SHORT_SECONDS:
        return f"≈ {duration(estimate)}"
    arguments = (f"peers.{peer}:Solver", [case.theirs], solved["iterations"])
    run = session.measure(peer, f"{case.label} to the target", "timing:run_for", *arguments)
    gap = f" ({run['nash_conv']:.1e})" if run.get("nash_conv", 0) > cases.TARGET else ""
    return f"{timing(run, 'seconds')}{gap}"


def _aim(session: Session, case: Case, cells: dict[str, Cell]) -> None:
    ours, label = median(cells[OURS]), case.label
    peers = [each for who in PEERS if who != YARDSTICK and (each := median(cells[who]))]
    session.aim(f"{label}: × the fastest peer", ratio(min(peers, default=None), ours), "≥", 10)
    if bound := TIMES_OPENSPIEL.get(case):
        session.aim(f"{label}: × OpenSpiel", ratio(median(cells[OPENSPIEL]), ours), "≥", bound)
    if case.players == 2:
        session.aim(f"{label}: time over C's", ratio(ours, median(cells[YARDSTICK])), "≤", 1.5)
    if case == cases.LEDUC:
        session.aim("Leduc: seconds to compile", cells[OURS].get("compile"), "≤", 3)
    if case == cases.LIARS_DICE:
        session.aim(f"{label}: seconds to load", cells[OURS].get("build"), "≤", 3)
        session.aim(f"{label}: peak MiB", mebibytes(cells[OURS].get("peak_bytes")), "≤", 1024)


def scaling(session: Session, axes: Any) -> list[Table]:
    """How build time, iteration time and memory grow with the histories."""
    rows, growths = [], {}
    for family in QUICK_FAMILIES if session.quick else FAMILIES:
        cells = [cases.our_rate(session, case) for case in family]
        for index, (case, cell) in enumerate(zip(family, cells, strict=True)):
            growth: list[float | None] = [None] * len(QUANTITIES)
            if index:
                pair = [[own.ours, "CFR"] for own in family[index - 1 : index + 1]]
                slower = median(cases.our_growth(session, case.label, pair), "ratio")
                growths[case.label] = growth = _growth(cells[index - 1], cell, slower)
                for quantity, value in zip(QUANTITIES, growth, strict=True):
                    name = f"{case.label}: {quantity} per tenfold histories"
                    session.aim(name, value, "≤", 12)
            amounts = [duration(cell.get("build")), timing(cell), mebibytes(_memory(cell))]
            rows.append([case.label, cell.get("histories"), *amounts, *growth])

    for label, growth in growths.items():
        axes.plot(QUANTITIES, growth, "o", label=label)
    axes.axhline(10, color="gray", linewidth=1)
    axes.set(title="Growth for ten times the histories", ylabel="factor")
    axes.legend(fontsize="small")
    columns = ("game", "histories", "build", "iteration", "MiB")
    return [
        Table("Scaling", (*columns, *(f"{name} growth" for name in QUANTITIES)), rows, SCALING_NOTE)
    ]


def _memory(cell: Cell) -> int | None:
    return cell["peak_bytes"] - cell["baseline_bytes"] if cell.get("peak_bytes") else None


def _growth(small: Cell, large: Cell, slower: float | None) -> list[float | None]:
    size, build = (ratio(large.get(key), small.get(key)) for key in ("histories", "build"))
    factors = build, slower, ratio(_memory(large), _memory(small))
    # On a busy machine, a difference of two times may come out below zero.
    return [x ** (1 / math.log10(size)) if size and x and x > 0 else None for x in factors]
