"""Turns and flops to 0.3% of the pot, beside another solver.

--spot-file names a JSON file that has, by the name of a spot, "spot": the arguments of
``postflop``. Without it, one turn is solved. --peer is a command that solves a spot with the other
solver. It gets the spot's name, the target in percent and the most iterations, and ends by printing
"iterations N percent P seconds S" and "values [V0, V1]". Each spot is solved in a process of its
own, whose peak memory is then that spot's. Run it on an idle machine.
"""

import itertools
import json
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

import jaxgames as jg
import solvers
from experiments.benchmark.postflop_solvers import SPOT
from experiments.benchmark.timing import Findings
from experiments.benchmark.worker import measure_apart, peak_bytes
from experiments.harness import Experiment, Table, argument_parser, draw_bars, figure

USUAL = ("turn", "monotone flop", "benchmark flop")
TARGET = "0.3%"
COLUMNS = (
    *("spot", "bits", "build s", "compile s", "solve s", "iterations", "% of pot", "peak GB"),
    *("value", "peer's iterations", "peer's s", "peer's value", "ours / peer's"),
)
MOST_ITERATIONS = 5000


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--spots", nargs="+", metavar="NAME", help=", ".join(USUAL))
    parser.add_argument("--bits", nargs="+", type=int, choices=(32, 16), default=[32, 16])
    parser.add_argument("--spot-file", type=Path, metavar="PATH", help="the spots, by name")
    parser.add_argument("--peer", metavar="COMMAND", help="solves a spot with another solver")
    arguments = parser.parse_args(argv)
    spots: dict[str, Any] = {"turn": {"spot": SPOT}}
    if path := arguments.spot_file:
        try:
            spots = json.loads(path.read_text())
        except (OSError, ValueError) as error:
            parser.error(f"cannot read {path}: {error}")
    usual = ["tiny turn"] if arguments.quick else USUAL
    names = arguments.spots or (usual if path else list(spots))
    if unknown := [name for name in names if name not in spots]:
        parser.error(f"no --spot-file has the spot {unknown[0]!r}; there are {', '.join(spots)}")

    run, rows = Experiment("benchmark_postflop", arguments, ("spots", "bits")), []
    for name, bits in itertools.product(names, arguments.bits):
        call = "postflop:to_target", [spots[name]["spot"], bits]
        if "stopped" in (ours := run.cell(f"{name} in {bits} bits", measure_apart, *call)):
            raise SystemExit(f"the {name} was {ours['stopped']}")
        theirs = [None] * 4
        if arguments.peer:
            peer = run.cell(f"{name}, peer of {bits} bits", by_peer, arguments.peer, name)
            theirs = [*peer.values(), ours["seconds"] / peer["seconds"]]
        rows.append([name, bits, *ours.values(), *theirs])
    note = "" if arguments.peer else "No --peer was given."
    drawing, (axes,) = figure(1, 1)
    times = {f"{row[0]}, {row[1]} bits": row[COLUMNS.index("solve s")] for row in rows}
    draw_bars(axes, f"To {TARGET} of the pot", "seconds", times)
    run.report([Table(f"To {TARGET} of the pot", COLUMNS, rows, note)], drawing)


def by_peer(command: str, spot: str) -> dict[str, float]:
    words = [*shlex.split(command), spot, TARGET[:-1], str(MOST_ITERATIONS)]
    printed = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    ending = r"iterations (\d+) percent \S+ seconds (\S+)\s+values \[(\S+),"
    if not (found := re.search(ending, printed)):
        raise SystemExit(f"the peer did not print its iterations, seconds and values: {printed!r}")
    return {"iterations": int(found[1]), "seconds": float(found[2]), "value": float(found[3])}


def to_target(spot: dict[str, Any], bits: int) -> Findings:
    # Exploitability is half of NashConv.
    solver, target = solvers.CompactDCFR(bits=bits), 2 * spot["pot"] * float(TARGET[:-1]) / 100
    times = [time.perf_counter()]
    game = jax.block_until_ready(jg.poker.postflop(**spot))
    times.append(time.perf_counter())
    # The number of iterations is not compiled in. This also measures the uniform policy twice.
    jax.block_until_ready(solvers.solve(game, solver, 0, target=target))
    times.append(time.perf_counter())
    result: Any = jax.block_until_ready(solvers.solve(game, solver, target=target))
    yield {
        "build": times[1] - times[0],
        "compile": times[2] - times[1],
        "seconds": time.perf_counter() - times[2],
        "iterations": int(result.iterations),
        "share": 50 * float(result.nash_conv) / spot["pot"],
        "peak": (peak := peak_bytes()) and peak / 1e9,
        "value": float(result.values[0]),
    }


if __name__ == "__main__":
    main()
