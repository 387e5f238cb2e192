"""Random games of three players. The peers use it too, so it imports no JAX."""

from typing import Any

import numpy as np

SHAPE = 3, 5, 5, 5


def draw(seed: int, count: int) -> np.ndarray:
    """``[count, *SHAPE]``. A smaller count gives the first of the same games."""
    return np.random.default_rng(seed).random((count, *SHAPE))


def is_equilibrium(table: np.ndarray, mixtures: Any) -> bool:
    """Whether NashConv is within 1e-6 of the range of the payoffs."""
    x, y, z = mixtures = np.asarray(mixtures, float)
    values = np.stack([table[0] @ z @ y, x @ (table[1] @ z), y @ np.tensordot(x, table[2], 1)])
    nash_conv = (values.max(1) - (values * mixtures).sum(1)).sum()
    is_policy = mixtures.min() >= -1e-6 and abs(mixtures.sum(1) - 1).max() <= 1e-6
    return bool(is_policy and nash_conv <= 1e-6 * np.ptp(table, (1, 2, 3)).max())
