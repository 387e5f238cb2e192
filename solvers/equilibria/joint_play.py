"""The joint play of learners: how often each profile has come up."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.equilibria.profiles import independent
from solvers.protocol.solver import Solver
from solvers.protocol.tabular import compensated
from solvers.regret.cfr import RegretMatching, RegretState


class JointState(NamedTuple):
    """The state of ``JointPlay``.

    Attributes:
        iteration: How many iterations are done.
        learner: The learner's own state.
        distribution: ``[a1, ..., an]``, the average of the profiles played.
        lost: What rounding has so far left out of that average.
    """

    iteration: Int[Array, ""]
    learner: Any
    distribution: Float[Array, "*profiles"]
    lost: Float[Array, "*profiles"]


class JointPlay(Solver):
    """Runs a learner, and keeps the average of its joint play in ``result.state.distribution``.

    Where all players update at once and have no regret, that approaches the coarse correlated
    equilibria of any game (Hart and Mas-Colell 2000). A ``target`` bounds its coarse gap rather
    than NashConv. Returns the learner's own policy. On a tree, the profiles are those of the
    ``reduced_normal_form``; for a large tree, ``cce_gap`` of the CFR family gives the gap alone.

    Attributes:
        learner: Any solver with a ``current_policy``. Iterations are weighted as in the average of
            a CFR variant, which needs ``alternating=False`` for the guarantee; otherwise equally.
    """

    learner: Any = RegretMatching()

    is_smooth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not (isinstance(self.learner, Solver) and hasattr(self.learner, "current_policy")):
            raise ValueError(
                "JointPlay: learner must be a solver with a current_policy, such as "
                f"CFRPlus(alternating=False), not {self.learner!r}"
            )

    def check(self, game: jg.Game) -> None:
        self.learner.check(game)

    def budget(self, game: jg.Game) -> int:
        return self.learner.budget(game)

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> JointState:
        # This refuses a tree with too many profiles. The compiler drops the table itself.
        jg.reduced_normal_form(game)
        learner = self.learner.init(game, key=key, policy=policy)
        played = self._played(game, learner)
        return JointState(jnp.int32(0), learner, played, jnp.zeros_like(played))

    def step(self, game: jg.Game, state: JointState) -> JointState:
        learner, done = self.learner.step(game, state.learner), state.iteration + 1
        weight = learner.weight if isinstance(learner, RegretState) else done.astype(game.dtype)
        played = self._played(game, state.learner)
        return JointState(done, learner, *compensated(*state[2:], played, 1 / weight))

    def policy(self, game: jg.Game, state: JointState) -> jg.Policy:
        return self.learner.policy(game, state.learner)

    def stopping_gap(self, game: jg.Game, state: JointState, nash_conv: Any) -> Float[Array, ""]:
        return jg.correlated_gap(game, state.distribution, coarse=True)

    def _played(self, game: jg.Game, learner: Any) -> Float[Array, "..."]:
        mixtures = jg.mixture_from_policy(game, self.learner.current_policy(game, learner))
        return independent(own[0] for own in mixtures)
