"""One run of the benchmark: who takes part, where each measurement runs, and the targets.

A measurement's findings are a cell. The functions at the end read figures out of cells, and word
them; a missing figure is None all the way through.
"""

import argparse
import functools
import hashlib
import importlib.util
import math
import os
import shutil
import statistics
import sys
from typing import Any, NamedTuple

import jax

from experiments.benchmark.peers import install
from experiments.benchmark.worker import NO_CACHE, ROOT, Caps, MeasurementError, Worker
from experiments.harness import Experiment

OURS, OPENSPIEL, YARDSTICK = "jaxgames", "openspiel", "yardstick"
LABELS = {
    OURS: "jaxgames",
    OPENSPIEL: "OpenSpiel C++",
    "openspiel_jax": "OpenSpiel JAX",
    "liteefg": "LiteEFG",
    "noregret": "noregret",
    "nashpy": "Nashpy",
    YARDSTICK: "C yardstick",
}
PEERS = tuple(name for name in LABELS if name != OURS)

# float32 against float64, over the few iterations that are compared.
AGREEMENT = 1e-3

Cell = dict[str, Any]


class Target(NamedTuple):
    """A figure that the project aims at. ``measured`` is None if this run could not tell."""

    name: str
    measured: float | None
    relation: str
    bound: float

    @property
    def met(self) -> bool | None:
        if self.measured is None:
            return None
        return self.measured >= self.bound if self.relation == "≥" else self.measured <= self.bound


class Session:
    """Takes each measurement once, as a cell of the experiment.

    Attributes:
        effort: The seconds that one sample of a rate lasts, and the number of samples.
        problems: Failed measurements and disagreements, which make the command fail.
    """

    def __init__(self, experiment: Experiment, arguments: argparse.Namespace) -> None:
        self.experiment, self.quick, self.seed = experiment, arguments.quick, arguments.seed
        self.caps = Caps(arguments.time_cap, arguments.memory_cap)
        self.games, self.patience = arguments.games, arguments.patience
        self.on_cpu = jax.default_backend() == "cpu"
        self.effort = [0.005, 2] if self.quick else [0.2 if self.on_cpu else 0.1, 5]
        self.targets: list[Target] = []
        self.problems: list[str] = []
        self.pythons = {name: _python(name) for name in (OURS, *arguments.peers)}
        self._workers: dict[str, Worker] = {}
        self._cells: dict[str, Cell] = {}

    def measure(self, who: str, name: str, function: str, *args: Any, alone: bool = False) -> Cell:
        """The findings of ``function(*args)``, with "stopped" saying why if they are incomplete.

        ``alone`` asks for a new process, which peak memory needs. It is not granted in a quick
        run, nor on an accelerator, where starting takes seconds and memory is the device's.
        """
        name = f"{name}, {LABELS[who]}"
        if not (python := self.pythons.get(who)):
            return {"stopped": "absent" if who in self.pythons else "not chosen"}
        if name not in self._cells:
            alone = alone and not self.quick and (self.on_cpu or who != OURS)
            work = functools.partial(self._call, python, alone)
            edition = _source_digest() if who == OURS else install.REQUIREMENTS.get(who)
            try:
                cell = self.experiment.cell(name, work, function, args, self.caps, edition)
            except MeasurementError as error:
                print(error, file=sys.stderr)
                cell = {"stopped": f"failed: {str(error).splitlines()[-1][:200]}"}
                self.problems.append(f"{name}: {cell['stopped']}")
            self._cells[name] = cell
        return self._cells[name]

    def aim(self, name: str, measured: float | None, relation: str, bound: float) -> None:
        """Records a target that is set for a CPU."""
        if self.on_cpu:
            self.targets.append(Target(name, measured, relation, bound))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def _call(
        self, python: str, alone: bool, function: str, args: Any, caps: Caps, edition: Any
    ) -> Cell:
        role = "alone" if alone else python
        if role not in self._workers or not self._workers[role].is_open:
            cache = {} if self.quick else NO_CACHE
            self._workers[role] = Worker(python, {**os.environ, **cache})
        cell = self._workers[role].call(function, args, caps)
        if alone:
            self._workers[role].close()
            return cell
        return {key: value for key, value in cell.items() if key != "peak_bytes"}


def median(cell: Cell, key: str = "iteration") -> float | None:
    return statistics.median(cell[key]) if cell.get(key) else None


def reached_in(cell: Cell) -> float | None:
    return median(cell, "seconds") if cell.get("reached") else None


def ratio(above: float | None, below: float | None) -> float | None:
    return None if above is None or not below else above / below


def agrees(cell: Cell, other: Cell) -> bool | None:
    if "nash_conv" not in cell or "nash_conv" not in other:
        return None
    return math.isclose(cell["nash_conv"], other["nash_conv"], rel_tol=AGREEMENT)


def duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
    name, size = next((unit for unit in units if seconds >= 0.9995 * unit[1]), units[-1])
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds / size:.3g} {name}"


def timing(cell: Cell, key: str = "iteration", per: float = 1) -> str | None:
    """The median and half the range of the samples, or why there are none."""
    if not (middle := median(cell, key)):
        return cell.get("stopped")
    spread = (max(cell[key]) - min(cell[key])) / 2 / middle
    return f"{duration(middle / per)}" + (f" ± {spread:.0%}" if len(cell[key]) > 1 else "")


def time_to_target(cell: Cell) -> str | None:
    if cell.get("reached") is False:
        return f"> {duration(cell['seconds'][0])} ({cell['nash_conv']:.1e})"
    return timing(cell, "seconds")


def mebibytes(size: int | None) -> int | None:
    return None if size is None else round(size / 2**20)


def _python(name: str) -> str | None:
    """The interpreter in which a solver runs, if it is installed."""
    if name in install.REQUIREMENTS:
        python = install.interpreter(name)
        return None if python is None else str(python)
    if name == YARDSTICK and not shutil.which("gcc"):
        return None
    return sys.executable if name == OURS or importlib.util.find_spec("pyspiel") else None


@functools.cache
def _source_digest() -> str:
    """Changes with our code, whose old times must then not be reused."""
    files = sorted(
        path for name in ("jaxgames", "solvers") for path in ROOT.glob(f"{name}/**/*.py")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
