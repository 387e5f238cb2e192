"""The games of the benchmark, and the measurements that several sections share."""

from typing import Any, NamedTuple

import numpy as np

from experiments.benchmark.session import OURS, Cell, Session

TARGET = 1e-3


class Case(NamedTuple):
    """A game by our name and by OpenSpiel's. NashConv is compared after ``checked`` iterations."""

    label: str
    ours: Any
    theirs: Any = None
    players: int = 2
    checked: int = 10


KUHN = Case("Kuhn", "kuhn_poker", "kuhn_poker")
KUHN_3 = Case("Kuhn, 3 players", "kuhn_poker(players=3)", "kuhn_poker(players=3)", players=3)
LEDUC = Case("Leduc", "leduc_poker", "leduc_poker")
GOOFSPIEL = Case(
    "Goofspiel 5",
    "goofspiel(cards=5)",
    "turn_based_simultaneous_game("
    "game=goofspiel(num_cards=5,imp_info=True,points_order=descending))",
    # Regrets tie at zero, and from the third iteration on rounding parts any two programs.
    checked=2,
)
LIARS_DICE = Case("Liar's dice", "liars_dice", "liars_dice")
LARGE = Case("Liar's dice, 8 sides", "liars_dice(sides=8)", "liars_dice(dice_sides=8)", checked=2)


def random_matrix(size: int, seed: int) -> Case:
    spec = {"matrix": np.random.default_rng(seed).uniform(-1, 1, (size, size)).tolist()}
    return Case(f"{size} × {size} matrix", spec, spec)


def our_rate(session: Session, case: Case, solver: str = "CFR") -> Cell:
    arguments = ("ours:Solve", [case.ours, solver], case.checked, session.effort)
    name = f"{solver} on {case.label}"
    return session.measure(OURS, name, "timing:profile", *arguments, alone=solver == "CFR")


def our_growth(
    session: Session, name: str, pair: list[list[Any]], same_count: bool = False
) -> Cell:
    """The ratio of two solves' iteration times, each given by the arguments of ``Solve``."""
    arguments = ("ours:Solve", pair, same_count, [session.effort[0], 2 * session.effort[1] - 1])
    return session.measure(OURS, f"growth to {name}", "timing:in_turn", *arguments)


def peer_rate(session: Session, peer: str, case: Case) -> Cell:
    arguments = (f"peers.{peer}:Solver", [case.theirs], case.checked, session.effort)
    return session.measure(peer, case.label, "timing:profile", *arguments, alone=True)


def our_time_to_target(
    session: Session, case: Case, solver: str | None, target: float = TARGET, x64: bool = False
) -> Cell:
    """``solver`` None is the default. Runs in float64 are many, so get less patience."""
    patience = 2.0 if x64 else 15 if session.on_cpu else 5
    patience *= 0.1 if session.quick else session.patience
    name = f"{solver or 'default'} on {case.label} to {target:g}{' in float64' * x64}"
    arguments = (case.ours, solver, target, x64, patience, [session.effort[0] / 4, 5])
    return session.measure(OURS, name, "ours:to_target", *arguments)


def our_whole_solve(session: Session, case: Case, solver: str, batch: int, iterations: int) -> Cell:
    name = f"{solver} on {batch:,} × {case.label} for {iterations:,} iterations"
    arguments = ([case.ours, solver, batch, session.seed], iterations, session.effort)
    return session.measure(OURS, name, "ours:whole_solve", *arguments)
