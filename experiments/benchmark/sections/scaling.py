"""How build time, iteration time and memory grow with the histories."""

import math
from typing import Any

from experiments.benchmark import cases
from experiments.benchmark.figures import duration, mebibytes, median, ratio, timing
from experiments.benchmark.session import Cell, Session
from experiments.harness import Table

LEDUC = [
    cases.Case(f"Leduc, {ranks} ranks", f"leduc_poker(ranks={ranks}, form=tree)")
    for ranks in (3, 5, 10, 21)
]
FAMILIES = (LEDUC, [cases.LIARS_DICE, cases.LARGE])
QUANTITIES = ("build", "iteration", "memory")
NOTE = """Growth is from the game in the row above, scaled to ten times the histories. Memory is \
the process's peak, less what it held before it built the game. For the growth of an iteration \
the two games are timed again, in turns."""


def run(session: Session, axes: Any) -> list[Table]:
    rows, growths = [], {}
    for family in [[cases.KUHN, cases.KUHN_3]] if session.quick else FAMILIES:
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
    return [Table("Scaling", (*columns, *(f"{name} growth" for name in QUANTITIES)), rows, NOTE)]


def _memory(cell: Cell) -> int | None:
    return cell["peak_bytes"] - cell["baseline_bytes"] if cell.get("peak_bytes") else None


def _growth(small: Cell, large: Cell, slower: float | None) -> list[float | None]:
    size, build = (ratio(large.get(key), small.get(key)) for key in ("histories", "build"))
    factors = build, slower, ratio(_memory(large), _memory(small))
    return [factor ** (1 / math.log10(size)) if factor and size else None for factor in factors]
