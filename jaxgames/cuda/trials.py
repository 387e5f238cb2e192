"""Tries each kind of kernel on a card before its first use, and keeps the verdict.

A faulty kernel may hang, or leave its process unable to use the card at all. So the trial runs in a
process of its own, wherever the card admits one.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import json
import os
import pkgutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxgames.cache import cache_folder
from jaxgames.cuda import driver
from jaxgames.errors import GameError
from jaxgames.io.disk import atomic_write

COMMAND = "-P", "-c", f"from {__name__} import main; main()"
TRIAL_SECONDS = 180
READY, VERDICT = "XLA has used the card.", "Verdict: "


class Trial(NamedTuple):
    """One kind of kernel, and how to try it.

    Attributes:
        title: What a message calls that kind.
        function: The ``module:name`` of ``fault_of(kind, device, ready)``, which says what the
            kernel gets wrong, if anything. It calls ``ready()`` once XLA has used the card.
        kind: Numbers, which reach that function through JSON.
        packages: Where the kernel's code lies. A verdict holds until that changes.
    """

    title: str
    function: str
    kind: tuple[Any, ...]
    packages: tuple[Any, ...]


def objection(trial: Trial, device: Any) -> str | None:
    """Why kernels of this kind must not run on the device, if so."""
    # A device that is only described runs nothing.
    return None if device.local_hardware_id is None else _verdict(trial, device)


@functools.cache
def warned_once(kernel: str, fault: str) -> str:
    warnings.warn(f"solves take XLA's slower path, not {kernel}: {fault}", stacklevel=1)
    return fault


def kept(facts: Any, find: Callable[[], Any]) -> tuple[Any, Path]:
    """What ``find`` gives, or gave to any process for the same facts; and its file of JSON."""
    name = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
    path = cache_folder() / "kernels" / f"{name}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(path.read_bytes()), path
    found = find()
    with contextlib.suppress(OSError, GameError):
        path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path) as stored:
            stored.write(json.dumps(found).encode())
    return found, path


@functools.cache
def _verdict(trial: Trial, device: Any) -> str | None:
    # Installs from git share a version number, so the code itself stands for the release.
    folders = map(importlib.resources.files, (*trial.packages, __package__))
    files = sorted((file for own in folders for file in own.iterdir() if file.is_file()), key=str)
    code = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    machine = device.device_kind, driver.card_of(device), driver.versions(), jax.__version__
    fault, path = kept((trial, code, machine), lambda: _in_own_process(trial, device))
    return fault and f"in a trial of {trial.title}, {fault} (delete {path} to try again)"


def _in_own_process(trial: Trial, device: Any) -> str | None:
    command = sys.executable, *COMMAND, json.dumps([device.local_hardware_id, *trial])
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        ended = subprocess.run(
            command, capture_output=True, env=os.environ | settings, timeout=TRIAL_SECONDS
        )
        printed, fault = ended.stdout, f"the process ended with status {ended.returncode}"
    except subprocess.TimeoutExpired as hung:
        printed, fault = hung.stdout or b"", f"it had not ended after {TRIAL_SECONDS} s"
    if READY.encode() not in printed:
        # The card is this process's alone, or full. A new thread is outside the caller's tracing.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_fault_of, trial, device).result()
    verdict = printed.partition(VERDICT.encode())[2]
    return json.loads(verdict.splitlines()[0]) if verdict else fault


def _fault_of(trial: Trial, device: Any, tell: Callable[[], None] = lambda: None) -> str | None:
    is_ready = False

    def ready() -> None:
        nonlocal is_ready
        is_ready = True
        tell()

    with jax.default_device(device), jax.enable_x64(False), jax.disable_jit(False):
        try:
            return pkgutil.resolve_name(trial.function)(trial.kind, device, ready)
        except RuntimeError as error:
            # What keeps XLA itself from running says nothing about the kernel.
            if not is_ready:
                raise
            return f"the launch failed: {driver.cause_of(error)}"


def main() -> None:
    """The trial's own process. It prints how far it came."""
    ordinal, *trial = json.loads(sys.argv[-1])
    jax.config.update("jax_cuda_visible_devices", str(ordinal))
    device = jax.local_devices(backend=driver.PLATFORM)[0]
    fault = _fault_of(Trial(*trial), device, lambda: print(READY, flush=True))
    print(VERDICT + json.dumps(fault), flush=True)
