"""Makes the labels of a file into names, which must be unique."""

from collections.abc import Iterable

from jaxgames.rules.tree import Labels


class UniqueNames:
    """Hands out each label as it is the first time, and then with " #2", " #3" and so on."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def take(self, label: str) -> str:
        name = label
        while name in self._uses:
            self._uses[label] += 1
            name = f"{label} #{self._uses[label]}"
        self._uses[name] = 1
        return name


def unique_labels(labels: Iterable[str | None]) -> Labels:
    """Unique names. A missing label becomes its position, counted from 1."""
    given = [str(position) if label is None else label for position, label in enumerate(labels, 1)]
    return tuple(given if len(set(given)) == len(given) else map(UniqueNames().take, given))
