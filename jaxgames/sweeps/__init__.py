"""The operations from which tabular solvers are written.

They work on one game, and on opaque vectors with one number per sequence of one player. Arithmetic
between a player's vectors, and with scalars, works entry by entry. Vectors hold padding: keep it
finite, and get policies from ``normalize``, ``softmax`` or ``greedy``, which zero it.

Every operation passes a trailing lane axis through, so the same code solves a whole tile of games
when vectors are ``[sequences, lanes]`` and scalars are ``[lanes]``.
"""

from jaxgames.layouts.layout import Vector
from jaxgames.sweeps.down_across_up import (
    across,
    across_mass,
    across_relative,
    down,
    payoff_scale,
    plans_of,
    prepare,
    up,
    up_max,
    up_regret,
    up_soft,
)
from jaxgames.sweeps.gains import conditional, others_reach, values_and_gains
from jaxgames.sweeps.traversal import traverse
from jaxgames.sweeps.vectors import (
    Vectors,
    at_root,
    dense_policy,
    from_dense,
    from_sequences,
    greedy,
    infoset_max,
    infoset_sum,
    log_softmax,
    normalize,
    per_infoset,
    policy_vectors,
    softmax,
    to_dense,
    to_sequences,
    uniform,
    zeros,
)

__all__ = [
    "Vector",
    "Vectors",
    "across",
    "across_mass",
    "across_relative",
    "at_root",
    "conditional",
    "dense_policy",
    "down",
    "from_dense",
    "from_sequences",
    "greedy",
    "infoset_max",
    "infoset_sum",
    "log_softmax",
    "normalize",
    "others_reach",
    "payoff_scale",
    "per_infoset",
    "plans_of",
    "policy_vectors",
    "prepare",
    "softmax",
    "to_dense",
    "to_sequences",
    "traverse",
    "uniform",
    "up",
    "up_max",
    "up_regret",
    "up_soft",
    "values_and_gains",
    "zeros",
]
