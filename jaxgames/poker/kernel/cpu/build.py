"""Compiles the CPU's kernel. The install runs this file alone, so it imports nothing of ours."""

import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
SOURCES = "../plan.h", "vectors.h", "terminals.h", "sweep.h", "sweep.cc", "threads.cc", "xla.cc"
FAILURE = HERE / "failure.txt"
FLAGS = "-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread"
# Every width is compiled, whatever this processor has. The library chooses when it runs.
WIDTHS: dict[int, list[str]] = {128: []}
if platform.machine() == "x86_64":
    WIDTHS[256] = ["-mavx2", "-mfma", "-mf16c"]
    WIDTHS[512] = [*WIDTHS[256], "-mavx512bw", "-mavx512dq", "-mavx512vl"]


def library_path() -> Path:
    """It is named after the sources, so that a checkout never loads what older ones made."""
    digest = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in SOURCES))
    return HERE / f"sweep-{digest.hexdigest()[:12]}.so"


def build() -> Path:
    """The library; or else ``FAILURE``, which says why there is none."""
    for old in (FAILURE, *HERE.glob("sweep-*.so")):
        old.unlink(missing_ok=True)
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), *FLAGS]
    try:
        _compile(compiler)
    except OSError as error:
        FAILURE.write_text(f"{compiler[0]} did not run: {error.strerror}", "utf-8")
    except subprocess.CalledProcessError as error:
        lines = error.stderr.splitlines() or [f"status {error.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[0])
        FAILURE.write_text(f"{compiler[0]} failed: {cause}", "utf-8")
    return FAILURE if FAILURE.exists() else library_path()


def _compile(compiler: list[str]) -> None:
    def run(*words: object) -> None:
        command = [*compiler, *map(str, words)]
        subprocess.run(command, capture_output=True, check=True, text=True, errors="replace")

    jaxlib = Path(importlib.util.find_spec("jaxlib").origin).parent  # type: ignore[union-attr, arg-type]
    units = [["sweep.cc", f"-DVECTOR_BITS={bits}", *flags] for bits, flags in WIDTHS.items()]
    units += [["threads.cc"], ["xla.cc", f"-I{jaxlib / 'include'}"]]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        objects = [Path(folder, f"{k}.o") for k in range(len(units))]
        pairs = zip(units, objects, strict=True)
        jobs = [threads.submit(run, "-c", HERE / x, *flags, "-o", o) for (x, *flags), o in pairs]
        for job in jobs:
            job.result()
        run("-shared", *objects, "-o", library_path())
