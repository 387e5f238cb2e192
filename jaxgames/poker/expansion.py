"""A river between narrow ranges, written out history by history."""

import dataclasses

import numpy as np
from jaxtyping import Float

from jaxgames.cards.betting import FOLD, SHOWDOWN, BettingTree
from jaxgames.cards.deck import compatible_hands
from jaxgames.core.game import Game
from jaxgames.errors import GameError
from jaxgames.forms.public.dealt.structure import Deck
from jaxgames.forms.tree.game import compile_description
from jaxgames.rules.nodes import Chance, Decision, Terminal
from jaxgames.rules.walk import walk

MAX_HISTORIES = 2_000_000

# A betting node and the two hands; None before the deal.
_State = tuple[int, int, int] | None


@dataclasses.dataclass
class _RiverRules:
    betting: BettingTree
    hand_names: list[str]
    deals: dict[tuple[int, int], float]
    strength: list[float]
    stakes: list[float]
    num_players = 2

    def root(self) -> _State:
        return None

    def expand(self, state: _State) -> Decision | Chance | Terminal:
        betting, names = self.betting, self.hand_names
        if state is None:
            deals = self.deals.items()
            return Chance({f"{names[a]} {names[b]}": (p, (0, a, b)) for (a, b), p in deals})
        node, *hands = state
        mover = int(betting.player[node])
        if mover == FOLD:
            won = self.stakes[node] * (1 if betting.player[betting.parent[node]] else -1)
        elif mover == SHOWDOWN:
            won = self.stakes[node] * np.sign(self.strength[hands[0]] - self.strength[hands[1]])
        else:
            children = {betting.labels[child]: (child, *hands) for child in betting.children[node]}
            return Decision(mover, " ".join([names[hands[mover]], *betting.lines[node]]), children)
        return Terminal((won, -won))


def expand_river(
    betting: BettingTree,
    deck: Deck,
    ranges: Float[np.ndarray, "2 H"],
    strength: Float[np.ndarray, " H"],
    stakes: Float[np.ndarray, " N"],
    name: str,
) -> Game:
    """The tree of a river. It has rows only for the hands that can be dealt."""
    if (histories := int(deck.count_deals(ranges > 0)) * len(stakes)) > MAX_HISTORIES:
        raise GameError(
            f"as a tree this river has {histories:,} histories, past the limit of "
            f'{MAX_HISTORIES:,}; narrow the ranges, or use form="factored"'
        )
    joint = np.outer(*ranges) * compatible_hands()
    joint /= joint.sum()
    deals = {(a, b): joint[a, b] for a, b in np.argwhere(joint).tolist()}
    rules = _RiverRules(betting, deck.hand_names(), deals, strength.tolist(), stakes.tolist())
    return compile_description(walk(rules).named(name))
