"""What the deep variants of CFR share: networks fitted to sampled regrets and policies."""

from typing import Any, NamedTuple

from jaxtyping import PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import count, rate
from solvers.learning.neural import Model
from solvers.learning.parts.choices import match_regrets
from solvers.learning.parts.episodes import Actor
from solvers.learning.parts.memories import Memory
from solvers.learning.parts.networks import Network
from solvers.learning.regression import RegressionLearner, cross_entropy, squared_errors


class Regression(NamedTuple):
    """A network and the memory of examples that it is fitted to."""

    model: Model
    examples: Any


class AdvantageLearner(RegressionLearner):
    """A learner that plays by regret matching on a network of mean advantages.

    Attributes:
        traversals: How many are sampled in an iteration.
        memory: How many examples each network keeps.
        updates: Gradient steps of the advantage network in an iteration.
        learning_rate: That of the advantage network.
        average_updates: Gradient steps of the average network in an iteration.
        average_learning_rate: That of the average network.
    """

    traversals: int = count()
    memory: int = count()
    updates: int = count()
    learning_rate: float = rate()
    average_updates: int = count()
    average_learning_rate: float = rate()

    def new_regressions(
        self, environment: jg.Environment, examples: Memory, key: PRNGKeyArray
    ) -> tuple[Regression, Regression]:
        """Those of the advantages and of the average, which start from the same weights."""
        model = self.new_model(environment, key, learning_rate=self.learning_rate)
        other = self.new_model(environment, key, learning_rate=self.average_learning_rate)
        average = other._replace(network=model.network)
        return Regression(model, examples), Regression(average, examples)

    def actor(self, environment: jg.Environment, advantages: Network, episodes: int) -> Actor:
        """The policy of an advantage network, for about so many episodes."""
        return advantages.lookup(environment, episodes * environment.max_steps, match_regrets)

    def fit_advantages(
        self, environment: jg.Environment, model: Model, examples: Memory, key: PRNGKeyArray
    ) -> Regression:
        task = environment, model, examples, squared_errors, key
        model = self.regress(*task, updates=self.updates, learning_rate=self.learning_rate)
        return Regression(model, examples)

    def fit_average(
        self, environment: jg.Environment, model: Model, examples: Memory, key: PRNGKeyArray
    ) -> Regression:
        task = environment, model, examples, cross_entropy, key
        updates, learning_rate = self.average_updates, self.average_learning_rate
        model = self.regress(*task, updates=updates, learning_rate=learning_rate)
        return Regression(model, examples)
