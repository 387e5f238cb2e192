"""The CUDA yardstick: CFR for two players as one launch, to show what a GPU can do.

NVRTC compiles ``cuda_yardstick.cu``, which explains the sizes and the tables, and XLA launches it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import jaxgames as jg
from experiments.benchmark.timing import Contender
from experiments.harness import random_batch

# Where a game's state lies, or which threads share it.
DESIGNS = ("registers", "shared", "cluster", "grid")


class Solver(Contender):
    """One design, on the games of ``ours.OnPath``. NashConv is that of the last game."""

    compiles = restarts = True

    def __init__(self, spec: str, size: int, design: list[Any]) -> None:
        games = random_batch(base := jg.load(spec), size)
        sizes, table, folds, self.slots = _tables(base)
        payoffs = [(fold @ np.asarray(games.payoffs[:, p]).T).T for p, fold in enumerate(folds)]
        self.tables = jax.device_put((table, np.ascontiguousarray(np.stack(payoffs, 1), "f4")))
        self.last = jax.tree.map(lambda x: x[-1], games)
        self.settings: tuple[Any, ...] = sizes, size, *design
        self.launch: Callable | None = None

    def advance(self, iterations: int) -> None:
        self.launch = self.launch or launcher(*self.settings)
        self.sums = jax.block_until_ready(self.launch(iterations, *self.tables))

    def nash_conv(self) -> float:
        players = zip(np.asarray(self.sums[-1]), self.slots, self.last.legal, strict=True)
        plans = tuple(own.T[slot, : legal.shape[1]] for own, slot, legal in players)
        return float(jg.nash_conv(self.last, jg.policy_from_plan(self.last, plans)))


def launcher(sizes: dict[str, Any], size: int, design: str, threads: int, blocks: int) -> Callable:
    """A jitted function from iterations, table and payoffs to summed plans ``[games, 2, A, I]``."""
    team, floats = DESIGNS.index(design), 10 * (1 + sizes["A"] * sizes["I"])
    threads = sizes["I"] if design == "registers" else threads
    defined = sizes | {"TEAM": team, "THREADS": threads, "BLOCKS": blocks}
    source = "".join(f"#define {name} {value}\n" for name, value in defined.items())
    code = _ptx(source + Path(__file__).with_suffix(".cu").read_text())
    escaped = "".join(c if c.isalnum() else f"\\{ord(c):02X}" for c in code)
    config = (
        f'{{name = "solve", kernel_type = "ptx", kernel_data = "{escaped}", '
        f"output_indices = [3, 4], grid_x = {size * blocks}, grid_y = 1, grid_z = 1, "
        f"block_x = {threads}, block_y = 1, block_z = 1, "
        f"shared_mem_bytes = {4 * floats if design == 'shared' else 0}}}"
    )
    shapes = (size, 2, sizes["A"], sizes["I"]), (size * floats if team > 1 else 1,)
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    call = jax.ffi.ffi_call(
        "__gpu$xla.gpu.ptx", results, custom_call_api_version=1, legacy_backend_config=config
    )
    return jax.jit(lambda count, table, payoffs: call(jnp.int32(count)[None], table, payoffs)[0])


def _ptx(source: str) -> str:
    from cuda.bindings import nvrtc

    option = f"--gpu-architecture=compute_{jax.devices()[0].compute_capability.replace('.', '')}"
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"yardstick.cu", 0, [], [])
    (failed,) = nvrtc.nvrtcCompileProgram(program, 1, [option.encode()])
    if failed:
        nvrtc.nvrtcGetProgramLog(program, log := b" " * nvrtc.nvrtcGetProgramLogSize(program)[1])
        raise RuntimeError(log.decode())
    nvrtc.nvrtcGetPTX(program, code := b" " * nvrtc.nvrtcGetPTXSize(program)[1])
    return code.rstrip(b"\0").decode()


def _tables(game: jg.Game) -> tuple[dict[str, Any], np.ndarray, list[Any], tuple[np.ndarray, ...]]:
    """The sizes, the table, each player's map from terminals to payoffs, and infosets' slots."""
    form, legal = jg.sequence_form(game), game.legal
    rows, width = -(-max(map(len, legal)) // 32) * 32, max(own.shape[1] for own in legal)
    layouts = [_layout(legal[p], np.asarray(form.parents[p]), rows) for p in (0, 1)]
    slots, places, parents, depths = zip(*layouts, strict=True)
    ends = np.stack([places[p][np.asarray(form.terminal_sequences[p])] for p in (0, 1)])
    pairs = [np.unique(own, axis=1, return_inverse=True) for own in (ends, ends[::-1])]
    entries = 1 + max(_rank_within(row[row > 0]).max() for (row, _), _ in pairs)
    levels, length = 1 + max(map(np.max, depths)), width * rows
    table, folds = [], []
    for p, ((row, column), entry) in enumerate(pairs):
        actions, path = np.bincount(slots[p], legal[p].sum(1), rows), [parent := parents[p]]
        for _ in range(levels - 1):
            path.append(np.where(path[-1] > 0, parent[(path[-1] - 1) % rows], 0))
        first_child, columns = np.zeros(1 + length, int), np.zeros(entries * length, int)
        first_child[parent[::-1]] = np.arange(rows)[::-1]
        counts = [np.bincount(x, minlength=1 + length)[1:] for x in (parent, row)]
        action, slot = np.divmod(row - 1, rows)
        at = np.where(row > 0, (action * entries + _rank_within(row)) * rows + slot, -1)
        columns[at[at >= 0]] = column[at >= 0]
        table.append(np.concatenate([actions, depths[p], *path, first_child[1:], *counts, columns]))
        paid = np.flatnonzero(at[entry] >= 0)
        cells = np.asarray(form.chance_reach)[paid], (at[entry][paid], paid)
        folds.append(sparse.csr_array(cells, (len(columns), len(entry))))
    starts = [[int(((d >= 0) & (d < k)).sum()) for k in range(levels + 1)] for d in depths]
    sizes = {
        **{"I": rows, "A": width, "K": entries, "D": levels},
        "C": max(np.bincount(own)[1:].max(initial=0) for own in parents),
        "STARTS": str(starts).replace("[", "{").replace("]", "}"),
    }
    return sizes, np.array(table, np.int32), folds, slots


def _layout(legal: np.ndarray, above: np.ndarray, rows: int) -> tuple[np.ndarray, ...]:
    """Each infoset's slot and each sequence's place; by slot, the parent's place and the depth."""
    infoset, action = np.nonzero(legal)
    slot, place = np.full(len(legal), -1), np.append(0, np.full(len(infoset), -1))
    parent, depth = np.zeros(rows, int), np.full(rows, -1)
    while (slot < 0).any():
        level = np.flatnonzero((slot < 0) & (place[above] >= 0))
        level = level[np.argsort(place[above[level]], kind="stable")]
        slot[level] = slot.max() + 1 + np.arange(len(level))
        depth[slot[level]], parent[slot[level]] = depth.max() + 1, place[above[level]]
        place[1:] = np.where(slot[infoset] >= 0, 1 + action * rows + slot[infoset], -1)
    return slot, place, parent, depth


def _rank_within(groups: np.ndarray) -> np.ndarray:
    """Each entry's position among its equals, in a sorted array."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
