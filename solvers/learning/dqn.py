"""DQN: learns a response to a policy, on its own or as the oracle of PSRO."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames.playing.environments import checked_table
from jaxgames.tracing import varying
from solvers.learning.learner import LearnerState, Playable, Presets, count
from solvers.learning.parts.choices import greedy
from solvers.learning.parts.episodes import actor_for, in_turn, play_responses
from solvers.learning.parts.networks import NetworkPolicy
from solvers.learning.q_network import ActionValues, DeepQLearner
from solvers.protocol.hyperparameters import PowerSchedule, with_fields


class DQN(DeepQLearner):
    """Deep Q-learning (Mnih et al. 2015), in self-play or against a fixed policy.

    The network descends (Q(u, a) − r − max Q(u′, ·))² on replayed transitions, and its greedy
    policy is returned. Against a fixed policy that approaches a best response of every player. In
    self-play it does not approach an equilibrium.

    Attributes:
        against: The policy that the other players follow while one responds: a table per player,
            or a pytree with ``apply(features, legal)``. With None all players learn together.
        oracle_iterations: How many iterations a response takes when this is the oracle of PSRO.
    """

    against: Any = None
    oracle_iterations: int = count()

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 1000,
            "oracle_iterations": 60,
            "width": 64,
            "depth": 2,
            "optimizer": optax.contrib.muon,
            "episodes": 2048,
            "memory": 16_384,
            "updates": 1,
            "batch_size": 8192,
            "learning_rate": PowerSchedule(0.05, 0.7),
            "temperature": 0.0,
            "exploration": 0.5,
        },
        "kuhn_poker": {"width": 32, "depth": 1},
        "leduc_poker": {"oracle_iterations": 150},
        "liars_dice": {"oracle_iterations": 40, "episodes": 512, "batch_size": 1024},
        "limit_holdem": {
            "iterations": 1500,
            "episodes": 256,
            "memory": 100_000,
            "updates": 3,
            "batch_size": 512,
            "learning_rate": PowerSchedule(0.03),
            "exploration": 0.15,
        },
    }

    def check(self, game: Playable) -> None:
        super().check(game)
        if self.against is not None and not hasattr(self.against, "apply"):
            checked_table(game, self.against)

    def init(
        self, game: Playable, key: PRNGKeyArray | None = None, *, policy: Any = None
    ) -> LearnerState:
        return super().init(game, key=key, policy=policy)

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> ActionValues:
        return self.new_values(environment, key)

    def learn(
        self,
        environment: jg.Environment,
        values: ActionValues,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> ActionValues:
        play_key, replay_key = jax.random.split(key)
        response = others = self.response(environment, values, self.exploration)
        responds = jnp.ones((self.episodes, environment.num_players), bool)
        if self.against is not None:
            others = actor_for(environment, self.against, self.episodes * environment.max_steps)
            responds = in_turn(environment, self.episodes, t)
        episodes, responded = play_responses(environment, response, others, responds, play_key)
        return self.learn_values(environment, values, episodes, responded, replay_key)

    def conclude(self, environment: jg.Environment, values: ActionValues) -> NetworkPolicy:
        return NetworkPolicy(values.model.network, greedy)

    def respond(
        self, game: jg.Game, state: LearnerState, policy: jg.Policy
    ) -> tuple[jg.Policy, LearnerState]:
        """Every player's response to ``policy``, and the state for the next call.

        The network goes on from its last weights. The memory and the schedules start again.
        """
        learner = with_fields(self.preset(game), against=policy)
        values = state.knowledge._replace(memory=state.knowledge.memory.cleared())
        state = jax.lax.fori_loop(
            0,
            learner.oracle_iterations,
            lambda _, state: varying(learner.step(game, state)),
            varying(state.restarted(values), policy),
        )
        return learner.policy(game, state), state
