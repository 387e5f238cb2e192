"""Runs one command: the set-up of its process, its compilation cache, and its exit status."""

import contextlib
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxgames.cache import cache_folder
from solvers.cli.arguments import build_parser
from solvers.cli.printing import note
from solvers.cli.reports import RunFailed
from solvers.cli.solving import saved_state

FAILED, BAD_INPUT = 1, 2
# What a shell reports for a program that SIGPIPE has ended.
READER_GONE = 141

MAX_CACHE_BYTES = 512 * 2**20
# JAX names an entry by its program and a SHA-256 digest. Nothing else in the folder is ours.
_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache")


def run_command(argv: Sequence[str] | None) -> int:
    """The exit status of the command in ``argv``, or in the arguments of the process."""
    try:
        arguments = build_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if argv is None:
        _set_up_process()
    try:
        # A concept turns on ties between payoffs, which float32 would lose as it reads a file.
        with _float64(arguments.x64 or arguments.concept is not None):
            arguments.command(arguments)
        sys.stdout.flush()
    except ValueError as error:
        return _stop(BAD_INPUT, error)
    except RunFailed as error:
        return _stop(FAILED, error)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return _stop(FAILED, f"out of memory: {str(error)[:200]}")
    except KeyboardInterrupt:
        raise KeyboardInterrupt(saved_state(arguments)) from None
    except BrokenPipeError:
        # Python flushes once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_GONE
    return 0


def _set_up_process() -> None:
    _use_compilation_cache()
    warnings.formatwarning = lambda message, *_, **__: f"jaxgames: warning: {message}\n"  # type: ignore[assignment]
    # Otherwise the collector goes through JAX's modules again and again, and once more at exit.
    gc.freeze()
    # A label that the terminal cannot show must not cost the result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _stop(status: int, cause: object) -> int:
    note(f"error: {cause}")
    return status


@contextlib.contextmanager
def _float64(wanted: bool) -> Iterator[None]:
    """Unlike ``jax.enable_x64``, this also reaches the threads that a solve starts."""
    before = jax.config.read("jax_enable_x64")
    jax.config.update("jax_enable_x64", before or wanted)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", before)


def _use_compilation_cache() -> None:
    """Turns JAX's cache on, unless the user has set it up or off. It is never needed."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    with contextlib.suppress(OSError, RuntimeError):
        folder = cache_folder()
        # The entries are machine code, so nobody else may write them.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        trim_cache(folder, MAX_CACHE_BYTES)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _drop_damaged_entries(folder)


def trim_cache(folder: Path, max_bytes: int) -> None:
    """Removes the oldest entries that do not fit."""
    entries = [(entry.stat(), entry) for entry in _entries(folder)]
    for stat, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (max_bytes := max_bytes - stat.st_size) < 0:
            entry.unlink(missing_ok=True)


def _entries(folder: Path, program: str = "") -> list[Path]:
    found = folder.glob(f"{program}*-cache")
    return [entry for entry in found if _ENTRY.fullmatch(entry.name) and entry.is_file()]


def _drop_damaged_entries(folder: Path) -> None:
    """A killed process may leave half an entry, of which JAX would warn in every later run."""
    show = warnings.showwarning

    def handle(message: Warning | str, *details: Any) -> None:
        found = re.match(r"Error \w+ persistent compilation cache entry for '(\w+)", str(message))
        if not found:
            show(message, *details)
            return
        with contextlib.suppress(OSError):
            for entry in _entries(folder, found[1]):
                entry.unlink()

    warnings.showwarning = handle  # type: ignore[assignment]
