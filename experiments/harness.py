"""What the experiments share: a command line, resumable cells of work, and the three outputs."""

import argparse
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import math
import os
import platform
import re
import sys
import tempfile
import time
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest import mock

import jax
import numpy as np

import jaxgames as jg
import solvers
from jaxgames.io.disk import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

XLA_PATHS = ("lanes", "plain")
_RECORDED_PACKAGES = ("jaxgames", "jax", "jaxlib", "numpy", "scipy", "optax", "flax", "open_spiel")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with ``--seed``, ``--quick``, ``--out`` and ``--fresh``, for a script to extend."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=_seed, default=0, help="the seed (default: %(default)s)")
    parser.add_argument("--quick", action="store_true", help="a tiny run, to see that it works")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="where results go, and where a run resumes from (default: results)",
    )
    parser.add_argument("--fresh", action="store_true", help="compute stored results again")
    return parser


def count(text: str) -> int:
    """The type of an argument that counts something."""
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {number}")
    return number


if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Table(NamedTuple):
    """A Markdown table. Floats get three significant digits, and None is a dash."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def markdown(self) -> str:
        lines = [[_entry(value) for value in row] for row in (self.columns, *self.rows)]
        if wrong := [line for line in lines if len(line) != len(self.columns)]:
            raise ValueError(f"{self.title}: {wrong[0]} does not have {len(self.columns)} entries")
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return f"### {self.title}\n\n{body}\n" + (f"\n{self.note}\n" if self.note else "")


def figure(rows: int = 1, columns: int = 1, **options: Any) -> tuple["Figure", list[Any]]:
    """A figure and a flat list of its axes. ``options`` go to ``Figure.subplots``."""
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
    return drawing, list(drawing.subplots(rows, columns, squeeze=False, **options).flat)


def draw_bars(axes: Any, title: str, unit: str, values: Mapping[str, float | None]) -> None:
    known = {label: value for label, value in values.items() if value is not None}
    axes.bar_label(axes.barh(list(known), list(known.values())), fmt=" %.3g")
    axes.set(title=title, xlabel=unit)
    axes.margins(x=0.2)
    axes.invert_yaxis()


class Experiment:
    """Stores each cell of work as it ends, so that the same command resumes an interrupted run.

    A cell is reused only with the same name, inputs, command-line settings, precision, versions
    and device. Runs that differ in any of these keep separate files. The code is not compared:
    after changing it, pass ``--fresh``.

    Args:
        name: The experiment's folder under ``--out``.
        arguments: What the script's ``argument_parser`` parsed.
        selectors: The arguments that only choose cells, or reach them as inputs. Runs that differ
            in these share their cells.
    """

    def __init__(
        self, name: str, arguments: argparse.Namespace, selectors: Collection[str] = ()
    ) -> None:
        settings = {k: v for k, v in vars(arguments).items() if k not in ("out", "fresh")}
        self.name, self._fresh = name, arguments.fresh
        self._setup = {"versions": versions(), "device": device()}
        self._settings = _plain(settings)
        self._shared = {k: v for k, v in self._settings.items() if k not in selectors}
        self._cells: dict[str, Any] = {}
        label = f"{'quick' if arguments.quick else 'full'}-seed{arguments.seed}"
        run = _digest([self._settings, self._setup, jax.config.jax_enable_x64])
        self.folder = Path(arguments.out, name, f"{label}-{run}")
        self._store = Path(arguments.out, name, "cells")
        try:
            self._store.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._store).close()
        except OSError as error:
            raise SystemExit(f"cannot write to {self._store}: {error.strerror}") from None

    def cell(self, name: str, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """``work(*args, **kwargs)``, computed or read back, with its arrays as lists.

        Inputs and result are numbers, text, arrays, solvers, and lists and dicts of them. Pass a
        game by its name. Whatever ``work`` takes from elsewhere is not compared.
        """
        if name in self._cells:
            raise ValueError(f"two cells are named {name!r}")
        inputs = _plain([*args, kwargs] if kwargs else args)
        path = self._path(name, inputs).with_suffix(".json")
        record = None if self._fresh else _stored(path)
        if record is None:
            self._say(f"{name} ...")
            began = time.perf_counter()
            result = _plain(work(*args, **kwargs))
            record = {"inputs": inputs, "seconds": time.perf_counter() - began, "result": result}
            _write_json(path, record)
            self._say(f"{name}: {record['seconds']:.1f} s")
        else:
            self._say(f"{name}: stored")
        self._cells[name] = record
        return record["result"]

    def checkpoint(self, name: str, *inputs: Any) -> Path:
        """A folder for ``solvers.run(checkpoint=...)``, with which a long cell resumes midway."""
        if self._fresh:
            return Path(tempfile.mkdtemp(prefix="fresh-", dir=self._store))
        return self._path(name, inputs)

    def report(
        self, tables: Sequence[Table], figure: "Figure", summary: Any = None
    ) -> dict[str, Any]:
        """Prints the tables; writes results.json, table.md and figure.png; returns the first."""
        text = "\n".join(table.markdown() for table in tables)
        print(text)
        head = {"experiment": self.name, "settings": self._settings, **self._setup}
        record = _plain(head | {"summary": summary, "tables": tables, "cells": self._cells})
        self.folder.mkdir(exist_ok=True)
        _write_json(self.folder / "results.json", record)
        with atomic_write(self.folder / "table.md") as file:
            file.write(text.encode())
        with atomic_write(self.folder / "figure.png") as file:
            figure.savefig(file, format="png", dpi=40 if self._settings["quick"] else 130)
        print(f"Wrote results.json, table.md and figure.png in {self.folder}", file=sys.stderr)
        return record

    def _path(self, name: str, inputs: Any) -> Path:
        identity = _digest([name, inputs, self._shared, self._setup, jax.config.jax_enable_x64])
        return self._store / f"{re.sub('[^A-Za-z0-9]+', '-', name)[:60]}-{identity}"

    def _say(self, message: str) -> None:
        print(f"[{self.name} {len(self._cells) + 1}] {message}", file=sys.stderr, flush=True)


def random_batch(game: jg.Game, size: int, seed: int = 0) -> jg.Game:
    """``size`` copies of a game with random payoffs, which sum to zero if it has two players."""
    draw = functools.partial(jg.random_payoffs, game=game, zero_sum=game.num_players == 2)
    return jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(seed), size))


def unless_diverged(solver: solvers.Solver, result: Any) -> Any:
    """The result of a run. One that has diverged ends the experiment."""
    if result.status == solvers.Status.DIVERGED:
        raise SystemExit(f"{type(solver).__name__} diverged at iteration {result.iterations}")
    return result


def all_devices() -> jax.sharding.Mesh | None:
    """The ``mesh`` with which ``solve`` spreads a batch over every device; None if there is one."""
    devices = jax.devices()
    return jax.sharding.Mesh(np.array(devices), ("batch",)) if len(devices) > 1 else None


def only_paths(*kernels: str) -> Any:
    """A context, which may be entered again, in which a solve takes these kernels or XLA's path."""
    from solvers.engine import paths

    offered = tuple(own for own in paths.BACKENDS if own.name in (*kernels, *XLA_PATHS))
    return mock.patch.object(paths, "BACKENDS", offered)


def capabilities() -> set[str]:
    """The compute capabilities of the NVIDIA GPUs, such as "9.0"."""
    found = (getattr(device, "compute_capability", "") for device in jax.devices())
    return {capability for capability in found if capability[:1].isdigit()}


def device() -> dict[str, str | int | None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "backend": jax.default_backend(),
        "kind": jax.devices()[0].device_kind,
        "count": jax.device_count(),
        "processor": _processor(),
        "cores": cores,
    }


@functools.cache
def versions() -> dict[str, str | None]:
    return {"python": platform.python_version()} | {
        name: _version(name) for name in _RECORDED_PACKAGES
    }


def _seed(text: str) -> int:
    # Without float64 JAX keeps only 32 bits of a seed, so larger ones would repeat a run.
    if not 0 <= (number := int(text)) < 2**32:
        raise argparse.ArgumentTypeError(f"must be from 0 to 2**32 - 1, not {number}")
    return number


def _stored(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes(), object_hook=_unspelled)
        return {key: record[key] for key in ("inputs", "seconds", "result")}
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        print(f"{path} is damaged, so its cell is computed again", file=sys.stderr)
        return None


if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _entry(value: Any) -> str:
    """How a table shows a value."""
    value = _plain(value)
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:.3g}"
    return re.sub(r"\s+", " ", str(value)).replace("|", r"\|")


def _plain(value: Any) -> Any:
    """``value`` as dicts, lists, text and numbers. What has no faithful form is refused."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, type | types.FunctionType) and "<" not in value.__qualname__:
        return value.__qualname__  # A lambda or closure is not told apart by its name.
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__} | _plain(fields)
    raise TypeError(f"cannot record a {type(value).__name__}: use numbers, text, arrays or solvers")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:12]


def _write_json(path: Path, value: Any) -> None:
    text = json.dumps(_spelled(_plain(value)), indent=1, ensure_ascii=False, allow_nan=False)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")


def _spelled(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as ``{"$float": "inf"}``."""
    if isinstance(value, dict):
        return {key: _spelled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    return (
        {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def _unspelled(entries: dict[str, Any]) -> Any:
    return float(entries["$float"]) if entries.keys() == {"$float"} else entries


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
