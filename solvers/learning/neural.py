"""What learners with networks share: building a network and fitting it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

import jaxgames as jg
from jaxgames.layouts.gathers import unrolls
from jaxgames.tracing import nan_unless
from solvers.learning.learner import Learner, Playable, count, preset_for
from solvers.learning.parts import optimizers
from solvers.learning.parts.episodes import blank_observation
from solvers.learning.parts.networks import MLP, Network, new_network
from solvers.protocol.hyperparameters import static

# Each one that is written out takes seconds to compile.
MAX_UNROLLED_UPDATES = 2


class Model(NamedTuple):
    """A network in training. ``loss`` is the mean over its latest fit."""

    network: Network
    optimizer_state: optax.OptState
    loss: Float[Array, ""]

    def watched(self) -> Any:
        """What must stay finite. An optimizer's scalars need not: a limit may be infinite."""
        moments = [leaf for leaf in jax.tree.leaves(self.optimizer_state) if leaf.ndim]
        return self.network.trained, moments, self.loss


class NeuralLearner(Learner):
    """A learner with networks. Each network serves all the players.

    Attributes:
        width: The units in each hidden layer of the default network.
        depth: The hidden layers of the default network.
        network: Replaces the default: builds a flax linen module from its number of outputs. Only
            its "params" are trained; other collections, such as "batch_stats", keep their values.
        optimizer: Builds an optax optimizer from a learning rate, as ``optax.sgd`` does. A
            finished optimizer is used as it is, with its own learning rate. The default is the
            preset's, or else Adam.
    """

    width: int = count()
    depth: int = count(at_least=0)
    network: Callable[[int], nn.Module] | None = static(None)
    optimizer: optimizers.Optimizer | None = static(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        name, network, optimizer = type(self).__name__, self.network, self.optimizer
        if network is not None and (isinstance(network, nn.Module) or not callable(network)):
            raise ValueError(
                f"{name}: network must be a function from a number of outputs to a flax module, "
                f"such as flax.linen.Dense, not a {type(network).__name__}"
            )
        if not (optimizer is None or callable(optimizer) or optimizers.is_finished(optimizer)):
            raise ValueError(
                f"{name}: optimizer must be one from optax, such as optax.sgd, not {optimizer!r}"
            )

    def check(self, game: Playable) -> None:
        rates = [f.name for f in dataclasses.fields(self) if f.name.endswith("learning_rate")]
        preset = preset_for(self.presets, game.name)
        given = [x for x in rates if all(getattr(self, x) is not y for y in (None, preset.get(x)))]
        if given and optimizers.is_finished(self.optimizer):
            raise ValueError(
                f"{type(self).__name__} cannot use {' and '.join(given)}, since a finished "
                "optimizer has its own; pass optax.adam in place of optax.adam(...)"
            )

    def new_model(
        self,
        environment: jg.Environment,
        key: PRNGKeyArray,
        inputs: Array | None = None,
        outputs: int | None = None,
        *,
        learning_rate: Any = 0.0,
    ) -> Model:
        """A network, by default from an infoset's features to one output per action.

        ``learning_rate`` is the first one, which some optimizers keep in their state.
        """
        if inputs is None:
            inputs = environment.features(blank_observation(environment))
        outputs = outputs or environment.num_actions
        module = self.network(outputs) if self.network else MLP(outputs, (self.width,) * self.depth)
        network = new_network(module, key, inputs, outputs)
        optimizer = self.optimizer or optax.adam
        state = optimizers.built(optimizer, learning_rate).init(network.trained)
        descends = optimizers.check_descends(optimizer, network.trained)
        return Model(network, state, nan_unless(descends, jnp.float32(0)))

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
        network, state, _ = model
        optimizer = optimizers.built(self.optimizer or optax.adam, learning_rate)
        if not optimizers.is_finished(self.optimizer):
            state = optimizers.retuned(state, optimizer.init(network.trained))

        def update(old: Model, key: PRNGKeyArray) -> tuple[Model, None]:
            def own_loss(trained: Network) -> Float[Array, ""]:
                return jnp.float32(loss(network.with_trained(trained), key))

            *new, value = optimizers.descend(optimizer, own_loss, old.network, old.optimizer_state)
            return Model._make([*new, old.loss + value / updates]), None

        # Zero times the old loss, so that one that was not finite is never forgotten.
        model = Model(network.trained, state, 0 * model.loss)
        keys = jax.random.split(key, updates)
        model = jax.lax.scan(update, model, keys, unroll=unrolls(updates, MAX_UNROLLED_UPDATES))[0]
        return model._replace(network=network.with_trained(model.network))
