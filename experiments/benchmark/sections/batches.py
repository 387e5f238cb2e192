"""Many solves at once: of trees, of normal forms, and of learners from many seeds."""

from typing import Any

from experiments.benchmark.sections import cases
from experiments.benchmark.sections.cases import KUHN, LEDUC, Case
from experiments.benchmark.session import (
    OPENSPIEL,
    OURS,
    YARDSTICK,
    Cell,
    Session,
    agrees,
    duration,
    median,
    ratio,
    timing,
)
from experiments.harness import Table, draw_bars

# 100,000 Leduc games hold 4.4 GB of payoffs, and a solve of them peaks at 13 GiB.
CPU_SIZES = {KUHN: (1, 32, 1024, 4096, 100_000), LEDUC: (1, 32, 1024, 10_000)}
ACCELERATOR_SIZES = {KUHN: (1, 1024, 100_000), LEDUC: (1, 1024, 4096, 100_000)}
TIMES_OPENSPIEL = {(KUHN, 4096): 1000, (LEDUC, 1024): 2500}
JIT_ITERATIONS = {KUHN: 10_000, LEDUC: 200}

COLUMNS = (
    *("game", "batch", "compile", "call", "per game and iteration", "cores busy"),
    *("× OpenSpiel", "time over C's", "through vmap", "over direct"),
)
NOTE = """"Call" is the fixed cost of a solve (setting up, the last NashConv, the result), which \
the time per iteration leaves out. OpenSpiel solves one game at a time; C solves 16 or 64 side by \
side on one core. For the rise in cost, the two batches are timed again in turns, over equally \
many iterations."""

THREE_PLAYERS = Case("5 × 5 × 5", {"shape": [5, 5, 5]})
TINY = Case("2 × 2", {"shape": [2, 2]})

LEARNERS, SEEDS = ("NFSP", "DeepCFR", "DeepMMD"), 32


def batches(session: Session, axes: Any) -> list[Table]:
    """Vanilla CFR on batches of random-payoff games, directly and through ``jax.vmap``."""
    plan = {KUHN: (32,)} if session.quick else CPU_SIZES if session.on_cpu else ACCELERATOR_SIZES
    rows = []
    for case, sizes in plan.items():
        spiel = median(cases.peer_rate(session, OPENSPIEL, case))
        limit = median(_yardstick(session, case))
        costs = {}
        for size in sizes:
            direct, mapped = (_ours(session, case, size, way) for way in ("Solve", "MappedSolve"))
            if agrees(direct, mapped) is False:
                session.problems.append(f"vmap changes NashConv on {size:,} × {case.label}")
            costs[size] = cost = ratio(median(direct), size)
            speedup, slowdown = ratio(spiel, cost), ratio(median(mapped), median(direct))
            rows.append(
                [
                    *(case.label, size, duration(direct.get("compile"))),
                    *(duration(direct.get("call")), timing(direct, per=size), direct.get("cores")),
                    *(speedup, ratio(cost, limit), timing(mapped, per=size), slowdown),
                ]
            )
            if bound := TIMES_OPENSPIEL.get((case, size)):
                label = f"{size:,} × {case.label}"
                session.aim(f"{label}: × OpenSpiel", speedup, "≥", bound)
                session.aim(f"{label}: vmap over direct", slowdown, "≤", 1.3)
                session.aim(f"{label}: seconds to compile", direct.get("compile"), "≤", 8)
            if bound and session.on_cpu:
                label, spec = f"{size:,} × {case.label}", [case.ours, "CFR", size, session.seed]
                arguments = (spec, JIT_ITERATIONS[case], session.effort)
                cell = session.measure(OURS, f"{label} in jit", "ours:inside_jit", *arguments)
                session.aim(f"{label}: inside jit over direct", median(cell, "ratio"), "≤", 1.3)
        if 1024 in costs and session.on_cpu:
            pair = [[case.ours, "CFR", size, session.seed] for size in (1024, sizes[-1])]
            cell = cases.our_growth(session, f"{sizes[-1]:,} × {case.label}", pair, same_count=True)
            growth = ratio(median(cell, "ratio"), sizes[-1] / 1024)
            session.aim(f"{case.label}: cost per game, {sizes[-1]:,} over 1,024", growth, "≤", 1)

        (line,) = axes.loglog(sizes, list(costs.values()), "o-", label=case.label)
        for name, level, style in (("OpenSpiel", spiel, "--"), ("C", limit, ":")):
            if level:
                axes.axhline(level, color=line.get_color(), ls=style, label=f"{case.label}, {name}")
    axes.set(title="CFR on a batch", xlabel="games", ylabel="seconds per game and iteration")
    axes.legend(fontsize="small")
    return [Table("Batches", COLUMNS, rows, NOTE)]


def _ours(session: Session, case: Case, size: int, way: str) -> Cell:
    arguments = (f"ours:{way}", [case.ours, "CFR", size, session.seed], 2, session.effort)
    return session.measure(OURS, f"{way} {size:,} × {case.label}", "timing:profile", *arguments)


def _yardstick(session: Session, case: Case) -> Cell:
    lanes = [16] if session.quick else [16, 64]
    arguments = ("peers.yardstick:Solver", [case.theirs, *lanes], case.checked, session.effort)
    return session.measure(YARDSTICK, f"{case.label} in lanes", "timing:profile", *arguments)


def normal_form(session: Session, axes: Any) -> list[Table]:
    """Fictitious play and regret matching on many normal-form games, and beside Nashpy on one."""
    case, games, iterations = (TINY, 16, 100) if session.quick else (THREE_PLAYERS, 10_000, 10_000)
    rows, times = [], {}
    for solver in ("RegretMatching",) if session.quick else ("FictitiousPlay", "RegretMatching"):
        cell = cases.our_whole_solve(session, case, solver, games, iterations)
        times[solver] = median(cell, "seconds")
        rows.append(
            [solver, duration(cell.get("compile")), timing(cell, "seconds"), cell.get("nash_conv")]
        )
        if not session.quick:
            session.aim(f"Normal form, {solver}: seconds", times[solver], "≤", 10)
    title = f"{games:,} games of {case.label}, {iterations:,} iterations"
    draw_bars(axes, title, "seconds", times)
    return [Table(title, ("solver", "compile", "time", "mean NashConv"), rows), _nashpy(session)]


def _nashpy(session: Session) -> Table:
    rows = []
    for size in (5,) if session.quick else (5, 100):
        case = cases.random_matrix(size, session.seed)
        ours = cases.our_rate(session, case, "FictitiousPlay")
        theirs = cases.peer_rate(session, "nashpy", case)
        if (same := agrees(ours, theirs)) is False:
            session.problems.append(f"Nashpy has another NashConv than ours on the {case.label}")
        speedup = ratio(median(theirs), median(ours))
        rows.append([case.label, timing(ours), timing(theirs), speedup, same])
    columns = ("game", "jaxgames", "Nashpy", "× ours", "same NashConv")
    return Table("An iteration of fictitious play on one matrix", columns, rows)


def seeds(session: Session, axes: Any) -> list[Table]:
    """An iteration of NFSP, Deep CFR and deep MMD, for 32 seeds side by side against one."""
    case, learners, most = LEDUC, list(LEARNERS), SEEDS
    if session.quick:
        case, learners, most = Case("matching pennies", "matching_pennies"), ["LOLA"], 2
    rows, costs = [], {}
    for learner in learners:
        one, many = (
            session.measure(
                OURS,
                f"{learner} on {case.label}, {count} side by side",
                "ours:seeds_side_by_side",
                [case.ours, learner, count, session.seed],
                session.effort,
            )
            for count in (1, most)
        )
        costs[learner] = ratio(median(many), median(one))
        rows.append([learner, timing(one), timing(many), costs[learner]])
    draw_bars(axes, f"{most} seeds side by side", "time over that of one", costs)
    columns = ("learner", "one seed", f"{most} seeds", "ratio")
    return [Table(f"An iteration of the learners on {case.label}", columns, rows)]
