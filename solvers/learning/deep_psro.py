"""PSRO whose responses are learned from play."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Int

import jaxgames as jg
from solvers.learning.dqn import DQN
from solvers.learning.settings import Presets, preset_for
from solvers.population import meta_solvers
from solvers.population.psro import PSRO, PopulationState
from solvers.protocol.result import Status
from solvers.protocol.solver import Solver

# By default a population's plans have at most so many entries.
MAX_ENTRIES = 2**28


class DeepPSRO(PSRO):
    """PSRO with a DQN oracle (Lanctot et al. 2017).

    An iteration trains the DQN against the meta-strategy, adds each player's greedy policy to the
    population, and solves the empirical game, whose payoffs are exact. Returns the policy that
    plays like the meta-strategy. On a two-player constant-sum game its NashConv falls to about
    what the DQN misses of a best response. It needs a compiled game. Each member is a table of all
    its sequences, so a large game gets few slots; ``SampledPSRO`` has no such limit.

    Attributes:
        meta_solver: As for ``PSRO``. By default the game's preset chooses: "nash" leaves most
            infosets unreached, where the DQN learns nothing, so only a small game gets it.
        oracle: The ``DQN``, which keeps its network from one iteration to the next.
    """

    meta_solver: str | Solver = "preset"
    oracle: DQN = dataclasses.field(default=DQN())

    presets: ClassVar[Presets] = {
        "default": {"iterations": 250, "meta_solver": "prd"},
        "kuhn_poker": {"iterations": 20, "meta_solver": "nash"},
        "goofspiel": {"iterations": 100, "meta_solver": "nash"},
    }
    _meta_solver_names: ClassVar[tuple[str, ...]] = ("preset", *meta_solvers.NAMES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.oracle, DQN):
            raise ValueError(f"DeepPSRO: oracle must be a DQN, not {self.oracle!r}; PSRO takes any")

    def check(self, game: jg.Game) -> None:
        super().check(game)
        self.oracle.check(game)

    def slots(self, game: jg.Game) -> int:
        slots, entries = super().slots(game), sum(own.num_sequences for own in game.treeplexes)
        return slots if self.capacity else min(slots, max(2, MAX_ENTRIES // entries))

    def budget(self, game: jg.Game) -> int:
        return min(preset_for(self.presets, game.name)["iterations"], super().budget(game))

    def status(self, game: jg.Game, state: PopulationState) -> Int[Array, ""]:
        diverged = self.oracle.status(game, state.oracle) == Status.DIVERGED
        return jnp.where(diverged, Status.DIVERGED.value, state.status)

    def _meta_solver_for(self, game: jg.Game) -> str | Solver:
        if self.meta_solver == "preset":
            return preset_for(self.presets, game.name)["meta_solver"]
        return self.meta_solver
