"""The ``eval`` command: what a stored policy wins, where it loses, and its play at a node."""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxgames as jg
from jaxgames.core.policy_checks import can_list_names
from jaxgames.io.disk import check_output
from jaxgames.loading import open_policy
from jaxgames.policies.metrics import infoset_losses
from solvers.cli import inputs, poker
from solvers.cli.printing import columns, game_line, note, per_player, print_json, spread


def evaluate(arguments: argparse.Namespace) -> None:
    """Measure a stored policy, or look at a node of a saved poker solve."""
    game, policy = _inputs(arguments)
    if arguments.plot is not None:
        poker.save_grid(game, policy, arguments)
    if arguments.range and not (arguments.json or arguments.table or arguments.by or arguments.top):
        print(jg.poker.range_text(game, policy, arguments.node or "", player=arguments.player))
        return
    values, gains = _totals(game, policy)
    count = _count_to_list(game, arguments) if gains.ndim == 1 else 0
    worst = _worst_infosets(game, game.complete(tuple(policy)), count) if count else []
    lines, more = poker.poker_report(game, policy, values, gains.sum(-1), arguments)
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


def _inputs(arguments: argparse.Namespace) -> tuple[jg.Game, Any]:
    """The game and the policy. The options are checked before a whole policy is read."""
    if arguments.policy is not None:
        game, policy = inputs.compiled(inputs.load_game(arguments), "eval"), None
    elif Path(arguments.game).suffix.lower() == ".npz":
        game, policy = jg.load_solve(arguments.game)
        game = inputs.with_options(game, arguments)
    else:
        raise jg.GameError("eval takes a game and a policy, or one saved solve in an .npz file")
    poker.check_options(game, arguments)
    if arguments.plot is not None:
        poker.check_has_grid(game, arguments.node, "--plot")
        check_output(arguments.plot, "figure")
    return game, open_policy(game, arguments.policy) if policy is None else policy


def _totals(game: jg.Game, policy: jg.Policy) -> tuple[np.ndarray, np.ndarray]:
    if poker.is_holdem(game):
        from jaxgames.poker.playing import Play

        return Play(game, policy).totals()
    policy = game.complete(policy)
    return jax.device_get((jg.expected_values(game, policy), jg.deviation_gains(game, policy)))


def _count_to_list(game: jg.Game, arguments: argparse.Namespace) -> int:
    """The losses compile a program, and take several tables of the size of the policy."""
    if arguments.top is not None:
        return arguments.top
    if arguments.policy is None or arguments.plot is not None or poker.looks_at_node(arguments):
        return 0
    if getattr(game, "frequencies", ()):  # No best response says what an infoset loses.
        return 0
    if not can_list_names(game):
        note("this game is large, so only --top N lists the infosets that lose most")
        return 0
    return 10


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
