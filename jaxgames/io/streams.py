"""Arrays in an ``.npz`` file that are written and read a block of rows at a time.

They are plain, uncompressed members, so ``numpy.load`` reads them too. The header says where each
lies. Each block has a checksum, and the header has that of every member, so nothing that is read
can come from another file than the rest.
"""

import contextlib
import json
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

from jaxgames.errors import GameError
from jaxgames.io.disk import HEADER, STREAMED, PathLike, naming, read_npz

_BLOCKS = "_blocks"
_CHANGED = "the file is damaged, or was changed after it was saved"


class Stream(NamedTuple):
    """An array to write, as runs of its rows in their order."""

    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Iterable[np.ndarray]


def write_streams(
    file: IO[bytes],
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    streams: Mapping[str, Stream],
) -> None:
    """``write_npz`` with some streams beside the arrays."""
    with zipfile.ZipFile(file, "w") as archive:
        places, arrays = {}, dict(arrays)
        for name, stream in streams.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                about = {"descr": stream.dtype.str, "shape": tuple(map(int, stream.shape))}
                np.lib.format.write_array_header_1_0(member, about | {"fortran_order": False})
                places[name] = about | {"offset": file.tell()}
                arrays[name + _BLOCKS] = _write_blocks(member, stream)
        archive.compression = zipfile.ZIP_DEFLATED
        for name, array in arrays.items():
            _write_array(archive, name, array)
        text = json.dumps({**header, STREAMED: places, "checksums": _checksums(archive)})
        _write_array(archive, HEADER, np.frombuffer(text.encode(), np.uint8))


def _write_blocks(member: IO[bytes], stream: Stream) -> Int[np.ndarray, "blocks 2"]:
    """Returns the length and the checksum of each block."""
    listed = []
    # Each block is written while the next is made.
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(member.write, b"")
        for block in filter(np.size, stream.blocks):
            data = np.ascontiguousarray(block, stream.dtype).data.cast("B")
            listed.append((len(block), zlib.crc32(data)))
            written.result()
            written = writer.submit(member.write, data)
        written.result()
    return np.array(listed, np.int64).reshape(-1, 2)


def _write_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    return {own.filename: own.CRC for own in archive.infolist() if own.filename != f"{HEADER}.npy"}


class OpenFile:
    """An ``.npz`` file, which stays open while it is in use, whatever then takes its name.

    Attributes:
        header: As in ``read_npz``.
        arrays: Those that are not streamed.
    """

    def __init__(self, path: PathLike) -> None:
        self.path, self._lock = path, threading.Lock()
        self._file = open(path, "rb")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.header, self.arrays = read_npz(self._file, streamed=False)

    def check_unchanged(self) -> None:
        """Refuses a file in which a member is not the one that was saved with the header."""
        with zipfile.ZipFile(self._file) as archive:
            if _checksums(archive) != (self.header or {}).get("checksums"):
                raise GameError(_CHANGED)

    def read_into(self, block: np.ndarray, offset: int, checksum: int) -> None:
        with naming(self.path):
            with self._lock:
                self._file.seek(offset)
                count = self._file.readinto(block.data.cast("B"))
            if count != block.nbytes or zlib.crc32(block.data) != checksum:
                raise GameError(f"{_CHANGED} (within {block.nbytes:,} bytes from {offset:,})")


class StreamedArray:
    """An array of floats in an open file. Indexing it reads just the blocks that are needed."""

    def __init__(self, file: OpenFile, name: str, shape: tuple[int, ...]) -> None:
        self._file, self.shape = file, shape
        with contextlib.suppress(LookupError, TypeError, ValueError):
            place: Any = (file.header or {})[STREAMED][name]
            self.dtype, self._offset = np.dtype(place["descr"]), int(place["offset"])
            lengths, self._checksums = file.arrays[name + _BLOCKS].T
            self._starts = np.r_[0, lengths.cumsum()]
            is_whole = (lengths > 0).all() and self._starts[-1] == shape[0]
            is_floats = self.dtype.kind == "f" and tuple(place["shape"]) == shape
            if is_whole and is_floats and self._offset > 0:
                return
        raise GameError(f"the file is damaged: its array {name} does not fit its game")

    def __getitem__(self, index: Any) -> Shaped[np.ndarray, "..."]:
        """Some rows: by a slice, a number, or an array of numbers."""
        count = self.shape[0]
        if isinstance(index, slice):
            if (rows := range(count)[index]).step == 1 and rows:
                first, last = self._block_of([rows[0], rows[-1]])
                return self._read(first, last + 1)[rows[0] - self._starts[first] :][: len(rows)]
            index = np.array(rows, int)
        if (((index := np.asarray(index)) < -count) | (index >= count)).any():
            raise IndexError(f"a row is out of bounds for {count:,} rows")
        index = np.where(index < 0, index + count, index)
        found, blocks = np.empty(index.shape + self.shape[1:], self.dtype), self._block_of(index)
        for block in np.unique(blocks):
            chosen = blocks == block
            found[chosen] = self._read(block, block + 1)[index[chosen] - self._starts[block]]
        return found

    def _block_of(self, rows: Any) -> Int[np.ndarray, "..."]:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def _read(self, first: int, stop: int) -> Shaped[np.ndarray, "..."]:
        starts = self._starts[first : stop + 1]
        found = np.empty((starts[-1] - starts[0], *self.shape[1:]), self.dtype)
        blocks = np.split(found, starts[1:-1] - starts[0])
        for block, start, checksum in zip(blocks, starts, self._checksums[first:], strict=False):
            self._file.read_into(block, self._offset + int(start) * found[0].nbytes, checksum)
        return found
