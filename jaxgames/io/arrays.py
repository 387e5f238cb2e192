"""NumPy's .npy and .npz files, without pickle and with their sizes checked first."""

import contextlib
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from jaxgames.errors import GameError
from jaxgames.io.disk import PathLike

MAX_ARRAY_BYTES = 2**32
# The array that holds the header of one of our own files, as JSON.
HEADER = "jaxgames"

# What NumPy and zipfile raise on damaged data.
_DAMAGE = (ValueError, EOFError, SyntaxError, TypeError, RuntimeError, OverflowError)
_ARCHIVE_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError)


@contextlib.contextmanager
def _refusing_damage(suffix: str) -> Iterator[None]:
    try:
        yield
    except GameError:
        raise
    except (*_DAMAGE, *_ARCHIVE_DAMAGE) as error:
        raise GameError(f"this is not an intact {suffix} file ({error})") from None


def read_npy(path: PathLike) -> np.ndarray:
    with open(path, "rb") as file, _refusing_damage(".npy"):
        return _read_array(file, MAX_ARRAY_BYTES)


def read_npz(path: PathLike) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
    """Our header, or None in a file from elsewhere, and the other arrays."""
    arrays, room = {}, MAX_ARRAY_BYTES
    with _refusing_damage(".npz"), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                arrays[name.removesuffix(".npy")] = array = _read_array(file, room)
            room -= array.nbytes
        header = json.loads(arrays.pop(HEADER).tobytes()) if HEADER in arrays else None
    return header, arrays


def write_npz(file: IO[bytes], header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez_compressed(file, **{HEADER: text, **arrays})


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
