"""Turns and flops to 0.3% of the pot, beside another solver.

--spot-file names a JSON file that has, by the name of a spot, "spot": the arguments of
``postflop``. Without it, one turn is solved. --peer is a command that solves a spot with the other
solver. It gets the spot's name, the target in percent and the most iterations. It prints the size
of its tables as "megabytes M", and ends with "iterations N percent P seconds S" and
"values [V0, V1]". Each spot is solved, saved and tabulated in a process of its own, whose peak
memory is then that spot's. Run it on an idle machine.
"""

import json
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxgames as jg
import solvers
from experiments.benchmark.postflop_solvers import SPOT
from experiments.benchmark.timing import Findings
from experiments.benchmark.worker import measure_apart, peak_bytes
from experiments.harness import Experiment, Table, argument_parser, draw_bars, figure

USUAL = ("turn", "monotone flop", "benchmark flop", "rainbow flop")
COLUMNS = (
    *("spot", "bits", "path", "start s", "solve s", "iterations", "% of pot", "value", "save s"),
    *("table s", "peak GB", "peer's GB", "peer's iterations", "peer's s", "peer's value"),
    "ours / peer's",
)
MOST_ITERATIONS = 5000


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--spots", nargs="+", metavar="NAME", help=", ".join(USUAL))
    parser.add_argument("--bits", nargs="+", type=int, choices=(32, 16), default=[32, 16])
    parser.add_argument("--percent", type=float, default=0.3, help="the target, of the pot")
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
    for name in names:
        asked = arguments.peer, name, arguments.percent
        peer = arguments.peer and run.cell(f"{name}, by the peer", by_peer, *asked)
        for bits in arguments.bits:
            call = "postflop:to_target", [spots[name]["spot"], bits, arguments.percent]
            if "stopped" in (ours := run.cell(f"{name} in {bits} bits", measure_apart, *call)):
                raise SystemExit(f"the {name} was {ours['stopped']}")
            theirs = [*peer.values(), ours["seconds"] / peer["seconds"]] if peer else [None] * 5
            rows.append([name, bits, *ours.values(), *theirs])
    title, note = (
        f"To {arguments.percent:g}% of the pot",
        "" if arguments.peer else "No --peer was given.",
    )
    drawing, (axes,) = figure(1, 1)
    times: Any = {f"{row[0]}, {row[1]} bits": row[COLUMNS.index("solve s")] for row in rows}
    draw_bars(axes, title, "seconds", times)
    run.report([Table(title, COLUMNS, rows, note)], drawing)


def by_peer(command: str, spot: str, percent: float) -> dict[str, float]:
    words = [*shlex.split(command), spot, str(percent), str(MOST_ITERATIONS)]
    printed = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    figures = r"megabytes (\S+).*iterations (\d+) percent \S+ seconds (\S+)\s+values \[(\S+),"
    if not (found := re.search(figures, printed, re.DOTALL)):
        raise SystemExit(f"the peer did not print its memory, seconds and values: {printed!r}")
    megabytes, iterations, seconds, value = map(float, found.groups())
    return {
        "tables": megabytes / 1e3,
        "iterations": int(iterations),
        "seconds": seconds,
        "value": value,
    }


def to_target(spot: dict[str, Any], bits: int, percent: float) -> Findings:
    solver, target, times = solvers.CompactDCFR(bits=bits), f"{percent}%", [time.perf_counter()]

    def timed(value: Any) -> Any:
        jax.block_until_ready(value)
        times.append(time.perf_counter())
        return value

    # All that comes before the first iteration. The number of iterations is not compiled in.
    game = jg.poker.postflop(**spot)
    timed(solvers.solve(game, solver, 0, target=target))
    result = timed(solvers.solve(game, solver, target=target))
    with tempfile.TemporaryDirectory() as folder:
        jg.save_policy(game, result.policy, path := Path(folder, "solve.npz"))
        timed(path)
        timed(jg.poker.hand_table(*jg.load_solve(path)))
    jg.poker.hand_table(game, result.policy)
    start, seconds, saving, table = np.diff(times).tolist()
    yield {
        "path": solvers.explain(game, solver).path,
        "start": start,
        "seconds": seconds,
        "iterations": int(result.iterations),
        "share": 50 * float(result.nash_conv) / spot["pot"],
        "value": float(result.values[0]),
        "save": saving,
        "table": table,
        "peak": (peak := peak_bytes()) and peak / 1e9,
    }


if __name__ == "__main__":
    main()
