"""``jaxgames eval``."""

import argparse
from typing import Any

import jax
import numpy as np

import jaxgames as jg
from jaxgames.core.policy_checks import can_list_names
from jaxgames.policies.metrics import infoset_losses
from solvers.cli import inputs, poker
from solvers.cli.printing import columns, game_line, note, per_player, print_json, spread


class Asked(int):
    """A count that the user gave, and not the default."""


def evaluate(arguments: argparse.Namespace) -> None:
    """Measure a stored policy: its values, and where it loses most."""
    game = inputs.compiled(inputs.load_game(arguments), "eval")
    poker.check_options(game, arguments)
    policy = game.complete(jg.load_policy(game, arguments.policy))
    values, gains = jax.device_get(
        (jg.expected_values(game, policy), jg.deviation_gains(game, policy))
    )
    count = arguments.top if gains.ndim == 1 else 0
    if count and not (isinstance(count, Asked) or can_list_names(game)):
        # The losses take several more tables of the size of the policy.
        note("this game is large, so only --top N lists the infosets that lose most")
        count = 0
    worst = _worst_infosets(game, policy, count) if count else []
    lines, more = poker.poker_report(game, policy, arguments)
    poker.save_table(more, arguments.table)
    if arguments.json:
        facts = {"nash_conv": gains.sum(-1), "values": values, "deviation_gains": gains}
        print_json({"game": game.name, **facts, "worst_infosets": worst, **more})
        return
    rows = [
        ("game", game_line(game)),
        ("NashConv", spread(gains.sum(-1))),
        ("values", per_player(values)),
        ("deviation gains", per_player(gains, ".3g")),
    ]
    print(columns(rows), *lines, sep="\n")
    if worst:
        table = [("player", "infoset", "loss", "best action", "played"), *map(_row, worst)]
        print("\nIt loses most at:", columns(table, "  "), sep="\n")


def _worst_infosets(game: jg.Game, policy: jg.Policy, count: int) -> list[dict[str, Any]]:
    found = []
    for player, (losses, best) in enumerate(jax.device_get(infoset_losses(game, policy))):
        for row in _largest(losses, count):
            labels = game.treeplex(player).labels_at(row)
            played = np.asarray(policy[player])[row].tolist()
            found.append(
                {
                    "player": player,
                    "infoset": game.infoset_name(player, row),
                    "loss": float(losses[row]),
                    "best_action": labels[best[row]],
                    "played": dict(zip(labels, played, strict=False)),
                }
            )
    return sorted(found, key=lambda entry: -entry["loss"])[:count]


def _largest(losses: np.ndarray, count: int) -> list[int]:
    """The rows that lose most, without sorting the millions that a game may have."""
    rows = np.flatnonzero(losses > 0)
    if len(rows) > count:
        rows = rows[losses[rows] >= np.partition(losses[rows], -count)[-count]]
    return rows[np.argsort(-losses[rows], kind="stable")[:count]].tolist()


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    likeliest = sorted(entry["played"].items(), key=lambda pair: -pair[1])
    played = [f"{label} {probability:.3g}" for label, probability in likeliest if probability]
    shown = ", ".join(played[:4] + ["..."] * (len(played) > 4))
    return entry["player"], entry["infoset"], f"{entry['loss']:.3g}", entry["best_action"], shown
