"""The tables that describe all players' realization plans together. Host side, NumPy.

Axis letters: S all players' sequences but the empty ones, I all their infosets, R restarts.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

import jaxgames as jg
from jaxgames.normal_forms.plan_space import PlanSpace

RESTARTS = 8
# The standard deviation of the logits of the first starting policy, and of the later ones.
FIRST_SPREAD, LATER_SPREAD = 0.1, 1.0


class Polytope(NamedTuple):
    """The plans x with ``(actions - parents) @ x`` equal to 1 at first infosets, and else to 0.

    Attributes:
        actions: 1 where a sequence ends with an action of the infoset.
        parents: 1 where a sequence leads to the infoset.
        starts: The logarithms of some random plans.
        weights: For each start, the c for which it maximizes Σ c log x.
    """

    actions: Float[np.ndarray, "I S"]
    parents: Float[np.ndarray, "I S"]
    starts: Float[np.ndarray, "R S"]
    weights: Float[np.ndarray, "R S"]

    @classmethod
    def of(cls, game: jg.Game) -> Self:
        from scipy.linalg import block_diag

        random = np.random.default_rng(0)
        parts = [_of_player(PlanSpace.of(game, p), random) for p in range(game.num_players)]
        actions, parents, starts, weights = zip(*parts, strict=True)
        tables = block_diag(*actions), block_diag(*parents), np.hstack(starts), np.hstack(weights)
        return cls(*(table.astype(game.dtype) for table in tables))


def _of_player(space: PlanSpace, random: np.random.Generator) -> Polytope:
    flows = space.constraints().toarray()[1:, 1:]
    spread = np.hstack([FIRST_SPREAD, np.full(RESTARTS - 1, LATER_SPREAD)])
    logits = spread * random.standard_normal((space.size, RESTARTS))
    plans = space.down(space.normalize(np.exp(logits)))[1:].T
    # An infoset's multiplier is the most decisions that a pure plan makes from there on. It thus
    # exceeds those that follow any one action, which makes the weights positive.
    decisions = space.up_max(np.ones(space.size))[1:]
    multipliers = np.where(flows > 0, decisions, 0).max(1, initial=0)
    return Polytope(flows.clip(0), (-flows).clip(0), np.log(plans), plans * (multipliers @ flows))
