"""NFSP in heads-up limit hold'em (Heinrich and Silver 2016), in thousandths of a big blind a hand.

The agent learns from self-play alone. As it does, it meets three fixed players on duplicate deals.
At the end it meets its own early self.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import solvers
from experiments.harness import Experiment, Table, argument_parser, count, figure, unless_diverged
from jaxgames.poker import head_to_head, limit_holdem

OPPONENTS = ("always_call", "always_raise", "uniform")
# The shares of the training after which the agent is measured.
STAGES = (1 / 27, 1 / 9, 1 / 3, 1)
INTERVAL = "{:+,.0f} ± {:,.0f}"
PUBLISHED = (
    "Heinrich and Silver report −52.1, −17.4 and −13.6 mbb/h against the top three programs of the "
    "2014 computer poker competition. We do not have those programs, and ours are far weaker "
    "opponents, so the figures do not compare."
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--iterations", type=count, help="of NFSP (default: its preset's)")
    parser.add_argument("--deals", type=count, help="in a match, each played from both seats")
    arguments = parser.parse_args(argv)
    deals = arguments.deals or (100 if arguments.quick else 20_000)
    if deals < 100:
        parser.error(f"a confidence interval needs at least 100 deals, not {deals}")
    run, environment = Experiment("holdem", arguments), limit_holdem()
    tiny = solvers.NFSP(depth=0, episodes=16, batch_size=16, memory=1000, reservoir=1000)
    solver = (tiny if arguments.quick else solvers.NFSP()).preset(environment)
    total = arguments.iterations or (2 if arguments.quick else solver.budget(environment))
    opponents = OPPONENTS[:1] if arguments.quick else OPPONENTS
    checkpoint = run.checkpoint("training", solver)
    training_key, match_key = jax.random.split(jax.random.key(arguments.seed))

    def train(solver: solvers.Solver, iterations: int, folder: Path | None) -> Any:
        result = solvers.run(environment, solver, iterations, key=training_key, checkpoint=folder)
        return unless_diverged(solver, result)

    def meet(policy: Any, opponent: Any) -> tuple[float, float]:
        match = head_to_head(environment, policy, opponent, key=match_key, deals=deals)
        return match.mbb_per_hand, match.margin

    def stage(solver: solvers.Solver, iterations: int) -> dict[str, Any]:
        result = train(solver, iterations, checkpoint)
        return {"seconds": result.seconds[-1]} | {o: meet(result.policy, o) for o in opponents}

    def progress(solver: solvers.Solver, early: int, late: int) -> tuple[float, float]:
        return meet(train(solver, late, checkpoint).policy, train(solver, early, None).policy)

    stages = sorted({math.ceil(share * total) for share in STAGES})
    hands = [iterations * solver.episodes for iterations in stages]
    rows = [run.cell(f"{n} iterations", stage, solver, n) for n in stages]
    gain = run.cell("last against first", progress, solver, stages[0], total)

    drawing, (axes,) = figure()
    for opponent in opponents:
        mean, margin = np.transpose([row[opponent] for row in rows])
        axes.errorbar(hands, mean, margin, label=opponent, marker="o", capsize=3)
    axes.axhline(0, color="0.5", linewidth=0.8)
    axes.set(xscale="log", xlabel="hands of self-play", ylabel="mbb/h won by NFSP")
    axes.legend(title="against")
    table = Table(
        f"What NFSP wins, in mbb/h, with 95% intervals from {deals:,} duplicate deals",
        ["hands of self-play", "seconds", *opponents],
        [
            [played, row["seconds"], *(INTERVAL.format(*row[o]) for o in opponents)]
            for played, row in zip(hands, rows, strict=True)
        ],
        note=f"The last agent wins {INTERVAL.format(*gain)} from the first. {PUBLISHED}",
    )
    beaten = {opponent: rows[-1][opponent][0] > rows[-1][opponent][1] for opponent in opponents}
    run.report([table], drawing, {"beaten": beaten, "last_against_first": gain})


if __name__ == "__main__":
    main()
