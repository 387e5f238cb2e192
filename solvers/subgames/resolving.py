"""``resolve``: checks its arguments, poses the subgame to a solver, and puts the answer back."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

import jaxgames as jg
from jaxgames.core.cuts import Cut
from jaxgames.core.policy_checks import checked_policy
from jaxgames.core.programs import run_compiled
from jaxgames.policies.subgames import check_reached, cut_at, with_beliefs
from jaxgames.tracing import is_visible, nan_unless
from solvers.protocol.result import Result, Status
from solvers.protocol.solver import Solver
from solvers.solving import solve
from solvers.subgames.splicing import (
    assessed,
    believed,
    entry_values,
    excess,
    gadget_game,
    part_of,
    spliced,
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ResolveResult(Result):
    """A ``Result`` whose ``policy``, ``nash_conv`` and ``values`` are those of ``game``.

    Its other inherited fields describe the solve of the subgame, or of its gadget.

    Attributes:
        game: The whole game; or with other sizes the subgame, since only that has the new actions.
        error: The NashConv that was left in the subgame or its gadget.
        risk: The most that the opponent's best response in the whole game can have gained, measured
            on the new policy. None without ``safe``. Infinite if other sizes take an action away
            from the opponent, since the new policy has no answer to it.
    """

    game: jg.Game = dataclasses.field(metadata={"shared": True})
    error: Float[Array, "*batch"]
    risk: Float[Array, "*batch"] | None

    def __getitem__(self, index: Any) -> Self:
        # A batch of blueprints or solvers may share one game, which then lacks their axes.
        chosen, shape = super().__getitem__(index), np.shape(self.status)
        members = tuple(np.broadcast_to(x, shape)[index] for x in np.indices(self.game.batch_shape))
        return dataclasses.replace(chosen, game=jax.tree.map(lambda x: x[members], self.game))


def resolve(
    game: jg.Game,
    blueprint: jg.Policy,
    at: tuple[int, Any],
    solver: Solver | None = None,
    iterations: int | None = None,
    safe: bool = True,
    *,
    target: ArrayLike | None = None,
    key: Any = None,
    **sizes: Any,
) -> ResolveResult:
    """Solves a subgame again, and returns the blueprint with one player's part of it replaced.

    With ``safe``, the opponent may leave before the subgame, and take what a best response to the
    blueprint would have won in it (Burch, Johanson and Bowling 2014). The player is then no more
    exploitable than before, up to the error of that solve. Without it, the subgame is solved for
    the blueprint's beliefs, which an opponent who plays otherwise can turn against the player.

    Args:
        game: A tree or a factored game, which may be locked or a batch.
        blueprint: A policy of that game.
        at: The player, and the infoset whose subgame to solve, as in ``jaxgames.subgame``.
        solver: As in ``solve``.
        iterations: As in ``solve``.
        safe: Whether to use the gadget. It needs two players and a constant sum.
        target: As in ``solve``. It bounds the ``error``.
        key: As in ``solve``.
        **sizes: Other bets and raises, as in ``jaxgames.subgame``. The result's ``policy`` is then
            both players' policy in the subgame, which is the result's ``game``.

    Raises:
        GameError: The form has no subgames, or the blueprint never reaches this one. With ``safe``
            only the player's own moves must lead there. If traced values hide that, or a sum that
            varies, the result is NaN with the status ``DIVERGED``.
    """
    if not isinstance(safe, bool | np.bool_):
        raise ValueError(f"resolve: safe is True or False, not {safe!r}")
    cut, blueprint = cut_at(game, at, sizes), checked_policy(game, blueprint)
    run = functools.partial(solve, solver=solver, iterations=iterations, target=target, key=key)
    solving = _solve_gadget if safe else _solve_subgame
    solved, risk, valid = solving(game, blueprint, at, cut, run)

    player, policy = int(at[0]), solved.policy
    if cut.rows is None:
        game = run_compiled(believed, cut.make, game, blueprint, opponent=1 - player)
    else:
        table = run_compiled(spliced, blueprint[player], cut.rows[player], policy[player])
        tables = (*blueprint[:player], table, *blueprint[player + 1 :])
        batch = table.shape[:-2]
        policy = game.complete(tuple(jnp.broadcast_to(x, batch + x.shape[-2:]) for x in tables))
    values, nash_conv = run_compiled(assessed, game, policy)
    found = {"policy": policy, "values": values, "nash_conv": nash_conv}
    found |= {"error": solved.nash_conv, "risk": risk}
    if not is_visible((valid, nash_conv)):
        valid = valid & jnp.isfinite(nash_conv)
        found = nan_unless(valid, found)
        found["status"] = jnp.where(valid, solved.status, int(Status.DIVERGED))
    return ResolveResult(**vars(solved) | found, game=game)


def _solve_subgame(
    game: jg.Game, blueprint: jg.Policy, at: Any, cut: Cut, run: Callable[..., Any]
) -> tuple[Any, None, Bool[Array, "..."]]:
    subgame, reach = run_compiled(with_beliefs, cut.make, game, blueprint)
    check_reached(
        reach,
        f"the blueprint never reaches the subgame at {at!r}, so it gives no beliefs; "
        "safe=True needs none about the opponent",
    )
    return run(subgame), None, reach > 0


def _solve_gadget(
    game: jg.Game, blueprint: jg.Policy, at: Any, cut: Cut, run: Callable[..., Any]
) -> tuple[Any, Float[Array, "*batch"], Bool[Array, "..."]]:
    """The gadget's result with a policy of the subgame, its risk, and whether the checks held."""
    constant = _checked_zero_sum(game)
    player, opponent = int(at[0]), 1 - int(at[0])
    old = cut if cut.rows is not None else cut_at(game, at, {})
    subgame, reach = run_compiled(with_beliefs, old.make, game, blueprint, without=opponent)
    check_reached(reach, f"player {player}'s own blueprint never leads to the subgame at {at!r}")
    gadget, before = old.gadget(opponent), run_compiled(part_of, subgame, blueprint, old.rows)
    offers = run_compiled(entry_values, gadget, subgame, before, opponent=opponent)
    if cut is not old:
        subgame, _ = run_compiled(with_beliefs, cut.make, game, blueprint, without=opponent)
        gadget = cut.gadget(opponent)

    solved = run(run_compiled(gadget_game, gadget, subgame, offers))
    after = run_compiled(part_of, subgame, solved.policy, gadget.rows)
    won = run_compiled(entry_values, gadget, subgame, after, opponent=opponent)
    risk = run_compiled(excess, won, offers, reach)
    if cut is not old and not _betting(cut).keeps_actions(_betting(old), opponent):
        risk += jnp.inf
    return dataclasses.replace(solved, policy=after), risk, constant & (reach > 0)


def _betting(cut: Any) -> Any:
    return cut.make.structure.tree


def _checked_zero_sum(game: jg.Game) -> Bool[Array, "*batch"]:
    cause = f"this game has {game.num_players}"
    if game.num_players == 2:
        constant = run_compiled(type(game).is_constant_sum, game)
        if not is_visible(constant) or np.all(constant):
            return constant
        cause = "the sum of this game's payoffs varies"
    raise jg.GameError(
        f"safe re-solving needs two players and a constant sum, but {cause}; pass safe=False"
    )
