"""Tells whether the host can read an array, or must leave it unchecked."""

from typing import Any

import jax


def is_traced(tree: Any) -> bool:
    """Whether any leaf is a tracer, so that the host cannot see its value."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_visible(tree: Any) -> bool:
    """Whether this process can read every leaf: none is traced or held by another host."""
    leaves = jax.tree.leaves(tree)
    return not is_traced(leaves) and all(getattr(x, "is_fully_addressable", True) for x in leaves)
