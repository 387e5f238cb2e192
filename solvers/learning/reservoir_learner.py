"""The iteration that Deep CFR, SD-CFR and DREAM share: sample, remember, refit and average."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.advantage import AdvantageLearner, Regression
from solvers.learning.learner import LearnerState, Playable, count, rate, tabular
from solvers.learning.parts.averages import History, NetworkMixture
from solvers.learning.parts.choices import match_regrets, proportional, softmax
from solvers.learning.parts.memories import ReservoirMemory, added
from solvers.learning.parts.networks import NetworkPolicy
from solvers.learning.parts.traversals import Rows, Traversal, for_average, traverser_at
from solvers.learning.regression import Example, blank_example
from solvers.protocol.hyperparameters import check_choice, static


class ReservoirKnowledge(NamedTuple):
    """What has been learned.

    Attributes:
        advantages: The network that plays.
        average: The network of the average policy, unless ``plans`` makes it needless.
        history: The past advantage networks, if they are kept.
        critic: What the sampling keeps, if anything.
        plans: On a compiled game, the weighted sum of the plans of a history's networks. Summing
            as they arrive spares each measurement a pass over all of them.
    """

    advantages: Regression
    average: Regression | None
    history: History | None = None
    critic: Any = None
    plans: Float[Array, "I A"] | None = None


class ReservoirLearner(AdvantageLearner):
    """Deep CFR, with the sampling left to a subclass.

    Attributes:
        warm_start: Whether the advantage network goes on from its last weights. If not, each
            iteration fits a new one, which takes many more ``updates``.
        average: "network" fits one to the past policies; "history" keeps the past networks.
            Only a compiled game can average those exactly, so elsewhere it does both.
        snapshots: How many networks a history holds. Beyond that it is a random sample of them.
        focus: Weights each example by this power of the traverser's reach under uniform play. At
            0, as in the papers, the many late decisions of a wide game drown the few early ones.
    """

    warm_start: bool = static(True)
    average: str = static("network")
    snapshots: int = count()
    focus: float = rate(at_most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, "warm_start", (True, False))
        check_choice(self, "average", ("network", "history"))

    def sample(
        self,
        environment: jg.Environment,
        knowledge: ReservoirKnowledge,
        traverser: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[Traversal, Rows, Any]:
        """Traversals under the current policy, their action values, and the new critic."""
        raise NotImplementedError(f"{type(self).__name__} must define sample")

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ReservoirKnowledge:
        examples = ReservoirMemory.empty(blank_example(environment), self.memory)
        advantages, average = self.new_regressions(environment, examples, key)
        if self.average == "network":
            return ReservoirKnowledge(advantages, average)
        history = History.empty(advantages.model.network, self.snapshots)
        return ReservoirKnowledge(advantages, average, history)

    def learn(
        self,
        environment: jg.Environment,
        knowledge: ReservoirKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> ReservoirKnowledge:
        (model, regrets), average, history, *_ = knowledge
        keys = iter(jax.random.split(key, 8))
        traverser = traverser_at(environment, t)
        tree, values, critic = self.sample(environment, knowledge, traverser, next(keys))
        focus_key = next(keys)
        weight = t * tree.focused(self.focus, focus_key)
        examples = Example(tree.observation, tree.advantages(values), weight)
        regrets = regrets.add(examples, tree.own & (weight > 0), next(keys))

        if history is not None:
            history = history.add(model.network, t, next(keys))
        if average is not None:
            policy = self.actor(environment, model.network, self.traversals)
            steps = for_average(environment, policy, tree, key, self.traversals)
            played = Example(
                steps.observation, steps.policy, t * steps.focused(self.focus, focus_key)
            )
            policies = average.examples.add(played, steps.others & (played.weight > 0), next(keys))
            average = self.fit_average(environment, average.model, policies, next(keys))

        if not self.warm_start:
            fresh = self.new_model(environment, next(keys), learning_rate=self.learning_rate)
            model = fresh._replace(loss=model.loss)
        advantages = self.fit_advantages(environment, model, regrets, next(keys))
        return ReservoirKnowledge(advantages, average, history, critic, knowledge.plans)

    def conclude(self, environment: jg.Environment, knowledge: ReservoirKnowledge) -> Any:
        if knowledge.average is None:
            assert knowledge.plans is not None
            return proportional(knowledge.plans, tabular(environment, self).legal_table)
        fitted = NetworkPolicy(knowledge.average.model.network, softmax)
        if knowledge.history is None:
            return fitted
        return NetworkMixture(knowledge.history, fitted, match_regrets)

    def init(
        self, game: Playable, *, key: PRNGKeyArray | None = None, policy: Any = None
    ) -> LearnerState:
        state = super().init(game, key=key, policy=policy)
        if self.average == "network" or not isinstance(game, jg.Game):
            return state
        plans = jnp.zeros(tabular(jg.environment(game), self).legal_table.shape, jnp.float32)
        return state._replace(knowledge=state.knowledge._replace(average=None, plans=plans))

    def step(self, game: Playable, state: LearnerState) -> LearnerState:
        knowledge = state.knowledge
        if knowledge.plans is not None and isinstance(game, jg.Game):
            environment = tabular(jg.environment(game), self)
            current = NetworkPolicy(knowledge.advantages.model.network, match_regrets)
            table = environment.tabulate(current.apply).astype(game.dtype)
            plan = environment.join(jg.realization_plan(game, environment.split(table)))
            t = state.iteration + 1
            plans = added(knowledge.plans, (t * plan).astype(jnp.float32), t)
            state = state._replace(knowledge=knowledge._replace(plans=plans))
        return super().step(game, state)
