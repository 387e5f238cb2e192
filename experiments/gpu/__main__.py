"""Tests the GPU kernels on this machine's card, and measures them, within fifteen minutes.

It needs a checkout with the ``cuda`` and ``test`` extras. The tables name the card, and go under
--out, with the tests' report. The exit status is 1 if a test or a measurement fails, or a NashConv
is wrong. A goal that is missed only shows in the table. --yardstick names a folder with
gpu_flop.py, which needs CuPy. Its flop is then the one that is timed or counted.

With --dry it needs no card: it compiles each kind of program for an H100, and counts its work. The
exit status is then 1 if one does not compile.
"""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments.benchmark.__main__ import main as benchmark
from experiments.benchmark.worker import ROOT
from experiments.gpu import dry, flops
from experiments.harness import argument_parser, capabilities, device, versions

TESTS = ("tests/resident", "tests/engine/test_on_chip.py::test_the_kernel_equals_the_steps")
# With the deadlines of the section and of the flops, these add up to less than fifteen minutes.
TEST_SECONDS, MEASUREMENT_SECONDS = 150, 75


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--dry", action="store_true", help="compile and count, without a card")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="dry cases with this in the name")
    parser.add_argument("--yardstick", type=Path, metavar="DIR", help="the folder of gpu_flop.py")
    arguments = parser.parse_args(argv)
    if arguments.dry:
        dry.run(arguments)
    elif arguments.only:
        parser.error("--only needs --dry")
    else:
        _on_the_card(arguments)


def _on_the_card(arguments: argparse.Namespace) -> None:
    if not capabilities():
        kind = device()["kind"]
        raise SystemExit(f"JAX finds no NVIDIA GPU, only {kind}; --dry needs none")
    flops.flop_of(arguments.yardstick)
    report = arguments.out / "gpu-tests.txt"
    report.parent.mkdir(parents=True, exist_ok=True)
    outcome = _test(report)
    verdict = f"The tests on {device()['kind']} {outcome}; see {report}"
    print(verdict, file=sys.stderr)
    options = ["--sections", "accelerator", "--peers", "--time-cap", str(MEASUREMENT_SECONDS)]
    options += ["--fresh", "--out", str(arguments.out), *["--quick"] * arguments.quick]
    try:
        solved = flops.time_them(argparse.Namespace(**vars(arguments) | {"fresh": True}))
        benchmark(options)
    finally:
        print(verdict)
    if outcome != "passed" or not solved:
        raise SystemExit(1)


def _test(report: Path) -> str:
    command = [sys.executable, "-m", "pytest", "-v", "-rs", "-nauto", "--maxprocesses=8", *TESTS]
    with report.open("w") as log:
        print(device(), versions(), file=log, flush=True)
        tests = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True)
    try:
        return "failed" if tests.wait(TEST_SECONDS) else "passed"
    except subprocess.TimeoutExpired:
        return f"were stopped after {TEST_SECONDS} s"
    finally:
        if tests.poll() is None:
            # A kernel that hangs must not keep the card through one of pytest's workers.
            os.killpg(tests.pid, signal.SIGKILL)
            tests.wait()


if __name__ == "__main__":
    # The processes share the card, and NVIDIA's own cache would hide the time to compile.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("CUDA_CACHE_DISABLE", "1")
    main()
