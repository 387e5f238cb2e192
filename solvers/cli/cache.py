"""Keeps compiled programs between commands, in the user's cache folder."""

import contextlib
import re
import warnings
from pathlib import Path
from typing import Any

import jax

from solvers.engine.cache import cache_folder

MAX_BYTES = 512 * 2**20
# JAX names an entry by its program and a SHA-256 digest. Nothing else in the folder is ours.
_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache")


def use_compilation_cache() -> None:
    """Turns JAX's cache on, unless the user has set it up or off. It is never needed."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    with contextlib.suppress(OSError, RuntimeError):
        folder = cache_folder()
        # The entries are machine code, so nobody else may write them.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        trim(folder, MAX_BYTES)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _drop_damaged_entries(folder)


def trim(folder: Path, max_bytes: int) -> None:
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
