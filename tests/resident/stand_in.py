"""Fixtures for our CUDA kernels: a GPU if JAX has one, or the stand-in of ``libcuda.cpp``."""

import ctypes
import functools
import hashlib
import pathlib
import re
import shutil
import subprocess
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxgames.cuda import driver, trials
from jaxgames.layouts import gathers
from jaxgames.poker.kernel import gpu
from solvers.engine import paths
from solvers.engine.resident import backend, placement, whole_loop

HERE = pathlib.Path(__file__).parent
STREAM = 0x5000
SETTINGS = {
    "backwards": 0,
    "skipped_barrier": -1,
    "largest_cluster": 16,
    "watchdog": 0,
    "launch_status": 0,
}
COMPILER = "g++", "-std=c++17", "-fPIC", "-fwrapv", "-fno-exceptions", "-w"


class DescribedCard:
    """What ``jax.experimental.topologies`` gives for an H100, as far as a solve asks."""

    platform, local_hardware_id, client = (
        "gpu",
        None,
        SimpleNamespace(platform_version="cuda 13000"),
    )
    compute_capability, core_count, shared_memory_per_block_optin = "9.0", 132, 232_448


class Emulator:
    """Takes the place of NVRTC and of the driver. All between ``solve`` and those two is real."""

    def __init__(self, folder):
        self.folder, self.driver = folder, folder / "libcuda.so.1"
        if not self.driver.exists():
            source = (HERE / "libcuda.cpp").read_text()
            self.build(self.driver, source, "-O1", "-Wl,-soname,libcuda.so.1")
            header = "-xc++-header", HERE / "device.h", "-o", folder / "device.h.gch"
            subprocess.run([*COMPILER, *header], check=True)
        library = ctypes.CDLL(str(self.driver))
        for name in ("launches", *SETTINGS):
            setattr(self, name, ctypes.c_int.in_dll(library, name))
        self.miscomputes = False

    def install(self, patch):
        """Makes the CPU an NVIDIA card on which all works."""
        anywhere = backend.BACKEND._replace(platform=None)
        patch.setattr(paths, "BACKENDS", (anywhere, *paths.BACKENDS[-2:]))
        patch.setattr(gathers, "platform", lambda: "gpu")
        patch.setattr(driver, "PLATFORM", "cpu")
        patch.setattr(driver, "compiled", self.compiled)
        patch.setattr(driver, "card", functools.cache(driver.card.__wrapped__))
        patch.setattr(driver, "handles", self.handles)
        patch.setattr(self, "miscomputes", False)
        for name, value in SETTINGS.items():
            getattr(self, name).value = value

    def serve_trials(self, patch, launch_status=0):
        """Gives a trial's own process this stand-in too."""
        code = (
            f"import pathlib, pytest, {__name__} as own;"
            f"emulator = own.Emulator(pathlib.Path({str(self.folder)!r}));"
            "emulator.install(pytest.MonkeyPatch());"
            f"emulator.launch_status.value = {launch_status};"
        )
        patch.setattr(trials, "COMMAND", (*trials.COMMAND[:-1], code + trials.COMMAND[-1]))

    def build(self, target, source, *options):
        command = [*COMPILER, "-shared", "-o", target, *options, "-xc++", "-"]
        subprocess.run(command, input=source.encode(), check=True)

    def compiled(self, source, capability):
        target = self.folder / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        if not target.exists():
            options = "-include", self.folder / "device.h", "-Wl,--no-as-needed", self.driver
            name = re.search(r'extern "C" __global__.*?\b([a-z]+)\(', source, re.DOTALL)[1]
            limits = "THREADS, CLUSTERED ? BLOCKS : 0" if name == "resident" else "1024, 0"
            self.build(target, f"{source}EXPORT({name}, {limits})\n", *options)
        return driver.Compiled(bytes(target) + b"\0", "")

    def handles(self, context, buffers):
        arrays = self.in_use = list(map(np.asarray, buffers))
        given = {x.ctypes.data for x, own in zip(arrays, buffers, strict=True) if not own.writeable}
        for number, (buffer, array) in enumerate(zip(buffers, arrays, strict=True)):
            if buffer.writeable:
                if array.ctypes.data not in given:
                    ctypes.memset(array.ctypes.data, 0x7F, array.nbytes)
            elif self.miscomputes and array.dtype.kind == "f":
                # The card reads every float as a tenth of itself, so all gaps look small.
                arrays[number] = array / 10
        return STREAM, [array.ctypes.data for array in arrays]


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    """None on a GPU, where nothing may be skipped: passing there vouches for the kernel."""
    if jax.default_backend() == "gpu":
        return None
    if why := driver.missing():
        pytest.skip(why)
    if not shutil.which("g++"):
        pytest.skip("there is no GPU, and no g++ to build the kernel for the CPU")
    return Emulator(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def sweeps_for_a_gpu(monkeypatch):
    monkeypatch.setattr(gathers, "platform", lambda: "gpu")


@pytest.fixture
def untried_card(emulator, monkeypatch, tmp_path):
    """The card as a user meets it: no variable is set, and no verdict is known."""
    monkeypatch.delenv("JAXGAMES_ON_CHIP", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cached = (paths, "_first_willing"), (trials, "_verdict"), (trials, "warned_once")
    for owner, name in (*cached, (gpu, "_compiled")):
        monkeypatch.setattr(owner, name, functools.cache(getattr(owner, name).__wrapped__))
    if emulator:
        emulator.install(monkeypatch)
    else:
        monkeypatch.setattr(paths, "BACKENDS", paths.BACKENDS[2:])


@pytest.fixture
def card(untried_card, monkeypatch):
    """A card that has passed its trials, on which the resident kernel comes first."""
    monkeypatch.setattr(trials, "objection", lambda *_: None)
    return driver.card(0)


@pytest.fixture
def use_team(monkeypatch):
    """Gives a small game, which is quick to test, the team of a large one."""

    def use(team):
        monkeypatch.setattr(placement, "team_for", lambda *_: team)
        monkeypatch.setattr(whole_loop, "_kernel", functools.cache(whole_loop._kernel.__wrapped__))

    return use


@pytest.fixture
def twice(emulator):
    """Runs a function twice, with emulated threads in opposite orders. No bit may differ."""

    def run(function, *arguments):
        first = jax.block_until_ready(function(*arguments))
        if emulator:
            emulator.backwards.value = 1
        jax.tree.map(np.testing.assert_array_equal, first, function(*arguments))
        return first

    return run
