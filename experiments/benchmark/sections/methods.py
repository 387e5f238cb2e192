"""The solvers against each other, and what else a user waits for."""

import statistics
from typing import Any

from experiments.benchmark.sections import cases
from experiments.benchmark.sections.cases import Case
from experiments.benchmark.session import (
    OPENSPIEL,
    OURS,
    Cell,
    Session,
    duration,
    median,
    ratio,
    reached_in,
    time_to_target,
    timing,
)
from experiments.harness import Table, draw_bars

SOLVERS = (
    *("CFR", "CFRPlus", "LinearCFR", "DCFR", "DCFR.scheduled"),
    *("DCFRPlus", "PCFRPlus", "PDCFRPlus", "MMD", "XFP", "default"),
)
TARGETS = (1e-3, 1e-6)
NOTE = """Time (iterations), checks included and compiling apart. > is a run that was given up, \
with the NashConv it had. The last column is the geometric mean over the games of the time over \
the best solver's; with a run that was given up it is a lower bound. DCFR.scheduled has a horizon \
of 1,000 iterations."""

EPISODES_AT_ONCE = 16_384


def methods(session: Session, axes: Any) -> list[Table]:
    """XFP and MMD against CFR, and the default solver against OpenSpiel's CFR+."""
    games = [cases.KUHN] if session.quick else [cases.KUHN, cases.LEDUC, cases.LIARS_DICE]
    rows, costs = [], {}
    for case in games:
        cfr = cases.our_rate(session, case)
        row: list[Any] = [case.label, timing(cfr)]
        for solver in ("XFP", "MMD"):
            cell, label = cases.our_rate(session, case, solver), f"{solver} on {case.label}"
            costs[label] = ratio(median(cell), median(cfr))
            session.aim(f"{label}: iteration over CFR's", costs[label], "≤", 3)
            row += [timing(cell), costs[label]]
        rows.append(row)
    draw_bars(axes, "The cost of an iteration", "CFR iterations", costs)
    columns = ("game", "CFR", "XFP", "XFP over CFR", "MMD", "MMD over CFR")
    return [Table("The cost of an iteration", columns, rows), _default_solver(session)]


def _default_solver(session: Session) -> Table:
    case = cases.KUHN if session.quick else cases.LEDUC
    ours = cases.our_time_to_target(session, case, None)
    arguments = ("peers.openspiel:Solver", [case.theirs, "CFRPlusSolver"], cases.TARGET, 20)
    theirs = session.measure(
        OPENSPIEL, f"CFR+ on {case.label}", "timing:step_to_target", *arguments
    )
    speedup = ratio(reached_in(theirs), reached_in(ours))
    if case == cases.LEDUC:
        session.aim("Leduc to 1e-3: the default solver, × OpenSpiel's CFR+", speedup, "≥", 500)
    rows = [
        ["jaxgames, the default", ours.get("iterations"), time_to_target(ours), None],
        ["OpenSpiel C++ CFR+", theirs.get("iterations"), time_to_target(theirs), speedup],
    ]
    note = "Our time includes the checks of NashConv, and OpenSpiel's does not."
    columns = ("solver", "iterations", "time", "× ours")
    return Table(f"{case.label} to NashConv 1e-3", columns, rows, note)


def default(session: Session, axes: Any) -> list[Table]:
    """Which solver should be the default: the time to NashConv 1e-3 and 1e-6, in float64."""
    games, names = _games(session), ("PCFRPlus",) if session.quick else SOLVERS
    runs = {name: [_runs(session, case, name) for case in games] for name in names}
    tables = []
    for index, target in enumerate(TARGETS):
        cells = {name: [own[index] for own in runs[name]] for name in names}
        rows, scores = [], _scores(cells)
        for name, own in cells.items():
            reached, score = sum(bool(cell.get("reached")) for cell in own), scores[name]
            mean = score and f"{'' if reached == len(games) else '> '}{score:.3g}"
            rows.append([name, *map(_entry, own), reached, mean])
        columns = ("solver", *(case.label for case in games), "reached", "over the best")
        note = NOTE if target == TARGETS[-1] else ""
        tables.append(Table(f"The time to NashConv {target:.0e}", columns, rows, note))
        axes.semilogx(list(scores.values()), names, "o", label=f"to {target:.0e}")
    axes.set(title="The time to a NashConv", xlabel="over the best solver's (geometric mean)")
    axes.invert_yaxis()
    axes.legend(fontsize="small")
    return tables


def _games(session: Session) -> list[Case]:
    if session.quick:
        return [cases.KUHN]
    return [
        *(cases.KUHN, cases.LEDUC, Case("Leduc, 5 ranks", "leduc_poker(ranks=5)"), cases.GOOFSPIEL),
        *(Case("Liar's dice, 4 sides", "liars_dice(sides=4)"), cases.LIARS_DICE),
        Case("random tree", f"random_tree(seed={session.seed}, depth=8, zero_sum=True)"),
        cases.random_matrix(30, session.seed),
    ]


def _runs(session: Session, case: Case, solver: str) -> list[Cell]:
    """One cell per target. A run that misses a target stands for the harder ones too."""
    cells: list[Cell] = []
    for target in TARGETS:
        missed = cells and not cells[-1].get("reached")
        cells.append(
            cells[-1] if missed else cases.our_time_to_target(session, case, solver, target, True)
        )
    return cells


def _scores(cells: dict[str, list[Cell]]) -> dict[str, float | None]:
    """Over the games on which some solver reached the target."""
    best = [
        min(filter(None, map(reached_in, column)), default=None)
        for column in zip(*cells.values(), strict=True)
    ]
    scores = {}
    for name, own in cells.items():
        pairs = zip(own, best, strict=True)
        ratios = [max(1, (median(c, "seconds") or 0) / least) for c, least in pairs if least]
        is_known = ratios and all("seconds" in cell for cell in own)
        scores[name] = statistics.geometric_mean(ratios) if is_known else None
    return scores


def _entry(cell: Cell) -> str | None:
    seconds = reached_in(cell)
    return f"{duration(seconds)} ({cell['iterations']:,})" if seconds else time_to_target(cell)


def waiting(session: Session, axes: Any) -> list[Table]:
    """What else a user waits for: the command line, the linear program, and sampled episodes."""
    case, effort = cases.KUHN if session.quick else cases.LEDUC, session.effort
    command, repeats = f"jaxgames solve {case.ours}", 1 if session.quick else 5
    shell = session.measure(OURS, "shell", "ours:shell_command", command.split()[1:], repeats)
    program = session.measure(OURS, "linear program", "ours:linear_program", case.ours, effort)
    arguments = (case.ours, EPISODES_AT_ONCE, session.seed, effort)
    episodes = session.measure(OURS, "episodes", "ours:episodes", *arguments)
    stock = session.measure(OURS, "JAX's Threefry", "ours:stock_threefry", *arguments)

    millions = ratio(1e-6, median(episodes, "seconds"))
    session.aim(f"`{command}` again: seconds", median(shell, "seconds"), "≤", 2)
    session.aim(f"{case.label}: seconds of the first linear program", program.get("first"), "≤", 2)
    session.aim(f"{case.label}: millions of episodes a second", millions, "≥", 2)
    session.aim("episodes with JAX's Threefry over ours", median(stock, "ratio"), "≥", 1.1)
    times = {"the command, again": median(shell, "seconds"), "linear program": program.get("first")}
    draw_bars(axes, case.label, "seconds", times | {"a million episodes": ratio(1, millions)})
    rows = [
        [f"`{command}`", duration(shell.get("first")), timing(shell, "seconds")],
        ["the linear program", duration(program.get("first")), timing(program, "seconds")],
        ["a million episodes", None, timing(episodes, "seconds", per=1e-6)],
    ]
    return [Table(f"Waiting, on {case.label}", ("for", "the first time", "again"), rows)]
