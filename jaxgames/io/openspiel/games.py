"""From an OpenSpiel game string to the game, and from that to our tree."""

import contextlib
import importlib
import json
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from jaxgames.core.game import Game
from jaxgames.errors import GameError, unknown_name
from jaxgames.forms.tree.game import compile_description
from jaxgames.io.openspiel.trial import crash_report
from jaxgames.io.openspiel.walk import (
    Features,
    Naming,
    Node,
    information_state,
    namings,
    preorder,
    seems_larger,
)
from jaxgames.rules.builder import MAX_NODES, TreeBuilder
from jaxgames.rules.tree import CHANCE, TERMINAL, Description, Labels

# A tree this small is walked in about a second, so no estimate needs to decide.
_ALWAYS_WALKED = 200_000

PREFIX = "openspiel:"


def read_openspiel(source: str | Any, *, max_nodes: int = MAX_NODES) -> Game:
    """Compiles a ``pyspiel.Game``, or the game that an OpenSpiel game string names."""
    spiel_game = open_game(source)
    kind = spiel_game.get_type()
    if isinstance(source, str):
        name = PREFIX + _tidy(source)
    else:
        name = PREFIX + str(spiel_game) if _loads_by_name(spiel_game) else ""
    try:
        _check_kind(kind)
        if seems_larger(spiel_game, max(2 * max_nodes, _ALWAYS_WALKED)):
            raise GameError(
                f"by random lines of play, the tree has more than {max_nodes:,} nodes; "
                "choose smaller parameters, or raise max_nodes to allow it"
            )
        *preferred, last = namings(spiel_game)
        for naming in preferred:
            description = _describe(spiel_game, naming, name, max_nodes)
            with contextlib.suppress(GameError):  # These names forget; the next ones do not.
                return compile_description(description)
        return compile_description(_describe(spiel_game, last, name, max_nodes))
    except (GameError, import_pyspiel().SpielError) as error:
        raise GameError(f"{name or kind.short_name}: {error}") from None


def _loads_by_name(spiel_game: Any) -> bool:
    """Whether the game's string makes it again. That of a conversion holds the converted game's."""
    kinds = _registered()
    *wrappers, inner = re.findall(r"(?:^|\bgame=)(\w*)", str(spiel_game))
    return {*wrappers, inner} <= kinds.keys() and kinds[inner].default_loadable


def _check_kind(kind: Any) -> None:
    if kind.dynamics == kind.Dynamics.MEAN_FIELD:
        raise GameError("a mean-field game has no finite tree")
    if kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC:
        raise GameError("the game samples its chance moves and does not list them")


def _describe(spiel_game: Any, naming: Naming, game_name: str, max_nodes: int) -> Description:
    builder = TreeBuilder(spiel_game.num_players(), max_nodes)
    # A label may mention hidden state, so an infoset keeps those of its first visit.
    seen: dict[tuple[int, str], tuple[tuple[int, ...], Labels]] = {}
    shared: dict[Any, Any] = {}
    for node in preorder(spiel_game):
        if node.player == TERMINAL:
            builder.terminal(node.state.returns())
        elif node.player == CHANCE:
            builder.chance(_labels(node), [p for _, p in node.state.chance_outcomes()])
        else:
            name, moves = naming(node), tuple(node.moves)
            if (first := seen.get((node.player, name))) is None:
                first = moves, _labels(node)
                seen[node.player, name] = shared.setdefault(first, first)
            elif first[0] != moves:
                raise builder.error(
                    f"information set {name!r} of player {node.player} has unequal actions: "
                    f"{list(first[0])} where it first occurs, but {node.moves}"
                )
            builder.decision(node.player, name, first[1])
    has_tensors = spiel_game.get_type().provides_information_state_tensor
    fits_names = has_tensors and naming is information_state
    features = Features(spiel_game) if fits_names else None
    return builder.finish().named(game_name, features)


def _labels(node: Node) -> Labels:
    """OpenSpiel's names for the moves, with their numbers if the names do not tell them apart."""
    labels = tuple(node.state.action_to_string(node.player, move) for move in node.moves)
    if len(set(labels)) == len(labels):
        return labels
    return tuple(f"{label} #{move}" for label, move in zip(labels, node.moves, strict=True))


def open_game(source: str | Any) -> Any:
    """The ``pyspiel.Game`` that ``source`` is or names."""
    pyspiel = import_pyspiel()
    if isinstance(source, pyspiel.Game):
        return source
    if not isinstance(source, str):
        raise GameError(f"expected an OpenSpiel game or its name, not a {type(source).__name__}")
    spec = _tidy(source)
    if "python_" in spec:
        importlib.import_module("open_spiel.python.games")  # Registers the games written in Python.
    _kind_named(spec.partition("(")[0])
    if unnamed := re.search(r"[(,]([^=(),]+)[,)]", spec):  # OpenSpiel would ignore it.
        raise GameError(f"{PREFIX}{spec}: give {unnamed[1]} as parameter=value")
    try:
        parameters = _with_declared_types(pyspiel.game_parameters_from_string(spec))
        if len(parameters) > 1 and (report := crash_report(json.dumps(parameters))):
            raise GameError(f"OpenSpiel crashes on {spec!r}; check the parameters ({report})")
        return pyspiel.load_game(parameters.pop("name"), parameters)
    except GameError:
        raise
    except Exception as error:  # Its C++ errors arrive as many types.
        cause = str(error).partition("Available games")[0].strip()
        raise GameError(f"OpenSpiel cannot load {spec!r}: {cause}") from None


def _with_declared_types(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """OpenSpiel reads ``firstPlayer=1`` as a number, and then refuses it for not being text."""
    name, typed = parameters["name"], dict(parameters)
    defaults = _kind_named(name).parameter_specification
    for key in sorted(parameters.keys() - {"name"}):
        if key not in defaults:
            raise unknown_name(f"{name} parameter", key, defaults)
        value, declared = parameters[key], type(defaults[key])
        if isinstance(value, Mapping):
            typed[key] = _with_declared_types(value)
        elif declared is str or (declared is float and type(value) is int):
            typed[key] = declared(value)
    return typed


def _kind_named(name: str) -> Any:
    if name not in (kinds := _registered()):
        raise unknown_name("OpenSpiel game", name, kinds)
    return kinds[name]


def _registered() -> dict[str, Any]:
    return {kind.short_name: kind for kind in import_pyspiel().registered_games()}


def import_pyspiel() -> ModuleType:
    try:
        return importlib.import_module("pyspiel")
    except ImportError as error:
        raise GameError(
            "this needs OpenSpiel: install open_spiel, or jaxgames with its 'openspiel' extra"
        ) from error


def _tidy(spec: str) -> str:
    """Drops the prefix, and the spaces that OpenSpiel would take as part of a name."""
    return re.sub(r"\s*([(),=])\s*", r"\1", spec.removeprefix(PREFIX).strip())
