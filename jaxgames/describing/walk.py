"""Walks a user's rules into a flat tree, and watches the memory and the time that it takes."""

import contextlib
import sys
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np

from jaxgames.describing.builder import MAX_DEPTH, MAX_NODES
from jaxgames.describing.node_list import PROBABILITY_TOLERANCE
from jaxgames.describing.rules import Rules
from jaxgames.describing.tree import CHANCE, Description
from jaxgames.describing.walker import Walker
from jaxgames.errors import GameError, kind_of

# The states and names along one line of play may take this much for each move of max_depth.
_BYTES_PER_MOVE = 4_000
# Measuring is slow, so it covers only so many nodes, and comes at ever longer strides.
_WINDOW, _FIRST_STRIDE = 12, 100
# The walk pauses after so many states, to look at its depth and at the clock.
_STATES_BETWEEN_PAUSES = 100
# A shorter walk shows no progress. A log file keeps every redraw, so it gets fewer.
_QUIET_SECONDS, _TERMINAL_SECONDS, _LOG_SECONDS = 2.0, 0.2, 10.0


def walk(
    rules: Rules, *, max_nodes: int = MAX_NODES, max_depth: int = MAX_DEPTH, progress: bool = False
) -> Description:
    """Expands every state of ``rules``, depth first."""
    if hasattr(rules, "new_initial_state") and not hasattr(rules, "root"):
        raise GameError(f"expected rules, not {kind_of(rules)}")
    for member in ("num_players", "root", "expand"):
        if not hasattr(rules, member):
            raise GameError(
                f"rules need num_players, root() and expand(state), but {type(rules).__name__} "
                f"has no {member}"
            )
    walker = Walker(rules, max_nodes, max_depth)
    # A state that holds its history makes memory grow with the square of the depth, so rules that
    # never end would fill it long before max_depth.
    held, measured, allowed = 0.0, 0, _BYTES_PER_MOVE * max(max_depth, MAX_DEPTH)
    with _counter(type(rules).__name__, shown=progress) as show:
        while not walker.complete:
            walker.advance(_STATES_BETWEEN_PAUSES)
            if (depth := walker.depth) >= 1.1 * measured + _FIRST_STRIDE:
                held += (depth - measured) * _bytes_per_move(walker)
                measured = depth
                if held > allowed:
                    raise GameError(
                        f"play goes on for more than {depth:,} moves, whose states take about "
                        f"{held / 1e6:,.0f} MB; if it does end, raise max_depth"
                    )
            show(len(walker.nodes))
    description = walker.finish()
    _check_sums(description)
    return description


def _bytes_per_move(walker: Walker) -> float:
    """Takes a few more steps, and gives the memory that they keep for each move of new depth."""
    was_tracing, start = tracemalloc.is_tracing(), walker.depth
    tracemalloc.start()
    try:
        before, deepest = tracemalloc.get_traced_memory()[0], start
        for _ in range(_WINDOW):
            if not walker.complete:
                walker.advance(1)
                deepest = max(deepest, walker.depth)
        kept = tracemalloc.get_traced_memory()[0] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return kept / (deepest - start) if deepest > start else 0.0


@contextlib.contextmanager
def _counter(label: str, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that shows a count of nodes on standard error, once the walk is long."""
    if not shown or sys.stderr is None:
        yield lambda nodes: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=f"compiling {label}",
        unit=" nodes",
        unit_scale=True,
        delay=_QUIET_SECONDS,
        mininterval=_TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS,
        miniters=1,
    ) as bar:
        yield lambda nodes: bar.update(nodes - bar.n)


def _check_sums(description: Description) -> None:
    """Refuses probabilities that sum to 1 only at the start, while the node can still be named."""
    tree, _, chance, parameters = description
    if parameters is None or "chance" not in parameters.formulas.cells:
        return
    formulas, values = parameters
    step = np.random.default_rng(0).uniform(0.005, 0.01, len(values)) * (abs(values) + 0.01)
    # A step to one side may leave the range for which the formulas were written.
    nearby = np.stack([values + step, values - step])
    sums = formulas.filled("chance", chance, formulas.evaluate(nearby)).sum(-1)
    if (wrong := ~(abs(sums - 1) <= 2 * PROBABILITY_TOLERANCE).any(0)).any():
        raise GameError(
            "chance probabilities must sum to 1 for all values of the parameters, as p and 1 - p "
            f"do, but those at {tree.path(np.flatnonzero(tree.player == CHANCE)[wrong][0])} do not"
        )
