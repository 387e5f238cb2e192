"""The time to NashConv 0.17 on Leduc poker: our PSRO against OpenSpiel's.

Both use exact best responses and a Nash meta-solver. OpenSpiel's estimates its empirical game by
simulation, and is stopped at a cap, which then gives a lower bound on the ratio. Install it with
``python -m experiments.benchmark.peers.install openspiel_psro``, and run this on an idle machine.
"""

import functools
from collections.abc import Sequence

import jax

import jaxgames as jg
import solvers
from experiments.benchmark.peers import install
from experiments.benchmark.timing import Findings, timed
from experiments.benchmark.worker import measure_apart
from experiments.harness import Experiment, Table, argument_parser, count, figure

TARGET = 0.17


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cap", type=count, help="the peer's seconds (default: 600)")
    parser.add_argument(
        "--simulations", type=count, default=1000, help="its episodes per cell (default: 1,000)"
    )
    arguments = parser.parse_args(argv)
    (python,) = install.required(parser, "openspiel_psro")
    name, cap = ("kuhn_poker", 60) if arguments.quick else ("leduc_poker", 600)
    run = Experiment("benchmark_populations", arguments)
    ours = run.cell("ours", measure_apart, "populations:to_target", [name])
    inputs = [name, TARGET, arguments.simulations, arguments.seed]
    call = "peers.openspiel_python:psro_to_target", inputs, arguments.cap or cap, python
    peer = run.cell("OpenSpiel", measure_apart, *call)
    if "seconds" not in peer:
        raise SystemExit("OpenSpiel finished no iteration: raise --cap")

    seconds, gaps = peer["seconds"], peer["nash_conv"]
    bound = "> " if gaps[-1] > TARGET else ""
    rows = [["OpenSpiel", len(gaps), gaps[-1], f"{bound}{seconds[-1]:.3g}", None]]
    for label, own in (
        ("ours, with compilation", ours["first"]),
        ("ours, compiled", ours["again"]),
    ):
        ratio = f"{bound}{seconds[-1] / own:,.0f}×" if ours["nash_conv"] <= TARGET else "missed"
        rows.append([label, ours["iterations"], ours["nash_conv"], own, ratio])
    table = Table(
        f"PSRO on {name}, to NashConv {TARGET}",
        ["solver", "iterations", "NashConv", "seconds", "sooner by"],
        rows,
        note="The aim is 50×. Our time includes measuring NashConv, and OpenSpiel's does not.",
    )
    drawing, (axes,) = figure()
    axes.loglog(seconds, gaps, ".-", label="OpenSpiel")
    axes.loglog([ours["again"], ours["first"]], [ours["nash_conv"]] * 2, "o", label="ours")
    axes.axhline(TARGET, linestyle=":", color="grey")
    axes.set(xlabel="seconds", ylabel="NashConv")
    axes.legend()
    run.report([table], drawing)


def to_target(name: str) -> Findings:
    """The seconds of the first solve, which compiles, and of a second."""
    solve = functools.partial(solvers.solve, jg.load(name), solvers.PSRO(), target=TARGET)
    for label in ("first", "again"):
        result, (seconds, _) = timed(lambda: jax.block_until_ready(solve()))
        yield {label: seconds}
    yield {"iterations": int(result.iterations), "nash_conv": float(result.nash_conv)}


if __name__ == "__main__":
    main()
