"""Networks as pytrees, and the policies that they define."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Bool, Float

import jaxgames as jg


class MLP(nn.Module):
    """Rectified linear layers. The outputs start at zero: no value, and a uniform policy."""

    outputs: int
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, features: Float[Array, "*B F"]) -> Float[Array, "*B outputs"]:
        for width in self.hidden:
            layer = nn.Dense(width, kernel_init=nn.initializers.he_uniform())
            features = nn.relu(layer(features))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(features)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Network:
    """A flax module with its weights. ``jax.grad`` and optax treat it as the weights."""

    weights: Any
    module: nn.Module = dataclasses.field(metadata={"static": True})

    def __call__(self, features: Float[Array, "*B F"]) -> Float[Array, "*B outputs"]:
        outputs: Any = self.module.apply(self.weights, features)
        return outputs

    def lookup(
        self,
        environment: jg.Environment,
        uses: int,
        rule: Callable[[Array, Array], Array] = lambda outputs, legal: outputs,
    ) -> Callable[[Any], Array]:
        """``rule(outputs, legal)`` as a function of about ``uses`` observations, in batches."""
        return environment.lookup(lambda features, legal: rule(self(features), legal), uses)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NetworkPolicy:
    """A policy for a game too large for a table. ``rule`` turns outputs into probabilities."""

    network: Network
    rule: Callable[[Array, Array], Array] = dataclasses.field(metadata={"static": True})

    def apply(
        self, features: Float[Array, "*B F"], legal: Bool[Array, "*B A"]
    ) -> Float[Array, "*B A"]:
        """The probability of each action."""
        return self.rule(self.network(features), legal)
