"""Measures jaxgames beside each installed peer, and against the project's targets.

Run it on an idle machine: it takes 15 to 25 minutes on two cores, and 4 on a GPU. Install the
peers with ``python -m experiments.benchmark.peers.install``. A second run reuses the peers'
figures, and ours if our code is unchanged; --fresh measures everything again. The exit status is 1
if a measurement fails or a peer finds another NashConv.
"""

import argparse
import contextlib
import math
import os
from collections.abc import Sequence

import jax

from experiments.benchmark.sections import accelerator, batches, methods, single
from experiments.benchmark.session import LABELS, PEERS, Session
from experiments.harness import Experiment, Table, argument_parser, figure

SECTIONS = {
    section.__name__: section
    for section in (
        single.games,
        batches.batches,
        methods.methods,
        batches.normal_form,
        single.scaling,
        methods.waiting,
        methods.default,
        accelerator.accelerator,
        batches.seeds,
    )
}
ON_CPU = [name for name in SECTIONS if name not in ("accelerator", "seeds")]
ON_ACCELERATOR = ["games", "batches", "normal_form", "accelerator", "seeds"]


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parse(argv)
    selectors = ("sections", "games", "peers", "time_cap", "memory_cap", "patience")
    experiment = Experiment("benchmark", arguments, selectors)
    count = len(arguments.sections)
    drawing, panels = figure(math.ceil(count / 2), min(count, 2))
    with contextlib.closing(Session(experiment, arguments)) as session:
        tables = [
            table
            for name, axes in zip(arguments.sections, panels, strict=False)
            for table in SECTIONS[name](session, axes)
        ]
    for axes in panels[count:]:
        axes.remove()

    absent = [LABELS[name] for name, python in session.pythons.items() if not python]
    if rows := [[t.name, t.measured, f"{t.relation} {t.bound:,g}", t.met] for t in session.targets]:
        note = f"Absent: {', '.join(absent)}." if absent else ""
        tables.append(Table("Targets", ("target", "measured", "aim", "met"), rows, note))
    experiment.report(tables, drawing, {"absent": absent, "problems": session.problems})
    if session.problems:
        raise SystemExit("\n".join(session.problems))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.epilog = "\n".join(f"{name:12} {section.__doc__}" for name, section in SECTIONS.items())
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, metavar="NAME", help="of those below")
    add("--games", nargs="+", choices=single.GAMES, metavar="NAME", help=", ".join(single.GAMES))
    add("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="NAME", help=", ".join(PEERS))
    add("--time-cap", type=_positive, default=150.0, metavar="S", help="per measurement (150)")
    add("--memory-cap", type=_positive, default=16.0, metavar="GiB", help="of host memory (16)")
    add("--patience", type=_positive, default=1.0, help="scales the time given to reach a target")
    arguments = parser.parse_args(argv)
    usual = ON_CPU if jax.default_backend() == "cpu" else ON_ACCELERATOR
    arguments.sections = list(dict.fromkeys(arguments.sections or usual))
    arguments.games = arguments.games or (["kuhn"] if arguments.quick else list(single.GAMES))
    return arguments


def _positive(text: str) -> float:
    if not (number := float(text)) > 0:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return number


if __name__ == "__main__":
    # This process and its workers share the device.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    main()
