"""The progress bar."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import numpy as np

from solvers.running.chunks import Snapshot

# A log file keeps every redraw, so it gets fewer.
_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 10.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}<{remaining}{postfix}]"


@contextlib.contextmanager
def passing_note(text: str, *, shown: bool) -> Iterator[None]:
    """Says on a terminal what takes the time, and wipes it out afterwards."""
    if not (shown and sys.stderr.isatty()):
        yield
        return
    print(text, end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print(" " * len(text), end="\r", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar(
    label: str, total: int, start: Snapshot, *, shown: bool | Callable[[float], str]
) -> Iterator[Callable[[Snapshot], None]]:
    """Gives a function that moves a bar on standard error to a snapshot."""
    if not (shown and total):
        yield lambda snapshot: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label,
        total=total,
        initial=start.rear,
        postfix=_gap(start, shown),
        bar_format=_FORMAT,
        mininterval=_TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS,
        miniters=1,
        dynamic_ncols=True,
    ) as bar:

        def show(snapshot: Snapshot) -> None:
            bar.set_postfix_str(_gap(snapshot, shown), refresh=False)
            bar.update(snapshot.rear - bar.n)

        yield show


def _gap(snapshot: Snapshot, wording: bool | Callable[[float], str]) -> str:
    if snapshot.result.nash_conv is None:
        return ""
    gaps = np.asarray(snapshot.result.nash_conv)
    text = wording(float(gaps.max())) if callable(wording) else f"NashConv {gaps.max():.2e}"
    return f"worst {text}" if gaps.ndim else text
