"""Brings arrays to the host, random keys included, which NumPy cannot hold as they are."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxgames.extend import is_visible


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _KeyData:
    data: Any
    dtype: Any = dataclasses.field(metadata={"static": True})


def without_keys(tree: Any) -> Any:
    """A tree whose leaves NumPy can hold. ``with_keys`` is the inverse."""
    return jax.tree.map(
        lambda x: _KeyData(jax.random.key_data(x), x.dtype) if is_key(x) else x, tree
    )


def with_keys(tree: Any) -> Any:
    def is_data(node: Any) -> bool:
        return isinstance(node, _KeyData)

    def restored(node: Any) -> Any:
        return jax.random.wrap_key_data(node.data, dtype=node.dtype) if is_data(node) else node

    return jax.tree.map(restored, tree, is_leaf=is_data)


def plain_array(leaf: Any) -> np.ndarray:
    """An array on the host. A random key becomes its data. All hosts that share it must call."""
    leaf = jax.random.key_data(leaf) if is_key(leaf) else leaf
    return np.asarray(leaf if is_visible(leaf) else process_allgather(leaf, tiled=True))
