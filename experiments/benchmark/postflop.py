"""Turns and flops to 0.3% of the pot, beside the times that postflop-solver took.

--spot-file names a JSON file with that solver's figures. By the name of a spot it has "spot", the
arguments of ``postflop``; "seconds_to", its times by target; and "expected", with its "values".
Its times come from another machine, so they are scaled by the C yardstick, which runs here too.
Without the file, one turn is solved and there is no peer. Each spot is solved in a process of its
own, whose peak memory is then that spot's. Run it on an idle machine.
"""

import itertools
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

import jaxgames as jg
import solvers
from experiments.benchmark.postflop_solvers import SPOT
from experiments.benchmark.timing import Findings, rate
from experiments.benchmark.worker import measure_apart, peak_bytes
from experiments.harness import Experiment, Table, argument_parser, draw_bars, figure

USUAL = ("turn", "monotone flop", "benchmark flop")
TARGET = "0.3%"
COLUMNS = (
    *("spot", "bits", "build s", "compile s", "solve s", "iterations", "% of pot", "peak GB"),
    *("value", "peer's value", "peer's s, scaled", "ours / peer's"),
)
# What the yardstick took for an iteration of Leduc on the machine that timed the peer.
PEER_SECONDS = 74e-6


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--spots", nargs="+", metavar="NAME", help=", ".join(USUAL))
    parser.add_argument("--bits", nargs="+", type=int, choices=(32, 16), default=[32, 16])
    parser.add_argument("--spot-file", type=Path, metavar="PATH", help="spots and a peer's figures")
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
    scale = run.cell("yardstick", yardstick_seconds) / PEER_SECONDS if path else None
    for name, bits in itertools.product(names, arguments.bits):
        call = "postflop:to_target", [spots[name]["spot"], bits]
        if "stopped" in (ours := run.cell(f"{name} in {bits} bits", measure_apart, *call)):
            raise SystemExit(f"the {name} was {ours['stopped']}")
        theirs = [None] * 3
        if scale:
            peer = scale * spots[name]["seconds_to"][TARGET]
            theirs = [spots[name]["expected"]["values"][0], peer, ours["seconds"] / peer]
        rows.append([name, bits, *ours.values(), *theirs])
    note = (
        f"The peer's times are scaled by {scale:.2f}." if scale else "No --spot-file, so no peer."
    )
    drawing, (axes,) = figure(1, 1)
    times = {f"{row[0]}, {row[1]} bits": row[COLUMNS.index("solve s")] for row in rows}
    draw_bars(axes, f"To {TARGET} of the pot", "seconds", times)
    run.report([Table(f"To {TARGET} of the pot", COLUMNS, rows, note)], drawing)


def yardstick_seconds() -> float:
    """The least time of an iteration of Leduc."""
    from experiments.benchmark.peers.yardstick import Solver

    return min(rate(Solver("leduc_poker"), 0.2, 15)["iteration"])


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
