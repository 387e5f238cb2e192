"""The ``report`` command: one spot of hold'em on many boards."""

import argparse
import os
from typing import Any

import jax

import jaxgames as jg
from jaxgames import loading
from jaxgames.io.disk import check_output, naming, read_text
from jaxgames.io.spreadsheet import write_columns
from jaxgames.plotting.figures import save_figure
from solvers import registry
from solvers.cli.inputs import named_solver
from solvers.cli.printing import columns, note, print_json

# Without a folder, a report of more boards than this says that nothing is kept.
_FEW_BOARDS = 10
_FORMATS = {"weight": ".5g", "share": ".2%", "ev": "z.2f", "exploitability": "z.2%"}


def report(arguments: argparse.Namespace) -> None:
    """Solve a spot of hold'em on many boards."""
    # Other commands do not load the poker package.
    from jaxgames.poker.kernel.cpu import missing
    from jaxgames.poker.reports import totals, with_totals
    from solvers.boards.report import report_on

    spot, boards = loading.read_spot(arguments.game), _boards(arguments)
    _check_outputs(arguments)
    solver = arguments.solver and named_solver(arguments.solver, registry.SOLVERS)
    if arguments.checkpoint is None and len(boards) > _FEW_BOARDS:
        note("a report that is stopped can resume only with --checkpoint DIR")
    if jax.default_backend() == "cpu" and (cause := missing()):
        note(f"this takes the slow path, since {cause}")
    how = arguments.target, arguments.checkpoint, solver, arguments.iterations, not arguments.quiet
    found = report_on(spot, boards, *how, arguments.node)
    table = found.columns
    try:
        if arguments.table is not None:
            write_columns(with_totals(table), arguments.table)
        if arguments.plot is not None:
            save_figure(jg.poker.plot_board_report(table), arguments.plot)
    finally:
        # A full disk should not also cost the figures of the run.
        if arguments.json:
            lists = {name: column.tolist() for name, column in table.items()}
            facts = {"pot": found.plan.pot, "table": lists, "totals": totals(table)}
            print_json(facts | {"missed": found.missed, "notes": found.caveats()})
        else:
            print(_as_text(found, every_row=arguments.table is None))
    for sentence in found.caveats():
        note(f"warning: {sentence}")


def _boards(arguments: argparse.Namespace) -> list[str] | dict[str, float]:
    from jaxgames.poker.boards import flops, parse_boards

    given = " ".join(arguments.boards)
    if given.isdecimal() and len(given) < 10:
        return flops(int(given), seed=arguments.seed or 0)
    if arguments.seed is not None:
        raise jg.GameError("--seed chooses a sample of flops, so it needs a number: --boards 100")
    if given.lower() == "all":
        return flops()
    if os.path.exists(given):
        with naming(given):
            return parse_boards(read_text(given))
    try:
        return parse_boards(given)
    except jg.GameError as error:
        raise jg.GameError(
            f"--boards takes all, a number, a file that exists, or boards; but {error}"
        ) from None


def _check_outputs(arguments: argparse.Namespace) -> None:
    for path, kind in ((arguments.table, "table"), (arguments.plot, "figure")):
        if path is not None:
            check_output(path, kind)  # type: ignore[arg-type]
            listed = " ".join(arguments.boards)
            if os.path.isfile(listed) and os.path.isfile(path) and os.path.samefile(listed, path):
                raise jg.GameError(f"{path}: this is an input of the command; name another file")


def _as_text(found: Any, *, every_row: bool) -> str:
    from jaxgames.poker.reports import heading, with_totals

    table, pot, missed = with_totals(found.columns), found.plan.pot, set(found.missed)
    title = f"{heading(table)}. EV is in chips; exploitability is of the first pot, {pot:g}."
    *boards, last = table.pop("board")
    table["exploitability"] /= pot
    shown = slice(None if every_row else -1, None)
    cells = [["board", *[*boards, f"{last} {len(boards):,}"][shown]]]
    for name in (name for name in table if name != "line"):
        texts = [name, *(format(own, _FORMATS.get(name, "z.1%")) for own in table[name][shown])]
        width = max(map(len, texts))
        cells.append([text.rjust(width) for text in texts])
    cells.append(["", *["missed" * (board in missed) for board in (*boards, last)][shown]])
    return f"{title}\n{columns(zip(*cells, strict=True))}"
