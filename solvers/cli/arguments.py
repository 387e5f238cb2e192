"""The commands and their options."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from solvers.cli.boards import report
from solvers.cli.concepts import CONCEPTS
from solvers.cli.evaluating import evaluate
from solvers.cli.inspecting import convert, info, list_names
from solvers.cli.solving import compare, solve

_GAME = 'a name or file: leduc_poker, "kuhn_poker(players=3)", game.efg, "openspiel:..."'
_EXAMPLES = """examples:
  jaxgames solve leduc_poker
  jaxgames solve kuhn_poker --batch 4096 --solver xfp
  jaxgames solve game.efg --target 1e-4 --out policy.csv
  jaxgames solve game.nfg --concept all-nash
  jaxgames solve spot.toml --target 0.3% --out solve.npz
  jaxgames eval solve.npz --node "x b50% c 7d" --plot grid.png
  jaxgames report spot.toml --boards 100 --checkpoint flops --plot flops.png
  jaxgames compare leduc_poker --solver cfr --solver "mmd(alpha=0.1)" --plot race.png
"""


def build_parser() -> argparse.ArgumentParser:
    """The parser. It leaves the function that runs the chosen command in ``command``."""
    parser = argparse.ArgumentParser(
        prog="jaxgames",
        description="Equilibria of imperfect-information games.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True, title="commands")

    def add(name: str, command: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        summary = (command.__doc__ or "").partition("\n")[0]
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(command=command, x64=False, batch=None, lock=None, concept=None)
        return own

    own = _with_game(add("solve", solve))
    own.add_argument("--solver", help='such as cfr, lp or "mmd(alpha=0.1)"; see `jaxgames list`')
    _with_run(own)
    own.add_argument("--out", metavar="FILE", help="save the policy as .json, .csv or .npz")
    own.add_argument("--checkpoint", metavar="DIR", help="save the run here, or resume it")
    _with_node(own)
    own.add_argument("--explain", action="store_true", help="first say which path runs, and why")
    _with_concept(own)

    own = _with_game(add("compare", compare))
    own.add_argument("--solver", action="append", required=True, help="give it once per solver")
    _with_run(own)

    _with_boards(add("report", report))

    own = _with_game(add("eval", evaluate))
    # With nargs="?", Python 3.11 would refuse an option between the two files.
    own.add_argument(
        "policy",
        metavar="[POLICY]",
        help="a .json, .csv or .npz file; none if GAME is a saved solve",
    ).required = False
    _with_node(own).add_argument("--plot", metavar="FILE", help="draw its grid of hands")
    own.add_argument("--top", type=_whole(0), metavar="N", help="infosets to list (10)")

    own = _with_game(add("info", info))
    own.add_argument("--dominance", action="store_true", help="also remove dominated actions")

    own = add("convert", convert)
    own.add_argument("game", metavar="GAME", help=_GAME)
    own.add_argument("out", metavar="FILE", help="an .efg, .nfg, .csv, .npy or .npz file to write")
    own.add_argument("--outcomes", action="store_true", help="write .nfg in its outcome form")
    _with_reading(own)
    # A conversion must not round what it reads.
    own.set_defaults(x64=True)

    own = add("list", list_names)
    own.add_argument("name", metavar="NAME", nargs="?", help="a game or solver to explain")
    own.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _with_game(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("game", metavar="GAME", help=_GAME)
    parser.add_argument("--lock", metavar="FILE", help="fix the play at the infosets in this file")
    parser.add_argument(
        "--batch", type=_whole(1), metavar="N", help="take N copies of the game with random payoffs"
    )
    parser.add_argument(
        "--seed", type=_whole(0), default=0, metavar="S", help="for --batch and for learners (0)"
    )
    parser.add_argument("--x64", action="store_true", help="compute in float64")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _with_reading(parser)
    return parser


def _with_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-nodes", type=_whole(1), metavar="N", help="the largest tree to build"
    )
    add = parser.add_argument_group("for a table in a .csv file").add_argument
    add("--labels", choices=("none", "top", "left", "both"), help="where its labels are")
    add(
        "--cells",
        choices=("point", "comma", "pairs"),
        help="its decimal mark, or that it has pairs",
    )
    add("--diagonal", type=float, metavar="X", help="what each agent scores against itself")


def _with_node(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("a node of a poker spot")
    add = group.add_argument
    add("--node", metavar="LINE", help='the line to it, such as "check bet50" or "x b50%% c Ks"')
    add("--player", type=int, choices=(0, 1), help="whose hands to show there")
    add("--by", choices=("hand", "card"), help="the rows of its table; by card where one is dealt")
    add("--table", metavar="FILE", help="write that table as .csv")
    add("--range", action="store_const", const=True, help="print the player's range as text")
    add("--show", choices=("actions", "ev", "equity"), help="what the grid of --plot shows")
    add("--suits", action="store_const", const=True, help="tell suits apart in that grid")
    return group


def _with_boards(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("game", metavar="SPOT", help="a .toml file, whose board is left aside")
    add(
        "--boards",
        nargs="+",
        required=True,
        help="all, a number of flops to draw, boards such as QsJh2h, or a file of boards",
    )
    add("--seed", type=_whole(0), metavar="S", help="which flops to draw (0)")
    add("--node", default="", metavar="LINE", help="a decision on the first street, such as check")
    add("--target", type=_gap, default="0.5%", metavar="EPS", help="for each board (0.5%%)")
    add("--iterations", type=_whole(0), metavar="N", help="the most to run on each board")
    add("--solver", help='such as "compact_dcfr(bits=16)"')
    add("--checkpoint", metavar="DIR", help="keep each board's row here, and resume from there")
    add("--table", metavar="FILE", help="write the rows as .csv, and print only their totals")
    add("--plot", metavar="FILE", help="draw the report as .png, .svg or .pdf")
    add("--json", action="store_true", help="print one JSON object")
    add("--quiet", action="store_true", help="show no progress bar")


def _with_concept(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("solution concepts, for any payoffs")
    add = group.add_argument
    add("--concept", choices=CONCEPTS, metavar="NAME", help=", ".join(CONCEPTS))
    add("--effort", type=_positive, metavar="X", help="all-nash: allow X times the usual work (1)")
    add("--objective", choices=("welfare", "entropy"), help="correlated, coarse: what to maximize")
    add("--leader", type=int, choices=(0, 1), help="stackelberg: who commits (0)")
    add("--alpha", type=_positive, metavar="A", help="alpha-rank: the strength of selection (inf)")
    add("--population", type=_whole(2), metavar="N", help="alpha-rank: the size of each (50)")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--agents", action="store_true", help="alpha-rank, nash-averaging: the columns are the rows"
    )
    add("--tasks", action="store_true", help="nash-averaging: the columns are not the same agents")


def _with_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--iterations", type=_whole(0), metavar="N", help="the most to run")
    parser.add_argument(
        "--target", type=_gap, metavar="EPS", help="stop at this NashConv; in poker, also as 0.3%%"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the result as .png, .svg or .pdf")
    parser.add_argument(
        "--against", choices=("iterations", "seconds"), help="draw NashConv against this alone"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")


def _whole(least: int) -> Callable[[str], int]:
    """Reads a count, which may be written as 1e6."""

    def read(text: str) -> int:
        number = _number(text)
        if not (number.is_integer() and least <= number < 2**31):
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {least} to 2**31 - 1, not {text!r}"
            )
        return int(number)

    return read


def _positive(text: str) -> float:
    if not (number := _number(text)) > 0:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return number


def _gap(text: str) -> float | str:
    if not 0 <= (number := _number(text.removesuffix("%"))) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number of at least 0, not {text!r}")
    return text if text.endswith("%") else number


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
