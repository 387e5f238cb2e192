"""All that is checked and worked out before a report solves its first board. Host side."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

import jaxgames as jg
from jaxgames import specification
from jaxgames.poker.boards import BoardList
from jaxgames.poker.dealing import Postflop
from jaxgames.poker.footprint import Footprint
from jaxgames.poker.ranges import ANY_HAND
from jaxgames.poker.runouts import symmetries_of
from jaxgames.poker.sizes import STREETS, Terms
from jaxgames.poker.spots import checked_ranges, measure_postflop, postflop
from jaxgames.poker.targets import nash_conv_target
from solvers.boards.nodes import FIGURES, first_street, full_line
from solvers.engine.loop import Budget
from solvers.protocol.hyperparameters import swept_shapes
from solvers.protocol.solver import Solver
from solvers.running.identity import describe
from solvers.solving import checked_budget, checked_solver

_ORDERS_OF_SUITS = 24


class Plan(NamedTuple):
    """What a report is to solve, and how.

    Attributes:
        spot: The arguments of ``postflop``, but for the board.
        weights: By name, those of the boards on which the ranges can be dealt.
        shares: The probability of each of those boards.
        undealt: The other boards.
        shapes: One board for each shape of game among them, with the size of that game.
        target: NashConv in chips.
        identity: By aspect, texts for all that decides a board's row.
        figures: By line, the names of the numbers that are kept.
        line: The one to show.
    """

    spot: dict[str, Any]
    weights: dict[str, float]
    shares: Float[np.ndarray, " boards"]
    undealt: list[str]
    shapes: dict[str, Footprint]
    solver: Solver
    budget: Budget
    target: float
    identity: dict[str, str]
    figures: dict[str, tuple[str, ...]]
    line: str

    @classmethod
    def of(
        cls, spot: Any, boards: Any, target: Any, solver: Any, iterations: int | None, line: str
    ) -> Self:
        """Checks the arguments of ``board_report``."""
        if not isinstance(spot, Mapping):
            raise jg.GameError(
                "spot is a dict of the arguments of postflop, such as {'pot': 100, 'stack': 400}, "
                f"not a {type(spot).__name__}"
            )
        if "locks" in spot:
            raise jg.GameError("a report takes no locks; leave them out of the spot")
        spot, listed = {k: v for k, v in spot.items() if k != "board"}, BoardList.of(boards)
        ranges = checked_ranges(spot.get("ranges", (ANY_HAND, ANY_HAND)))
        _check_suits(listed, ranges)
        shares = listed.weights * listed.deals(ranges)
        dealt = np.flatnonzero(shares)
        # If no board can be dealt, the first says why.
        game = _built(spot, listed.names[shares.argmax()])
        solver, target = checked_solver(game, solver), nash_conv_target(game, target)
        if np.shape(target) or target is None or any(swept_shapes(solver)):
            raise jg.GameError(
                "a report takes one target, and a solver with one number for each setting"
            )
        budget = checked_budget(game, solver, iterations, target)
        merged, tree = spot.get("merge_suits", True), game.structure.tree
        alike = {Postflop.of(listed.cards[k], ranges, merged): listed.names[k] for k in dealt}
        shapes = {board: measure_postflop(board, **spot) for board in alike.values()}
        for footprint in shapes.values():
            footprint.check(getattr(solver, "bits", 32))
        return cls(
            spot=spot,
            weights={listed.names[k]: float(listed.weights[k]) for k in dealt},
            shares=shares[dealt] / shares.sum(),
            undealt=[listed.names[k] for k in np.flatnonzero(shares == 0)],
            shapes=shapes,
            solver=solver,
            budget=budget,
            target=float(target),
            identity=_identity(game, ranges, solver, float(target)),
            figures={own: FIGURES + tree.actions(node) for own, node in first_street(tree).items()},
            line=full_line(game, line),
        )

    def game(self, board: str) -> Any:
        return postflop(board, **self.spot)

    @property
    def pot(self) -> float:
        return float(self.spot["pot"])


def _built(spot: Mapping[str, Any], board: str) -> Any:
    """The game, with an error of ours for a missing or misspelt argument."""
    call = specification.Call("postflop", (), {**spot, "board": board})
    return specification.build(call, {"postflop": postflop}, kind="game")


def _check_suits(boards: BoardList, ranges: Float[np.ndarray, "2 1326"]) -> None:
    is_symmetric = len(symmetries_of(np.zeros(0, int), ranges)) == _ORDERS_OF_SUITS
    if boards.is_weighted and boards.cards.shape[1] == 3 and not is_symmetric:
        raise jg.GameError(
            "a flop with a weight stands for those that differ from it only by suit, but these "
            "ranges tell suits apart, so those flops play differently; write the ranges without "
            "suits, or list each flop that you want, without weights"
        )


def _identity(game: Any, ranges: np.ndarray, solver: Solver, target: float) -> dict[str, str]:
    """It holds what the spot means, so that another spelling of a size or a range still resumes."""
    terms, tree = Terms(*np.asarray(game.tables["terms"]).tolist()), game.structure.tree
    return {
        "float type": game.dtype.name,
        "street": STREETS[game.structure.deal.start - 3],
        "pot": f"{2 * terms.stake:.7g}",
        "stack": f"{terms.most - terms.stake:.7g}",
        "rake": f"{100 * terms.rake:.6g}% up to {terms.rake_cap:.7g}" if terms.rake else "none",
        "ranges": _digest(ranges.astype("<f4").tobytes()),
        "bet sizes": _digest(repr((tree.parent.tolist(), tree.labels)).encode()),
        "target": f"{100 * target / (4 * terms.stake):.6g}% of the pot",
        "solver": describe(solver),
    }


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
