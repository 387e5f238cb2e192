"""The speed and memory of factored poker: a full river, a batch of rivers and 60-card Leduc.

It also measures how both grow with the number of hands. Run it on an idle machine.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

import jaxgames as jg
import solvers
from experiments.benchmark.timing import timed
from experiments.benchmark.worker import peak_bytes
from experiments.harness import Experiment, Table, argument_parser, figure
from jaxgames.forms.public.deals import Deck
from jaxgames.forms.public.game import PublicGame
from jaxgames.forms.public.structure import public_structure
from jaxgames.poker import river_poker, rivers

POT = 100
BETTING: dict[str, Any] = {"pot": POT, "stack": 900, "bets": [0.5, 1.0], "raises": 1}
# Exploitability is half of NashConv, so this is 0.1% of the pot.
TARGET = 2 * 0.001 * POT
# Each deck has about twice the two-card hands of the one before.
DECKS = (26, 37, 52, 74, 104)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = argument_parser(__doc__).parse_args(argv)
    run, quick = Experiment("benchmark_poker", arguments), arguments.quick
    iterations = 20 if quick else 300
    # The river comes first, so that the peak memory of the process is its own.
    river = run.cell("river", to_target, "KhTc7d5sJh", 1 if quick else 5)
    leduc = run.cell("leduc", leduc_iteration, 4 if quick else 30, iterations)
    batch = None if quick else run.cell("48 rivers", to_target, rivers("KhTc7d5s"), 1)
    growth = [
        run.cell(f"{cards} cards", river_iteration, cards, iterations, arguments.seed)
        for cards in (DECKS[:1] if quick else DECKS)
    ]

    solves = Table(
        "Full-range rivers with two bet sizes and one raise, to 0.1% of the pot",
        ["rivers", "build s", "compile s", "solve s", "CPU s", "iterations", "worst % of pot"],
        [list(row["figures"].values()) for row in (river, batch) if row],
    )
    peak = river["peak_bytes"] and river["peak_bytes"] / 2**20
    targets = Table(
        "Against the targets",
        ["figure", "measured", "target"],
        [
            ["river: seconds to build", river["figures"]["build"], "< 2"],
            ["river: seconds to 0.1% of the pot", river["figures"]["solve"], "< 2"],
            ["river: peak MiB of the process", peak, "< 1,024"],
            [f"{leduc['hands']}-card Leduc: CFR iterations a second", 1 / leduc["wall"], "≥ 200"],
            ["the same, per CPU second", 1 / leduc["processor"], None],
        ],
    )
    hands, seconds, held = ([row[key] for row in growth] for key in ("hands", "wall", "bytes"))
    scaling = Table(
        "A CFR iteration on that betting tree, with decks of other sizes",
        ["hands", "ms", "CPU ms", "MiB", "µs a hand", "KiB a hand"],
        [
            [n, 1e3 * wall, 1e3 * row["processor"], size / 2**20, 1e6 * wall / n, size / n / 2**10]
            for n, wall, size, row in zip(hands, seconds, held, growth, strict=True)
        ],
        note="Memory is what XLA allocates for the solve. Hand strengths are random.",
    )
    drawing, panels = figure(1, 2)
    for axes, costs, label in zip(panels, (seconds, held), ("s / iteration", "bytes"), strict=True):
        axes.loglog(hands, costs, "o", label="measured")
        axes.loglog(hands, np.multiply(hands, costs[0] / hands[0]), ":", label="linear")
        axes.set(xlabel="hands", ylabel=label)
        axes.legend()
    run.report([targets, solves, scaling], drawing)


def to_target(board: str | list[str], repeats: int) -> dict[str, Any]:
    """Builds one river or a batch, and solves it with the default solver."""
    build, _, game = repeated(lambda: river_poker(board, **BETTING), 1)
    # The number of iterations is not compiled in. The first call also builds the index tables.
    compiling = repeated(lambda: solvers.solve(game, iterations=0, target=TARGET), 1)[0]
    wall, processor, result = repeated(lambda: solvers.solve(game, target=TARGET), repeats)
    figures = {
        "rivers": math.prod(game.batch_shape),
        "build": build,
        "compile": compiling,
        "solve": wall,
        "processor": processor,
        "iterations": np.max(result.iterations),
        "share": 100 * np.max(result.nash_conv) / 2 / POT,
    }
    return {"figures": figures, "peak_bytes": peak_bytes()}


def leduc_iteration(ranks: int, iterations: int) -> dict[str, Any]:
    game = jg.load(f"leduc_poker(ranks={ranks}, form=factored)")
    return cfr_iteration(game, iterations)


def river_iteration(cards: int, iterations: int, seed: int) -> dict[str, Any]:
    """Hold'em has one number of hands, so this puts the river's betting on another deck."""
    river: Any = river_poker(**BETTING)
    deck = Deck(tuple(f"[{card}]" for card in range(cards)), suits=1, hand_size=2)
    structure = public_structure(river.structure.tree, deck, f"river with {cards} cards")
    hands = math.comb(cards, 2)
    strength = np.random.default_rng(seed).integers(1, hands // 4, (hands, 1))
    game = PublicGame.of(
        structure, ranges=np.ones((2, hands)), strength=strength, stakes=river.stakes
    )
    return cfr_iteration(game, iterations)


def cfr_iteration(game: PublicGame, iterations: int) -> dict[str, Any]:
    """The cost of an iteration, as the mean over a whole solve, and the memory of that solve."""
    solve = jax.jit(lambda game: solvers.solve(game, solvers.CFR(), iterations).nash_conv)
    compiled = solve.lower(game).compile()
    wall, processor, _ = repeated(lambda: compiled(game), 3)
    sizes: Any = compiled.memory_analysis()
    return {
        "hands": len(game.hands),
        "wall": wall / iterations,
        "processor": processor / iterations,
        "bytes": sizes.temp_size_in_bytes + sizes.argument_size_in_bytes,
    }


def repeated(work: Callable[[], Any], repeats: int) -> tuple[float, float, Any]:
    """The median wall and CPU seconds of some calls, and the last result."""
    calls = [timed(lambda: jax.block_until_ready(work())) for _ in range(repeats)]
    wall, processor = np.median([times for _, times in calls], axis=0)
    return wall, processor, calls[-1][0]


if __name__ == "__main__":
    main()
