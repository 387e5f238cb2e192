"""Regularized Nash dynamics."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

import jaxgames as jg
from jaxgames.sweeps import Vectors
from jaxgames.tracing import nan_unless
from solvers.protocol.hyperparameters import check_range, is_sound
from solvers.regularized.mmd import MMD, MMDState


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
