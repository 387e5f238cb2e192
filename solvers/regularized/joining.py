"""All players' infosets as those of one player, who makes each sweep for them all. Host side."""

import functools
import itertools

import numpy as np
from jaxtyping import Int

import jaxgames as jg
from jaxgames.core.structure import Structure, Treeplex


@functools.lru_cache(maxsize=8)
def as_one_player(structure: Structure) -> jg.Game:
    """A game without payoffs. After the empty sequence come each player's others, in order."""
    pairs = list(zip(structure.treeplexes, sequences_of(structure), strict=True))
    parent = np.concatenate([sequences[own.parent] for own, sequences in pairs])
    num_actions = np.concatenate([own.num_actions for own, _ in pairs])
    # No sweep reads a name, so those of any player will do.
    joined = Treeplex(parent, num_actions, structure.treeplexes[0].naming)
    return jg.Game(structure=Structure((joined,), structure.name))


def sequences_of(structure: Structure) -> list[Int[np.ndarray, " _"]]:
    """Per player, where each of that player's sequences lies among those of ``as_one_player``."""
    ends = np.cumsum([1, *(own.num_sequences - 1 for own in structure.treeplexes)])
    return [np.r_[0, start:end].astype(np.int32) for start, end in itertools.pairwise(ends)]
