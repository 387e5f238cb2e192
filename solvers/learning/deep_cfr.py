"""Deep CFR and SD-CFR, and all that DREAM and ESCHER do like them once they have played."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import (
    Learner,
    LearnerState,
    Playable,
    Presets,
    checked,
    choice,
    count,
    rate,
    tabular,
)
from solvers.learning.parts.averages import History, NetworkMixture
from solvers.learning.parts.choices import match_regrets, proportional, softmax
from solvers.learning.parts.episodes import Actor
from solvers.learning.parts.fitting import (
    Example,
    Regression,
    Trainer,
    blank_example,
    cross_entropy,
    squared_errors,
)
from solvers.learning.parts.memories import Memory, ReservoirMemory, added
from solvers.learning.parts.networks import NetworkMaker, NetworkPolicy, check_network
from solvers.learning.parts.optimizers import BRISK_MUON, Optimizer, check_optimizer
from solvers.learning.parts.traversals import (
    Rows,
    Traversal,
    for_average,
    sample_externally,
    traverser_at,
)
from solvers.protocol.hyperparameters import LinearSchedule, PowerSchedule


class ReservoirKnowledge(NamedTuple):
    """What has been learned. Where a method takes a learner, it has the settings of ``DeepCFR``.

    Attributes:
        advantages: The network that plays.
        average: The network of the average policy, unless ``plans`` makes it needless.
        history: The past advantage networks, if they are kept.
        critic: That of DREAM and ESCHER.
        plans: On a compiled game, the weighted sum of the plans of a history's networks. Summing
            as they arrive spares each measurement a pass over all of them.
    """

    advantages: Regression
    average: Regression | None
    history: History | None = None
    critic: Any = None
    plans: Float[Array, "I A"] | None = None

    @classmethod
    def new(cls, learner: Any, environment: jg.Environment, key: PRNGKeyArray) -> Self:
        examples = ReservoirMemory.empty(blank_example(environment), learner.memory)
        advantages, average = new_regressions(learner, environment, examples, key)
        if learner.average == "network":
            return cls(advantages, average)
        return cls(advantages, average, History.empty(advantages.model.network, learner.snapshots))

    def actor(self, environment: jg.Environment, episodes: int) -> Actor:
        """Regret matching on the advantage network, for about so many episodes."""
        return self.advantages.model.network.actor(environment, episodes, match_regrets)

    def improved(
        self,
        learner: Any,
        environment: jg.Environment,
        tree: Traversal,
        values: Rows,
        t: Int[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> Self:
        """The knowledge after iteration ``t``, which sampled ``tree`` and its action ``values``."""
        (model, regrets), average, history, *_ = self
        play_key, focus_key = next(keys), next(keys)

        # Store the traverser's advantages.
        weight = t * tree.focused(learner.focus, focus_key)
        examples = Example(tree.observation, tree.advantages(values), weight)
        regrets = regrets.add(examples, tree.own & (weight > 0), next(keys))

        # Average the policy that played.
        if history is not None:
            history = history.add(model.network, t, next(keys))
        if average is not None:
            policy = self.actor(environment, learner.traversals)
            steps = for_average(environment, policy, tree, play_key, learner.traversals)
            weight = t * steps.focused(learner.focus, focus_key)
            examples = Example(steps.observation, steps.policy, weight)
            policies = average.examples.add(examples, steps.others & (weight > 0), next(keys))
            trainer = Trainer(learner, environment, "average")
            fitted = trainer.regress(average.model, policies, cross_entropy, next(keys))
            average = Regression(fitted, policies)

        # Fit the next policy.
        trainer = Trainer(learner, environment)
        if not learner.warm_start:
            model = trainer.new(next(keys))._replace(loss=model.loss)
        model = trainer.regress(model, regrets, squared_errors, next(keys))
        return self._replace(
            advantages=Regression(model, regrets), average=average, history=history
        )

    def made_exact(self, game: Playable) -> Self:
        """On a compiled game, a history gets ``plans`` in place of an average network."""
        if self.history is None or not isinstance(game, jg.Game):
            return self
        plans = jnp.zeros(jg.environment(game).legal_table.shape, jnp.float32)
        return self._replace(average=None, plans=plans)

    def with_plan(self, game: Playable, t: Int[Array, ""]) -> Self:
        """Adds the plan of iteration ``t`` to ``plans``, if they are kept."""
        if self.plans is None or not isinstance(game, jg.Game):
            return self
        environment = jg.environment(game)
        current = NetworkPolicy(self.advantages.model.network, match_regrets)
        table = environment.tabulate(current.apply).astype(game.dtype)
        plan = environment.join(jg.realization_plan(game, environment.split(table)))
        return self._replace(plans=added(self.plans, (t * plan).astype(jnp.float32), t))

    def average_policy(self, learner: Learner, environment: jg.Environment) -> Any:
        if self.average is None:
            assert self.plans is not None
            return proportional(self.plans, tabular(environment, learner).legal_table)
        fitted = NetworkPolicy(self.average.model.network, softmax)
        if self.history is None:
            return fitted
        return NetworkMixture(self.history, fitted, match_regrets)


class DeepCFR(Learner):
    """Deep CFR (Brown et al. 2019).

    The players take turns, one per iteration. External sampling adds that player's advantages to
    one reservoir and the others' policies to a second, both weighted by the iteration. The next
    policy is regret matching on a network fitted to the first. A network fitted to the second is
    returned. In a two-player zero-sum game its NashConv falls as 1/√t, down to a floor that the
    errors of the two fits set.

    ``width``, ``depth``, ``network`` and ``optimizer`` are as for ``DQN``.

    Attributes:
        batch_size: Examples in a gradient step. If the game has no more infosets than this, a
            step takes all the examples at less cost, by merging those of each infoset.
        traversals: How many are sampled in an iteration.
        memory: How many examples each network keeps.
        updates: Gradient steps of the advantage network in an iteration.
        learning_rate: That of the advantage network.
        average_updates: Gradient steps of the average network in an iteration.
        average_learning_rate: That of the average network.
        warm_start: Whether the advantage network goes on from its last weights. If not, each
            iteration fits a new one, which takes many more ``updates``.
        average: "network" fits one to the past policies; "history" keeps the past networks.
            Only a compiled game can average those exactly, so elsewhere it does both.
        snapshots: How many networks a history holds. Beyond that it is a random sample of them.
        focus: Weights each example by this power of the traverser's reach under uniform play. At
            0, as in the papers, the many late decisions of a wide game drown the few early ones.
        breadth: The room per traversal for histories of one depth. Too little adds variance.
    """

    width: int = count()
    depth: int = count(at_least=0)
    network: NetworkMaker | None = checked(check_network)
    optimizer: Optimizer | None = checked(check_optimizer)
    batch_size: int = count()
    traversals: int = count()
    memory: int = count()
    updates: int = count()
    learning_rate: float = rate()
    average_updates: int = count()
    average_learning_rate: float = rate()
    warm_start: bool = choice(True, False)
    average: str = choice("network", "history")
    snapshots: int = count()
    focus: float = rate(at_most=1)
    breadth: int = count()

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 400,
            "width": 64,
            "depth": 2,
            "optimizer": optax.contrib.muon,
            "traversals": 1024,
            "breadth": 4,
            "memory": 1_000_000,
            "batch_size": 2048,
            "updates": 20,
            "learning_rate": LinearSchedule(0.01, 0.002, 400),
            "average_updates": 6,
            "average_learning_rate": LinearSchedule(0.02, 0.001, 400),
            "snapshots": 1000,
            "focus": 0.0,
        },
        "kuhn_poker": {
            "iterations": 600,
            "width": 32,
            "traversals": 2048,
            "breadth": 3,
            "memory": 1_800_000,
            "updates": 60,
            "learning_rate": PowerSchedule(0.005),
            "average_updates": 10,
            "average_learning_rate": LinearSchedule(0.01, 0.0002, 600),
        },
        "liars_dice": {
            "iterations": 300,
            "optimizer": BRISK_MUON,
            "traversals": 768,
            "breadth": 24,
            "focus": 0.7,
            "memory": 4_000_000,
            "batch_size": 12_288,
            "updates": 64,
            "learning_rate": LinearSchedule(0.02, 0.005, 300),
            "average_updates": 12,
            "average_learning_rate": LinearSchedule(0.02, 0.001, 300),
        },
        "goofspiel": {"traversals": 128, "breadth": 24, "memory": 400_000, "updates": 10},
    }

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ReservoirKnowledge:
        return ReservoirKnowledge.new(self, environment, key)

    def learn(
        self,
        environment: jg.Environment,
        knowledge: ReservoirKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> ReservoirKnowledge:
        play_key, keys = split_key(key)
        traverser = traverser_at(environment, t)
        policy = knowledge.actor(environment, self.traversals * self.breadth)
        tree = sample_externally(
            environment,
            policy,
            traverser,
            play_key,
            traversals=self.traversals,
            breadth=self.breadth,
        )
        return knowledge.improved(self, environment, tree, tree.values()[0], t, keys)

    def conclude(self, environment: jg.Environment, knowledge: ReservoirKnowledge) -> Any:
        return knowledge.average_policy(self, environment)

    def init(
        self, game: Playable, *, key: PRNGKeyArray | None = None, policy: Any = None
    ) -> LearnerState:
        state = super().init(game, key=key, policy=policy)
        return state._replace(knowledge=state.knowledge.made_exact(game))

    def step(self, game: Playable, state: LearnerState) -> LearnerState:
        knowledge = state.knowledge.with_plan(game, state.iteration + 1)
        return super().step(game, state._replace(knowledge=knowledge))


class SDCFR(DeepCFR):
    """Single Deep CFR (Steinberger 2019): Deep CFR without the error of an average network.

    It keeps the advantage network of each iteration t, and returns the average of their policies,
    weighted by t and by own reach. On a compiled game that is an exact table. On any other
    environment it is a mixture, whose ``draw(key)`` gives a player's policy for one episode;
    its ``apply`` is Deep CFR's average network.
    """

    average: str = choice("history", "network")


def new_regressions(
    learner: Learner, environment: jg.Environment, examples: Memory, key: PRNGKeyArray
) -> tuple[Regression, Regression]:
    """Those of the advantages and of the average, which start from the same weights."""
    model = Trainer(learner, environment).new(key)
    average = Trainer(learner, environment, "average").start(model.network)
    return Regression(model, examples), Regression(average, examples)


def split_key(key: PRNGKeyArray) -> tuple[PRNGKeyArray, Iterator[PRNGKeyArray]]:
    """An iteration's key for sampling, and its keys for ``improved``."""
    play_key, *others = jax.random.split(key, 8)
    # The first goes to ``for_average``, which draws from a stream of its own.
    return play_key, iter([key, *others])
