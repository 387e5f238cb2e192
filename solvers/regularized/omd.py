"""Online mirror descent, plain and optimistic."""

import dataclasses
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from solvers.protocol.hyperparameters import Scheduled, check_choice, check_range, value_at
from solvers.protocol.tabular import Average, TabularSolver, counterfactual_range, payoff_unit
from solvers.regularized.regularizers import REGULARIZERS, choose, logits_of

# The default steps, in units of 1 / the range of counterfactual values.
FIRST_PLAIN_STEP, OPTIMISTIC_STEP = 16.0, 0.5


class OMDState(NamedTuple):
    """The state of ``OMD``.

    Attributes:
        iteration: How many iterations are done.
        scores: Where the next step starts: log-probabilities, or for "euclidean" probabilities.
        current: The policy that the next iteration plays.
        plans: Its realization plans.
        average: The average of the plans played.
        scale: The range of counterfactual values, or None if the step is given.
    """

    iteration: Int[Array, ""]
    scores: Vectors
    current: Vectors
    plans: Vectors
    average: Average
    scale: Float[Array, ""] | None


class OMD(TabularSolver):
    """Online mirror descent (Nemirovski and Yudin 1983; optimistic: Rakhlin and Sridharan 2013).

    π′ = argmax η⟨g, π′⟩ − D(π′, π) for the payoffs g. The optimistic method plays the policy one
    more such step ahead, as if g will recur.

    Returns the average policy. On two-player constant-sum games it converges as 1/√t under a step
    that falls as 1/√t. On a matrix, or with the entropy, optimism and a small constant step make
    that 1/t, and then ``current_policy`` converges too.

    Attributes:
        eta: The step η, or a schedule. The default is 16 / (range √t) for the range of
            counterfactual values, and with optimism 0.5 / range.
        regularizer: "entropy": D is the KL divergence, dilated over the tree, which gives
            multiplicative weights. "euclidean": D is half the squared distance at each infoset,
            which gives projected gradient ascent on counterfactual values.
        optimistic: Whether to play one step ahead.
        alternating: Whether a player sees this iteration's updates of the players before.
    """

    eta: Scheduled | None = None
    _: dataclasses.KW_ONLY
    regularizer: str = "entropy"
    optimistic: bool = False
    alternating: bool = False

    lanewise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_range(self, "eta", above=True, schedule=True, optional=True)
        check_choice(self, "regularizer", REGULARIZERS)
        check_choice(self, "optimistic", (True, False))
        check_choice(self, "alternating", (True, False))

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.eta is not None

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> OMDState:
        current = sweeps.policy_vectors(game, policy)
        scores = logits_of(current) if self.regularizer == "entropy" else current
        plans = sweeps.plans_of(game, current)
        scale = counterfactual_range(game) if self.eta is None else None
        return OMDState(jnp.int32(0), scores, current, plans, Average.of(plans), scale)

    def step(self, game: jg.Game, state: OMDState) -> OMDState:
        done, scores, current, plans, average, scale = state
        t = (done + 1).astype(game.dtype)
        default = OPTIMISTIC_STEP if self.optimistic else FIRST_PLAIN_STEP / jnp.sqrt(t)
        step = value_at(default if self.eta is None else self.eta, done, game.dtype)

        for player in range(game.num_players):
            unit = payoff_unit(game, player)
            eta = step * unit if scale is None else step / (scale / unit)
            payoffs = sweeps.across_relative(
                game, player, plans if self.alternating else state.plans
            )
            if self.regularizer == "euclidean":
                payoffs = sweeps.up(game, player, payoffs, current[player])
            moved, policy = self._mirror_step(game, player, scores[player] + eta * payoffs)
            if self.optimistic:
                _, policy = self._mirror_step(game, player, moved + eta * payoffs)

            average = average.toward(player, plans[player], 1 / t)
            scores, current = scores.updated(player, moved), current.updated(player, policy)
            plans = plans.updated(player, sweeps.down(game, player, policy))
        return OMDState(done + 1, scores, current, plans, average, scale)

    def sequence_policy(self, game: jg.Game, state: OMDState) -> Vectors:
        return state.average.policy(game)

    def current_policy(self, game: jg.Game, state: OMDState) -> jg.Policy:
        """The last iterate."""
        return game.complete(sweeps.dense_policy(game, state.current))

    def _mirror_step(self, game: jg.Game, player: int, scores: Vector) -> tuple[Vector, Vector]:
        """The scores and the policy of the feasible point nearest to ``scores``."""
        if self.regularizer == "euclidean":
            policy = choose(game, player, scores, self.regularizer)
            return policy, policy
        logits = sweeps.up_soft(game, player, scores)
        return sweeps.log_softmax(game, player, logits), sweeps.softmax(game, player, logits)
