"""The presets' Muon optimizers, and a form of them that launches fewer kernels."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike

# For a target that moves every few updates, behind which the usual momentum would lag.
BRISK_MUON = functools.partial(optax.contrib.muon, beta=0.8, ns_steps=3)
# Optax's default: a, b and c of the step X ← (a + b G + c G²) X, where G is X Xᵀ.
COEFFICIENTS = 3.4445, -4.7750, 2.0315


def stacked(optimizer: Any) -> Any:
    """``stacked_muon`` in place of a preset's Muon. Any other optimizer stays as it is."""
    if optimizer is BRISK_MUON:
        return functools.partial(stacked_muon, **BRISK_MUON.keywords)
    return stacked_muon if optimizer is optax.contrib.muon else optimizer


def stacked_muon(
    learning_rate: ArrayLike, ns_steps: int = 5, **options: Any
) -> optax.GradientTransformation:
    """``optax.contrib.muon``, with the same state, but orthogonalizing all matrices at once.

    Optax takes 15 small products for each matrix, which are most of a learner's launches on a GPU.
    """
    rest = optax.contrib.muon(1.0, ns_steps=0, **options)

    def update(gradient: Any, state: optax.OptState, weights: Any = None) -> tuple[Any, Any]:
        change, state = rest.update(gradient, state, weights)
        leaves, structure = jax.tree.flatten(change)
        # Optax has already scaled each matrix for its shape, which belongs after these steps.
        scales = {
            index: math.sqrt(max(1, leaf.shape[1] / leaf.shape[0]))
            for index, leaf in enumerate(leaves)
            if leaf.ndim == 2
        }
        matrices = [leaves[index] / scale for index, scale in scales.items()]
        matrices = _orthogonalized(matrices, ns_steps)
        for (index, scale), matrix in zip(scales.items(), matrices, strict=True):
            leaves[index] = scale * matrix
        return jax.tree.unflatten(structure, [learning_rate * leaf for leaf in leaves]), state

    return optax.GradientTransformation(rest.init, update)


def _orthogonalized(matrices: Sequence[Array], steps: int) -> list[Array]:
    """Newton-Schulz steps on one stack. They commute with transposing and padding with zeros."""
    if not matrices:
        return []
    wide = [x.T if x.shape[0] > x.shape[1] else x for x in matrices]
    rows, columns = (max(x.shape[axis] for x in wide) for axis in (0, 1))
    stack = jnp.stack([jnp.pad(x, ((0, rows - len(x)), (0, columns - x.shape[1]))) for x in wide])
    # With the square completed, only constants are added, which XLA fuses into the products.
    a, b, c = COEFFICIENTS
    identity = np.eye(rows, dtype=stack.dtype)
    for _ in range(steps):
        shifted = stack @ stack.mT + b / (2 * c) * identity
        stack = (c * (shifted @ shifted) + (a - b**2 / (4 * c)) * identity) @ stack
    return [
        (own.T if x.shape[0] > x.shape[1] else own)[: x.shape[0], : x.shape[1]].astype(x.dtype)
        for own, x in zip(stack, matrices, strict=True)
    ]
