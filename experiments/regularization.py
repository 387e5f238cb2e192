"""FoReL's cycles, the reward transform and its iterated anchors (Perolat et al. 2021)."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

import jaxgames as jg
import solvers
from experiments.harness import Experiment, Table, argument_parser, count, figure

NASH = (np.array([[1 / 6, 2 / 3, 1 / 6]]),) * 2
START = (np.array([[0.5, 0.3, 0.2]]),) * 2
TIME_STEP = 0.02
# The paper's η, and what it does on biased rock-paper-scissors.
WEIGHTS = {0.0: "cycles", 0.05: "spirals in", 1.0: "(.387, .484, .129)", 10.0: "near the anchor"}
ANCHORS = ((0.3867, 0.4840, 0.1293), (0.2944, 0.6277, 0.0779), (0.1971, 0.7277, 0.0752))
# Per game, with η = 0.2 and 500 steps per anchor: the step, the anchors, the reference NashConv.
POKER = {"kuhn_poker": (0.1, 10, 4e-5), "leduc_poker": (0.1, 80, 0.009)}
ANCHOR_EVERY = 500


@functools.partial(jax.jit, static_argnames="steps")
def flow(
    game: jg.Game, solver: Any, target: jg.Policy, steps: int, start: jg.Policy | None = None
) -> tuple[Float[Array, "steps A"], Float[Array, " steps"]]:
    """Along FoReL's flow, player 0's first row and the divergence J from ``target``."""

    def advance(state: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
        seen = solver.current_policy(game, state)[0][0], solver.divergence(game, state, target)
        return solver.step(game, state), seen

    return jax.lax.scan(advance, solver.init(game, policy=start), length=steps)[1]


def transformed(weight: float, steps: int) -> dict[str, Any]:
    game, solver = jg.load("biased_rps"), solvers.FoReL(TIME_STEP, alpha=weight)
    target = solvers.solve(game, solver, 50_000).policy if weight else NASH
    path, divergence = map(np.asarray, flow(game, solver, target, steps, START))
    return {"path": path[::5], "J": divergence[::5], "target": target[0][0]}


def anchors(number: int) -> list[Any]:
    game, solver = jg.load("biased_rps"), solvers.RNaD(1.0, 0.1, anchor_every=ANCHOR_EVERY)
    return [solvers.solve(game, solver, k * ANCHOR_EVERY).policy[0][0] for k in range(number + 1)]


def last_iterate(name: str, solver: solvers.Solver, iterations: int) -> dict[str, Any]:
    trace = solvers.solve(jg.load(name), solver, iterations, record_every=ANCHOR_EVERY).trace
    return {"iterations": trace.iterations, "nash_conv": trace.nash_conv}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--steps", type=count, help="of each flow (default: 10,000)")
    arguments = parser.parse_args(argv)
    steps = arguments.steps or (100 if arguments.quick else 10_000)
    run = Experiment("regularization", arguments)
    drawing, (flows, falls, triangle, poker) = figure(2, 2)
    labels = ("rock", "paper", "scissors")

    paths, flow_rows = {}, []
    for weight, published in WEIGHTS.items():
        with jax.enable_x64(True):
            found = run.cell(f"FoReL, eta {weight:g}", transformed, weight, steps)
        paths[label := f"η = {weight:g}"], divergence = found["path"], np.array(found["J"])
        falls.semilogy(5 * TIME_STEP * np.arange(len(divergence)), divergence, label=label)
        changes = [divergence[0], divergence[-1], max(np.diff(divergence), default=0.0)]
        flow_rows.append([weight, *changes, _mixture(found["target"]), published])
    jg.plot_simplex(paths, labels, ax=flows)
    falls.set(xlabel="time", ylabel="J", ylim=(1e-12, 2))
    falls.legend()

    found = run.cell("anchors", anchors, 30)
    jg.plot_simplex({"anchors": found}, labels, ax=triangle)
    pairs = zip((1, 2, 3, 30), (*ANCHORS, NASH[0][0]), strict=True)
    anchor_rows = [[k, _mixture(found[k]), _mixture(published)] for k, published in pairs]

    poker_rows = []
    for name, (step, number, reference) in list(POKER.items())[: 1 if arguments.quick else None]:
        plain = solvers.RNaD(0.2, step, anchor_every=ANCHOR_EVERY, floor=0.0)
        runs = {"η = 0.2": plain} | ({} if arguments.quick else {"defaults": solvers.RNaD()})
        for label, solver in runs.items():
            trace = run.cell(f"{name}, {label}", last_iterate, name, solver, number * ANCHOR_EVERY)
            poker.semilogy(trace["iterations"], trace["nash_conv"], label=f"{name}, {label}")
            last = trace["iterations"][-1], trace["nash_conv"][-1]
            poker_rows.append([name, label, *last, reference if solver is plain else None])
    poker.set(xlabel="iterations", ylabel="NashConv of the last iterate")
    poker.legend()

    columns = ["η", "first J", "last J", "largest rise", "fixed point", "reference"]
    tables = [
        Table(f"FoReL on biased_rps, to time {steps * TIME_STEP:g}", columns, flow_rows),
        Table("Anchors on biased_rps, η = 1", ["anchor", "ours", "reference"], anchor_rows),
        Table("R-NaD", ["game", "settings", "iterations", "NashConv", "reference"], poker_rows),
    ]
    run.report(tables, drawing)


def _mixture(probabilities: Any) -> str:
    return "(" + ", ".join(f"{p:.4f}" for p in probabilities) + ")"


if __name__ == "__main__":
    main()
