"""The double oracle, PSRO and XDO against XFP, beside PSRO's NashConv in Perolat et al. 2021."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import jaxgames as jg
import solvers
from experiments.harness import Experiment, Table, argument_parser, count, figure

PUBLISHED = {"kuhn_poker": 0.002, "leduc_poker": 0.17, "liars_dice": 0.28, "goofspiel": 0.23}
# PSRO with its default meta-solver is the double oracle, and with the uniform one it is XFP.
METHODS = {
    "double_oracle": solvers.DoubleOracle(),
    "psro_prd": solvers.PSRO("prd"),
    "psro_regret_matching": solvers.PSRO("regret_matching"),
    "xdo": solvers.XDO(),
    "xfp": solvers.XFP(),
}


def curve(name: str, solver: solvers.Solver, iterations: int) -> dict[str, Any]:
    """NashConv after each round of best responses."""
    result = solvers.solve(jg.load(name), solver, iterations, record_every=1)
    trace, status = result.trace, str(solvers.Status(int(result.status)))
    return {"iterations": trace.iterations, "nash_conv": trace.nash_conv, "status": status}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--iterations", type=count, help="(default: 255)")
    parser.add_argument("--games", nargs="+", choices=PUBLISHED)
    parser.add_argument("--methods", nargs="+", choices=METHODS)
    arguments = parser.parse_args(argv)
    games = arguments.games or (["kuhn_poker"] if arguments.quick else list(PUBLISHED))
    methods = arguments.methods or (["double_oracle"] if arguments.quick else list(METHODS))
    iterations = arguments.iterations or (10 if arguments.quick else 255)
    run = Experiment("populations", arguments, selectors=["games", "methods"])

    drawing, panels = figure(1, len(games))
    rows = []
    for axes, name in zip(panels, dict.fromkeys(games), strict=False):
        for method in dict.fromkeys(methods):
            found = run.cell(f"{name} {method}", curve, name, METHODS[method], iterations)
            done, gaps = found["iterations"], np.array(found["nash_conv"])
            matched = next((done[k] for k in np.flatnonzero(gaps <= PUBLISHED[name])), None)
            rows.append(
                [name, method, done[-1], found["status"], gaps[-1], PUBLISHED[name], matched]
            )
            axes.loglog(done, np.maximum(gaps, 1e-7), label=method)
        axes.axhline(PUBLISHED[name], linestyle=":", color="grey", label="published PSRO")
        axes.set(title=name, xlabel="rounds of best responses", ylabel="NashConv")
    panels[0].legend()

    columns = ["game", "method", "rounds", "status", "NashConv", "published", "rounds to it"]
    note = "Every oracle here is exact, so nothing is random. The published figures are PSRO's."
    run.report([Table(f"Up to {iterations:,} rounds", columns, rows, note)], drawing)


if __name__ == "__main__":
    main()
