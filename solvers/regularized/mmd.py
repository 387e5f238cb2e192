"""Magnetic mirror descent, and the regularized Nash dynamics that iterate its magnet."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from jaxgames.tracing import nan_unless
from solvers.protocol.hyperparameters import (
    Scheduled,
    check_choice,
    check_range,
    check_rows,
    is_sound,
    store_rows,
    value_at,
)
from solvers.protocol.tabular import TabularSolver, counterfactual_range, payoff_range, payoff_unit
from solvers.regularized.regularizers import logits_of, magnet_logits, path_sums, zero_sum_rewards


class MMDState(NamedTuple):
    """The state of ``MMD``.

    Attributes:
        iteration: How many iterations are done.
        logits: The log-probabilities of the policy.
        current: The policy.
        plans: Its realization plans.
        magnet: The log-probabilities of the magnet.
        scale: The range of the values, or None if no default needs it.
    """

    iteration: Int[Array, ""]
    logits: Vectors
    current: Vectors
    plans: Vectors
    magnet: Vectors
    scale: Float[Array, ""] | None


class MMD(TabularSolver):
    """Magnetic mirror descent (Sokota et al. 2023).

    π′ = argmax ⟨q, π′⟩ − KL(π′, π)/η − α KL(π′, ρ) for the magnet ρ, that is
    log π′ ∝ (log π + ηα log ρ + ηq) / (1 + ηα). Returns the last iterate.

    With a constant α its fixed point is a quantal response equilibrium (QRE) at temperature α. On
    two-player constant-sum games the sequence form, and every form on a normal-form game,
    converges to it linearly if η ≤ α/L², with L half the payoff range. For a Nash equilibrium,
    anneal α or move the magnet.

    Attributes:
        alpha: The temperature α, or a schedule. The default anneals it, as range / t^0.75.
        eta: The step η, or a schedule. The default is 1 / range with alternating updates: far
            longer than the proof allows, and stable in practice.
        form: What q is, and so which fixed point is found. "behavioural": the value given that
            the infoset is reached, for the agent QRE. "minimaxent": the same with all players'
            future regularization, for the MiniMaxEnt equilibrium. "sequence": the KL is dilated
            over the tree, for the QRE of the reduced normal form.
        magnet: Any policy that is positive on the legal actions. The default is uniform: over
            actions, or in the sequence form over reduced pure strategies.
        magnet_rate: Moves the magnet after each step, to ρ′ ∝ ρ^(1 − rate) π′^rate.
        alternating: Whether a player sees this iteration's updates of the players before. By
            default they do only if ``eta`` is not given.
    """

    alpha: Scheduled | None = None
    eta: Scheduled | None = None
    _: dataclasses.KW_ONLY
    form: str = "behavioural"
    magnet: Sequence[Any] | None = None
    magnet_rate: Scheduled | None = None
    alternating: bool | None = None

    lanewise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_range(self, "alpha", schedule=True, optional=True)
        check_range(self, "eta", above=True, schedule=True, optional=True)
        check_range(self, "magnet_rate", high=1, schedule=True, optional=True)
        check_choice(self, "form", ("behavioural", "minimaxent", "sequence"))
        check_choice(self, "alternating", (True, False, None))
        store_rows(self, "magnet")

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.alpha is not None and self.eta is not None and self.magnet is None

    def check(self, game: jg.Game) -> None:
        check_rows(self, "magnet", game, positive=True)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> MMDState:
        self.check(game)
        current = sweeps.policy_vectors(game, policy)
        magnet = magnet_logits(game, self.magnet, reduced=self.form == "sequence")
        scale = None
        if self.alpha is None or self.eta is None:
            scale = (counterfactual_range if self.form == "sequence" else payoff_range)(game)
        plans = sweeps.plans_of(game, current)
        return MMDState(jnp.int32(0), logits_of(current), current, plans, magnet, scale)

    def step(self, game: jg.Game, state: MMDState) -> MMDState:
        alternating = self.eta is None if self.alternating is None else self.alternating
        new = state
        for player, (logits, magnet) in enumerate(zip(state.logits, state.magnet, strict=True)):
            alpha, eta = self._temperature_and_step(game, state, payoff_unit(game, player))
            q = self._values(game, player, new if alternating else state, alpha)
            # As an increment, the update keeps its digits when ηα is tiny.
            logits += eta / (1 + eta * alpha) * (q - alpha * (logits - magnet))
            if self.form == "sequence":
                logits = sweeps.up_soft(game, player, logits)
            policy = sweeps.softmax(game, player, logits)
            new = new._replace(
                logits=new.logits.updated(player, sweeps.log_softmax(game, player, logits)),
                current=new.current.updated(player, policy),
                plans=new.plans.updated(player, sweeps.down(game, player, policy)),
            )
        if self.magnet_rate is not None:
            rate = value_at(self.magnet_rate, state.iteration, game.dtype)
            moved = (
                rho + rate * (pi - rho) for rho, pi in zip(new.magnet, new.logits, strict=True)
            )
            new = new._replace(
                magnet=Vectors(sweeps.log_softmax(game, p, rho) for p, rho in enumerate(moved))
            )
        return new._replace(iteration=state.iteration + 1)

    def sequence_policy(self, game: jg.Game, state: MMDState) -> Vectors:
        return state.current

    def _temperature_and_step(
        self, game: jg.Game, state: MMDState, unit: ArrayLike
    ) -> tuple[Array, Array]:
        """Those of this iteration, for payoffs in ``unit``."""
        now = functools.partial(value_at, count=state.iteration, dtype=game.dtype)
        scale = 1.0 if state.scale is None else state.scale / unit
        temperature, step = self._defaults((state.iteration + 1).astype(game.dtype))
        alpha = now(temperature * scale) if self.alpha is None else now(self.alpha) / unit
        return alpha, now(step / scale) if self.eta is None else now(self.eta) * unit

    def _defaults(self, t: Float[Array, "*L"]) -> tuple[ArrayLike, ArrayLike]:
        """The temperature and the step at iteration t, for values whose range is 1."""
        return t**-0.75, 1.0

    def _values(self, game: jg.Game, player: int, state: MMDState, alpha: Array) -> Vector:
        policy, plans = state.current[player], state.plans
        if self.form == "sequence":
            return sweeps.across_relative(game, player, plans)
        if self.form == "behavioural":
            values = sweeps.up(game, player, sweeps.across_relative(game, player, plans), policy)
            return sweeps.conditional(values, sweeps.others_reach(game, player, plans, policy))
        ratios = list(map(jnp.subtract, state.logits, state.magnet))
        penalties = [path_sums(game, p, ratio) for p, ratio in enumerate(ratios)]
        rewards, mass = zero_sum_rewards(game, player, plans, penalties, alpha)
        values, reach = (sweeps.up(game, player, x, policy) for x in (rewards, mass))
        # The update itself charges for the move at hand.
        return sweeps.conditional(values + alpha * ratios[player] * reach, reach)


class RNaD(MMD):
    """Regularized Nash dynamics: the reward transform with iterated anchors (Perolat et al. 2021).

    A move costs α log(π/ρ) for the anchor ρ, which the others receive. Alternating mirror steps
    approach the equilibrium of that game, and it then becomes the next anchor. Returns the last
    iterate: on two-player constant-sum games the anchors converge to a Nash equilibrium.

    Attributes:
        alpha: The weight α of the transform, the paper's η. The default is 0.01 × the payoff range.
        eta: The step. The default is 3 / range.
        anchor_every: How many iterations an anchor lasts, rounded down.
        floor: The least probability in an anchor. Without one, an action that has long been bad
            takes as long to come back, and the last iterate relapses. It leaves a NashConv of the
            order of α × floor; 0 is the paper's method.
        magnet: The first anchor.
        form: As for ``MMD``. "sequence" is the monotone transform, which charges the mover only.
    """

    _: dataclasses.KW_ONLY
    anchor_every: ArrayLike = 100
    floor: ArrayLike = 1e-4
    form: str = "minimaxent"
    alternating: bool | None = True
    magnet_rate: None = dataclasses.field(default=None, init=False, repr=False)

    lanewise: ClassVar[bool] = True
    separable = MMD.separable

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "anchor_every", 1)
        check_range(self, "floor", high=1)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> MMDState:
        # A step makes an integer of the period, so would not pass its NaN on.
        return nan_unless(is_sound(self), super().init(game, key=key, policy=policy))

    def step(self, game: jg.Game, state: MMDState) -> MMDState:
        state = super().step(game, state)
        # A float period would make the count a float too, which skips numbers past 2²⁴.
        period = jnp.asarray(self.anchor_every).astype(jnp.int32)
        due, least = state.iteration % period == 0, jnp.log(self.floor)
        pairs = zip(state.logits, state.magnet, strict=True)
        anchors = (jnp.where(due, jnp.maximum(new, least), old) for new, old in pairs)
        return state._replace(magnet=Vectors(anchors))

    def _defaults(self, t: Float[Array, "*L"]) -> tuple[ArrayLike, ArrayLike]:
        return 0.01, 3.0
