"""Reads what a lock says of one decision. Host side."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxgames.core.policy_checks import TOLERANCE
from jaxgames.errors import GameError, unknown_name
from jaxgames.rules.tree import Labels
from jaxgames.tracing import is_traced

UNIFORM, EACH, OVERALL = "uniform", "each", "overall"
# Probabilities that add up to within this of 1 leave nothing.
_ROUNDING = 1e-6


class Play(NamedTuple):
    """One number for each action, and groups of actions of which only the sum is given.

    Attributes:
        probabilities: A group's probability is spread evenly over it.
        groups: The actions of each.
    """

    probabilities: Sequence[Any]
    groups: Sequence[Sequence[int]] = ()


class Decision(NamedTuple):
    """Where a play is made.

    Attributes:
        place: How an error names it.
        labels: Its actions.
        shorthand: Gives the actions that a word means, if it is not a label.
    """

    place: str
    labels: Labels
    shorthand: Callable[[str], Sequence[int]] = lambda _: ()

    def read(self, play: Any) -> tuple[Play | None, Play | None]:
        """The lock on each infoset, with at most one group, and that on all of them together."""
        kinds = {EACH, OVERALL}.difference(self.labels)
        parts = play.items() if isinstance(play, Mapping) else ()
        if not any(key in kinds or isinstance(part, Mapping) for key, part in parts):
            return self._whole(play), None
        for key, part in parts:
            if key not in (EACH, OVERALL) or not isinstance(part, Mapping) or not part:
                raise GameError(
                    f"the play at {self.place} has {key!r}: {part!r}, where it takes {EACH!r} or "
                    f"{OVERALL!r} with some actions, as in {{{EACH!r}: {{{self.labels[-1]!r}: 0}}}}"
                )
        each, overall = (
            self._partial(play[key]) if key in play else None for key in (EACH, OVERALL)
        )
        return each and self._with_one_group(each), overall

    def _whole(self, play: Any) -> Play:
        if isinstance(play, str):
            is_uniform = play == UNIFORM and play not in self.labels
            play = dict.fromkeys(self.labels, 1 / len(self.labels)) if is_uniform else {play: 1.0}
        if not isinstance(play, Mapping):
            try:
                probabilities = [self._number(p, play) for p in play]
            except TypeError:
                raise self._no_numbers(play) from None
            if len(probabilities) != len(self.labels):
                raise GameError(
                    f"{self.place} has the actions {list(self.labels)}, but the play is {play!r}"
                )
            return Play(probabilities)
        probabilities = [0.0] * len(self.labels)
        for actions, probability in self._named(play):
            if len(actions) > 1 and (is_traced(probability) or probability):
                raise GameError(
                    f"the play at {self.place} does not say how to split {self._listed(actions)}; "
                    f"name them one by one, or leave it to the solver with {{{EACH!r}: {play!r}}}"
                )
            probabilities[actions[0]] = probability
        if not is_traced(probabilities) and 0 <= sum(probabilities) < 1 - TOLERANCE:
            raise GameError(
                f"the probabilities at {self.place} must sum to 1, but are {play!r}; to leave the "
                f"rest to the solver, write {{{EACH!r}: {play!r}}}, or for a range of hands as a "
                f"whole {{{OVERALL!r}: {play!r}}}"
            )
        return Play(probabilities)

    def _partial(self, play: Mapping[Any, Any]) -> Play:
        """The actions that are not named are one more group, which gets what is left."""
        groups = self._named(play)
        others = [a for a in range(len(self.labels)) if not any(a in own for own, _ in groups)]
        if not is_traced(left := 1 - sum(probability for _, probability in groups)):
            if min(p for _, p in groups) < 0 or not -_ROUNDING < left < math.inf:
                raise GameError(
                    f"the probabilities at {self.place} must be non-negative and sum to at most 1, "
                    f"but are {dict(play)!r}"
                )
            left *= left > _ROUNDING
        groups += [(others, left)] * bool(others)
        shares = {action: p / len(actions) for actions, p in groups for action in actions}
        return Play([shares[action] for action in sorted(shares)], [own for own, _ in groups])

    def _with_one_group(self, play: Play) -> Play:
        shares = play.probabilities
        left = [x for x in play.groups if len(x) > 1 and (is_traced(shares[x[0]]) or shares[x[0]])]
        if len(left) > 1:
            raise GameError(
                f"the play at {self.place} leaves two choices open, among {self._listed(left[0])} "
                f"and among {self._listed(left[1])}; {EACH!r} takes one, so name the actions of "
                f"the other, or use {OVERALL!r}"
            )
        return Play(shares, left)

    def _named(self, play: Mapping[Any, Any]) -> list[tuple[Sequence[int], Any]]:
        found: list[tuple[Sequence[int], Any]] = []
        for word, probability in zip(map(str, play), play.values(), strict=True):
            actions = [self.labels.index(word)] if word in self.labels else self.shorthand(word)
            if not actions:
                raise unknown_name(f"action at {self.place}:", word, self.labels)
            if twice := [a for a in actions if any(a in own for own, _ in found)]:
                raise GameError(f"the play at {self.place} names {self._listed(twice)} twice")
            found.append((actions, self._number(probability, play)))
        return found

    def _number(self, given: Any, play: Any) -> Any:
        try:
            if isinstance(given, str) and given.rstrip().endswith("%"):
                return float(given.rstrip()[:-1]) / 100
            return given if is_traced(given) else float(given)
        except (TypeError, ValueError, OverflowError):
            raise self._no_numbers(play) from None

    def _no_numbers(self, play: Any) -> GameError:
        return GameError(f"the play at {self.place} must give probabilities, not {play!r}")

    def _listed(self, actions: Sequence[int]) -> str:
        return ", ".join(self.labels[action] for action in actions)
