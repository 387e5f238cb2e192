"""Equality by content, for the static part of a pytree."""

import functools
import hashlib
import json
from typing import Any

import numpy as np

NUMBERS_AT_ONCE = 2**20


def digest(*parts: Any) -> str:
    """A SHA-256 of integer arrays and of nested tuples of strings and numbers.

    Stored files hold these digests, so the encoding must never change.
    """
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            text, numbers = str(part.shape).encode(), part.ravel()
        else:
            text, numbers = json.dumps(part).encode(), np.zeros(0, "<i4")
        sha.update((len(text) + 4 * numbers.size).to_bytes(8, "little") + text)
        for start in range(0, numbers.size, NUMBERS_AT_ONCE):
            sha.update(numbers[start : start + NUMBERS_AT_ONCE].astype("<i4").data)
    return sha.hexdigest()


class HashedByContent:
    """Makes equal tables one key in JAX's caches, so that they compile once."""

    def content(self) -> tuple[Any, ...]:
        """The arguments of ``digest`` that identify this object."""
        raise NotImplementedError

    @functools.cached_property
    def digest(self) -> str:
        return digest(*self.content())

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return self is other or self.digest == other.digest

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.digest[:12]})"
