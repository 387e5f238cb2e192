"""Gambit's .efg format: a tree, one node after another in depth-first order."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import NoReturn, TypeVar

import numpy as np
from jaxtyping import Float

from jaxgames.errors import GameError
from jaxgames.io.gambit.syntax import (
    END,
    LIST_PATTERN,
    STRING_PATTERN,
    Scanner,
    UniqueNames,
    encode_label,
    format_labels,
    format_outcomes,
    format_prologue,
    read_prologue,
    unique_labels,
)
from jaxgames.io.numbers import MAX_DIGITS, Number, exact_number
from jaxgames.io.tables import MAX_PLAYERS
from jaxgames.normal_forms.rationals import as_floats
from jaxgames.rules.builder import MAX_NODES, TreeBuilder
from jaxgames.rules.tree import CHANCE, TERMINAL, Description, Heading, Labels

T = TypeVar("T")
Payoffs = tuple[Number, ...]
Lottery = tuple[Labels, tuple[float, ...]]

# However few their digits, probabilities whose sum is further than this from 1 are a mistake.
MAX_ROUNDING = 0.02
# OpenSpiel reads the two parts of a fraction as 32-bit integers.
MAX_DENOMINATOR = 2**31 - 1

# A whole node in one match, which is several times faster than a step per token.
_GAP, _INTEGER = r"[\s,]*+", r'\d{1,18}+(?![^\s,{}"])'
_NODE = re.compile(
    rf"""
    (?P<kind> (?P<decides>[pP]) | (?P<ends>[tT]) | [cC] ) {_GAP} {STRING_PATTERN} {_GAP}
    (?(decides) (?P<player>{_INTEGER}) {_GAP} )
    (?(ends) | (?P<infoset>{_INTEGER}) {_GAP}
               (?P<name>{STRING_PATTERN})? {_GAP} (?P<moves>{LIST_PATTERN})? {_GAP} )
    (?P<outcome>{_INTEGER}) {_GAP}
    (?:{STRING_PATTERN})? {_GAP} (?P<payoffs>{LIST_PATTERN})? {_GAP}
    """,
    re.VERBOSE | re.DOTALL,
)


def parse_efg(text: str, name: str = "", max_nodes: int = MAX_NODES) -> tuple[Description, Heading]:
    """The tree in the text of an .efg file. Takes linear time and does not recurse."""
    parser = _Parser(text)
    return parser.parse(max_nodes).named(name), parser.heading


class _Parser:
    """Holds what a file has declared so far, since later nodes refer to it by number."""

    def __init__(self, text: str) -> None:
        self.scanner = scanner = Scanner(text)
        heading, _ = read_prologue(scanner, "EFG", 2)
        self.num_players = players = len(heading.players)
        if players > MAX_PLAYERS:
            raise scanner.error(f"{players:,} players are past the limit of {MAX_PLAYERS}", 0)
        self.heading = heading._replace(comment=scanner.comment())
        self.names = [UniqueNames() for _ in range(players)]
        self.infosets: list[dict[int, tuple[str, Labels]]] = [{} for _ in range(players)]
        self.lotteries: dict[int, Lottery] = {}
        self.outcomes: dict[int, Payoffs] = {}

    def parse(self, max_nodes: int) -> Description:
        scanner, text, end = self.scanner, self.scanner.text, self.scanner.position
        # A file ends, so its depth needs no limit of its own.
        builder = TreeBuilder(self.num_players, max_nodes, max_depth=max_nodes)
        nothing: Payoffs = (0.0,) * self.num_players
        earned = [nothing]  # By depth, the sum of the outcomes above the next node.
        paid: list[Payoffs] = []
        room = len(text)  # Bounds the work that a truncated file can cause.
        while not builder.complete:
            node = _NODE.match(text, end) or self.explain(end)
            kind, end = node["kind"].lower(), node.end()
            if kind == "p":
                player, name, actions = self.infoset(node)
            elif kind == "c":
                labels, probabilities = self.lottery(node)
                if (room := room - len(labels)) < 0:
                    raise scanner.error("the file is too short for this tree", node.start())
            depth, outcome = builder.depth, self.outcome(node)
            total = earned[depth]
            if outcome is not None:
                total = outcome if total is nothing else tuple(map(_add, total, outcome))
            try:
                if kind == "t":
                    builder.terminal([*map(float, total)])
                    paid.append(total)
                    continue
                earned[depth + 1 :] = [total]
                if kind == "p":
                    builder.decision(player, name, actions)
                else:
                    builder.chance(labels, probabilities)
            except (GameError, OverflowError) as error:
                raise scanner.error(error, node.start()) from None
        scanner.seek(end)
        if scanner.kind != END:
            raise scanner.expected("the end of the file, since the tree is complete")
        return builder.finish()._replace(payoffs=as_floats(np.array(paid)).T)

    def infoset(self, node: re.Match[str]) -> tuple[int, str, Labels]:
        scanner = self.scanner
        player, number = int(node["player"]) - 1, int(node["infoset"])
        if not 0 <= player < self.num_players:
            cause = f"player {player + 1} is not one of 1 to {self.num_players}"
            raise scanner.error(cause, node.start("player"))
        known = self.infosets[player].get(number)
        if known is not None and node["moves"] is None:
            return player, *known
        actions = self.moves(node, "the actions of a new information set", Scanner.labels)
        if known is None:
            label = node["name"] and scanner.unquote(node["name"])
            name = self.names[player].take(str(number) if label is None else label)
            known = self.infosets[player][number] = name, actions
        elif (now := len(actions)) != (before := len(known[1])):
            cause = f"information set {number} had {before} actions before, but {now} here"
            raise scanner.error(cause, node.start("moves"))
        return player, *known

    def lottery(self, node: re.Match[str]) -> Lottery:
        number = int(node["infoset"])
        if number in self.lotteries and node["moves"] is None:
            return self.lotteries[number]
        lottery = self.moves(node, "the outcomes of chance, with probabilities,", _read_lottery)
        if self.lotteries.setdefault(number, lottery)[1] != lottery[1]:
            cause = f"information set {number} of chance had other probabilities before"
            raise self.scanner.error(cause, node.start("moves"))
        return lottery

    def moves(self, node: re.Match[str], what: str, parse: Callable[[Scanner], T]) -> T:
        if node["moves"] is None:
            self.scanner.seek(node.start("outcome"))
            raise self.scanner.expected_list(what)
        return self.scanner.list_at(node.start("moves"), node["moves"], parse)

    def outcome(self, node: re.Match[str]) -> Payoffs | None:
        scanner, number, listed = self.scanner, int(node["outcome"]), node["payoffs"]
        known = self.outcomes.get(number)
        if listed is None and (known or not number):
            return known
        if listed is None:
            scanner.seek(node.end())
            raise scanner.expected_list("the payoffs of a new outcome")
        position = node.start("payoffs")
        try:
            payoffs = tuple(map(exact_number, listed[1:-1].replace(",", " ").split()))
        except GameError:  # The slower scanner finds the place.
            payoffs = scanner.list_at(position, listed, Scanner.numbers)
        if len(payoffs) != self.num_players:
            cause = f"expected a payoff for each of {self.num_players} players"
            raise scanner.error(f"{cause}, but found {len(payoffs)}", position)
        if not number:
            raise scanner.error("outcome 0 stands for none, and cannot have payoffs", position)
        if self.outcomes.setdefault(number, payoffs) != payoffs:
            raise scanner.error(f"outcome {number} had other payoffs before: {known}", position)
        return payoffs

    def explain(self, position: int) -> NoReturn:
        """Goes token by token through a malformed node, to say what is missing where."""
        scanner = self.scanner
        scanner.seek(position)
        if (kind := scanner.token.lower()) not in ("t", "p", "c"):
            raise scanner.expected("a node ('p', 'c' or 't') to complete the tree")
        scanner.advance()
        scanner.label("the name of the node")
        if kind == "p":
            scanner.integer("the number of a player")
        if kind != "t":
            scanner.integer("the number of an information set")
            scanner.skip_string()
            if scanner.token[:1] == "{":
                scanner.braced("the moves", Scanner.labels if kind == "p" else _read_lottery)
        raise scanner.expected("the number of an outcome, or 0 for none")


def _add(first: Number, second: Number) -> Number:
    """The sum of what was written, which that of two floats is only if they are small and whole."""
    if all(x % 1 == 0 and -(2**52) < x < 2**52 for x in (first, second)):
        return float(first) + float(second)
    return Fraction(str(first)) + Fraction(str(second))


def _read_lottery(scanner: Scanner) -> Lottery:
    labels, texts, probabilities = [], [], []
    while scanner.kind != END:
        labels.append(scanner.label("a label"))
        texts.append(scanner.token)
        probabilities.append(float(scanner.number("a probability")))
    if min(probabilities, default=-1) >= 0 and max(probabilities) <= 1:
        total = math.fsum(probabilities)
        written = [text for text, p in zip(texts, probabilities, strict=True) if p]
        if total != 1 and _is_rounding(written, abs(total - 1)):
            probabilities = [p / total for p in probabilities]
    return unique_labels(labels), tuple(probabilities)


def _is_rounding(probabilities: list[str], off: float) -> bool:
    """Whether decimals that were rounded, or cut off, explain how far the sum is from 1.

    One that is shorter than others, with just a digit or two, is taken to be exact.
    """
    decimals = [Decimal(text).as_tuple() for text in probabilities if "/" not in text]
    places = [(int(x.exponent), len(x.digits)) for x in decimals]
    finest = min(places, default=(0, 0))[0]
    slack = sum(10.0**place for place, digits in places if place == finest or digits > 2)
    # The margin is for the floats: a whole unit in the last place is no rounding.
    return off < slack * (1 - 1e-6) and off < MAX_ROUNDING * (1 + 1e-6)


def format_efg(description: Description, heading: Heading) -> Iterator[str]:
    """The lines of an .efg file. Each node is declared in full, which OpenSpiel demands."""
    tree, payoffs, chance, _ = description
    rows = (*tree.infosets, *set(itertools.chain(tree.outcomes, *tree.actions)))
    prologue, comment = format_prologue("EFG 2", heading, itertools.chain.from_iterable(rows))
    yield f"{prologue}\n{comment}\n\n"
    texts, numbers = format_outcomes(payoffs.T)
    outcomes = [f't "" {n} "Outcome {n}" {{ {text} }}\n' for n, text in enumerate(texts, 1)]
    actions = functools.cache(format_labels)

    @functools.cache
    def lottery(labels: Labels, row: bytes) -> str:
        texts = _format_distribution(np.frombuffer(row, chance.dtype)[: len(labels)])
        pairs = zip(unique_labels(map(encode_label, labels)), texts, strict=True)
        return " ".join(f'"{label}" {text}' for label, text in pairs)

    for player, row in zip(tree.player.tolist(), tree.row.tolist(), strict=True):
        if player == TERMINAL:
            yield outcomes[numbers[row] - 1]
        elif player == CHANCE:
            moves = lottery(tree.outcomes[row], chance[row].tobytes())
            yield f'c "" {row + 1} "" {{ {moves} }} 0\n'
        else:
            label = encode_label(tree.infosets[player][row])
            yield f'p "" {player + 1} {row + 1} "{label}" {actions(tree.actions[player][row])} 0\n'


def _format_distribution(probabilities: Float[np.ndarray, " O"]) -> list[str]:
    """Probabilities as text that sums to exactly 1, which Gambit demands."""
    rounded = probabilities.dtype.type
    for denominator in (10**3, 10**6, MAX_DENOMINATOR):
        fractions = [Fraction(float(p)).limit_denominator(denominator) for p in probabilities]
        faithful = all(rounded(f) == p for f, p in zip(fractions, probabilities, strict=True))
        if faithful and sum(fractions) == 1:
            return [str(fraction) for fraction in fractions]
    with localcontext(prec=MAX_DIGITS):
        decimals = [Decimal(str(p)) for p in probabilities]
        decimals[int(probabilities.argmax())] += 1 - sum(decimals)
    return [f"{decimal:f}" for decimal in decimals]
