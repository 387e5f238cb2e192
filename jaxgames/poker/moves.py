"""Moves as players write them, such as ``x b50% c``, and the actions that they mean. Host side."""

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgames.errors import GameError
from jaxgames.forms.public.structure import PublicStructure, Tables
from jaxgames.poker.cards import with_suit_letters
from jaxgames.poker.sizes import (
    ALL_IN,
    MOST_ROUNDING,
    PostflopSizing,
    Size,
    Table,
    Terms,
    parse_size,
    words_of,
)
from jaxgames.rules.public_tree import PublicTree
from jaxgames.rules.tree import Labels
from jaxgames.tracing import is_visible

_SPELLINGS = {
    "check": "check checks x k",
    "call": "call calls c",
    "fold": "fold folds f",
    ALL_IN: "allin ai a jam jams shove shoves",
    "bet": "bet bets b",
    "raise": "raise raises r",
}
_VERBS = {word: verb for verb, words in _SPELLINGS.items() for word in words.split()}
_PASSIVE = ("check", "call", "fold")

_MOVE = re.compile(r"([a-z]*)(?:([0-9]+\.?[0-9]*|\.[0-9]+)([%x]?))?")
_GAP = r"[\s;:/|>→_()\[\]–—-]"
_CARD = r"[2-9TJQKA][cdhs]"
# In this order they leave one word for each move, and one for the cards of each deal.
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (rf"{_GAP}+", " "),
        (r"\ball in\b", "allin"),
        (r"(?<=[0-9]) ?%", "% "),
        (rf"\b(b|bets?|r|raises?) (?:to )?(?=\.?[0-9])(?!(?:{_CARD}|10[cdhs])\b)", r"\1"),
        (r"\b10(?=[cdhs]\b)", "T"),
        (r"\b[xbrcf]{2,}\b", lambda letters: " ".join(letters[0])),
        (r" *, *", " , "),
        (rf"\b((?:{_CARD})+) , (?=(?:{_CARD})+\b)", r"\1,"),
        (" , ", " "),
    )
]


def split_line(line: str) -> list[str]:
    """The moves and cards of a line. Cards that commas join are one word: a choice among them."""
    line = with_suit_letters(line)
    for pattern, replacement in _REWRITES:
        line = pattern.sub(replacement, line)
    return line.split()


class Move(NamedTuple):
    """What one word says.

    Attributes:
        verb: A key of ``_SPELLINGS``, or "" for a size alone.
        number: The digits of its size, or "".
        unit: "%" of the pot, "x" times the bet faced, or "" for the chips that it comes to.
    """

    verb: str
    number: str
    unit: str

    @property
    def leeway(self) -> float:
        """Half its last digit, so that 33% fits 33.3%. But 3x does not fit 2.5x."""
        decimals = len(self.number.partition(".")[2])
        return 0.5 * 10 ** -max(decimals, self.unit == "x") if self.unit else 0


def parse_move(word: str) -> Move | None:
    """None for a word that is no move. No card is one, and no entry of a range."""
    if not (match := _MOVE.fullmatch(word.lower().replace(ALL_IN, "allin"))):
        return None
    letters, number, unit = match.groups("")
    move = Move(_VERBS.get(letters, ""), number, unit)
    is_move = move.verb in ("bet", "raise") or (not number if move.verb else unit and not letters)
    return move if is_move else None


class Bet(NamedTuple):
    """The chips of a bet or raise; NaN where the game does not say.

    Attributes:
        faced: What the bet before it on this street came to.
        more: What it adds to a call.
        pot: The pot after that call.
        least: What that call costs, which is the least that a raise may add.
    """

    faced: float
    more: float
    pot: float
    least: float

    def size(self, unit: str) -> float:
        """In a unit of ``Move``."""
        if unit == "%":
            return 100 * self.more / self.pot
        return (self.faced + self.more) / ((self.faced or math.nan) if unit else 1)

    def asked_for(self, move: Move) -> float:
        """What a relative size would add to the call, lifted to a minimum raise."""
        number = float(move.number)
        more = number * self.pot / 100 if move.unit == "%" else (number - 1) * self.faced
        return max(more, self.least) if self.faced or move.unit == "%" else math.nan


@dataclasses.dataclass(frozen=True, eq=False)
class Moves:
    """The actions of a game of hold'em, by what players call them."""

    structure: PublicStructure
    tables: Tables

    def named(self, node: int, word: str) -> list[int]:
        """All the actions at a decision that a word may mean; ``raise`` means every raise."""
        labels = self.structure.tree.actions(node)
        if (move := parse_move(word)) is None:
            return []
        is_raise = "call" in labels
        fitting = [k for k, label in enumerate(labels) if _has_verb(label, move.verb, is_raise)]
        if not (move.number and fitting):
            return fitting
        if (label := self._sized_as_in_the_spot(node, move) or "".join(move)) in labels:
            return [labels.index(label)]
        if self._stakes is None:
            raise GameError(
                f"the size {word!r} needs one pot, which a traced game or a batch with several "
                f"lacks; write one of {', '.join(labels)}"
            )
        bets = [self._bet(node, action) for action in fitting]
        sizes, wanted = np.array([bet.size(move.unit) for bet in bets]), float(move.number)
        if move.unit and not self._sizing:
            # The game does not say which sizes it lifted to a minimum raise, or cut to the stack.
            most = bets[-1].more if labels[-1] == ALL_IN else math.inf
            wanted = bets[-1]._replace(more=min(bets[-1].asked_for(move), most)).size(move.unit)
        exact = np.isclose(sizes, wanted, rtol=1e-5, atol=0)
        near = exact if exact.any() else abs(sizes - wanted) <= move.leeway * (1 + 1e-5)
        return np.array(fitting)[near].tolist()

    def choices(self, node: int) -> str:
        """The actions at a node, with the sizes of the bets, for an error."""
        count = len(self.structure.tree.children[node])
        return ", ".join(self.described(node, action) for action in range(count))

    def described(self, node: int, action: int) -> str:
        """An action's label, and the size of a bet as a share of the pot."""
        label = self.structure.tree.actions(node)[action]
        if label in _PASSIVE or self._stakes is None:
            return label
        share = self._bet(node, action).size("%")
        return f"{label} ({round(share, int(share < 100)):g}% pot)"

    def from_root(self, words: Sequence[str], shown: Sequence[str]) -> Sequence[str]:
        """``PublicStructure.from_root``, for moves in any spelling."""
        line = self.structure.spoken_line(shown).split()
        if not line or len(words) < len(line):
            return words
        stake = math.nan if self._stakes is None else self._stakes[0]
        bets = _bets_along(self.structure.line, stake)
        for label, bet, word in zip(line, bets, words, strict=False):
            if word.lower() != label.lower() and not self._recalls(word, label, bet):
                return words
        later = words[len(line) :]
        # After "check", the words "check Ks" start at the root.
        return later if not later or parse_move(later[0]) else words

    @functools.cached_property
    def _stakes(self) -> Float[np.ndarray, " N"] | None:
        return _shared(self.tables["stakes"])

    @property
    def _sizing(self) -> Any:
        return getattr(self.structure.deal, "sizing", None)

    def _bet(self, node: int, action: int) -> Bet:
        tree, stakes = self.structure.tree, np.asarray(self._stakes)
        before, after = (stakes[after_call(tree, n)] for n in (node, tree.children[node][action]))
        line = (*self.structure.line, *tree.line(node))
        faced = _chips_in(line[-1]) if "call" in tree.actions(node) else 0
        return Bet(faced, after - before, 2 * before, before - stakes[node])

    def _sized_as_in_the_spot(self, node: int, move: Move) -> str | None:
        """The label that a size of the spot got here, once it was rounded, lifted or cut."""
        stakes, terms = self._stakes, _shared(self.tables["terms"]) if self._sizing else None
        if not move.unit or stakes is None or terms is None:
            return None
        size = Size(float(move.number), move.unit, math.inf)

        def only(table: Table) -> Table:
            def kept(text: str) -> str:
                return " ".join(word for word in words_of(text) if parse_size(word) == size)

            return tuple(tuple(text and kept(text) for text in own) for own in table)

        deal: Any = self.structure.deal
        tree = self.structure.tree
        tables = {name: only(getattr(self._sizing, name)) for name in ("bets", "raises", "donks")}
        mover, street = int(tree.player[node]), deal.start + int(tree.street[node]) - 3
        totals = stakes[[node, after_call(tree, node)]].tolist()[:: -1 if mover else 1]
        here = Terms(*terms.tolist()).at(tree, stakes.tolist(), node)
        alone = self._sizing._replace(**tables, add_all_in=0)
        return next(iter(alone.offers(here.spot(street, mover, totals))), None)

    def _recalls(self, word: str, label: str, bet: Bet) -> bool:
        """Whether a word fits a move that came before a subgame. Its other sizes are gone."""
        move = parse_move(word)
        if not (move and parse_move(label) and _has_verb(label, move.verb, bet.faced != 0)):
            return False
        if not move.number or self._stakes is None:
            return not move.number
        if label == ALL_IN:
            bet = bet._replace(more=self._stakes[after_call(self.structure.tree, 0)] - bet.pot / 2)
        if not move.unit or abs(bet.size(move.unit) - float(move.number)) <= move.leeway:
            return bool(move.unit) or math.isclose(bet.size(""), float(move.number))
        sizing, more = self._sizing or PostflopSizing(), bet.asked_for(move)
        rounding = (sizing.chip or min(1, 2 * MOST_ROUNDING * bet.pot)) / 2
        if label == ALL_IN:
            return bet.more - more <= sizing.force_all_in * (bet.pot + 2 * more) + rounding
        return abs(bet.more - more) <= rounding


def after_call(tree: PublicTree, node: int) -> int:
    """The node at which the bet faced here is matched; this one if there is none."""
    return dict(zip(tree.actions(node), tree.children[node], strict=True)).get("call", node)


def _has_verb(label: str, verb: str, is_raise: bool) -> bool:
    if verb in (*_PASSIVE, ALL_IN) or label in _PASSIVE:
        return label == verb
    return verb in ("", "raise" if is_raise else "bet")


def _chips_in(label: str) -> float:
    """What a bet or raise comes to, if its label says."""
    move = parse_move(label)
    return float(move.number) if move and move.number else math.nan


def _shared(table: Any) -> Float[np.ndarray, " _"] | None:
    """A table that all games of a batch have alike, if the host can see it."""
    if not is_visible(table):
        return None
    rows = np.asarray(table).reshape(-1, table.shape[-1])
    # The shortest decimal undoes the rounding to float32.
    return rows[0].astype(str).astype(float) if (rows == rows[0]).all() else None


def _bets_along(line: Labels, stake: float) -> list[Bet]:
    """Each move of a line as a bet, given what each player has matched at its end."""
    bets, before, called, faced = [], 0.0, 0.0, 0.0
    for label in line:
        chips = _chips_in(label)
        bets.append(Bet(faced, chips - faced, 2 * (before + faced), faced - called))
        if label == "call":
            before, called, faced = before + faced, 0.0, 0.0
        elif label not in ("check", ""):
            called, faced = faced, chips
    return [bet._replace(pot=bet.pot + 2 * (stake - before - called)) for bet in bets]
