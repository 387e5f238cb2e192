"""A game in normal form as a file states it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

from jaxgames.describing.builder import TreeBuilder
from jaxgames.describing.tree import Description, Heading, Labels


class PayoffTable(NamedTuple):
    """Payoffs, and per player the labels of the actions. None leaves them numbered.

    ``doubt`` is a warning for the user, if the file could also be read in another way.
    """

    payoffs: Shaped[np.ndarray, "P *actions"]
    actions: tuple[Labels | None, ...]
    doubt: str = ""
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
