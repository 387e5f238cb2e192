"""What the commands add for a poker player. Other games never import the poker package."""

import argparse
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import jaxgames as jg
from jaxgames.io.disk import check_output
from jaxgames.io.spreadsheet import write_columns
from solvers.cli import inputs
from solvers.cli.printing import Facts, columns, note


def is_holdem(game: Any) -> bool:
    """Whether this is one game of hold'em with a row for each hand, which may be locked."""
    return isinstance(game, jg.Game) and getattr(game.unlocked, "board", None) is not None


def exploitability(game: Any, nash_conv: float) -> str:
    """NashConv as poker players state it."""
    from jaxgames.poker.targets import pot_of

    return f"exploitability {100 * nash_conv / 2 / pot_of(game):.3g}% of the pot"


def check_options(game: Any, arguments: argparse.Namespace) -> None:
    """Refuses now what ``poker_report`` would refuse after a long run."""
    if not _wants_table(arguments):
        return
    if not is_holdem(game):
        raise jg.GameError(
            "--node, --table and --player need one postflop or river_poker game in factored form"
        )
    if _open_cards(game, arguments.node or "") > 1:
        raise jg.GameError(f"--node {arguments.node!r} may leave only one card open")
    if arguments.table is not None:
        check_output(arguments.table, "table")
        inputs.check_apart(arguments, arguments.table)


def has_grid(game: Any, node: str | None) -> bool:
    return is_holdem(game) and not _open_cards(game, node or "")


def poker_report(game: Any, policy: Any, arguments: argparse.Namespace) -> tuple[list[str], Facts]:
    """More lines of text, and more facts for JSON."""
    if is_holdem(game):
        return _holdem_report(game, policy, arguments)
    if game.name != "limit_holdem":
        return [], {}
    key = jax.random.key(arguments.seed)
    matches = {
        name: jg.poker.head_to_head(game, policy, name, key=key) for name in jg.poker.BASELINES
    }
    lines = [f"against {name}: {match}" for name, match in matches.items()]
    return lines, {"head_to_head": {name: match._asdict() for name, match in matches.items()}}


def save_table(facts: Mapping[str, Any], path: str | None) -> None:
    """Writes the table among the facts from ``poker_report``."""
    if path is not None and "table" in facts:
        write_columns(facts["table"], path)
    elif path is not None:
        note(f"there is no table to write to {path}")


def _holdem_report(
    game: jg.Game, policy: jg.Policy, arguments: argparse.Namespace
) -> tuple[list[str], Facts]:
    node = arguments.node or ""
    by_hand, facts = has_grid(game, node), {"node": node, "frequencies": None}

    def summary(node: str) -> list[str]:
        return [] if arguments.json else [jg.poker.poker_summary(game, policy, node) or ""]

    try:
        if by_hand:
            facts["frequencies"] = jg.poker.action_frequencies(game, policy, node)
        if not _wants_table(arguments):
            return summary(""), facts
        tabulate = jg.poker.hand_table if by_hand else jg.poker.card_table
        table = tabulate(game, policy, node, player=arguments.player)
    except jg.GameError as never_reached:
        return [*summary(""), str(never_reached)], facts
    facts["table"] = {name: column.tolist() for name, column in table.items()}
    shown = [] if arguments.table is not None else ["", _as_text(table)]
    return summary(node if by_hand else "") + shown, facts


def _wants_table(arguments: argparse.Namespace) -> bool:
    return (arguments.node, arguments.table, arguments.player) != (None, None, None)


def _as_text(table: Mapping[str, np.ndarray]) -> str:
    def cells(name: str) -> list[str]:
        if name in ("hand", "card"):
            return [name, *table[name]]
        spec = ".3f" if name == "weight" else "z.2f" if name.startswith("ev") else "z.1%"
        texts = [name, *(format(number, spec) for number in table[name])]
        width = max(map(len, texts))
        return [text.rjust(width) for text in texts]

    return columns(zip(*map(cells, table), strict=True))


def _open_cards(game: Any, node: str) -> int:
    """At how many deals a line allows several cards. It must be a line of the game."""
    line = game.unlocked.names.lines.read(node, open_ended=True)
    return sum(len(cards) > 1 for cards in line.cards)
