"""What every game offers, and so what a form must answer for."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.cuts import Cut
from jaxgames.core.environment import TabularEnvironment
from jaxgames.core.numbers import unrounded
from jaxgames.core.parameters import Parametrization
from jaxgames.core.payoff_scale import has_constant_sum
from jaxgames.core.structure import Structure, Treeplex
from jaxgames.errors import GameError, kind_of, unknown_name
from jaxgames.rules.tree import Labels, Tree
from jaxgames.tracing import is_visible


class PayoffOperator(Protocol):
    """The across sweep: a pytree that turns the others' plans into one player's sequence values.

    Its leaves have the same trailing lane axis as the plans, if those have one. It ignores the
    player's own plan, and returns zero in padding.
    """

    def values(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        """Per sequence, the payoffs that end it, weighted by the reach of chance and the others."""

    def mass(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        """The same for a game that pays 1 everywhere."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Game:
    """A game with perfect recall, as a pytree.

    Its numbers are leaves, so they batch and differentiate. Its structure is static and compared
    by content, so games of one structure share their compiled code. A batch is one ``Game`` whose
    leaves have leading axes.

    Each form is a subclass under ``register_form``. It must define ``form``, ``example``,
    ``batch_shape`` and ``build_operator``; and ``payoffs``, or else ``payoff_bounds`` and
    ``is_constant_sum``. Whatever else it leaves out raises an error that names the form.
    """

    structure: Structure = dataclasses.field(metadata={"static": True})
    # Set by sweeps.prepare, so that a loop does not rebuild it at every step.
    operator: PayoffOperator | None = None
    parametrization: Parametrization | None = None
    # What some ``numbers`` were before rounding. It stays on the host, outside the pytree, so it
    # neither enters a compiled program nor causes another.
    given: Mapping[str, np.ndarray] | None = None

    form: ClassVar[str]
    # Tells apart the classes that share one ``form``, in the registry and in stored files.
    variant: ClassVar[str] = ""
    is_normal_form: ClassVar[bool] = False
    # The advice in an error, where a list of terminals is needed and the form has none.
    way_to_a_tree: ClassVar[str] = 'load it with form="tree"'
    # What an error adds, where a stored policy or run is for other moves than this game has.
    way_to_a_stored_game: ClassVar[str] = ""

    @classmethod
    def example(cls) -> "Game":
        """A small game of this form, on which the conformance suite runs."""
        raise NotImplementedError

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes of a batch; empty for one game."""
        raise NotImplementedError

    def build_operator(self) -> PayoffOperator:
        """The payoff operator of one game."""
        raise NotImplementedError

    @property
    def is_divisible(self) -> bool:
        """Whether the sweeps take one game in pieces, which save memory and which devices share."""
        return False

    # Players and names.

    @property
    def name(self) -> str:
        """The specification of a built-in game, or the name that its author gave it."""
        return self.structure.name

    @property
    def fingerprint(self) -> str:
        """A digest of the structure in its public order. The numbers do not enter it."""
        return self.structure.fingerprint

    @property
    def num_players(self) -> int:
        """How many players there are, chance apart."""
        return len(self.treeplexes)

    @property
    def treeplexes(self) -> tuple[Treeplex, ...]:
        return self.structure.treeplexes

    def treeplex(self, player: int) -> Treeplex:
        if not isinstance(player, int | np.integer) or not 0 <= player < self.num_players:
            raise GameError(f"player {player!r} is not one of 0 to {self.num_players - 1}")
        return self.treeplexes[player]

    @property
    def legal(self) -> tuple[Bool[np.ndarray, "_ _"], ...]:
        """Per player, the legal actions. They are the first columns of each row."""
        return tuple(treeplex.legal for treeplex in self.treeplexes)

    @property
    def action_masks(self) -> tuple[Bool[Array, "*batch _"], ...] | None:
        """Per player, the actions that each game of a padded batch has. Other games give None."""
        return None

    def infosets(self, player: int) -> Labels:
        """The name of each row of a player's policy."""
        return self.treeplex(player).names

    def infoset_name(self, player: int, row: int) -> str:
        """The name of one row. A large game finds it without listing the others."""
        return self.treeplex(player).name_at(row)

    def rows_by_name(self, player: int) -> Mapping[str, int]:
        """Every infoset's row. Where a form merges equivalent infosets, they share one."""
        return self.treeplex(player).row_of

    def row_named(self, player: int, name: str) -> int | None:
        """The row of one infoset; None if there is no such name."""
        return self.treeplex(player).row_of.get(name)

    @property
    def num_names(self) -> int:
        """How many entries ``rows_by_name`` has, for all players together."""
        return sum(own.shape[0] for own in self.treeplexes)

    def actions(self, player: int) -> tuple[Labels, ...]:
        """Per row of a player's policy, the labels of its legal actions."""
        return self.treeplex(player).labels

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        """The rows that a name stands for. A form may have names for whole classes of them."""
        if (row := self.treeplex(player).row_of.get(pattern)) is not None:
            return [row]
        for other, treeplex in enumerate(self.treeplexes):
            if pattern in treeplex.row_of:
                raise GameError(
                    f"information set {pattern!r} is player {other}'s, not player {player}'s; "
                    "players count from 0"
                )
        raise unknown_name(f"information set of player {player}", pattern, self.infosets(player))

    # Numbers.

    @property
    def dtype(self) -> np.dtype:
        """The float type in which the game is solved."""
        leaves = jax.tree.leaves(dataclasses.replace(self, operator=None))
        return jnp.result_type(*(x for x in leaves if jnp.issubdtype(x.dtype, jnp.floating)))

    @property
    def payoffs(self) -> Float[Array, "..."]:
        """``[players, terminals]`` for a tree, ``[players, a1, ..., an]`` for a normal form."""
        raise self.no_table("payoff")

    @property
    def lists_payoffs(self) -> bool:
        """Whether ``payoffs`` and ``with_payoffs`` work. The sweeps then take an offset out."""
        return False

    def with_payoffs(self, payoffs: Any) -> Self:
        """The same game with other payoffs. Leading axes make a batch."""
        raise self.no_table("payoff")

    @property
    def chance(self) -> Float[Array, "*batch C O"]:
        """``[chance nodes, outcomes]``, padded with zeros."""
        raise self.no_table("chance")

    def with_chance(self, chance: Any) -> Self:
        """The same game with other chance probabilities. Leading axes make a batch."""
        raise self.no_table("chance")

    def payoff_bounds(self) -> Float[Array, "P 2"]:
        """Each player's least and greatest payoff in one game."""
        payoffs = self.payoffs.reshape(self.num_players, -1)
        return jnp.stack([payoffs.min(1), payoffs.max(1)], axis=1)

    def is_constant_sum(self) -> Bool[Array, "*batch"]:
        """Whether the payoffs have one sum at every terminal, up to rounding."""
        return has_constant_sum(self.payoffs.reshape(*self.batch_shape, self.num_players, -1))

    # Parameters.

    @property
    def parameters(self) -> dict[str, Float[Array, "*batch"]]:
        """The value of each ``jaxgames.parameter`` that the payoffs and probabilities follow."""
        own = self.unlocked.parametrization
        return {} if own is None else own.by_name()

    def with_parameters(self, /, **values: Any) -> Self:
        """The same game with other values of its parameters. Arrays broadcast to a batch.

        Raises:
            GameError: A name is unknown, or the values give a payoff that is not finite or a
                probability below zero. Traced values give NaN instead.
        """
        if not values:
            return self
        if self.parametrization is None:
            raise GameError(
                f"the game has no parameters, so {min(values)!r} cannot be set; rules declare them "
                "with jaxgames.parameter"
            )
        numbers = self.given_numbers() if is_visible((self, values)) else self.numbers()
        parametrization, tables = self.parametrization.changed(values, numbers)
        try:
            with np.errstate(over="ignore"):  # The form's own checks report it.
                rounded = {name: own.astype(self.dtype, copy=False) for name, own in tables.items()}
            game = self._with_numbers(rounded).remembering(**tables)
        except GameError as error:
            raise GameError(f"with the given {', '.join(values)}: {error}") from None
        return dataclasses.replace(game, parametrization=parametrization)

    def _with_numbers(self, tables: Mapping[str, Any]) -> Self:
        """The game with some of its ``numbers`` replaced. A form with parameters defines it."""
        raise NotImplementedError

    def _without_parameters(self) -> Self:
        return dataclasses.replace(self, parametrization=None)

    # Locks.

    @property
    def unlocked(self) -> "Game":
        """The game without its locks, which most games are already."""
        return self

    @property
    def locked(self) -> tuple[Bool[np.ndarray, " _"], ...]:
        """Per player, whether each infoset is locked."""
        return tuple(np.zeros(own.shape[0], bool) for own in self.treeplexes)

    def complete(self, policy: tuple[Array, ...]) -> tuple[Array, ...]:
        """A dense policy with the rows that the game fixes filled in. Most games fix none."""
        return policy

    # Histories and the sequence form.

    @property
    def tree(self) -> Tree | None:
        """Every history, if the form lists them."""
        return None

    def terminal_sequences(self) -> Int[np.ndarray, "P Z"]:
        """Each player's last public sequence at each terminal."""
        raise self.no_table("terminal")

    def weighted_terminals(self) -> tuple[Float[Array, "P Z"], Float[Array, " Z"]]:
        """The payoffs at each terminal of one game, and the probability that chance leads there."""
        raise self.no_table("terminal")

    def deep_reach(self) -> tuple[Float[Array, " Z"], Int[Array, " Z"]] | None:
        """The reach of chance at each terminal as a fraction and a power of two.

        It is None unless histories are so long that their probabilities may well underflow.
        """
        return None

    def restricted(self, kept: Sequence[Bool[np.ndarray, "_ _"]], name: str) -> "Game":
        """One game with only the ``kept`` actions, and only the infosets to which they lead.

        Every infoset must keep an action, and a locked one all of them.
        """
        raise self.no_table("terminal")

    # Subgames.

    def cut(self, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Cut:
        """Where the subgame that holds an infoset lies, for the arguments of ``subgame``."""
        raise GameError(f"a {self.form} game has no subgames")

    # Simulation and storage.

    def build_environment(self) -> TabularEnvironment:
        """One game as something to be played by sampling."""
        raise GameError(f"a {self.form} game cannot be played by sampling; use an exact solver")

    def numbers(self) -> dict[str, Any]:
        """The arrays that complete the structure, in the public order. Stored files hash them."""
        return {"payoffs": self.payoffs, "chance": self.chance}

    def given_numbers(self) -> dict[str, np.ndarray]:
        """The ``numbers`` on the host, as they were before rounding to the game's float type.

        Payoffs may be fractions. A game that JAX has rebuilt from its leaves has only those.
        """
        if not is_visible(self):
            raise GameError(
                "a traced game has no numbers on the host; do this outside jit and vmap"
            )
        with jax.ensure_compile_time_eval():
            numbers = {name: np.asarray(table) for name, table in self.numbers().items()}
        for name, table in {**(self.unlocked.given or {}), **(self.given or {})}.items():
            held = numbers[name]
            fits = table.shape == held.shape[-table.ndim :]
            if fits and (table.astype(held.dtype) == held).all():
                numbers[name] = np.broadcast_to(table, held.shape)
        return numbers

    def remembering(self, **tables: Any) -> Self:
        """The same game, which knows that those of its ``numbers`` were rounded from ``tables``."""
        copies = {name: unrounded(table, self.dtype) for name, table in tables.items()}
        given = {k: x for k, x in {**(self.given or {}), **copies}.items() if x is not None}
        if "chance" in given and given["chance"].dtype == object:
            given["chance"] = given["chance"].astype(float)
        return dataclasses.replace(self, given=given) if given or self.given else self

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The structure as data that JSON can hold, and arrays by name."""
        raise GameError(f"a {self.form} game cannot be stored")

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Game":
        """The inverse of ``to_stored``. ``structure`` also has the ``name``, and ``load``."""
        raise GameError(f"a {cls.form} game cannot be stored")

    def no_table(self, kind: str) -> GameError:
        """The error for a table that this form does not keep."""
        return GameError(f"a {self.form} game has no {kind} table; {self.way_to_a_tree}")

    def __repr__(self) -> str:
        facts = [self.name] if self.name else []
        facts += [f"{self.form} form", f"{self.num_players} players"]
        if self.is_normal_form:
            facts.append(" x ".join(str(legal.size) for legal in self.legal) + " actions")
        else:
            facts.append(" + ".join(f"{own.shape[0]:,}" for own in self.treeplexes) + " infosets")
        # JAX also prints games whose leaves are axis numbers or other placeholders.
        leaves = jax.tree.leaves(self)
        if leaves and all(hasattr(leaf, "dtype") for leaf in leaves):
            facts.append(self.dtype.name)
            if self.batch_shape:
                facts.append("batch of " + " x ".join(f"{n:,}" for n in self.batch_shape))
        return f"<Game: {', '.join(facts)}>"


AnyGame = TypeVar("AnyGame", bound=Game)

FORMS: dict[str, type[Game]] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
def register_form(cls: type[AnyGame]) -> type[AnyGame]:
    """Makes a subclass of ``Game`` a dataclass and a pytree, and known to files and tests.

    Its ``structure`` is static, ``given`` is left out, and its other fields are leaves.
    """
    # ``dataclasses.replace`` passes the old operator on, which may not fit the new numbers.
    cls.__post_init__ = lambda self: object.__setattr__(self, "operator", None)  # type: ignore[attr-defined]
    dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)
    names = [x.name for x in dataclasses.fields(cls) if x.name not in ("structure", "given")]

    def flatten(game: Game) -> tuple[list[Any], Any]:
        return [getattr(game, name) for name in names], game.structure

    def flatten_with_keys(game: Game) -> tuple[list[Any], Any]:
        return [(jax.tree_util.GetAttrKey(n), getattr(game, n)) for n in names], game.structure

    def unflatten(structure: Any, leaves: Iterable[Any]) -> AnyGame:
        game = object.__new__(cls)
        vars(game).update(zip(names, leaves, strict=True), structure=structure)
        return game

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    FORMS[cls.variant or cls.form] = cls
    return cls


def check_is_game(game: Any) -> None:
    if not isinstance(game, Game):
        raise GameError(f"expected a Game, not {kind_of(game)}")


def check_has_games(game: Any) -> None:
    """Also refuses an empty batch, which has nothing to solve."""
    check_is_game(game)
    if 0 in game.batch_shape:
        raise GameError(f"the batch of shape {list(game.batch_shape)} is empty")
