"""Tells which of JAX's transformations and settings surround a call."""

from typing import Any

import jax
import jax.numpy as jnp

# Its result is a tracer only under ``jit``, and no other operation is as quick to call.
_probe = jax.jit(lambda: 0)
# Within ``with tuned_for(device)``, programs are traced for that device, which need not be present.
tuned_for = jax.make_user_context()


def is_traced(tree: Any) -> bool:
    """Whether any leaf is a tracer, so that the host cannot see its value."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_visible(tree: Any) -> bool:
    """Whether this process can read every leaf: none is traced or held by another host."""
    leaves = jax.tree.leaves(tree)
    return not is_traced(leaves) and all(getattr(x, "is_fully_addressable", True) for x in leaves)


def runs_now(tree: Any) -> bool:
    """False under ``jit``, even where the tree is a constant of the traced function."""
    return not is_traced((tree, _probe()))


def nan_unless(valid: Any, tree: Any) -> Any:
    """The traced form of a refusal: every float in the tree is NaN where ``valid`` is false.

    ``valid`` has the leading axes of each leaf, or none. Where it holds, values and derivatives
    are unchanged; elsewhere the derivatives are NaN too.
    """

    def mark(leaf: Any) -> Any:
        if not jnp.issubdtype(dtype := jnp.result_type(leaf), jnp.floating):
            return leaf
        factor = jnp.where(valid, 1, jnp.nan).astype(dtype)
        factor = jnp.expand_dims(factor, range(factor.ndim, jnp.ndim(leaf)))
        # XLA turns a product with a converted boolean into a selection, which keeps its zeros.
        return leaf * factor - (1 - factor)

    return jax.tree.map(mark, tree)


def default_device() -> Any:
    """The device that ``jax.default_device`` has set, or else JAX's first."""
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def target_device() -> Any:
    """The device that the program being traced is tuned for."""
    return tuned_for.value or default_device()


def varying(carry: Any, *inputs: Any) -> Any:
    """Under ``shard_map``, marks all of a loop's carry as varying wherever it or an input does."""

    def axes(tree: Any) -> set[str]:
        tracers = filter(is_traced, jax.tree.leaves(tree))
        return {axis for x in tracers for axis in jax.typeof(x).manual_axis_type.varying}

    wanted = axes((carry, inputs))
    return jax.tree.map(lambda x: jax.lax.pcast(x, tuple(wanted - axes(x)), to="varying"), carry)
