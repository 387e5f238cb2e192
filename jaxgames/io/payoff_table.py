"""A game in normal form as a file states it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from jaxgames.rules.builder import TreeBuilder
from jaxgames.rules.tree import Description, Heading, Labels


class PayoffTable(NamedTuple):
    """Payoffs, and per player the labels of the actions. None leaves them numbered."""

    payoffs: Shaped[np.ndarray, "P *actions"]
    actions: tuple[Labels | None, ...]
    heading: Heading = Heading()

    @classmethod
    def unlabelled(cls, payoffs: Shaped[np.ndarray, "P *actions"]) -> "PayoffTable":
        return cls(payoffs, (None,) * len(payoffs))

    @property
    def labels(self) -> tuple[Labels, ...]:
        pairs = zip(self.actions, self.payoffs.shape[1:], strict=True)
        return tuple(labels or numbered(count) for labels, count in pairs)

    @property
    def is_labelled(self) -> bool:
        return any(labels != numbered(len(labels)) for labels in self.labels)

    @property
    def is_zero_sum_matrix(self) -> bool:
        return len(self.payoffs) == 2 and np.array_equal(self.payoffs[0], -self.payoffs[1])

    def own_columns(self) -> list[int] | None:
        """For each row of a square table the column of the same name, or else of the same place."""
        rows, columns = self.labels
        if len(rows) != len(columns):
            return None
        place = {label: k for k, label in enumerate(columns)}
        return [place[row] for row in rows] if set(rows) == set(place) else [*place.values()]

    def as_tree(self, infosets: Labels) -> Description:
        """The tree in which the players move in turn, each without seeing the others."""
        labels, builder = self.labels, TreeBuilder(len(self.payoffs))
        profiles = self.payoffs.reshape(len(labels), -1).T
        for payoffs in profiles.astype(float).tolist():
            for player in range(builder.depth, len(labels)):
                builder.decision(player, infosets[player], labels[player])
            builder.terminal(payoffs)
        return builder.finish()._replace(payoffs=profiles.T)


def numbered(count: int) -> Labels:
    return tuple(map(str, range(count)))


def even_score(scores: Float[np.ndarray, "N N"]) -> float | None:
    """Half of what two agents score against each other, if that is the same for all pairs."""
    is_pair = ~np.eye(len(scores), dtype=bool)
    if not is_pair.any():
        return float(scores[0, 0])
    halves = (scores / 2 + scores.T / 2)[is_pair]
    for even in (0.5, 50.0):  # Two win rates in whole percents may miss their sum by one.
        if (abs(halves - even) < 0.0101 * even).all():
            return even
    is_constant = np.ptp(halves) <= 1e-6 * np.ptp(scores[is_pair])
    return float(np.median(halves)) if is_constant else None
