"""A folder that holds the latest checkpoint of one run.

``run.json`` says whose folder it is. Beside it is one orbax folder, named for its iteration, which
appears by an atomic rename before the one that it replaces is removed. So whenever the process is
killed, the checkpoint with the highest number is complete. Whatever else lies in the folder is
somebody else's, whatever its name.

Several hosts share the folder. All of them read it, and the first alone writes. Every host must
make the same calls, in the same order.
"""

import contextlib
import hashlib
import json
import logging
import os
import re
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxgames import GameError
from jaxgames.io.disk import PathLike, atomic_write, check_writable, naming
from solvers.running.identity import Identity
from solvers.running.large_states import SUFFIX, LargeVector

# Version 2 may keep vectors in files of their own, beside those of orbax.
FORMAT, VERSION = "jaxgames checkpoint", 2
HEADER = "run.json"
# Holds a checkpoint while it is written, and while it is removed.
SCRATCH = ".jaxgames-scratch"
SAVE_EVERY_SECONDS = 10.0
# A slow save waits this many times its own duration for the next.
WORK_TO_SAVE = 10

CHECKSUM = "checksum"
# Orbax takes a path as a pattern, and tensorstore takes a backslash as a separator.
_MISREAD = re.compile(r"[\[*?\\]")


class Checkpoints:
    """Saves and restores named arrays. ``open_checkpoints`` makes one."""

    def __init__(self, folder: Path, header: Mapping[str, Any]) -> None:
        self.folder, self.header, self._saved = folder, header, _newest(folder.resolve())
        self._files = _own_files(self._saved)
        self._due = time.monotonic() + SAVE_EVERY_SECONDS
        self.latest = int(self._saved.name) if self._saved else None

    def found_header(self) -> dict[str, Any]:
        return json.loads((self.folder / HEADER).read_bytes())

    def is_due(self) -> bool:
        return bool(greatest(time.monotonic() >= self._due))

    def restore(self) -> dict[str, Any]:
        what = f"{self.folder}: the checkpoint of iteration {self.latest} is damaged"
        with _jointly(what), naming(what):
            assert self._saved is not None
            return _read_arrays(self._saved)

    def save(self, iteration: int, arrays: Mapping[str, Any]) -> None:
        began, what = time.monotonic(), f"{self.folder}: cannot save iteration {iteration}"
        with _jointly(what), naming(what):
            if jax.process_index() == 0:
                self._replace(str(iteration), arrays)
        self.latest, ended = iteration, time.monotonic()
        self._due = ended + max(SAVE_EVERY_SECONDS, WORK_TO_SAVE * (ended - began))

    def _replace(self, name: str, arrays: Mapping[str, Any]) -> None:
        folder, old = self.folder.resolve(), self._saved
        if old is None:
            self._write_header()
        with _emptied(folder / SCRATCH) as scratch:
            _write_arrays(scratch / "new", arrays)
            while os.path.lexists(folder / name):
                name = f"0{name}"
            self._saved = (scratch / "new").rename(folder / name)
            # One to which somebody has added a file stays.
            if old is not None and old.exists() and set(old.rglob("*")) == self._files:
                old.rename(scratch / "old")
        self._files = _own_files(self._saved)
        # An older release's header must outlast its checkpoint, since it tells how to read that.
        self._write_header()

    def _write_header(self) -> None:
        with atomic_write(self.folder / HEADER) as file:
            file.write(json.dumps(self.header, indent=2).encode() + b"\n")


def stored_solver(path: PathLike) -> str | None:
    """How a folder describes the solver of its run, if it has a header that can be read."""
    with contextlib.suppress(OSError, ValueError, RecursionError, LookupError, TypeError):
        return json.loads(Path(path, HEADER).read_bytes())["solver"]
    return None


def latest_iteration(path: PathLike) -> int | None:
    """The iteration of the checkpoint in a folder, if there is one."""
    return int(saved.name) if (saved := _newest(Path(path))) else None


def _newest(folder: Path) -> Path | None:
    numbered = (entry for entry in folder.glob("[0-9]*") if entry.name.isdecimal())
    return max(filter(_is_checkpoint, numbered), key=lambda x: (int(x.name), x.name), default=None)


def _own_files(saved: Path | None) -> set[Path]:
    """Those that its checksum covers."""
    return set(saved.rglob("[!.]*") if saved else ())


@contextlib.contextmanager
def _emptied(scratch: Path) -> Iterator[Path]:
    shutil.rmtree(scratch, ignore_errors=True)  # A process that was killed has left it.
    scratch.mkdir(exist_ok=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def open_checkpoints(
    path: PathLike, name: str, identity: Identity, advice: str = ""
) -> Iterator[Checkpoints]:
    """Opens a new or empty folder, or one that holds the same run. Any other is left untouched.

    Nothing is written until the first save, so a run that fails to start does not claim the folder.

    Args:
        path: The folder.
        name: That of the game, for messages.
        identity: What a resumed run must share with the one that was saved.
        advice: What to add to the error, if that run was of another game.
    """
    folder = Path(path)
    with contextlib.ExitStack() as stack:
        with _jointly(str(path)), naming(path):
            if folder.exists() and not folder.is_dir():
                raise GameError("a checkpoint is a folder, and this is a file")
            folder.mkdir(parents=True, exist_ok=True)
            if jax.process_index() == 0:
                stack.enter_context(_exclusive(folder))
            if (folder / HEADER).exists():
                _check_header((folder / HEADER).read_bytes(), name, identity, advice)
            else:
                _check_empty(folder)
            check_writable(folder / HEADER)
        header = {"format": FORMAT, "version": VERSION, "name": name}
        opened = Checkpoints(folder, header | {key: texts[0] for key, texts in identity.items()})
        seen = zlib.crc32(repr((opened.header, opened.latest, folder.resolve())).encode()) // 2
        if greatest(seen) != -greatest(-seen):
            raise GameError(f"{path}: every host must give the same run, and share this folder")
        yield opened


def _check_empty(folder: Path) -> None:
    # Hidden files include the draft of a header whose writer was killed.
    if others := [entry.name for entry in folder.iterdir() if not entry.name.startswith(".")]:
        raise GameError(
            f"this folder holds {min(others)!r} and no checkpoint; name a new or empty folder"
        )


def _check_header(text: bytes, name: str, identity: Identity, advice: str) -> None:
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise GameError(f"{HEADER} is damaged, or is not from a checkpoint")
    if header.get("version") not in (1, VERSION):
        raise GameError(
            f"this checkpoint has version {header.get('version')!r}, and this release reads only "
            f"up to version {VERSION}; upgrade jaxgames"
        )
    for aspect, (ours, *former) in identity.items():
        if (theirs := header.get(aspect)) not in (ours, *former):
            if aspect == "game":
                theirs, ours = f"{header.get('name')!r} ({theirs})", f"{name!r} ({ours})"
            raise GameError(
                f"this checkpoint is of another run, and differs in its {aspect}: it has "
                f"{theirs}, not {ours}; repeat that run to resume it, or name another folder"
                f"{advice if aspect == 'game' else ''}"
            )


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Keeps a second run out. The system drops the lock however the process ends."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GameError("another run is using this checkpoint") from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield
    finally:
        os.close(descriptor)


def _write_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    large = {name: own for name, own in arrays.items() if isinstance(own, LargeVector)}
    with contextlib.ExitStack() as stack:
        parent = folder.parent
        if _MISREAD.search(parent.as_posix()):
            parent = stack.enter_context(_links({"parent": parent})) / "parent"
        small = {name: own for name, own in arrays.items() if name not in large}
        stack.enter_context(_orbax()).save(parent / folder.name, small)
    for name, vector in large.items():
        with atomic_write(folder / (name + SUFFIX)) as file:
            vector.write(file)
    with atomic_write(folder / CHECKSUM) as file:
        file.write(_checksum(folder).encode())


def _is_checkpoint(folder: Path) -> bool:
    """Whether a run wrote this folder. There are two signs, since either may be damaged."""
    with contextlib.suppress(OSError):
        if all((folder / name).is_file() for name in (CHECKSUM, "_CHECKPOINT_METADATA")):
            return True
        return b"trace.iterations" in (folder / "_METADATA").read_bytes()
    return False


def _read_arrays(folder: Path) -> dict[str, Any]:
    """For a ``LargeVector`` it gives the path."""
    large = {path.stem: path for path in folder.glob(f"[!.]*{SUFFIX}")}
    if (folder / CHECKSUM).read_text() != _checksum(folder):
        raise GameError("files have been changed, added or removed since it was saved")
    with contextlib.ExitStack() as stack:
        if _MISREAD.search(folder.as_posix()) or not (folder / "manifest.ocdbt").exists():
            # Where orbax misread the path as it saved, only the process's own index exists.
            entries = (*folder.glob("ocdbt.process_0/*"), *folder.iterdir())
            folder = stack.enter_context(_links({entry.name: entry for entry in entries}))
        arrays = stack.enter_context(_orbax()).restore(folder)
    return {name: np.asarray(array) for name, array in arrays.items()} | large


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


def greatest(number: int) -> int:
    """The greatest that any host has."""
    return int(process_allgather(np.int32(number)).max() if jax.process_count() > 1 else number)


@contextlib.contextmanager
def _jointly(what: str) -> Iterator[None]:
    """Waits for every host to finish the block. If it fails on one, it fails on all."""
    try:
        yield
    except Exception:
        greatest(True)
        raise
    if greatest(False):
        raise GameError(f"{what}: another host has failed, and gives the cause")
