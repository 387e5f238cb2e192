"""The answer of a concept, as text for people or for JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

import jaxgames as jg
from jaxgames.policies.tables import by_name
from solvers import Status
from solvers.cli.printing import Facts, columns, game_line, per_player, spread
from solvers.cli.reports import policy_tables, status_names

MOST_INFOSETS, MOST_PROFILES = 50, 20
# A longer fraction is harder to read than its decimal.
LONGEST_DENOMINATOR = 9999
# An interior-point method leaves such a trace on every profile.
NEGLIGIBLE = 1e-9

Row = Sequence[object]


def as_text(game: jg.Game, concept: str, facts: Facts) -> str:
    """A few aligned lines; and of one game, a table of the answer itself."""
    settings = [x for x in ("objective", "leader", "alpha", "population", "columns") if x in facts]
    rows = [("game", game_line(game)), ("concept", concept), *((x, facts[x]) for x in settings)]
    summary = columns([*rows, *_figures(facts)])
    return summary if game.batch_shape else f"{summary}\n\n{_details(game, facts)}"


def for_json(game: jg.Game, facts: Facts) -> Facts:
    """With policies by name, statuses as words, and fractions as text."""

    def plain(key: str, value: Any) -> Any:
        match key if value is not None else None:
            case "equilibria":
                return [for_json(game, own) for own in value]
            case "status":
                return status_names(value)
            case "policy":
                return policy_tables(game, value)
            case "exact_policy":
                return [by_name(game, p, rows.astype(str).tolist()) for p, rows in enumerate(value)]
            case "exact_values":
                return list(map(str, value))
        return value

    return {key: plain(key, value) for key, value in facts.items()}


def _figures(facts: Facts) -> Iterator[Row]:
    if found := facts.get("equilibria"):
        yield "extreme equilibria", f"{len(found):,}"
        yield "components", f"{found[-1]['component'] + 1:,}"
        yield "worst gap", spread(max(float(own["gap"]) for own in found))
        return
    status = np.asarray(facts.get("status", Status.DONE))
    if not np.isin(status, [Status.DONE, Status.TARGET_REACHED]).all():
        counts = Counter(status_names(status.ravel()))
        words = (f"{count:,} {name}" if status.ndim else name for name, count in counts.items())
        yield "status", ", ".join(words)
    for key, label in ("gap", "gap"), ("cce_gap", "coarse gap"):
        if key in facts:
            yield label, spread(facts[key])
    if "values" in facts:
        yield "values", per_player(facts["values"])


def _details(game: jg.Game, facts: Facts) -> str:
    if "distribution" in facts:
        actions, shares = facts["actions"], np.asarray(facts["distribution"])
        if "columns" in facts:
            order = np.argsort(-shares.round(12), kind="stable")
            named_shares = ((actions[0][k], _number(shares[k].round(9))) for k in order)
            return columns([("agent", "share"), *named_shares])
        is_symmetric = "alpha" in facts and len(actions) == 2 and set(actions[0]) == set(actions[1])
        hint = "\nEach player is a population; --agents ranks the rows as one."
        return _profiles(actions, shares) + hint * (is_symmetric and game.is_normal_form)
    if "ratings" in facts:
        ratings, weights = np.asarray(facts["ratings"]), np.asarray(facts["policy"][0])[0]
        rows = zip(facts["actions"][0], ratings.round(9) + 0, weights.round(9), strict=True)
        ranked = sorted(rows, key=lambda row: -row[1])
        cells = [(agent, _number(rating), _number(weight)) for agent, rating, weight in ranked]
        return columns([("agent", "rating", "weight"), *cells])
    header = ("player", "plays") if game.is_normal_form else ("player", "infoset", "plays")
    if "equilibria" in facts:
        lines = (
            line for n, own in enumerate(facts["equilibria"], 1) for line in _numbered(game, n, own)
        )
        return columns([("", "component", "values", *header), *lines])
    if (count := sum(own.shape[0] for own in game.treeplexes)) > MOST_INFOSETS:
        return f"The policy has {count:,} infosets; --json prints it, and --out FILE saves it."
    return columns([header, *_plays(game, facts)])


def _numbered(game: jg.Game, number: int, facts: Facts) -> Iterator[Row]:
    """The lines of one equilibrium. The first says which it is."""
    first, *others = list(_plays(game, facts)) or [("", "", "")]
    yield number, facts["component"], ", ".join(map(_number, facts["exact_values"])), *first
    yield from (("", "", "", *line) for line in others)


def _plays(game: jg.Game, facts: Facts) -> Iterator[Row]:
    for player, rows in enumerate(facts.get("exact_policy") or facts["policy"]):
        for infoset, row in by_name(game, player, rows.tolist()).items():
            shares = (x if p == 1 else f"{x} ({_number(p)})" for x, p in row.items() if p)
            plays = ", ".join(shares)
            yield (player, plays) if game.is_normal_form else (player, infoset, plays)


def _profiles(actions: Sequence[Sequence[str]], distribution: np.ndarray) -> str:
    order = np.argsort(-distribution.round(12), axis=None, kind="stable")
    shown, rest = np.split(order[: np.count_nonzero(distribution > NEGLIGIBLE)], [MOST_PROFILES])
    rows = [("probability", *(f"player {player}" for player in range(len(actions))))]
    for profile in zip(*np.unravel_index(shown, distribution.shape), strict=True):
        labels = (own[action] for own, action in zip(actions, profile, strict=True))
        rows.append((_number(distribution[profile]), *labels))
    more = f"\n{_number(distribution.flat[rest].sum())} is on {len(rest):,} more; --json has all."
    return columns(rows) + more * bool(rest.size)


def _number(x: Fraction | float) -> str:
    is_short = isinstance(x, Fraction) and max(x.denominator, abs(int(x))) <= LONGEST_DENOMINATOR
    return str(x) if is_short else f"{float(x):.6g}"
