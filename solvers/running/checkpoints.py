"""A folder that holds the latest checkpoint of one run.

``run.json`` says whose folder it is. Beside it is one orbax folder, named for its iteration, which
appears by an atomic rename before the one that it replaces is removed. So whenever the process is
killed, the checkpoint with the highest number is complete. Whatever else lies in the folder is
somebody else's, whatever its name.

Several hosts share the folder. All of them read it, and the first alone writes.
"""

import contextlib
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgames import GameError
from jaxgames.io.disk import PathLike, atomic_write, check_writable, naming
from solvers.running.hosts import greatest, jointly
from solvers.running.identity import Identity
from solvers.running.storage import is_checkpoint, read_arrays, write_arrays

FORMAT, VERSION = "jaxgames checkpoint", 1
HEADER = "run.json"
# Holds a checkpoint while it is written, and while it is removed.
SCRATCH = ".jaxgames-scratch"
SAVE_EVERY_SECONDS = 10.0
# A slow save waits this many times its own duration for the next.
WORK_TO_SAVE = 10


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

    def restore(self) -> dict[str, np.ndarray]:
        what = f"{self.folder}: the checkpoint of iteration {self.latest} is damaged"
        with jointly(what), naming(what):
            assert self._saved is not None
            return read_arrays(self._saved)

    def save(self, iteration: int, arrays: Mapping[str, np.ndarray]) -> None:
        began, what = time.monotonic(), f"{self.folder}: cannot save iteration {iteration}"
        with jointly(what), naming(what):
            if jax.process_index() == 0:
                self._replace(str(iteration), arrays)
        self.latest, ended = iteration, time.monotonic()
        self._due = ended + max(SAVE_EVERY_SECONDS, WORK_TO_SAVE * (ended - began))

    def _replace(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        folder, old = self.folder.resolve(), self._saved
        if old is None:
            self._write_header()
        with _emptied(folder / SCRATCH) as scratch:
            write_arrays(scratch / "new", arrays)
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


def latest_iteration(path: PathLike) -> int | None:
    """The iteration of the checkpoint in a folder, if there is one."""
    return int(saved.name) if (saved := _newest(Path(path))) else None


def _newest(folder: Path) -> Path | None:
    numbered = (entry for entry in folder.glob("[0-9]*") if entry.name.isdecimal())
    return max(filter(is_checkpoint, numbered), key=lambda x: (int(x.name), x.name), default=None)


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
        with jointly(str(path)), naming(path):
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
    if header.get("version") != VERSION:
        raise GameError(
            f"this checkpoint has version {header.get('version')!r}, and this release reads only "
            f"version {VERSION}; upgrade jaxgames"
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
