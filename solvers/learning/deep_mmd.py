"""Magnetic mirror descent with networks."""

from typing import ClassVar

from solvers.learning.actor_critic import ActorCritic
from solvers.learning.learner import Presets, rate
from solvers.learning.parts.choices import Legal, Row, log_softmax, softmax
from solvers.learning.parts.optimizers import BRISK_MUON
from solvers.protocol.hyperparameters import LinearSchedule


class DeepMMD(ActorCritic):
    """Deep magnetic mirror descent: policy gradient with entropy and a reverse KL penalty.

    Each iteration plays the policy π_t against itself, and takes gradient steps on
    ⟨q, π⟩ + α H(π) − KL(π, π_t)/η, where η is the step size (Sokota et al. 2023). Unlike the
    paper's PPO it does not also clip π/π_t. The last policy is returned, from weights that are
    smoothed to remove the noise of sampling. At a fixed α it approaches a quantal response
    equilibrium, and as α falls, a Nash equilibrium of a two-player zero-sum game. This is
    observed, not proved.

    Attributes:
        alpha: α, in units of the typical payoff.
    """

    alpha: float = rate()

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 3000,
            "width": 64,
            "depth": 2,
            "optimizer": BRISK_MUON,
            "episodes": 12_288,
            "exploration": 0.6,
            "trace_decay": 0.9,
            "batch_size": 2048,
            "step_size": LinearSchedule(0.4, 0.08, 2200),
            "updates": 3,
            "learning_rate": LinearSchedule(0.01, 0.002, 3000),
            "critic_updates": 1,
            "critic_learning_rate": 0.01,
            "smoothing_rate": 0.003,
            "snapshots": 1,
            "snapshot_every": 100,
            "alpha": LinearSchedule(0.045, 0.024, 1200),
        },
        "kuhn_poker": {
            "iterations": 4000,
            "width": 32,
            "episodes": 4096,
            "step_size": LinearSchedule(0.25, 0.05, 3000),
            "alpha": LinearSchedule(0.08, 0.025, 2500),
        },
        "liars_dice": {
            "iterations": 1500,
            "episodes": 2048,
            "step_size": 0.25,
            "learning_rate": LinearSchedule(0.005, 0.002, 1500),
            "smoothing_rate": 0.008,
            "alpha": LinearSchedule(0.25, 0.1, 1000),
        },
        "goofspiel": {
            "episodes": 4096,
            "step_size": LinearSchedule(0.15, 0.05, 2200),
            "learning_rate": LinearSchedule(0.005, 0.002, 3000),
            "alpha": LinearSchedule(0.2, 0.08, 1500),
        },
        "phantom": {
            "iterations": 800,
            "episodes": 256,
            "exploration": 0.1,
            "batch_size": 512,
            "step_size": 2.0,
            "updates": 4,
            "learning_rate": LinearSchedule(0.008, 0.001, 800),
            "critic_updates": 2,
            "critic_learning_rate": 0.005,
            "smoothing_rate": 0.015,
            "alpha": LinearSchedule(0.15, 0.05, 600),
        },
    }

    def errors(self, logits: Row, legal: Legal, target: Row) -> Row:
        # The objective times −η.
        log_policy = log_softmax(logits, legal)
        return softmax(logits, legal) * ((1 + self.step_size * self.alpha) * log_policy - target)
