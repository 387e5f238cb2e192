"""``jaxgames convert``."""

import argparse

import jaxgames as jg
from jaxgames.io.disk import check_output
from solvers.cli import inputs
from solvers.cli.printing import game_line, printable


def convert(arguments: argparse.Namespace) -> None:
    """Write a game to a file, in the format that the file's name gives."""
    check_output(arguments.out, "game")
    inputs.check_apart(arguments, arguments.out)
    game = inputs.compiled(inputs.load_game(arguments), "convert")
    jg.save_game(game, arguments.out, outcomes=arguments.outcomes)
    print(printable(f"wrote {arguments.out} from {game_line(game)}"))
