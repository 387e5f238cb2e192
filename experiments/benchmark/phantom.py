"""One exact NashConv in each phantom game, with its memory and the time to load.

The policy is the uniform one, whose value and best responses are known. The peer, exp-a-spiel, does
not run here. Each game has a process of its own. Run it on an idle machine.
"""

import statistics
import time
from collections.abc import Sequence

import jax
import numpy as np

import jaxgames as jg
from experiments.benchmark.timing import Findings
from experiments.benchmark.worker import measure_apart, peak_bytes
from experiments.harness import Experiment, Table, argument_parser, figure

# Player 0's value under uniform play, and each player's best response to it.
KNOWN = {
    "dark_hex": (1 / 3, 1, 0.832804233),
    "phantom_ttt": (0.2968254, 0.953125, 0.624338624),
    "dark_hex(abrupt=True)": (0.2669257, 0.908030203, 0.617179233),
    "phantom_ttt(abrupt=True)": (0.3162748, 0.847139550, 0.391528880),
}
REPEATS = 3


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--games", nargs="+", choices=KNOWN, help="default: all; quick: the first")
    arguments = parser.parse_args(argv)
    run, rows = Experiment("benchmark_phantom", arguments, ("games",)), []
    for spec in arguments.games or list(KNOWN)[: 1 if arguments.quick else None]:
        found = run.cell(spec, measure_apart, "phantom:evaluated", [spec])
        if "stopped" in found:
            raise SystemExit(f"{spec} was {found['stopped']}")
        rows.append([spec, *found.values()])
    header = ["game", "load s", "compile s", "NashConv s", "peak GB", "largest error"]
    drawing, (axes,) = figure(1, 1)
    axes.barh([row[0] for row in rows], [row[3] for row in rows])
    axes.set(xlabel="seconds for one NashConv")
    run.report([Table("The uniform policy", header, rows)], drawing)


def evaluated(spec: str) -> Findings:
    times = [time.perf_counter()]
    game = jg.load(spec)
    jax.block_until_ready(game.structure.tables)
    policy = jax.block_until_ready(jg.uniform_policy(game))
    for _ in range(1 + REPEATS):
        times.append(time.perf_counter())
        gains = np.asarray(jg.deviation_gains(game, policy))
    load, first, *later = np.diff([*times, time.perf_counter()])
    peak, values = peak_bytes(), np.asarray(jg.expected_values(game, policy))
    yield {
        "load": load,
        "compile": first - statistics.median(later),
        "seconds": statistics.median(later),
        "peak": peak and peak / 1e9,
        "error": float(abs(np.array([values[0], *(values + gains)]) - KNOWN[spec]).max()),
    }


if __name__ == "__main__":
    main()
