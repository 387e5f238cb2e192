"""Installs the benchmark's peers, each in a virtual environment under .venv-peers/.

    python -m experiments.benchmark.peers.install [NAME ...]

OpenSpiel needs one only for its PSRO; otherwise it is the ``openspiel`` extra. noregret needs
Python 3.12 or newer, and LiteEFG is built from source, with CMake and a C++ compiler, which takes a
few minutes.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[3] / ".venv-peers"

# Each peer, and what its CPU solver imports. Their full requirements would add gigabytes for
# neural networks and CUDA.
REQUIREMENTS = {
    "liteefg": ("LiteEFG==1.0.0", "open_spiel>=2,<3", "pandas", "tqdm"),
    "noregret": (
        "noregret==0.0.0.dev17",
        "open_spiel>=1.6.14,<2",
        *("gurobipy<14", "ordered-set", "orjson", "pokerkit", "scipy", "tqdm"),
    ),
    "openspiel_psro": (
        "open_spiel>=2,<3",
        *("absl-py", "attrs", "cvxpy", "ecos", "matplotlib", "ml-collections"),
        *("networkx", "numpy", "scipy"),
    ),
    "nashpy": ("nashpy", "deprecated", "networkx", "numpy", "scipy"),
    "gambit": ("pygambit==17.0.0b2", "click", "numpy", "pandas", "scipy"),
}


def interpreter(name: str) -> Path | None:
    """The Python of a peer's environment, if it is installed."""
    return FOLDER / name / "bin/python" if (FOLDER / name / "installed").exists() else None


def required(parser: argparse.ArgumentParser, *names: str) -> list[str]:
    """The Pythons of the peers that a script cannot do without."""
    if missing := [name for name in names if interpreter(name) is None]:
        parser.error(f"first run: python -m {__name__} {' '.join(missing)}")
    return [str(interpreter(name)) for name in names]


def install(name: str) -> None:
    peer, *imports = REQUIREMENTS[name]
    python, uv = str(FOLDER / name / "bin/python"), shutil.which("uv")
    create = [uv, "venv", "--python", sys.executable] if uv else [sys.executable, "-m", "venv"]
    add = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    subprocess.run([*create, "--clear", str(FOLDER / name)], check=True)
    subprocess.run([*add, "--no-deps", peer], check=True)
    subprocess.run([*add, *imports], check=True)
    (FOLDER / name / "installed").touch()


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(REQUIREMENTS))
    names = parser.parse_args(argv).names
    if unknown := sorted(set(names) - set(REQUIREMENTS)):
        parser.error(f"unknown peer {unknown[0]!r}; choose from {', '.join(REQUIREMENTS)}")
    failed = []
    for name in names or [name for name in REQUIREMENTS if not interpreter(name)]:
        try:
            install(name)
        except subprocess.CalledProcessError:
            failed.append(name)
    if failed:
        raise SystemExit(f"could not install {', '.join(failed)}: the installer says why above")


if __name__ == "__main__":
    main()
