"""Checks the options, finds the answer, and prints it."""

import argparse
import re
from typing import Any

import numpy as np

import jaxgames as jg
from jaxgames.io.policies import check_policy_path
from solvers import Status
from solvers.cli import inputs, poker, reports
from solvers.cli.concepts import wording
from solvers.cli.concepts.finding import CONCEPTS, Facts
from solvers.cli.printing import print_json
from solvers.cli.statuses import RunFailed

_SHARED_WITH_SOLVERS = "target", "iterations", "out"
_OF_SOLVERS = "solver", "checkpoint", "explain", "plot", "against", "node", "player", "table"
# The library's errors name Python calls.
_AS_OPTIONS = {
    "solvers.nash_equilibrium": "--concept nash",
    "solvers.linear_program": "--solver lp",
    "solvers.solve(game, solvers.JointPlay())": "--solver joint_play",
    "solvers.solve": "a --solver",
    "nash_equilibria": "--concept all-nash",
    "nash_equilibrium": "--concept nash",
    "raise the effort": "raise --effort",
    "max_steps": "--iterations",
    " (max_cells)": "; on a large tree, --solver cfr approaches a coarse correlated equilibrium",
}


def solve_for_concept(arguments: argparse.Namespace) -> None:
    """What ``solve`` does when it is given ``--concept``."""
    game = inputs.compiled(inputs.load_game(arguments), "--concept")
    arguments.target = poker.nash_conv_target(game, arguments.target)
    if arguments.out is not None:
        check_policy_path(game, arguments.out)
        inputs.check_apart(arguments, arguments.out)

    facts = _find(game, arguments)

    _check_status(arguments.concept, np.asarray(facts.get("status", Status.DONE)))
    try:
        if arguments.out is not None:
            jg.save_policy(game, facts["policy"], arguments.out)
    finally:
        if arguments.json:
            print_json({"game": game.name, "concept": arguments.concept} | _plain(game, facts))
        else:
            print(wording.report(game, arguments.concept, facts))


def check_options(arguments: argparse.Namespace) -> None:
    """Refuses an option of ``solve`` that the concept, or the lack of one, would ignore."""
    takers: dict[str, list[str]] = {option: [] for option in _OF_SOLVERS}
    for name, concept in CONCEPTS.items():
        for option in (*concept.options, *["out"] * concept.is_policy):
            takers.setdefault(option, []).append(name)
    for option, names in takers.items():
        value = getattr(arguments, option)
        if value is None or value is False or arguments.concept in names:
            continue
        if arguments.concept is not None:
            raise ValueError(f"--concept {arguments.concept} does not take --{option}")
        if option not in (*_OF_SOLVERS, *_SHARED_WITH_SOLVERS):
            raise ValueError(f"--{option} needs --concept {' or '.join(names)}")


def _find(game: jg.Game, arguments: argparse.Namespace) -> Facts:
    concept = CONCEPTS[arguments.concept]
    given = {name: getattr(arguments, name) for name in concept.options}
    try:
        return concept.find(game, **{k: v for k, v in given.items() if v is not None})
    except ValueError as error:
        calls = "|".join(map(re.escape, _AS_OPTIONS))
        raise jg.GameError(re.sub(calls, lambda call: _AS_OPTIONS[call[0]], str(error))) from None


def _check_status(concept: str, status: np.ndarray) -> None:
    """Only a search whose target is the user's may report how near it came."""
    causes = {Status.DIVERGED: "lost its numbers to overflow"}
    if "target" not in CONCEPTS[concept].options:
        unsure = Status.TARGET_MISSED, Status.TARGET_UNRESOLVED
        causes |= dict.fromkeys(unsure, "found no answer that passes its own check")
    for code, cause in causes.items():
        if (failed := status == code).any():
            where = f" on {failed.sum():,} of {failed.size:,} games" if failed.ndim else ""
            raise RunFailed(f"--concept {concept} {cause}{where}")


def _plain(game: jg.Game, facts: Facts) -> Facts:
    """With policies by name, statuses as words, and fractions as text."""

    def plain(key: str, value: Any) -> Any:
        match key if value is not None else None:
            case "equilibria":
                return [_plain(game, own) for own in value]
            case "status":
                return reports.status_names(value)
            case "policy":
                return reports.policy_tables(game, value)
            case "exact_policy":
                return wording.named(game, [rows.astype(str) for rows in value])
            case "exact_values":
                return list(map(str, value))
        return value

    return {key: plain(key, value) for key, value in facts.items()}
