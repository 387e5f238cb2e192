"""What a report keeps of a policy: a few numbers at each first-street decision. Host side."""

from typing import Any

from jaxgames.errors import GameError
from jaxgames.poker.hand_tables import Decision
from jaxgames.poker.measures import AtDeals
from jaxgames.poker.playing import Play
from jaxgames.rules.public_tree import PublicTree

# The actions' frequencies follow these.
FIGURES = ("reach", "equity", "ev")
# The values after a rarer line may have underflowed.
_LEAST_REACH = 1e-20


def first_street(betting: PublicTree) -> dict[str, int]:
    """Its decisions, by their lines."""
    nodes = ((betting.street == 0) & (betting.player >= 0)).nonzero()[0].tolist()
    return {" ".join(betting.line(node)): node for node in nodes}


def full_line(game: Any, line: str) -> str:
    """The key in ``first_street`` of a line as players write it."""
    node, _ = game.names.lines.read(line, anywhere=True)
    lines = {own: text for text, own in first_street(game.structure.tree).items()}
    if node not in lines:
        raise GameError(
            f"a report shows a decision before the next card is dealt, such as the one after "
            f"'check'; the line {line!r} ends at none"
        )
    return lines[node]


def figures_by_line(play: Play, at_deals: AtDeals) -> dict[str, dict[str, float]]:
    """For each line that the policy plays: how often, and the means over the mover's range."""
    (deal,), found, deals = play.lines.deals(()), {}, 0.0
    for line, node in first_street(play.betting).items():
        here = Decision(play, node, deal, play.weights(node, deal))
        player, own, other = here.player, here.weights[here.player], here.weights[1 - here.player]
        arriving = here.reach(player).sum()
        deals = deals if node else arriving
        if arriving > _LEAST_REACH * deals:
            lead = own @ play.lead(player, deal, other[None])[0] / arriving
            won = own @ play.winnings(player, [node], at_deals, deal, other[None])[0] / arriving
            figures = map(float, (arriving / deals, (1 + lead) / 2, won + here.paid(player)))
            found[line] = dict(zip(FIGURES, figures, strict=True)) | here.frequencies()
    return found
