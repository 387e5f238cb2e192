"""The C yardstick: sequence-form CFR on one thread, to show what the processor can do.

It reads its game from OpenSpiel, which also judges its policy, and gcc compiles ``yardstick.c``.
"""

import collections
import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyspiel

from experiments.benchmark.timing import Contender, stopwatch

TABLES = ("blocks", "parent", "row_start", "column", "payoff")
STATE = ("regret", "policy", "plan", "plan_sum", "value")

# An infoset's name and an action, or None for the empty sequence.
SequenceName = tuple[str, int] | None


class Solver(Contender):
    """With several numbers of ``lanes``, the time is per game at the best of them."""

    compiles = restarts = True

    def __init__(self, spec: str, *lanes: int) -> None:
        self.game, self.choices = pyspiel.load_game(spec), lanes or (1,)
        self.lanes, self.tables = self.choices[0], _tables(self.game)

    def advance(self, iterations: int) -> None:
        self.seconds(iterations)

    def seconds(self, iterations: int) -> float:
        solve, players = _library(self.lanes).solve, (_Player * 2)()
        self.arrays = [_arrays(own, self.lanes) for own in self.tables]
        for p, (own, arrays) in enumerate(zip(self.tables, self.arrays, strict=True)):
            pointers = (arrays[name].ctypes.data for name in TABLES + STATE)
            players[p] = _Player(len(own.blocks), len(own.numbers), *pointers)
        return stopwatch(lambda: solve(players, iterations))

    def nash_conv(self) -> float:
        rows: dict[str, dict[int, float]] = collections.defaultdict(dict)
        for own, arrays in zip(self.tables, self.arrays, strict=True):
            sums = arrays["plan_sum"]
            if (sums != sums[:, :1]).any():
                raise RuntimeError("the lanes do not have the same plans")
            for sequence, number in own.numbers.items():
                if sequence:
                    rows[sequence[0]][sequence[1]] = float(sums[number, 0])
        policy = {
            name: [(action, weight / sum(row.values())) for action, weight in row.items()]
            for name, row in rows.items()
        }
        return pyspiel.nash_conv(self.game, policy)

    def tunings(self) -> Iterator[str]:
        for lanes in self.choices:
            self.lanes = self.games = lanes
            yield f"lanes: {lanes}"


class _Player(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int32) for name in ("num_blocks", "num_seqs")),
        *((name, ctypes.c_void_p) for name in TABLES + STATE),
    ]


class _Infoset(NamedTuple):
    depth: int
    actions: list[int]
    parent: SequenceName


class _Tables(NamedTuple):
    """The number of each of a player's sequences, and the tables of ``Player`` in the C file."""

    numbers: dict[SequenceName, int]
    blocks: np.ndarray
    parent: np.ndarray
    row_start: np.ndarray
    column: np.ndarray
    payoff: np.ndarray


@functools.cache
def _library(lanes: int) -> ctypes.CDLL:
    flags = f"-O3 -march=native -shared -fPIC -DLANES={lanes}".split()
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/yardstick{lanes}.so"
        subprocess.run(["gcc", *flags, Path(__file__).with_suffix(".c"), "-o", path], check=True)
        return ctypes.CDLL(path)


def _tables(game: Any) -> list[_Tables]:
    infosets: list[dict[str, _Infoset]] = [{}, {}]
    payoffs: dict[tuple[SequenceName, ...], float] = collections.defaultdict(float)

    def walk(state: Any, last: tuple[SequenceName, ...], chance: float) -> None:
        if state.is_terminal():
            payoffs[last] += chance * state.player_return(0)
        elif state.is_chance_node():
            for action, probability in state.chance_outcomes():
                walk(state.child(action), last, chance * probability)
        else:
            p, name = state.current_player(), state.information_state_string()
            if name not in infosets[p]:
                depth = infosets[p][above[0]].depth + 1 if (above := last[p]) else 0
                infosets[p][name] = _Infoset(depth, state.legal_actions(), above)
            for action in infosets[p][name].actions:
                walk(state.child(action), (*last[:p], (name, action), *last[p + 1 :]), chance)

    walk(game.new_initial_state(), (None, None), 1.0)
    layouts, values = [*map(_layout, infosets)], np.array([*payoffs.values()], np.float32)
    index = np.array([[layouts[p][0][pair[p]] for pair in payoffs] for p in (0, 1)], np.int32)
    tables = []
    for p, (numbers, blocks, parent) in enumerate(layouts):
        order = np.lexsort((index[1 - p], index[p]))
        starts = np.searchsorted(index[p, order], np.arange(len(numbers) + 1)).astype(np.int32)
        own = (1 - 2 * p) * values[order]
        tables.append(_Tables(numbers, blocks, parent, starts, index[1 - p, order], own))
    return tables


def _layout(
    infosets: dict[str, _Infoset],
) -> tuple[dict[SequenceName, int], np.ndarray, np.ndarray]:
    """Numbers the sequences in ``[actions, infosets]`` blocks, one per depth and width."""
    groups = collections.defaultdict(list)
    for name, infoset in infosets.items():
        groups[infoset.depth, len(infoset.actions)].append(name)
    numbers: dict[SequenceName, int] = {None: 0}
    blocks: list[tuple[int, ...]] = []
    parent: list[int] = []
    for (_, width), names in sorted(groups.items()):
        blocks.append((len(numbers), len(parent), width, len(names)))
        parent += [numbers[infosets[name].parent] for name in names]
        for action in range(width):
            for name in names:
                numbers[name, infosets[name].actions[action]] = len(numbers)
    return numbers, np.array(blocks, np.int32), np.array(parent, np.int32)


def _arrays(tables: _Tables, lanes: int) -> dict[str, Any]:
    """A fresh state. Each lane has the game times a power of 2, so all must find the same plans."""

    def aligned_zeros(rows: int) -> np.ndarray:
        raw = np.zeros((rows + 1) * lanes, np.float32)
        start = -raw.ctypes.data % (4 * lanes) // 4
        return raw[start : start + rows * lanes].reshape(rows, lanes)

    payoff = aligned_zeros(len(tables.payoff))
    payoff[:] = tables.payoff[:, None] * 2.0 ** (np.arange(lanes) % 16)
    state = {name: aligned_zeros(len(tables.numbers)) for name in STATE}
    return tables._asdict() | state | {"payoff": payoff}
