"""Deep CFR, and its variant that keeps every network in place of an average one."""

from typing import ClassVar

import optax
from jaxtyping import Array, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import Presets, count
from solvers.learning.parts.optimizers import BRISK_MUON
from solvers.learning.parts.traversals import Rows, Traversal, sample_externally
from solvers.learning.reservoir_learner import ReservoirKnowledge, ReservoirLearner
from solvers.protocol.hyperparameters import LinearSchedule, PowerSchedule, static


class DeepCFR(ReservoirLearner):
    """Deep CFR (Brown et al. 2019).

    The players take turns, one per iteration. External sampling adds that player's advantages to
    one reservoir and the others' policies to a second, both weighted by the iteration. The next
    policy is regret matching on a network fitted to the first. A network fitted to the second is
    returned. In a two-player zero-sum game its NashConv falls as 1/√t, down to a floor that the
    errors of the two fits set.

    Attributes:
        breadth: The room per traversal for histories of one depth. Too little adds variance.
    """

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

    def sample(
        self,
        environment: jg.Environment,
        knowledge: ReservoirKnowledge,
        traverser: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[Traversal, Rows, None]:
        network = knowledge.advantages.model.network
        policy = self.actor(environment, network, self.traversals * self.breadth)
        tree = sample_externally(
            environment, policy, traverser, key, traversals=self.traversals, breadth=self.breadth
        )
        return tree, tree.values()[0], None


class SDCFR(DeepCFR):
    """Single Deep CFR (Steinberger 2019): Deep CFR without the error of an average network.

    It keeps the advantage network of each iteration t, and returns the average of their policies,
    weighted by t and by own reach. On a compiled game that is an exact table. On any other
    environment it is a mixture, whose ``draw(key)`` gives a player's policy for one episode;
    its ``apply`` is Deep CFR's average network.
    """

    average: str = static("history")
