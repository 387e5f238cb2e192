"""How a learner drives an optax optimizer.

It takes a whole optimizer, whose updates are added to the weights, or a function that builds one
from a learning rate. A lone transformation is only a part of one, and is refused. A chain of
the user's own is watched: if its first step ``climbs``, the run ends as diverged.
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool

from jaxgames.layouts.gathers import platform

Finished: TypeAlias = optax.GradientTransformation | optax.MultiSteps
Optimizer: TypeAlias = Callable[[Any], Finished] | Finished

# For a target that moves every few updates, behind which the usual momentum would lag.
BRISK_MUON = functools.partial(optax.contrib.muon, beta=0.8, ns_steps=3)
# Optax's default: a, b and c of the step X ← (a + b G + c G²) X, where G is X Xᵀ.
COEFFICIENTS = 3.4445, -4.7750, 2.0315
# Where optax keeps the transformations of which it chains its optimizers.
_TRANSFORMATIONS = "optax._src.transform", "optax.transforms"


def check_optimizer(learner: Any, name: str) -> None:
    """Refuses a setting that is no ``Optimizer``, or one that would ignore a learning rate."""
    optimizer, owner = getattr(learner, name), type(learner).__name__
    if callable(optimizer):
        return
    if not isinstance(optimizer, Finished):
        raise ValueError(
            f"{owner}: {name} must be one from optax, such as optax.sgd, not {optimizer!r}"
        )
    for setting, value in vars(learner).items():
        unset = None, *(preset.get(setting) for preset in learner.presets.values())
        if setting.endswith("learning_rate") and all(value is not other for other in unset):
            raise ValueError(
                f"{owner} cannot use {setting}, since a finished optimizer has its own; "
                "pass optax.adam in place of optax.adam(...)"
            )


def is_named(optimizer: Optimizer) -> bool:
    """Whether it is one of optax's own functions of a learning rate, which all step downhill."""
    function = getattr(optimizer, "func", optimizer)
    if not (inspect.isfunction(function) and function.__module__.startswith("optax.")):
        return False
    return list(inspect.signature(function).parameters)[:1] == ["learning_rate"]


def built(optimizer: Optimizer, learning_rate: ArrayLike) -> Finished:
    """The optimizer at that learning rate. A finished one keeps its own."""
    whole: Any = optimizer
    if callable(optimizer):
        whole = _for_platform(optimizer)(jnp.float32(learning_rate))
    if not isinstance(whole, Finished):
        raise ValueError(
            "optimizer must turn a learning rate into an optax optimizer, as optax.sgd does; "
            "a schedule belongs in learning_rate"
        )
    is_lone = type(whole) is optax.GradientTransformation and not is_named(optimizer)
    if is_lone and whole.update.__module__.startswith(_TRANSFORMATIONS):
        raise ValueError(
            "optimizer must be a whole one such as optax.adam, not a lone transformation such as "
            "optax.scale_by_adam or optax.clip, which steps up the gradient; chain it with "
            "optax.scale_by_learning_rate"
        )
    return whole


def retuned(state: optax.OptState, fresh: optax.OptState) -> optax.OptState:
    """``state`` with the hyperparameters of ``fresh``.

    An optimizer from ``optax.inject_hyperparams`` reads its learning rate from its state.
    """
    injected = jax.tree_util.GetAttrKey("hyperparams")
    return jax.tree.map_with_path(lambda path, x, new: new if injected in path else x, state, fresh)


def climbs(change: Any, gradient: Any) -> Bool[Array, ""]:
    """Whether a step raises the loss along some weight, and lowers it along none."""
    slopes = ravel_pytree(change)[0] * ravel_pytree(gradient)[0]
    return (slopes >= 0).all() & (slopes > 0).any()


def _for_platform(optimizer: Any) -> Any:
    """On an accelerator, ``stacked_muon`` in place of a preset's Muon."""
    # The padding of a stack costs a CPU more than its fewer products save.
    if platform() == "cpu" or optimizer not in (optax.contrib.muon, BRISK_MUON):
        return optimizer
    return functools.partial(stacked_muon, **getattr(optimizer, "keywords", {}))


def stacked_muon(
    learning_rate: ArrayLike, ns_steps: int = 5, **options: Any
) -> optax.GradientTransformation:
    """``optax.contrib.muon``, with the same state, but orthogonalizing all matrices at once.

    Optax takes 15 small products for each matrix. Compiled for an H100, an iteration of NFSP on
    Leduc poker takes 348 launches with it, and 158 with this.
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
