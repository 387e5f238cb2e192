"""These tests run on a GPU if JAX has one, and otherwise on the stand-in of ``libcuda.cpp``."""

import ctypes
import functools
import hashlib
import pathlib
import shutil
import subprocess

import jax
import numpy as np
import pytest

from jaxgames.core import kernels
from solvers.engine import paths
from solvers.engine.resident import backend, driver, launch, placement

HERE = pathlib.Path(__file__).parent
STREAM = 0x5000
COMPILER = "g++", "-std=c++17", "-fPIC", "-fwrapv", "-fno-exceptions", "-w"


class Emulator:
    """Takes the place of NVRTC and of the driver. All between ``solve`` and those two is real."""

    def __init__(self, folder):
        self.folder, self.driver = folder, folder / "libcuda.so.1"
        self.build(self.driver, (HERE / "libcuda.cpp").read_text(), "-Wl,-soname,libcuda.so.1")
        library = ctypes.CDLL(str(self.driver))
        self.backwards = ctypes.c_int.in_dll(library, "backwards")
        self.launches = ctypes.c_int.in_dll(library, "launches")
        self.skipped_barrier = ctypes.c_int.in_dll(library, "skipped_barrier")
        header = "-xc++-header", HERE / "device.h", "-o", folder / "device.h.gch"
        subprocess.run([*COMPILER, *header], check=True)

    def build(self, target, source, *options):
        command = [*COMPILER, "-shared", "-o", target, *options, "-xc++", "-"]
        subprocess.run(command, input=source.encode(), check=True)

    def compiled(self, source, capability):
        target = self.folder / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        if not target.exists():
            options = "-include", self.folder / "device.h", "-Wl,--no-as-needed", self.driver
            # The kernel that only asks for the size of clusters has no sizes of its own.
            sizes = "" if "THREADS" in source else "enum { THREADS = 1024, CLUSTERED = 0, BLOCKS };"
            self.build(target, f"{sizes}{source}EXPORT\n", *options)
        return driver.Compiled(bytes(target) + b"\0", "")

    @staticmethod
    def handles(context, buffers):
        arrays = list(map(np.asarray, buffers))
        for buffer, array in zip(buffers, arrays, strict=True):
            if buffer.writeable:
                ctypes.memset(array.ctypes.data, 0x7F, array.nbytes)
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
    monkeypatch.setattr(kernels, "platform", lambda: "gpu")


@pytest.fixture
def card(emulator, sweeps_for_a_gpu, monkeypatch):
    """Turns the resident kernel on, and gives the card that it runs on."""
    monkeypatch.setattr(paths, "_first_willing", functools.cache(paths._first_willing.__wrapped__))
    if emulator:
        anywhere = backend.BACKEND._replace(platform=None)
        monkeypatch.setattr(paths, "BACKENDS", (anywhere, *paths.BACKENDS[2:]))
        monkeypatch.setattr(driver, "compiled", emulator.compiled)
        monkeypatch.setattr(launch, "handles", emulator.handles)
        emulator.backwards.value, emulator.skipped_barrier.value = 0, -1
    return driver.card(0)


@pytest.fixture
def use_team(monkeypatch):
    """Gives a small game, which is quick to test, the team of a large one."""

    def use(team):
        monkeypatch.setattr(placement, "team_for", lambda *_: team)
        monkeypatch.setattr(backend, "_kernel", functools.cache(backend._kernel.__wrapped__))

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
