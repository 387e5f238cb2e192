"""The commands that take no policy: ``info``, ``convert`` and ``list``."""

import argparse
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import jaxgames as jg
import solvers
from jaxgames.core.policy_checks import can_list_names
from jaxgames.errors import unknown_name
from jaxgames.io.disk import check_output
from jaxgames.loading import measure_spot
from solvers.cli import inputs
from solvers.cli.inputs import SCHEDULES, SOLVERS
from solvers.cli.printing import columns, game_line, per_player, print_json, printable, spread

_TITLES = {"uniform_nash_conv": "uniform NashConv", "constant_sum": "constant-sum"}

# Arguments that the command line supplies itself.
_GIVEN = ("game", "max_nodes")


def info(arguments: argparse.Namespace) -> None:
    """Give the size of a game, and how far uniform play is from an equilibrium."""
    as_given = not (arguments.lock or arguments.batch or arguments.dominance)
    if as_given and (footprint := measure_spot(arguments.game)) is not None:
        _describe_spot(footprint, arguments.json)
        return
    game = inputs.load_game(arguments)
    facts: dict[str, Any] = {"game": game.name, "players": game.num_players}
    if isinstance(game, jg.Game):
        facts |= _measured(game)
    else:
        facts |= {"infosets": None, "uniform_nash_conv": None}
        facts |= {"actions": game.num_actions, "most_decisions": game.max_steps}
    reductions = _reductions(game) if arguments.dominance else {}
    if arguments.json:
        removals = {kind: [r._asdict() for r in own.removals] for kind, own in reductions.items()}
        print_json(facts | ({"dominance": removals} if removals else {}))
        return
    rows = [(_TITLES.get(k, k.replace("_", " ")), _text(k, v)) for k, v in facts.items()]
    print(columns([("game", game_line(game)), *(row for row in rows[1:] if row[1])]))
    for kind, reduction in reductions.items():
        print(f"\n{kind} dominance:", *map(printable, str(reduction).splitlines()), sep="\n")


def _describe_spot(footprint: Any, as_json: bool) -> None:
    """What is known of a postflop game before it is built. One that cannot fit is then refused."""
    sizes = ("betting_nodes", "boards", "hands", "infosets", "sequences")
    facts = {"game": "postflop", "players": 2} | {name: getattr(footprint, name) for name in sizes}
    memory = {bits: footprint.memory(bits) for bits in (32, 16)}
    if as_json:
        print_json(facts | {"bytes": memory[32], "bytes_in_16_bits": memory[16]})
    else:
        rows = [(name.replace("_", " "), _text(name, value)) for name, value in facts.items()]
        needed = f"about {memory[32] / 1e9:.1f} GB, or {memory[16] / 1e9:.1f} GB in 16 bits"
        print(columns([*rows, ("memory", needed)]))
    footprint.check()


def _reductions(game: Any) -> dict[str, Any]:
    game = inputs.compiled(game, "--dominance")
    return {
        kind: solvers.remove_dominated(game, weak=kind == "weak") for kind in ("strict", "weak")
    }


def _measured(game: jg.Game) -> dict[str, Any]:
    tree = game.unlocked.tree
    facts = {
        "infosets": [own.shape[0] for own in game.treeplexes],
        "sequences": [own.num_sequences for own in game.treeplexes],
        "histories": None if tree is None else len(tree.parent),
        "constant_sum": inputs.is_constant_sum(game),
    }
    if not can_list_names(game):  # Then a policy alone is gigabytes.
        return facts | {"uniform_values": None, "uniform_nash_conv": None}
    uniform = jg.uniform_policy(game)
    return facts | {
        "uniform_values": jg.expected_values(game, uniform),
        "uniform_nash_conv": np.asarray(jg.deviation_gains(game, uniform)).sum(-1),
    }


def _text(name: str, value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case list():
            return " + ".join(f"{count:,}" for count in value)
        case str():
            return value
    return per_player(value) if name == "uniform_values" else spread(value, ".6g")


def convert(arguments: argparse.Namespace) -> None:
    """Write a game to a file, in the format that the file's name gives."""
    check_output(arguments.out, "game")
    inputs.check_apart(arguments, arguments.out)
    game = inputs.compiled(inputs.load_game(arguments), "convert")
    jg.save_game(game, arguments.out, outcomes=arguments.outcomes)
    print(printable(f"wrote {arguments.out} from {game_line(game)}"))


def list_names(arguments: argparse.Namespace) -> None:
    """Name the built-in games and the solvers, or explain one of them."""
    groups: dict[str, Mapping[str, Callable[..., Any]]] = {
        "games": jg.builtin_games(),
        "solvers": SOLVERS,
        "schedules": SCHEDULES,
    }
    if arguments.name is not None:
        _explain(arguments.name, list(groups.values()), arguments.json)
        return
    summaries = {
        title: {name: _manual(group[name]).partition("\n")[0] for name in group}
        for title, group in groups.items()
    }
    if arguments.json:
        print_json(summaries)
        return
    for title, group in summaries.items():
        print(f"{title}:", columns(group.items(), "  "), "", sep="\n")
    print("`jaxgames list NAME` gives the arguments of one. A game may also be a file, or")
    print('"openspiel:NAME".')


def _explain(name: str, groups: list[Mapping[str, Callable[..., Any]]], as_json: bool) -> None:
    factory = next((group[name] for group in groups if name in group), None)
    if factory is None:
        raise unknown_name("game or solver", name, (known for group in groups for known in group))
    parameters = inspect.signature(factory).parameters.values()
    usage = f"{name}({', '.join(_argument(p) for p in parameters if p.name not in _GIVEN)})"
    if as_json:
        print_json({"usage": usage, "manual": _manual(factory)})
    else:
        print(usage, _manual(factory), sep="\n\n")


def _argument(parameter: inspect.Parameter) -> str:
    if (default := parameter.default) is parameter.empty:
        return parameter.name
    return f"{parameter.name}={getattr(default, '__name__', None) or repr(default)}"


def _manual(factory: Callable[..., Any]) -> str:
    return (inspect.getdoc(factory) or "").replace("``", "`")
