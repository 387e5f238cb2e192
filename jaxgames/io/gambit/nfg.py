"""Gambit's .nfg format: a table of payoffs or of outcomes, the first player's action fastest."""

import array
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Shaped

from jaxgames.errors import GameError
from jaxgames.io.gambit.syntax import (
    END,
    LIST,
    Scanner,
    format_labels,
    format_outcomes,
    format_prologue,
    read_prologue,
)
from jaxgames.io.numbers import Number, format_numbers
from jaxgames.io.tables import PayoffTable, check_table_size
from jaxgames.normal_forms.rationals import as_floats
from jaxgames.rules.tree import Heading, Labels


def parse_nfg(text: str) -> PayoffTable:
    """The table in the text of an .nfg file, in its payoff or its outcome form."""
    scanner = Scanner(text)
    heading, actions = read_prologue(scanner, "NFG", 1)
    players, position = len(heading.players), scanner.position
    if scanner.kind == LIST:
        counts = scanner.braced("the numbers of actions", _read_counts)
    else:
        actions = _read_actions(scanner)
        counts = tuple(map(len, actions))
    if len(counts) != players or 0 in counts:
        raise scanner.error(f"expected one or more actions for each of {players} players", position)
    try:
        check_table_size((players, *counts))
    except GameError as error:
        raise scanner.error(error, position) from None
    heading = heading._replace(comment=scanner.comment())
    read = _read_outcomes if scanner.token[:1] == "{" else _read_payoffs
    payoffs = read(scanner, players, math.prod(counts)).reshape(*counts[::-1], players).T
    if scanner.kind != END:
        raise scanner.expected("the end of the file, since the table is complete")
    if actions is None or tuple(map(len, actions)) != counts:
        actions = ()
    return PayoffTable(payoffs, actions, heading)


def _read_counts(scanner: Scanner) -> tuple[int, ...]:
    return scanner.rest(scanner.integer, "a number of actions")


def _read_actions(scanner: Scanner) -> tuple[Labels, ...]:
    scanner.sign("{")
    actions = []
    while scanner.token != "}":
        actions.append(scanner.braced("the actions of a player", Scanner.labels))
    scanner.advance()
    return tuple(actions)


def _read_payoffs(scanner: Scanner, players: int, profiles: int) -> Shaped[np.ndarray, " entries"]:
    payoffs: list[Number] = []
    count = players * profiles
    while len(payoffs) < count:
        if scanner.kind == END:
            raise scanner.expected(f"payoff {len(payoffs) + 1:,} of {count:,}")
        payoffs.append(scanner.number("a payoff"))
    return as_floats(np.array(payoffs))


def _read_outcomes(scanner: Scanner, players: int, profiles: int) -> Shaped[np.ndarray, "Z P"]:
    outcomes: list[Number] = [0.0] * players  # Outcome 0 pays nothing.
    if scanner.kind == LIST and not scanner.token[1:-1].strip():
        scanner.advance()
    else:
        scanner.sign("{")
        while scanner.token != "}":
            position, payoffs = scanner.position, scanner.braced("an outcome", _read_outcome)
            if len(payoffs) != players:
                cause = f"expected a payoff for each of {players} players, but found {len(payoffs)}"
                raise scanner.error(cause, position)
            outcomes.extend(payoffs)
        scanner.advance()
    numbers, last = array.array("q"), len(outcomes) // players - 1
    while len(numbers) < profiles:
        if scanner.kind == END:
            raise scanner.expected(f"the outcome of profile {len(numbers) + 1:,} of {profiles:,}")
        position = scanner.position
        numbers.append(scanner.integer("the number of an outcome"))
        if numbers[-1] > last:
            raise scanner.error(f"outcome {numbers[-1]} is not one of 0 to {last}", position)
    return as_floats(np.array(outcomes)).reshape(-1, players)[np.array(numbers)]


def _read_outcome(scanner: Scanner) -> tuple[Number, ...]:
    scanner.skip_string()
    return scanner.numbers()


def format_nfg_payoffs(table: PayoffTable, heading: Heading) -> Iterator[str]:
    """The lines of the payoff form. OpenSpiel reads no comment, and labels go in the title."""
    players, *counts = table.payoffs.shape
    noted = table.labels if table.is_labelled else ()
    prologue, _ = format_prologue("NFG 1", heading._replace(comment=""), (), noted)
    yield f"{prologue} {{ {_spaced(counts)} }}\n\n"
    for line in format_numbers(table.payoffs.T.reshape(-1, counts[0] * players), exponents=False):
        yield _spaced(line) + "\n"


def format_nfg_outcomes(table: PayoffTable, heading: Heading) -> Iterator[str]:
    """The lines of the outcome form, in which Gambit shows the labels."""
    players = len(table.payoffs)
    prologue, comment = format_prologue("NFG 1", heading, itertools.chain(*table.labels))
    yield f"{prologue}\n\n"
    yield "{ " + "\n".join(map(format_labels, table.labels)) + f"\n}}\n{comment}\n\n{{\n"
    outcomes, numbers = format_outcomes(table.payoffs.T.reshape(-1, players))
    for number, text in enumerate(outcomes, 1):
        yield f'{{ "Outcome {number}" {text} }}\n'
    yield "}\n" + _spaced(numbers) + "\n"


def _spaced(items: Sequence[object]) -> str:
    return " ".join(map(str, items))
