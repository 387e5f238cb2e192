"""How a learner drives an optax optimizer, whether it is finished or built from a learning rate."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxgames.layouts.gathers import platform
from jaxgames.tracing import is_traced

Finished: TypeAlias = optax.GradientTransformation | optax.MultiSteps
Optimizer: TypeAlias = Callable[[Any], Finished] | Finished


def is_finished(optimizer: Any) -> bool:
    return isinstance(optimizer, optax.GradientTransformation | optax.MultiSteps)


def built(optimizer: Any, learning_rate: ArrayLike) -> Finished:
    """The optimizer at that learning rate. A finished one keeps its own."""
    if not is_finished(optimizer):
        # The padding of a stack costs a CPU more than its fewer products save.
        factory = optimizer if platform() == "cpu" else stacked(optimizer)
        optimizer = factory(jnp.float32(learning_rate))
    if not is_finished(optimizer):
        raise ValueError(
            "optimizer must turn a learning rate into an optax optimizer, as optax.sgd does; "
            "a schedule belongs in learning_rate"
        )
    return optimizer


def retuned(state: optax.OptState, fresh: optax.OptState) -> optax.OptState:
    """``state`` with the hyperparameters of ``fresh``.

    An optimizer from ``optax.inject_hyperparams`` reads its learning rate from its state.
    """
    injected = jax.tree_util.GetAttrKey("hyperparams")
    return jax.tree.map_with_path(lambda path, x, new: new if injected in path else x, state, fresh)


def descend(
    optimizer: Finished,
    loss: Callable[[Any], Float[Array, ""]],
    weights: Any,
    state: optax.OptState,
) -> tuple[Any, optax.OptState, Float[Array, ""]]:
    """The weights and the state after one step, and the loss before it."""
    value, gradient = jax.value_and_grad(loss)(weights)
    change, state = optimizer.update(gradient, state, weights)
    return optax.apply_updates(weights, change), state, value


def check_descends(optimizer: Optimizer, weights: Any) -> Bool[ArrayLike, ""]:
    """Refuses a mere part of an optimizer, which lacks the sign that turns a gradient downhill.

    One that holds traced numbers cannot be refused. The result then tells whether it descends.
    """
    if _is_standard(optimizer):
        return True
    leaves, structure = jax.tree.flatten(weights)
    trial = _trial(optimizer, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
    if is_traced(jax.make_jaxpr(trial)().consts):
        return ~trial()
    with jax.core.eval_context():
        climbs = bool(trial())
    if climbs:
        raise ValueError(
            "optimizer steps up the gradient, as optax.scale_by_adam or optax.clip does alone; "
            "pass a whole one such as optax.adam, or end the chain with scale_by_learning_rate"
        )
    return True


def _is_standard(optimizer: Any) -> bool:
    """Whether it is one of optax's functions of a learning rate, which need no trial."""
    function = getattr(optimizer, "func", optimizer)
    if not (inspect.isfunction(function) and function.__module__.startswith("optax.")):
        return False
    return list(inspect.signature(function).parameters)[:1] == ["learning_rate"]


@functools.lru_cache
def _trial(optimizer: Optimizer, structure: Any, kinds: tuple[Any, ...]) -> Any:
    """Tells whether a few steps on a loss that is the sum of the weights raise all of them."""

    @jax.jit
    def trial() -> Bool[Array, ""]:
        start = structure.unflatten([jnp.zeros(*kind) for kind in kinds])
        rule = built(optimizer, 1e-3)
        end, _ = jax.lax.fori_loop(
            0, 8, lambda _, now: descend(rule, optax.tree.sum, *now)[:2], (start, rule.init(start))
        )
        return jnp.stack([(leaf > 0).all() for leaf in jax.tree.leaves(end)]).all()

    return trial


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
