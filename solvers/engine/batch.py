"""Problems along one flat leading axis, however their batches came in."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

import jaxgames as jg
from jaxgames.core.abilities import is_divisible
from solvers.engine.loop import Measure, Problem, begin
from solvers.protocol.hyperparameters import swept_shapes
from solvers.protocol.keys import typed_key
from solvers.protocol.solver import Solver

Shape = tuple[int, ...]

# About how many vectors a tabular solver keeps alive, with its intermediate results.
LIVE_VECTORS = 8


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """The leaves of a ``Problem`` or another tuple. Those that all share lack the batch axis."""

    leaves: tuple[Any, ...]
    mapped: tuple[bool, ...] = dataclasses.field(metadata={"static": True})
    treedef: Any = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, problem: tuple, shapes: Iterable[Shape | list[Shape]], shape: Shape) -> Self:
        """Flattens the leading ``shapes`` of a problem's fields, which broadcast to ``shape``.

        A list has a shape for each leaf of its field. Fields past the last shape are shared.
        """
        pairs = [
            (leaf, own[index] if isinstance(own, list) else own)
            for field, own in itertools.zip_longest(problem, shapes, fillvalue=())
            for index, leaf in enumerate(jax.tree.leaves(field))
        ]
        leaves = tuple(flattened(leaf, own, shape) if own else leaf for leaf, own in pairs)
        return cls(leaves, tuple(bool(own) for _, own in pairs), jax.tree.structure(problem))

    @property
    def is_batched(self) -> bool:
        return any(self.mapped)

    @property
    def size(self) -> int:
        return self.leaves[self.mapped.index(True)].shape[0] if self.is_batched else 1

    @property
    def problems(self) -> Problem:
        return self.treedef.unflatten(self.leaves)

    @property
    def is_lanewise(self) -> bool:
        return getattr(self.problems.solver, "lanewise", False)

    @property
    def is_one_divisible_game(self) -> bool:
        return not self.is_batched and is_divisible(self.problems.game)

    @property
    def axes(self) -> Problem:
        """The ``in_axes`` that map over ``problems``."""
        return self.treedef.unflatten([0 if mapped else None for mapped in self.mapped])

    def map(self, function: Callable, *each: Any) -> Any:
        """``function(problem, *each)`` for each member, under ``jax.vmap`` if there are several."""
        if self.is_batched:
            function = jax.vmap(function, (self.axes, *[0] * len(each)))
        return function(self.problems, *each)

    def own_leaves(self) -> list[Any]:
        """The leaves that have the batch axis."""
        return [leaf for leaf, mapped in zip(self.leaves, self.mapped, strict=True) if mapped]

    def with_own_leaves(self, own: Iterable[Any]) -> Self:
        new, pairs = iter(own), zip(self.leaves, self.mapped, strict=True)
        return dataclasses.replace(self, leaves=tuple(next(new) if m else x for x, m in pairs))

    def member(self, own: Iterable[Any]) -> Self:
        """One problem, from its parts of the leaves that have the batch axis."""
        return dataclasses.replace(self.with_own_leaves(own), mapped=(False,) * len(self.mapped))

    def tile_shapes(self, size: int) -> Self:
        """A hashable stand-in for a tile of this batch. A tile of one has no batch axis."""
        shapes = jax.tree.map(lambda x: _shaped(np.shape(x), x), self)
        if size == 1:
            return shapes.member(_shaped(x.shape[1:], x) for x in shapes.own_leaves())
        return shapes.with_own_leaves(_shaped((size, *x.shape[1:]), x) for x in shapes.own_leaves())

    def member_bytes(self) -> int:
        """About how much memory it takes to solve one member."""
        game, payoffs = self.tile_shapes(1).problems.game, 0
        if isinstance(game, jg.Game):
            payoffs = max(x.size for x in jax.tree.leaves(game)) * self.problems.game.dtype.itemsize
        return 2 * payoffs + self.state_bytes()

    def state_bytes(self) -> int:
        """The part of ``member_bytes`` that the solver takes, and about what a result keeps."""
        size = 1
        if isinstance(game := self.problems.game, jg.Game):
            sequences = sum(own.num_sequences for own in game.treeplexes)
            size += LIVE_VECTORS * sequences * game.dtype.itemsize
        if not self.is_lanewise:
            # A population or a learner's memories may dwarf the game.
            state = jax.eval_shape(begin, self.tile_shapes(1).problems)[1].state
            size += 2 * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        return size

    def padded(self, size: int) -> Self:
        """Repeats the last member, which is sure to be valid and to stop no later than itself."""
        if size == self.size:
            return self
        members = np.minimum(np.arange(size), self.size - 1)
        return self.with_own_leaves(leaf[members] for leaf in self.own_leaves())


def flat_batch(
    game: Any,
    solver: Solver,
    state: Any = None,
    key: Any = None,
    target: Any = None,
    measure: Measure | None = None,
    states: Shape | None = None,
) -> tuple[Batch, Shape]:
    """The problems along one axis, and the shape of the batch that they came in.

    ``states`` is the batch shape of ``state``, if the caller knows it.
    """
    goal: Any = target if target is None or hasattr(target, "dtype") else np.asarray(target, float)
    problem = Problem(game, solver, state, typed_key(key), goal, _as_pytree(measure))
    shapes: dict[str, Any] = {
        "games": _games_shape(game),
        "hyperparameters": swept_shapes(solver),
        "states": state_shape(game, solver, state) if states is None else states,
        "keys": np.shape(problem.key),
        "targets": np.shape(goal),
    }
    shape = _broadcast(**shapes)
    if 0 in shape:
        raise jg.GameError(f"the batch of shape {list(shape)} is empty")
    return Batch.of(problem, shapes.values(), shape), shape


def state_shape(game: Any, solver: Solver, state: Any) -> Shape:
    """The batch of a state. Unless its iterations tell, it is that of the games and solvers."""
    if state is None or hasattr(state, "iteration"):
        return np.shape(getattr(state, "iteration", 0))
    return _broadcast(games=_games_shape(game), hyperparameters=swept_shapes(solver))


def _broadcast(**shapes: Any) -> Shape:
    lists = {name: own if isinstance(own, list) else [own] for name, own in shapes.items()}
    batches = [(name, shape) for name, own in lists.items() for shape in own if shape]
    try:
        return np.broadcast_shapes(*(shape for _, shape in batches))
    except ValueError:
        found = " and ".join(f"{list(shape)} {name}" for name, shape in batches)
        raise jg.GameError(
            f"batches of {found} do not match; for a grid give each an axis of its own, "
            "as with values[:, None]"
        ) from None


def _as_pytree(measure: Any) -> Any:
    """The arrays of a caller's own ``Partial`` stay leaves, so they may be traced."""
    if not (measure is None or callable(measure)):
        raise TypeError(f"measure must be a function of (game, solver, state), not {measure!r}")
    is_pytree = measure is None or isinstance(measure, jax.tree_util.Partial)
    return measure if is_pytree else jax.tree_util.Partial(measure)


def _games_shape(game: Any) -> Shape:
    return game.batch_shape if isinstance(game, jg.Game) else ()


def flattened(leaf: Any, own: Shape, shape: Shape) -> Any:
    """Broadcasts the leading axes ``own`` to ``shape``, and merges them."""
    rest = leaf.shape[len(own) :]
    if own != shape:
        leaf = (np if isinstance(leaf, np.ndarray) else jnp).broadcast_to(leaf, shape + rest)
    return leaf if len(shape) == 1 else leaf.reshape(math.prod(shape), *rest)


def unflattened(tree: Any, shape: Shape) -> Any:
    """Splits the leading axis of every leaf into ``shape``."""
    return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), tree) if len(shape) > 1 else tree


def _shaped(shape: Shape, like: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jax.typeof(like).dtype)
