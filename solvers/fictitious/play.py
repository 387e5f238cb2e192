"""The fictitious-play family: respond to the others' averages, then move one's own."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Shaped

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.batching import over_batch
from jaxgames.sweeps import Vector, Vectors
from jaxgames.tracing import nan_unless
from solvers.fictitious import responses
from solvers.protocol.hyperparameters import (
    Scheduled,
    check_choice,
    check_count,
    check_range,
    check_rows,
    fitting,
    is_sound,
    store_rows,
    swept_shapes,
    value_at,
)
from solvers.protocol.keys import threefry_key
from solvers.protocol.tabular import Average, TabularSolver, counterfactual_range, payoff_unit


class FictitiousState(NamedTuple):
    """The state of every kind of fictitious play.

    Attributes:
        iteration: How many iterations are done.
        average: What the others believe about each player, as a realization plan.
        prior: How many plays each initial belief is worth.
        start: The initial policy, which stays wherever the average never reaches.
        rounding: Per player, the gap below which two relative values are tied, or None for no gap.
        scale: The unit of a default temperature, or None without one.
        key: The root of all random draws, or None if nothing is random.
    """

    iteration: Int[Array, ""]
    average: Average
    prior: tuple[Float[Array, ""], ...]
    start: Vectors
    rounding: tuple[Float[Array, ""], ...] | None
    scale: Float[Array, ""] | None
    key: PRNGKeyArray | None


class History(NamedTuple):
    """A run of fictitious play, one entry per iteration.

    Attributes:
        play: Per player, the response that was played.
        beliefs: Per player, the counts of that player's actions afterwards, initial ones included.
    """

    play: tuple[Float[Array, "*batch iterations I A"], ...]
    beliefs: tuple[Float[Array, "*batch iterations I A"], ...]


class XFP(TabularSolver):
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

    _: dataclasses.KW_ONLY
    alternating: bool = False
    step_size: Scheduled | None = None
    temperature: Scheduled | None = None
    epsilon: Scheduled | None = None
    perturbation: Scheduled | None = None
    noise: Scheduled | None = None

    lanewise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_choice(self, "alternating", (True, False))
        for name in ("step_size", "perturbation", "noise"):
            check_range(self, name, high=1, above=name == "step_size", schedule=True, optional=True)
        check_range(self, "epsilon", schedule=True, optional=True)
        check_range(self, "temperature", above=True, schedule=True, optional=True)
        smooth = self.temperature is not None or isinstance(self, SmoothFictitiousPlay)
        if smooth and (self.epsilon is not None or self.noise is not None):
            raise ValueError(f"{type(self).__name__}: a logit response takes no epsilon or noise")

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.perturbation is None and self.noise is None

    @property
    def is_smooth(self) -> bool:  # type: ignore[override]
        return self.temperature is not None

    def init(
        self, game: jg.Game, *, key: PRNGKeyArray | None = None, policy: jg.Policy | None = None
    ) -> FictitiousState:
        start = sweeps.policy_vectors(game, policy)
        if self.epsilon is not None or self.noise is not None:
            start = nan_unless(is_sound(self), start)  # A step only compares with those two.
        prior = tuple(jnp.ones((), game.dtype) for _ in start)
        if self.perturbation is None and self.noise is None:
            key = None
        elif key is None:
            key = jax.random.key(0)
        average = Average.of(sweeps.plans_of(game, start))
        return FictitiousState(jnp.int32(0), average, prior, start, None, None, key)

    def step(self, game: jg.Game, state: FictitiousState) -> FictitiousState:
        return self._play(game, state)[0]

    def sequence_policy(self, game: jg.Game, state: FictitiousState) -> Vectors:
        unreached = (sweeps.infoset_max(game, p, x) <= 0 for p, x in enumerate(state.average.mean))
        return Vectors(map(jnp.where, unreached, state.start, state.average.policy(game)))

    def history(
        self, game: jg.Game, iterations: int, *, key: PRNGKeyArray | None = None
    ) -> History:
        """Runs ``iterations`` on a game or a batch, and returns each one's play and beliefs."""
        self.check(game)
        if any(swept_shapes(self)):
            raise ValueError("history takes one value of each setting; for more, use jax.vmap")
        run = functools.partial(_history, self, key, check_count("iterations", iterations, 0))
        return over_batch(run, (game,), (game.batch_shape,))

    def _temperature(self, state: FictitiousState, unit: ArrayLike) -> Array | None:
        """That of this iteration, in the unit of the relative payoffs."""
        if self.temperature is None:
            return None
        return value_at(self.temperature, state.iteration, state.prior[0].dtype) / unit

    def _play(self, game: jg.Game, state: FictitiousState) -> tuple[FictitiousState, Vectors]:
        done, average, played = state.iteration, state.average, []
        for player, prior in enumerate(state.prior):
            seen = state._replace(average=average) if self.alternating else state
            draws = None if state.key is None else _draws(game, player, state.key, done)
            response = self._response(game, player, seen, draws)
            plan = sweeps.down(game, player, response)
            if draws is not None and self.perturbation is not None:
                stray = sweeps.down(game, player, sweeps.greedy(game, player, draws[2]))
                plan += value_at(self.perturbation, done, game.dtype) * (stray - plan)
                response = sweeps.normalize(game, player, plan)
            if self.step_size is None:
                share = 1 / (prior + (done + 1).astype(game.dtype))
            else:
                share = value_at(self.step_size, done, game.dtype)
            average = average.toward(player, plan, share)
            played.append(response)
        return state._replace(iteration=done + 1, average=average), Vectors(played)

    def _response(
        self,
        game: jg.Game,
        player: int,
        state: FictitiousState,
        draws: Float[Array, "3 S *L"] | None,
    ) -> Vector:
        now = functools.partial(value_at, count=state.iteration, dtype=game.dtype)
        plans = state.average.mean
        payoffs, unit = sweeps.across_relative(game, player, plans), payoff_unit(game, player)
        if (temperature := self._temperature(state, unit)) is not None:
            return responses.logit(game, player, payoffs, temperature)
        if draws is not None and self.noise is not None:
            values = responses.noisy_values(game, player, payoffs, now(self.noise), draws)
        else:
            values = sweeps.up_max(game, player, payoffs)
        slack = 0 if state.rounding is None else state.rounding[player]
        if self.epsilon is not None:
            reach = sweeps.up_max(game, player, sweeps.across_mass(game, player, plans))
            return responses.nearly_best(
                game, player, values, slack + now(self.epsilon) / unit * reach
            )
        return sweeps.greedy(game, player, values, slack)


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


def _draws(
    game: jg.Game, player: int, key: Shaped[PRNGKeyArray, "*L"], done: Int[Array, "*L"]
) -> Float[Array, "3 S *L"]:
    def key_of_turn(key: PRNGKeyArray, done: Int[Array, ""]) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.fold_in(threefry_key(key), done), player)

    over_lanes = jax.vmap(key_of_turn) if done.ndim else key_of_turn
    return responses.draw(game, player, over_lanes(key, done), 3)


@functools.partial(jax.jit, static_argnames="iterations")
def _history(solver: XFP, key: PRNGKeyArray | None, iterations: int, game: jg.Game) -> History:
    game = sweeps.prepare(game)

    def advance(state: FictitiousState, _: None) -> tuple[FictitiousState, History]:
        state, played = solver._play(game, state)
        plays = [prior + state.iteration for prior in state.prior]
        counts = list(map(jnp.multiply, plays, state.average.mean))
        play = game.complete(sweeps.dense_policy(game, played))
        return state, History(play, sweeps.dense_policy(game, counts))

    history = lax.scan(advance, solver.init(game, key=key), length=iterations)[1]
    return nan_unless(is_sound((solver, history.beliefs)), history)
