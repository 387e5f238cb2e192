"""The one update of the fictitious-play family: respond to the averages, then move them."""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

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
from solvers.protocol.averaging import Average
from solvers.protocol.checks import check_count, is_sound
from solvers.protocol.hyperparameters import swept_shapes
from solvers.protocol.keys import threefry_key
from solvers.protocol.scale import payoff_unit
from solvers.protocol.schedules import Scheduled, value_at
from solvers.protocol.solver import TabularSolver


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


class Averager(TabularSolver):
    """Moves each player's average plan toward a response to the others' averages."""

    _: dataclasses.KW_ONLY
    alternating: bool = False
    step_size: Scheduled | None = None
    temperature: Scheduled | None = None
    epsilon: Scheduled | None = None
    perturbation: Scheduled | None = None
    noise: Scheduled | None = None

    lanewise: ClassVar[bool] = True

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


def _draws(
    game: jg.Game, player: int, key: Shaped[PRNGKeyArray, "*L"], done: Int[Array, "*L"]
) -> Float[Array, "3 S *L"]:
    def key_of_turn(key: PRNGKeyArray, done: Int[Array, ""]) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.fold_in(threefry_key(key), done), player)

    over_lanes = jax.vmap(key_of_turn) if done.ndim else key_of_turn
    return responses.draw(game, player, over_lanes(key, done), 3)


@functools.partial(jax.jit, static_argnames="iterations")
def _history(solver: Averager, key: PRNGKeyArray | None, iterations: int, game: jg.Game) -> History:
    game = sweeps.prepare(game)

    def advance(state: FictitiousState, _: None) -> tuple[FictitiousState, History]:
        state, played = solver._play(game, state)
        plays = [prior + state.iteration for prior in state.prior]
        counts = list(map(jnp.multiply, plays, state.average.mean))
        play = game.complete(sweeps.dense_policy(game, played))
        return state, History(play, sweeps.dense_policy(game, counts))

    history = lax.scan(advance, solver.init(game, key=key), length=iterations)[1]
    return nan_unless(is_sound((solver, history.beliefs)), history)
