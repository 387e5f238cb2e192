"""What a solver is."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from jaxgames import sweeps
from solvers.protocol.hyperparameters import Hyperparameters
from solvers.protocol.result import Status


class Solver(Hyperparameters):
    """An iterative method: pure ``init``, ``step`` and ``policy`` for one game.

    A subclass is a frozen dataclass and a pytree. Its numeric fields and our schedules are
    leaves, so ``jax.vmap`` sweeps them; other fields are static. A state is any pytree of fixed
    shapes. If it has an ``iteration`` field, ``solve`` reports that as the number of iterations.

    Attributes:
        check_every: How many iterations ``solve`` runs between two checks of a target.
        may_stop: Whether ``status`` is worth asking that often even without a target.
        is_smooth: Whether the derivative of ``step`` is of any use. If not, ``solve`` holds the
            policy fixed when it differentiates a two-player constant-sum game.
    """

    check_every: ClassVar[int] = 20
    may_stop: ClassVar[bool] = False
    is_smooth: ClassVar[bool] = True

    def init(
        self, game: Any, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> Any:
        """The state before the first iteration. ``policy`` is the starting point."""
        raise NotImplementedError(f"{type(self).__name__} must define init")

    def step(self, game: Any, state: Any) -> Any:
        """The state after one more iteration."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def policy(self, game: Any, state: Any) -> Any:
        """The policy that the method's guarantee is about."""
        raise NotImplementedError(f"{type(self).__name__} must define policy")

    def check(self, game: Any) -> None:
        """Refuses a game that the hyperparameters do not fit. ``solve`` calls it before tracing."""

    def budget(self, game: Any) -> int:
        """How many iterations to run when the caller does not say."""
        return 1000

    def is_watched(self, game: Any) -> bool:
        """Whether a run without a target is measured every ``check_every`` iterations."""
        return self.may_stop

    def status(self, game: Any, state: Any) -> Int[Array, ""]:
        """``Status.RUNNING``, or why to stop. By default a NaN or +inf means divergence."""
        # Each reduction is slow to compile, so a player's leaves of one shape share theirs. If all
        # players did, the resident kernel would have to hold them in the same threads.
        alike: dict[tuple[int, ...], Array] = {}
        for own in jax.tree.leaves(state, lambda x: isinstance(x, sweeps.Vectors)):
            for player, leaf in enumerate(jax.tree.leaves(own)):
                if jnp.issubdtype(leaf.dtype, jnp.floating):
                    key = player, *leaf.shape
                    alike[key] = alike.get(key, True) & (leaf < jnp.inf)
        sound = jnp.array([entries.all() for entries in alike.values()]).all()
        return jnp.where(sound, Status.RUNNING.value, Status.DIVERGED.value)

    def stopping_gap(self, game: Any, state: Any, nash_conv: Any) -> Float[Array, ""]:
        """The finite number that a target bounds. On an environment ``nash_conv`` is None."""
        return nash_conv

    @property
    def stops_on_nash_conv(self) -> bool:
        return type(self).stopping_gap is Solver.stopping_gap
