"""A few lines of text on a solved spot: values, exploitability and the play at a node."""

import numpy as np

from jaxgames.core.game import Game
from jaxgames.core.policy_checks import Policy, checked_policy
from jaxgames.poker.hand_tables import Decision, board_of, decision_at
from jaxgames.poker.playing import as_holdem
from jaxgames.policies.plans import evaluate
from jaxgames.sweeps.gains import values_and_gains


def poker_summary(game: Game, policy: Policy, node: str = "") -> str | None:
    """Values and exploitability in chips and as shares of the pot, and how the betting opens.

    With a ``node``, it adds the frequencies there, and each player's equity and EV.

    Returns:
        A few lines of text; None unless ``game`` is one postflop game or river in factored form.
    """
    if (holdem := as_holdem(game)) is None:
        return None
    root, decision, pot = decision_at(game, policy, ""), decision_at(game, policy, node), holdem.pot
    opening = _shares(root)
    lines = [f"board {board_of(root)}, pot {pot:g}"]
    policy = checked_policy(game, policy, distributions=False)
    values, gains = map(np.asarray, evaluate(values_and_gains, game, policy))
    for player, value in enumerate(values.tolist()):
        lines.append(
            f"player {player} ({('first', 'last')[player]} to act): value {value:+.4g} chips, "
            f"takes {value + pot / 2:.4g} chips = {value / pot + 0.5:.2%} of the pot"
        )
    gap = float(gains.mean())
    lines.append(f"exploitability: {gap:.3g} chips = {100 * gap / pot:.3g}% of the pot")
    lines.append(f"at the root: {opening}")
    if decision.node:
        lines.append(f"after {' '.join(node.split())}: {_shares(decision)}")
        for player, means in enumerate(map(decision.means, range(2))):
            equity, ev = means["equity"], means["ev"]
            lines.append(f"player {player} there: equity {equity:.2%}, EV {ev:.4g} chips")
    return "\n".join(lines)


def _shares(decision: Decision) -> str:
    return ", ".join(f"{label} {share:.1%}" for label, share in decision.frequencies().items())
