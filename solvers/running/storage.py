"""Writes named arrays to a folder with orbax, and reads them back, from one process alone."""

import contextlib
import hashlib
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgames import GameError
from jaxgames.io.disk import atomic_write

CHECKSUM = "checksum"
# Orbax takes a path as a pattern, and tensorstore takes a backslash as a separator.
_MISREAD = re.compile(r"[\[*?\\]")


def write_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with contextlib.ExitStack() as stack:
        parent = folder.parent
        if _MISREAD.search(parent.as_posix()):
            parent = stack.enter_context(_links({"parent": parent})) / "parent"
        stack.enter_context(_orbax()).save(parent / folder.name, dict(arrays))
    with atomic_write(folder / CHECKSUM) as file:
        file.write(_checksum(folder).encode())


def is_checkpoint(folder: Path) -> bool:
    """Whether a run wrote this folder. There are two signs, since either may be damaged."""
    with contextlib.suppress(OSError):
        if all((folder / name).is_file() for name in (CHECKSUM, "_CHECKPOINT_METADATA")):
            return True
        return b"trace.iterations" in (folder / "_METADATA").read_bytes()
    return False


def read_arrays(folder: Path) -> dict[str, np.ndarray]:
    if (folder / CHECKSUM).read_text() != _checksum(folder):
        raise GameError("files have been changed, added or removed since it was saved")
    with contextlib.ExitStack() as stack:
        if _MISREAD.search(folder.as_posix()) or not (folder / "manifest.ocdbt").exists():
            # Where orbax misread the path as it saved, only the process's own index exists.
            entries = (*folder.glob("ocdbt.process_0/*"), *folder.iterdir())
            folder = stack.enter_context(_links({entry.name: entry for entry in entries}))
        arrays = stack.enter_context(_orbax()).restore(folder)
    return {name: np.asarray(array) for name, array in arrays.items()}


@contextlib.contextmanager
def _links(targets: Mapping[str, Path]) -> Iterator[Path]:
    """A temporary folder of symbolic links."""
    with tempfile.TemporaryDirectory() as folder:
        for name, target in targets.items():
            Path(folder, name).symlink_to(target)
        yield Path(folder)


@contextlib.contextmanager
def _orbax() -> Iterator[Any]:
    """A checkpointer that waits for no other host, and whose failure is one ``GameError``."""
    import orbax.checkpoint as ocp

    me, log, usual = jax.process_index(), logging.getLogger("absl"), sys.unraisablehook
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)

    def is_not_an_error(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR

    # Each of orbax's threads logs a failure, and each operation under way reports it when it ends.
    # That may be much later, so after a failure the hook stays.
    sys.unraisablehook = lambda x: str(x.exc_value) == "Event loop is closed" or usual(x)
    log.addFilter(is_not_an_error)
    try:
        yield ocp.Checkpointer(handler, multiprocessing_options=alone)
        sys.unraisablehook = usual
    except Exception as error:  # Orbax and tensorstore raise many types, and plain Exception.
        code = re.search(r"os_error_code='(\d+)'", str(error))
        raise GameError(os.strerror(int(code[1])) if code else str(error)[:200]) from error
    finally:
        log.removeFilter(is_not_an_error)


def _checksum(saved: Path) -> str:
    """Of orbax's files. It has no hidden ones, but a file browser may add some."""
    sha = hashlib.sha256()
    for path in sorted(saved.rglob("[!.]*"), key=Path.as_posix):
        if path.is_file() and path.name != CHECKSUM:
            with path.open("rb") as file:
                sha.update(hashlib.file_digest(file, "sha256").digest())
    return sha.hexdigest()
