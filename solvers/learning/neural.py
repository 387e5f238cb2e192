"""What learners with networks share: building a network and fitting it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

import jaxgames as jg
from solvers.learning.experience import blank_observation
from solvers.learning.learner import Learner
from solvers.learning.networks import MLP, Network
from solvers.learning.settings import count
from solvers.pytree import static

Optimizer: TypeAlias = Callable[[Any], optax.GradientTransformation] | optax.GradientTransformation

# For a target that moves every few updates, behind which the usual momentum would lag.
BRISK_MUON = functools.partial(optax.contrib.muon, beta=0.8, ns_steps=3)


class Model(NamedTuple):
    """A network in training. ``loss`` is the mean over its latest fit."""

    network: Network
    optimizer_state: optax.OptState
    loss: Float[Array, ""]


class NeuralLearner(Learner):
    """A learner with networks. Each network serves all the players.

    Attributes:
        width: The units in each hidden layer of the default network.
        depth: The hidden layers of the default network.
        network: Replaces the default: builds a flax linen module from its number of outputs.
        optimizer: Builds an optax optimizer from a learning rate, as ``optax.sgd`` does. A
            finished optimizer is used as it is, with its own learning rate. The default is the
            preset's, or else Adam.
    """

    width: int = count()
    depth: int = count(at_least=0)
    network: Callable[[int], nn.Module] | None = static(None)
    optimizer: Optimizer | None = static(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        name, network, optimizer = type(self).__name__, self.network, self.optimizer
        if network is not None and (isinstance(network, nn.Module) or not callable(network)):
            raise ValueError(
                f"{name}: network must be a function from a number of outputs to a flax module, "
                f"such as flax.linen.Dense, not a {type(network).__name__}"
            )
        if not (callable(optimizer) or isinstance(optimizer, optax.GradientTransformation | None)):
            raise ValueError(
                f"{name}: optimizer must be one from optax, such as optax.sgd, not {optimizer!r}"
            )

    def new_model(
        self,
        environment: jg.Environment,
        key: PRNGKeyArray,
        inputs: Array | None = None,
        outputs: int | None = None,
    ) -> Model:
        """A network, by default from an infoset's features to one output per action."""
        if inputs is None:
            inputs = environment.features(blank_observation(environment))
        outputs = outputs or environment.num_actions
        module = self.network(outputs) if self.network else MLP(outputs, (self.width,) * self.depth)
        network = Network(module.init(key, inputs[None]), module)
        if (shape := jax.eval_shape(network, inputs[None]).shape[1:]) != (outputs,):
            raise ValueError(f"network must give {outputs} outputs a row, but gives {list(shape)}")
        return Model(network, self._optimizer(0.0).init(network), jnp.float32(0))

    def fit(
        self,
        model: Model,
        loss: Callable[[Network, PRNGKeyArray], Float[Array, ""]],
        key: PRNGKeyArray,
        *,
        updates: int,
        learning_rate: Any,
    ) -> Model:
        """The model after some steps down ``loss(network, key)``, each with a new key."""
        optimizer = self._optimizer(learning_rate)

        def update(model: Model, key: PRNGKeyArray) -> tuple[Model, None]:
            value, gradient = jax.value_and_grad(loss)(model.network, key)
            change, optimizer_state = optimizer.update(
                gradient, model.optimizer_state, model.network
            )
            network = optax.apply_updates(model.network, change)
            return Model(network, optimizer_state, model.loss + jnp.float32(value) / updates), None

        # Zero times the old loss, so that one that was not finite is never forgotten.
        model = model._replace(loss=0 * model.loss)
        return jax.lax.scan(update, model, jax.random.split(key, updates))[0]

    def _optimizer(self, learning_rate: Any) -> optax.GradientTransformation:
        if isinstance(self.optimizer, optax.GradientTransformation):
            return self.optimizer
        return (self.optimizer or optax.adam)(jnp.float32(learning_rate))
