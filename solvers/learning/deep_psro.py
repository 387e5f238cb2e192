"""PSRO whose responses are learned from play."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Int

import jaxgames as jg
from solvers.learning.dqn import DQN
from solvers.learning.settings import Presets, preset_for
from solvers.population.psro import PSRO, PopulationState
from solvers.result import Status


class DeepPSRO(PSRO):
    """PSRO with a DQN oracle (Lanctot et al. 2017).

    An iteration trains the DQN against the meta-strategy, adds each player's greedy policy to the
    population, and solves the empirical game, whose payoffs are exact. Returns the policy that
    plays like the meta-strategy. On a two-player constant-sum game its NashConv falls to about
    what the DQN misses of a best response. It needs a compiled game.

    Attributes:
        oracle: The ``DQN``, which keeps its network from one iteration to the next.
    """

    oracle: DQN = dataclasses.field(default=DQN())

    presets: ClassVar[Presets] = {
        "default": {"iterations": 100},
        "kuhn_poker": {"iterations": 20},
        "leduc_poker": {"iterations": 250},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.oracle, DQN):
            raise ValueError(f"DeepPSRO: oracle must be a DQN, not {self.oracle!r}; PSRO takes any")

    def budget(self, game: jg.Game) -> int:
        return min(preset_for(self.presets, game.name)["iterations"], super().budget(game))

    def status(self, game: jg.Game, state: PopulationState) -> Int[Array, ""]:
        diverged = self.oracle.status(game, state.oracle) == Status.DIVERGED
        return jnp.where(diverged, Status.DIVERGED.value, state.status)
