"""The ``jaxgames`` command. It reads arguments and prints results, and holds no mathematics.

This file imports nothing slow, so that Ctrl-C is handled while JAX loads.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence

# What a shell reports for a program that SIGINT has ended.
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status.

    Args:
        argv: The arguments. By default they are those of the process, which then also gets a
            compilation cache. A caller who passes them keeps its own JAX settings.
    """
    try:
        with _leaving_at_ctrl_c() if argv is None else contextlib.nullcontext():
            from solvers.cli.program import run_command
        return run_command(argv)
    except KeyboardInterrupt as interrupt:
        return _interrupted(str(interrupt))


@contextlib.contextmanager
def _leaving_at_ctrl_c() -> Iterator[None]:
    """An exception would not do: a compiled module that is being imported makes it a crash."""
    if (before := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(_interrupted()))
    try:
        yield
    finally:
        if before is signal.default_int_handler:
            signal.signal(signal.SIGINT, before)


def _interrupted(sequel: str = "") -> int:
    print(f"jaxgames: interrupted{sequel}", file=sys.stderr, flush=True)
    return INTERRUPTED
