"""Writes a tree in Gambit's .efg format, so that Gambit and OpenSpiel both read it."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from jaxgames.io.gambit_syntax import encode_label, format_labels, format_outcomes, format_prologue
from jaxgames.io.labels import unique_labels
from jaxgames.io.numbers import format_distribution
from jaxgames.rules.tree import CHANCE, TERMINAL, Description, Heading, Labels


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
        texts = format_distribution(np.frombuffer(row, chance.dtype)[: len(labels)])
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
