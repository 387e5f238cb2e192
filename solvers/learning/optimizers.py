"""How a learner drives an optax optimizer, whether it is finished or built from a learning rate."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxgames.layouts.gathers import platform
from jaxgames.tracing import is_traced
from solvers.learning.muon import stacked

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
