"""Reads text from disk, and writes files so that a failure loses nothing."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from jaxgames.errors import GameError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**31
GAME_SUFFIXES = (".efg", ".nfg", ".csv", ".npy", ".npz")
FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


@contextlib.contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Puts the file's name in front of each error, and makes the system's errors ours."""
    try:
        yield
    except GameError as error:
        raise GameError(f"{path}: {error}") from None
    except UnicodeEncodeError as error:
        raise GameError(
            f"{path}: {error.object[error.start]!a} cannot be written as UTF-8"
        ) from None
    except OSError as error:
        raise GameError(f"{path}: {error.strerror or error}") from None


def suffix_of(path: PathLike, known: Collection[str]) -> str:
    """The extension in lower case, which must be one of ``known``."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise GameError(f"the name must end in one of {', '.join(known)}")
    return suffix


def read_text(path: PathLike) -> str:
    """A file in UTF-8, with or without a byte-order mark. Line ends stay as they are."""
    if (size := os.path.getsize(path)) > MAX_TEXT_BYTES:
        raise GameError(f"{size:,} bytes are past the limit of {MAX_TEXT_BYTES:,} for a text file")
    try:
        return Path(path).read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        lines = error.object[: error.start + 1].splitlines()
        raise GameError(
            f"line {len(lines)}, byte {len(lines[-1])}: this is not UTF-8; save the file in that "
            'encoding (in Excel, as "CSV UTF-8")'
        ) from None


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_writable(path: PathLike) -> None:
    """Refuses a place where no file can be written."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise GameError(f"the folder {str(target.parent)!r} does not exist")
    if target.exists() and not target.is_file():
        raise GameError("this exists, and is not a plain file")
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        raise GameError("there is no permission to write here")


def check_output(path: PathLike, kind: Literal["game", "figure", "table"]) -> None:
    """Raises now, before a long run, what saving to this path would say after it."""
    with naming(path):
        known = {"game": GAME_SUFFIXES, "figure": FIGURE_SUFFIXES, "table": (".csv",)}
        suffix_of(path, known[kind])
        check_writable(path)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of ``path`` once the block ends without an error.

    Raises:
        GameError: The file cannot be written. What was at ``path`` is still there.
    """
    with naming(path):
        check_writable(path)
        target = Path(path).resolve()  # A symbolic link stays a link.
        draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
        draft.touch(exist_ok=False)  # Only a draft that was made here may be removed below.
        try:
            if target.exists():
                shutil.copymode(target, draft)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
