"""Follow the regularized leader in continuous time, and the replicator dynamics."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vectors
from solvers.protocol.hyperparameters import check_choice, check_range, check_rows, store_rows
from solvers.protocol.tabular import Average, TabularSolver, counterfactual_range, payoff_unit
from solvers.regularized.regularizers import (
    REGULARIZERS,
    centred,
    choose,
    logits_of,
    magnet_logits,
    path_sums,
    zero_sum_rewards,
)

# The default time steps, in units of 1 / the range of counterfactual values. The Euclidean flow has
# kinks where it meets the boundary, and Runge-Kutta loses its order there.
STEPS = {"entropy": 0.25, "euclidean": 0.05}
# The score of an action that can never come back.
EXTINCT = -1e30


class FoReLState(NamedTuple):
    """The state of ``FoReL`` and ``ReplicatorDynamics``.

    Attributes:
        iteration: How many time steps are done.
        scores: The accumulated values y, less each infoset's largest.
        average: The time average of the plans.
        magnet: The magnet's log-probabilities, or None without the reward transform.
        eta: The default time step, or None if one is given.
    """

    iteration: Int[Array, ""]
    scores: Vectors
    average: Average
    magnet: Vectors | None
    eta: Float[Array, ""] | None


class FoReL(TabularSolver):
    """Follow the regularized leader in continuous time (Perolat et al. 2021).

    Scores accumulate counterfactual values, dy/dt = q(π), and each infoset plays
    π = argmax ⟨y, π⟩ − φ(π). An iteration is one classical Runge-Kutta step.

    In a two-player constant-sum game with an interior equilibrium the flow cycles, ``divergence``
    from that equilibrium stays constant, and the time average converges: that is what is
    returned. With ``alpha`` above 0 the rewards are transformed, the divergence from the
    transformed game's equilibrium falls to zero, and the last iterate is returned.

    Attributes:
        eta: The time step. The default is 0.25 / (range + alpha) for the range of
            counterfactual values, and a fifth of that for "euclidean".
        alpha: The weight of the reward transform, the paper's η: a move costs α log(π/ρ).
        transform: "zero_sum": the others receive that cost. "monotone": nobody does, and it is
            divided by the reach of chance and the others at the infoset.
        magnet: The transform's anchor ρ: any policy that is positive on the legal actions. The
            default is uniform.
        regularizer: φ is the negative "entropy", or half the squared "euclidean" norm. The
            transform needs the first, which keeps every probability positive.
    """

    eta: ArrayLike | None = None
    _: dataclasses.KW_ONLY
    alpha: ArrayLike | None = None
    transform: str = "zero_sum"
    magnet: Sequence[Any] | None = None
    regularizer: str = "entropy"

    lanewise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        name = type(self).__name__
        check_range(self, "eta", above=True, optional=True)
        check_choice(self, "transform", ("zero_sum", "monotone"))
        check_choice(self, "regularizer", REGULARIZERS)
        store_rows(self, "magnet")
        if self.alpha is not None:
            check_range(self, "alpha")
            if self.regularizer != "entropy":
                raise ValueError(f'{name}: the reward transform needs regularizer="entropy"')
        elif self.magnet is not None:
            raise ValueError(f"{name}: a magnet does nothing without alpha, the weight of its pull")

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.eta is not None and self.magnet is None

    def check(self, game: jg.Game) -> None:
        check_rows(self, "magnet", game, positive=True)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> FoReLState:
        self.check(game)
        scores = start = sweeps.policy_vectors(game, policy)
        magnet = eta = None
        if self.alpha is not None:
            scores, magnet = logits_of(start), magnet_logits(game, self.magnet)
        elif self.regularizer == "entropy":
            pairs = zip(start, logits_of(start), strict=True)
            scores = Vectors(jnp.where(own > 0, logits, EXTINCT) for own, logits in pairs)
        if self.eta is None:
            speed = counterfactual_range(game) + (0 if self.alpha is None else self.alpha)
            eta = STEPS[self.regularizer] / speed
        average = Average.of(sweeps.plans_of(game, start))
        return FoReLState(jnp.int32(0), scores, average, magnet, eta)

    def step(self, game: jg.Game, state: FoReLState) -> FoReLState:
        eta = jnp.asarray(state.eta if self.eta is None else self.eta, game.dtype)
        etas = Vectors(eta * payoff_unit(game, player) for player in range(game.num_players))
        velocity, plans = _runge_kutta(
            lambda y: self._field(game, y, state.magnet), state.scores, etas
        )
        scores, average = state.scores, state.average
        for player, plan in enumerate(plans):
            moved = scores[player] + etas[player] * velocity[player]
            scores = scores.updated(player, centred(game, player, moved))
            average = average.toward(player, plan, 1 / (state.iteration + 1).astype(game.dtype))
        return state._replace(iteration=state.iteration + 1, scores=scores, average=average)

    def sequence_policy(self, game: jg.Game, state: FoReLState) -> Vectors:
        average = state.average.policy(game)
        if self.alpha is None:
            return average
        pairs = zip(self._choices(game, state.scores), average, strict=True)
        return Vectors(jnp.where(jnp.asarray(self.alpha) > 0, last, mean) for last, mean in pairs)

    def current_policy(self, game: jg.Game, state: FoReLState) -> jg.Policy:
        """Where the flow is now."""
        return game.complete(sweeps.dense_policy(game, self._choices(game, state.scores)))

    def divergence(self, game: jg.Game, state: FoReLState, target: jg.Policy) -> Float[Array, ""]:
        """The paper's J(y): how far the flow is from ``target``.

        It sums φ*(y) − ⟨y, π*⟩ + φ(π*) over all infosets, weighted by the target's own reach. For
        the entropy each term is KL(π* ‖ π).
        """
        total = jnp.zeros((), game.dtype)
        for player, goal in enumerate(sweeps.policy_vectors(game, target)):
            scores = state.scores[player]
            if self.regularizer == "entropy":
                terms = logits_of(Vectors([goal]))[0] - sweeps.log_softmax(game, player, scores)
            else:
                policy = choose(game, player, scores, self.regularizer)
                conjugate = sweeps.infoset_sum(game, player, policy * (scores - policy / 2))
                terms = conjugate - scores + goal / 2
            total += (sweeps.down(game, player, goal) * terms).sum()
        return total

    def _choices(self, game: jg.Game, scores: Vectors) -> Vectors:
        return Vectors(choose(game, p, own, self.regularizer) for p, own in enumerate(scores))

    def _field(
        self, game: jg.Game, scores: Vectors, magnet: Vectors | None
    ) -> tuple[Vectors, Vectors]:
        """dy/dt, and the plans, which are integrated along with it."""
        policies = self._choices(game, scores)
        plans = sweeps.plans_of(game, policies)
        rewards = [sweeps.across_relative(game, p, plans) for p in range(game.num_players)]
        if magnet is not None and self.alpha is not None:
            ratios = [sweeps.log_softmax(game, p, y) - magnet[p] for p, y in enumerate(scores)]
            alphas = [self.alpha / payoff_unit(game, p) for p in range(game.num_players)]
            if self.transform == "monotone":
                rewards = [own - alphas[p] * ratios[p] for p, own in enumerate(rewards)]
            else:
                penalties = [path_sums(game, p, ratio) for p, ratio in enumerate(ratios)]
                rewards = [
                    zero_sum_rewards(game, p, plans, penalties, alphas[p])[0]
                    for p in range(game.num_players)
                ]
        values = (sweeps.up(game, p, own, policies[p]) for p, own in enumerate(rewards))
        return Vectors(values), plans


class ReplicatorDynamics(FoReL):
    """The replicator dynamics (Taylor and Jonker 1978), one population per infoset.

    dπ/dt = π (q − ⟨π, q⟩) on counterfactual values q. That is ``FoReL`` with the entropy, so it is
    integrated in the logits and stays in the simplex. An action that starts at zero stays there.

    Returns the time average, which converges on two-player constant-sum games from any fully mixed
    start. ``current_policy`` gives the populations themselves.
    """

    alpha: None = dataclasses.field(default=None, init=False, repr=False)
    transform: str = dataclasses.field(default="zero_sum", init=False, repr=False)
    magnet: None = dataclasses.field(default=None, init=False, repr=False)
    regularizer: str = dataclasses.field(default="entropy", init=False, repr=False)


def _runge_kutta(
    field: Callable[[Vectors], tuple[Vectors, Vectors]], start: Vectors, durations: Vectors
) -> tuple[Vectors, Vectors]:
    """The mean over one time step of what ``field`` returns, of which the first is the velocity."""

    def stage(carry: Any, coefficients: Float[Array, " 2"]) -> tuple[Any, None]:
        (velocity, mean), (lead, weight) = carry, coefficients
        found = field(jax.tree.map(lambda y, v, t: y + lead * t * v, start, velocity, durations))
        return (found[0], jax.tree.map(lambda m, x: m + weight * x, mean, found)), None

    # As a loop, the field is compiled once and not four times.
    tableau = jnp.array([[0, 1 / 6], [0.5, 1 / 3], [0.5, 1 / 3], [1, 1 / 6]], start[0].dtype)
    zeros = Vectors(map(jnp.zeros_like, start))
    return lax.scan(stage, (zeros, (zeros, zeros)), tableau)[0][1]
