"""``jaxgames list``."""

import argparse
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jaxgames as jg
from jaxgames.errors import unknown_name
from solvers.cli.inputs import SCHEDULES, SOLVERS
from solvers.cli.printing import columns, print_json

# Arguments that the command line supplies itself.
_GIVEN = ("game", "max_nodes")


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
