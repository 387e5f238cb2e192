"""What the dry run compiles: every form, every family of solvers, and the general-sum concepts."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

import jaxgames as jg
from experiments.benchmark.postflop_solvers import SPOT
from solvers.registry import family


def _batch(game: jg.Game, size: int) -> jg.Game:
    draw = functools.partial(jg.random_payoffs, game=game, zero_sum=game.num_players == 2)
    return jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), size))


def _matrices(*shape: int) -> jg.Game:
    return _batch(jg.random_normal_form(jax.random.key(0), shape), 1024)


def _spot(**changes: Any) -> jg.Game:
    return jg.poker.postflop(**SPOT | changes)


GAMES: dict[str, Callable[[], Any]] = {
    "1,024 matrices of 10 × 10": lambda: _matrices(10, 10),
    "1,024 games of 3 × 3 × 3": lambda: _matrices(3, 3, 3),
    "1,024 tables of 10 × 10": lambda: _matrices(10, 10).payoffs[:, 0],
    "Kuhn": lambda: jg.load("kuhn_poker"),
    "4,096 Kuhn games": lambda: _batch(jg.load("kuhn_poker"), 4096),
    "Kuhn with 3 players": lambda: jg.load("kuhn_poker(players=3)"),
    "Kuhn with a lock": lambda: jg.lock(jg.load("kuhn_poker"), {1: {"Q bet": "call"}}),
    "Leduc": lambda: jg.load("leduc_poker"),
    "4,096 Leduc games": lambda: _batch(jg.load("leduc_poker"), 4096),
    "Leduc with 30 ranks": lambda: jg.load("leduc_poker(ranks=30)"),
    "Goofspiel with 5 cards": lambda: jg.load("goofspiel(5)"),
    "Liar's dice": lambda: jg.load("liars_dice"),
    "factored Liar's dice": lambda: jg.load("liars_dice(form='factored')"),
    "a river": lambda: jg.load("river_poker"),
    "a tiny turn": lambda: _spot(ranges=["AA,76s", "JTs"], bets="a"),
    "a turn": _spot,
    "a flop": lambda: _spot(board="Td6d5c", bets="50%", raises="a"),
    "dark hex of 2 × 2": lambda: jg.load("dark_hex(rows=2, columns=2)"),
    "dark hex": lambda: jg.load("dark_hex"),
    "limit hold'em": lambda: jg.load("limit_holdem"),
    "a forest of 8 trees": lambda: [jg.random_tree(seed, depth=4) for seed in range(8)],
}


class Case(NamedTuple):
    """A solver or a function by its name in ``solvers``, with options, on one of ``GAMES``."""

    method: str
    game: str
    options: Mapping[str, Any] = {}
    quick: bool = False

    @property
    def name(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{self.method}{f'({options})' if options else ''} on {self.game}"


CASES = (
    # Between them, these have every form and every family.
    Case("JointPlay", "1,024 games of 3 × 3 × 3", quick=True),
    Case("XFP", "Kuhn with a lock", quick=True),
    Case("MMD", "a river", quick=True),
    Case("CompactDCFR", "a tiny turn", quick=True),
    Case("CFR", "dark hex of 2 × 2", quick=True),
    Case("CFR", "a forest of 8 trees", quick=True),
    Case("DoubleOracle", "Kuhn", quick=True),
    Case("DQN", "Kuhn", quick=True),
    # The forms at their usual sizes.
    Case("CFR", "1,024 matrices of 10 × 10"),
    Case("CFR", "Kuhn"),
    Case("CFRPlus", "4,096 Kuhn games"),
    Case("CFR", "Leduc"),
    Case("CFR", "4,096 Leduc games"),
    Case("CFR", "Goofspiel with 5 cards"),
    Case("CFR", "Liar's dice"),
    Case("CFR", "factored Liar's dice"),
    Case("CFR", "Leduc with 30 ranks"),
    Case("CompactDCFR", "a turn"),
    Case("CompactDCFR", "a flop"),
    Case("CFR", "dark hex"),
    # Other solvers.
    *(Case(name, "Leduc") for name in ("PDCFRPlus", "RNaD", "PSRO", "XDO")),
    *(Case(learner.__name__, "Leduc") for learner in family("learning").values()),
    Case("NFSP", "limit hold'em"),
    # The concepts.
    Case("nash_equilibrium", "1,024 games of 3 × 3 × 3", quick=True),
    Case("nash_equilibrium", "Kuhn with 3 players"),
    Case("correlated_equilibrium", "1,024 games of 3 × 3 × 3", quick=True),
    Case("correlated_equilibrium", "1,024 games of 3 × 3 × 3", {"objective": "entropy"}),
    Case("alpha_rank", "1,024 games of 3 × 3 × 3", {"alpha": 10}, quick=True),
    Case("nash_averaging", "1,024 tables of 10 × 10", {"tasks": True}),
    Case("qre", "Leduc", {"temperature": 0.1}),
)
