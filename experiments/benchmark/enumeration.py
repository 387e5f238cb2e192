"""All equilibria of random 10 x 10 games: ``nash_equilibria`` against Gambit's ``enummixed``.

Gambit runs in fractions, as we do, and in floats, which is quicker but may lose ties. Install it
with ``python -m experiments.benchmark.peers.install gambit``, and run this on an idle machine. The
exit status is 1 if Gambit's fractions give other equilibria than ours.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import jaxgames as jg
import solvers
from experiments.benchmark.peers import install
from experiments.benchmark.timing import Findings
from experiments.benchmark.worker import measure_apart
from experiments.harness import Experiment, Table, argument_parser, count, figure

# Payoffs are whole numbers below these, so that both programs read the very same game.
FAMILIES = {"few ties": 1000, "many ties": 10}
# Whether Gambit computes in fractions.
PEERS = {"Gambit, fractions": True, "Gambit, floats": False}
CAP_SECONDS = 600


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--games", type=count, default=5, help="of each kind (default: 5)")
    arguments = parser.parse_args(argv)
    (python,) = install.required(parser, "gambit")
    run, size = Experiment("benchmark_enumeration", arguments), 5 if arguments.quick else 10
    rng, rows, differing = np.random.default_rng(arguments.seed), [], []
    drawing, panels = figure(columns=len(FAMILIES), sharey=True)
    for (family, bound), axes in zip(FAMILIES.items(), panels, strict=True):
        tables = rng.integers(bound, size=(arguments.games, 2, size, size)).tolist()
        call = "enumeration:all_equilibria", [tables], CAP_SECONDS
        found = {"ours": run.cell(f"{family}, ours", measure_apart, *call)}
        for name, rational in PEERS.items():
            peer = "peers.gambit:all_equilibria", [tables, rational]
            found[name] = run.cell(f"{family}, {name}", measure_apart, *peer, CAP_SECONDS, python)
        for name, own in found.items():
            if "stopped" in own:
                raise SystemExit(f"{name} was {own['stopped']}: ask for fewer --games")
            agreed = sum(map(agree, own["equilibria"], found["ours"]["equilibria"]))
            differing += [family] * (PEERS.get(name, False) and agreed < len(tables))
            seconds, total = np.mean(own["seconds"]), sum(map(len, own["equilibria"]))
            ratio = f"{seconds / np.mean(found['ours']['seconds']):.3g}×" if name in PEERS else None
            same = f"{agreed} of {len(tables)}" if name in PEERS else None
            rows.append([family, name, total, same, seconds, own.get("first"), ratio])
            axes.semilogy(own["seconds"], "o", label=name)
        axes.set(title=family, xlabel="game", ylabel="seconds", xticks=range(len(tables)))
        axes.legend()

    table = Table(
        f"All extreme equilibria of {arguments.games} games of {size} x {size}",
        ["payoffs", "solver", "equilibria", "same as ours", "seconds", "first call", "ours leads"],
        rows,
        note="Mean seconds per game. The aim is 1×. Our time includes building the game and "
        "measuring each answer's gap; the first call of a process also compiles that measure.",
    )
    run.report([table], drawing)
    if differing:
        raise SystemExit(f"Gambit finds other equilibria with {' and with '.join(differing)}")


def agree(first: list[list[float]], second: list[list[float]]) -> bool:
    """Whether every equilibrium of each list is in the other."""
    if not (first and second):
        return False
    distances = abs(np.array(first)[:, None] - second).max(-1)
    return bool(max(distances.min(0).max(), distances.min(1).max()) < 1e-9)


def all_equilibria(tables: list[Any]) -> Findings:
    """The seconds of a first call, which compiles; then per game the seconds and the equilibria."""
    seconds, equilibria = [], []
    for table in tables[0], *tables:
        began = time.perf_counter()
        found: list[Any] = solvers.nash_equilibria(jg.normal_form(table))
        seconds.append(time.perf_counter() - began)
        equilibria.append([np.hstack(own.exact_policy)[0].astype(float).tolist() for own in found])
    yield {"first": seconds[0], "seconds": seconds[1:], "equilibria": equilibria[1:]}


if __name__ == "__main__":
    main()
