"""A folder with one small file for each board that a report has solved.

Each file appears by an atomic rename, and says by itself which report it belongs to. So a kill
loses only the boards in progress, and the files of several machines can be put together.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxgames.errors import GameError
from jaxgames.io.disk import PathLike, atomic_write, check_writable, naming, read_text
from jaxgames.poker.boards import standard_name
from jaxgames.poker.cards import RANKS, SUITS
from jaxgames.rules.tree import Labels

FORMAT, VERSION = "jaxgames board", 1

_NAME = re.compile(rf"([{RANKS}][{SUITS}]){{3,5}}\.json")


class Row(NamedTuple):
    """What is kept of one board's solve.

    Attributes:
        figures: Those of ``figures_by_line``.
        missed: Whether the iterations ran out before the target was reached.
    """

    figures: dict[str, dict[str, float]]
    exploitability: float
    iterations: int
    missed: bool


class Records:
    """Opens a new folder, or one that holds rows of the same report. Other files are left alone.

    Args:
        path: The folder.
        identity: By aspect, the texts that all rows of one report share.
        figures: By line, the names of a row's figures.
    """

    def __init__(
        self, path: PathLike, identity: Mapping[str, str], figures: Mapping[str, Labels]
    ) -> None:
        self._folder, self._identity, self._figures = Path(path), identity, figures
        with naming(path):
            if self._folder.exists() and not self._folder.is_dir():
                raise GameError("a report is kept in a folder, and this is a file")
            self._folder.mkdir(parents=True, exist_ok=True)
            files = [file for file in sorted(self._folder.iterdir()) if _NAME.fullmatch(file.name)]
        self._rows = {file: self._read(file) for file in files}

    def get(self, board: str) -> Row | None:
        return self._rows.get(self._file(board))

    def check_writable(self, board: str) -> None:
        with naming(self._folder):
            check_writable(self._file(board))

    def save(self, board: str, row: Row) -> None:
        record = {"format": FORMAT, "version": VERSION, "report": self._identity, **row._asdict()}
        with atomic_write(self._file(board)) as file:
            file.write(json.dumps(record, indent=2).encode() + b"\n")

    def _file(self, board: str) -> Path:
        return self._folder / f"{standard_name(board)}.json"

    def _read(self, file: Path) -> Row:
        with naming(file):
            text = read_text(file)
            try:
                record = json.loads(text)
                self._check(record)
                figures = {
                    line: {name: float(record["figures"][line][name]) for name in names}
                    for line, names in self._figures.items()
                    if not line or line in record["figures"]
                }
                gap, count = float(record["exploitability"]), int(record["iterations"])
                return Row(figures, gap, count, bool(record["missed"]))
            except GameError:
                raise
            except (ValueError, TypeError, KeyError, RecursionError):
                raise GameError("this is damaged; remove it to solve that board again") from None

    def _check(self, record: Any) -> None:
        if record["format"] != FORMAT:
            raise GameError("this is not from a report; name another folder")
        if record["version"] != VERSION:
            raise GameError(
                f"this has version {record['version']!r}, and this release reads only version "
                f"{VERSION}; upgrade jaxgames"
            )
        for aspect, ours in self._identity.items():
            if (theirs := record["report"][aspect]) != ours:
                raise GameError(
                    f"this is of another report, and differs in its {aspect}: it has {theirs}, not "
                    f"{ours}; repeat that report to resume it, or name another folder"
                )
