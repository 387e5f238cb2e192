"""What a challenge pays. Axis letters: H hands, T terminals, L lanes."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.forms.public.bidding.structure import BiddingStructure
from jaxgames.forms.public.operator import PublicOperator
from jaxgames.layouts.board_sweeps import Nodes


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BiddingOperator(PublicOperator):
    """The payoff operator of a ``BiddingGame``, whose fields it shares."""

    structure: BiddingStructure = dataclasses.field(metadata={"static": True})
    deals: Float[Array, "H H *L"]
    winnings: Float[Array, "bids H H *L"]

    def pay(
        self,
        player: int,
        nodes: Nodes,
        board: Int[Array, ""],
        reach: Float[Array, "T H"],
        paying: bool,
    ) -> Float[Array, "T H"]:
        tree = self.structure.betting
        challenges, table = tree.parent[nodes], self.deals
        if paying:
            table *= self.winnings[tree.action[challenges[0]]]
        paid = jnp.matmul(reach, table if player else table.T, precision="highest")
        signs = np.where(tree.player[challenges] == player, -1, 1).astype(paid.dtype)
        return signs[:, None] * paid if paying else paid
