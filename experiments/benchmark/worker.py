"""Takes measurements in other processes, under a cap on time and one on memory.

A worker may run where only the standard library is present. Each line of its standard input is a
request, ``["module:function", arguments]``. The function yields dicts of findings, and each goes
back as a line, so that a measurement that is stopped keeps what it had found. ``null`` ends the
answer. Only Linux tells how much memory a process holds; elsewhere that is None.
"""

import contextlib
import importlib
import json
import math
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
# A cache would hide the time to compile.
NO_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
# Seldom enough not to disturb what is being timed.
POLL_SECONDS = 0.1


class Caps(NamedTuple):
    seconds: float
    gibibytes: float


class MeasurementError(Exception):
    """A worker died. The message is the end of what it printed."""


class Worker:
    """One process, which takes one measurement at a time."""

    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, "-m", "experiments.benchmark.worker"],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,  # So that stopping it also stops what it started.
        )
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self._log.closed

    def call(self, function: str, arguments: Sequence[Any], caps: Caps) -> dict[str, Any]:
        """All findings of ``function``. At a cap, those so far, and the cap under "stopped"."""
        findings: dict[str, Any] = {}
        deadline = time.monotonic() + caps.seconds
        with contextlib.suppress(BrokenPipeError):  # Its last words come out below.
            print(json.dumps([function, arguments]), file=self._process.stdin, flush=True)
        while True:
            with contextlib.suppress(queue.Empty):
                if not (line := self._lines.get(timeout=POLL_SECONDS)):
                    raise MeasurementError(self._last_words())
                if (more := json.loads(line)) is None:
                    return findings
                findings |= more
            if cap := self._passed(caps, deadline):
                self.close()
                return findings | {"stopped": f"stopped at the cap of {cap}"}

    def close(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()
        if self._process.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.close()

    def _passed(self, caps: Caps, deadline: float) -> str | None:
        if (resident_bytes(self._process.pid) or 0) > caps.gibibytes * 2**30:
            return f"{caps.gibibytes:g} GiB"
        return f"{caps.seconds:g} s" if time.monotonic() > deadline else None

    def _listen(self) -> None:
        if self._process.stdout:
            with self._process.stdout as lines:
                for line in lines:
                    self._lines.put(line)
        self._lines.put("")

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        words = self._log.read()[-3000:].decode(errors="replace").strip()
        self.close()
        return words if status > 0 and words else f"{words}\nended by signal {-status}".strip()


def measure_apart(
    function: str,
    arguments: Sequence[Any],
    seconds: float = math.inf,
    python: str = sys.executable,
    **variables: str,
) -> dict[str, Any]:
    """The findings of a new process, whose peak memory is their own. Importing has no cap."""
    with contextlib.closing(Worker(python, {**os.environ, **NO_CACHE, **variables})) as worker:
        worker.call("worker:imported", [function], Caps(math.inf, math.inf))
        return worker.call(function, arguments, Caps(seconds, gibibytes=16))


def resident_bytes(process: int | str = "self") -> int | None:
    return _status(process, "VmRSS")


def peak_bytes() -> int | None:
    # getrusage would not do: a process inherits that peak from its parent.
    return _status("self", "VmHWM")


def _status(process: int | str, field: str) -> int | None:
    try:
        match = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    except OSError:
        return None
    return 1024 * int(match[1]) if match else None


def lookup(name: str) -> Any:
    """The object ``"module:attribute"`` of this package."""
    module, attribute = name.split(":")
    return getattr(importlib.import_module(f"experiments.benchmark.{module}"), attribute)


def imported(name: str) -> Iterator[dict[str, Any]]:
    """A measurement without findings, after which ``name`` is imported."""
    lookup(name)
    yield {}


def _serve() -> None:
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Peers print, from C++ too.
        for line in sys.stdin:
            name, arguments = json.loads(line)
            for findings in lookup(name)(*arguments):
                print(json.dumps(findings), file=answers, flush=True)
            print("null", file=answers, flush=True)


if __name__ == "__main__":
    _serve()
