"""Reads text and arrays from disk, within limits, and writes so that a failure loses nothing."""

import contextlib
import json
import math
import os
import secrets
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, BinaryIO, Literal

import numpy as np

from jaxgames.errors import GameError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES, MAX_ARRAY_BYTES = 2**31, 2**32
GAME_SUFFIXES = (".efg", ".nfg", ".csv", ".npy", ".npz")
FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")

# The array that holds the header of one of our own files, as JSON.
HEADER = "jaxgames"
# The entry of a header that lists the arrays which can be read in parts.
STREAMED = "streamed"

# What NumPy and zipfile raise on damaged data.
_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, TypeError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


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


def read_text(path: PathLike, newline: str | None = None) -> str:
    """A file in UTF-8, with or without a byte-order mark. ``newline`` is that of ``open``."""
    if (size := os.path.getsize(path)) > MAX_TEXT_BYTES:
        raise GameError(f"{size:,} bytes are past the limit of {MAX_TEXT_BYTES:,} for a text file")
    try:
        with open(path, encoding="utf-8-sig", newline=newline) as file:
            return file.read()
    except UnicodeDecodeError as error:
        lines = error.object[: error.start + 1].splitlines()
        raise GameError(
            f"line {len(lines)}, byte {len(lines[-1])}: this is not UTF-8; save the file in that "
            'encoding (in Excel, as "CSV UTF-8")'
        ) from None


def read_npy(path: PathLike) -> np.ndarray:
    """An array of real numbers. Its size is checked first, and pickle is never used."""
    with open(path, "rb") as file, _refusing_damage(".npy"):
        return _read_array(file, MAX_ARRAY_BYTES)


def read_npz(
    path: PathLike | IO[bytes], *, streamed: bool = True
) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
    """Our header, or None in a file from elsewhere, and the other arrays.

    Without ``streamed``, it leaves out those that the header lists as such.
    """
    arrays, room = {}, MAX_ARRAY_BYTES
    with _refusing_damage(".npz"), zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        header = _header_of(archive)
        left_out = header.get(STREAMED, ()) if isinstance(header, dict) and not streamed else ()
        for name in (name for name in members if name != HEADER and name not in left_out):
            with archive.open(members[name]) as file:
                arrays[name] = _read_array(file, room)
            room -= arrays[name].nbytes
    return header, arrays


def read_header(path: PathLike) -> Any:
    """Just the header that ``read_npz`` gives."""
    with _refusing_damage(".npz"), zipfile.ZipFile(path) as archive:
        return _header_of(archive)


def _header_of(archive: zipfile.ZipFile) -> Any:
    if f"{HEADER}.npy" not in archive.namelist():
        return None
    with archive.open(f"{HEADER}.npy") as file:
        return json.loads(_read_array(file, MAX_ARRAY_BYTES).tobytes())


def _read_array(file: IO[bytes], max_bytes: int) -> np.ndarray:
    npy = np.lib.format
    is_old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
    if dtype.kind not in "biuf":
        raise GameError(f"an array holds {dtype}, where real numbers are expected")
    if math.prod(shape) * dtype.itemsize > max_bytes:
        raise GameError(f"an array of shape {shape} is past the limit of {MAX_ARRAY_BYTES:,} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


@contextlib.contextmanager
def _refusing_damage(suffix: str) -> Iterator[None]:
    try:
        yield
    except GameError:
        raise
    except _DAMAGE as error:
        raise GameError(f"this is not an intact {suffix} file ({error})") from None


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


def write_npz(file: IO[bytes], header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez_compressed(file, **{HEADER: text, **arrays})
