"""The named members of the fictitious-play family. All of them take the options of ``XFP``."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vectors
from solvers.fictitious.update import Averager, FictitiousState
from solvers.protocol.averaging import Average
from solvers.protocol.checks import check_choice, check_range, check_rows, fitting, store_rows
from solvers.protocol.scale import counterfactual_range


class XFP(Averager):
    """Extensive-form fictitious play (Heinrich, Lanctot and Silver 2015).

    At iteration t each player finds a best response β to the others' averages, and the average's
    realization plan moves to x ← (1 − α)x + α x_β with α = 1/(t + 1). That is the paper's
    realization-weighted update, so the average plays as the mixture of the start and all responses.
    Of equally good actions a response takes the first.

    Returns the average policy, which converges on two-player constant-sum and potential games.
    The options give generalised weakened fictitious play (Leslie and Collins 2006), which keeps
    that guarantee if α → 0, Σα = ∞ and every other one tends to 0. Each may be a schedule.

    Attributes:
        alternating: Whether a player sees this iteration's updates of the players before.
        step_size: α.
        temperature: Respond with the logit response over reduced pure strategies.
        epsilon: Respond evenly with all actions whose value, given that their infoset is reached,
            is within this of the best. Zero splits exact ties evenly.
        perturbation: The weight of a random pure strategy that is mixed into each response.
        noise: The probability that an infoset passes up a random action's value in place of the
            best one's while the response is computed.
    """

    def __post_init__(self) -> None:
        check_choice(self, "alternating", (True, False))
        for name in ("step_size", "perturbation", "noise"):
            check_range(self, name, high=1, above=name == "step_size", schedule=True, optional=True)
        check_range(self, "epsilon", schedule=True, optional=True)
        check_range(self, "temperature", above=True, schedule=True, optional=True)
        smooth = self.temperature is not None or isinstance(self, SmoothFictitiousPlay)
        if smooth and (self.epsilon is not None or self.noise is not None):
            raise ValueError(f"{type(self).__name__}: a logit response takes no epsilon or noise")


class FictitiousPlay(XFP):
    """Fictitious play (Brown 1951).

    Each player keeps counts of the others' actions, plays a best response to their frequencies,
    and of actions that are equally good up to rounding, the first. ``history`` gives the play and
    the counts of a run. On a tree it is ``XFP``, whose options it takes.

    Returns the frequencies. They converge on two-player constant-sum, potential, generic 2 × n and
    dominance-solvable games, but not on all: on Shapley's game they cycle for ever.

    Attributes:
        beliefs: Per player, the initial counts of that player's actions, which all others share.
            On a tree they are ``[infosets, actions]``, and worth as many plays as their first row
            sums to. The default is one play of the starting policy.
    """

    beliefs: Sequence[Any] | None = None

    separable: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        store_rows(self, "beliefs")

    def check(self, game: jg.Game) -> None:
        check_rows(self, "beliefs", game)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> FictitiousState:
        state = super().init(game, key=key, policy=policy)
        if game.is_normal_form:
            # Whole counts tie all the time, and frequencies such as 1/3 would hide that.
            unit = 2 * game.num_players * jnp.finfo(game.dtype).eps
            sizes = [
                sweeps.payoff_scale(game, p).size if game.lists_payoffs else abs(own).max()
                for p, own in enumerate(game.payoffs)
            ]
            state = state._replace(rounding=tuple(unit * size for size in sizes))
        if self.beliefs is None:
            return state
        if policy is not None:
            raise ValueError("FictitiousPlay starts from beliefs or from a policy, not from both")
        self.check(game)
        counts = fitting(self.beliefs, game)
        start = Vectors(
            sweeps.normalize(game, p, sweeps.from_dense(game, p, rows))
            for p, rows in enumerate(counts)
        )
        prior = tuple(rows[:1].sum() for rows in counts)
        average = Average.of(sweeps.plans_of(game, start))
        return state._replace(average=average, prior=prior, start=start)


class SmoothFictitiousPlay(FictitiousPlay):
    """Smooth fictitious play (Fudenberg and Kreps 1993).

    ``FictitiousPlay`` with the logit response: a strategy is played in proportion to
    exp(value / temperature). Returns the average policy. On two-player constant-sum and potential
    games it converges to a logit quantal response equilibrium at a constant temperature, and to a
    Nash equilibrium under a schedule that tends to 0. The default is 0.1 × range / √t, for the
    range of counterfactual values.
    """

    is_smooth: ClassVar[bool] = True

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> FictitiousState:
        scale = counterfactual_range(game) if self.temperature is None else None
        return super().init(game, key=key, policy=policy)._replace(rounding=None, scale=scale)

    def _temperature(self, state: FictitiousState, unit: ArrayLike) -> Array | None:
        if state.scale is None:
            return super()._temperature(state, unit)
        return (
            0.1 * (state.scale / unit) / jnp.sqrt((state.iteration + 1).astype(state.scale.dtype))
        )
