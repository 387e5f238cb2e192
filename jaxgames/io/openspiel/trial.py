"""Tries an OpenSpiel game in a process of its own, since bad parameters can crash its C++.

That process runs this file as a script, which therefore imports nothing of jaxgames.
"""

import contextlib
import functools
import json
import random
import subprocess
import sys

_LINES, _MOST_MOVES = 10, 1000
_SURVIVED = "survived"


@functools.lru_cache(maxsize=64)
def crash_report(parameters: str) -> str | None:
    """OpenSpiel's last words, if the game with these parameters, in JSON, ends its process."""
    command = [sys.executable, "-P", __file__]
    trial = subprocess.run(command, input=parameters.encode(), capture_output=True, check=False)
    if trial.stdout.rstrip().endswith(_SURVIVED.encode()):
        return None
    said = trial.stderr.decode(errors="replace").strip()[-300:]
    return said or f"status {trial.returncode}"


def _load_and_play() -> None:
    import pyspiel

    parameters, source = json.load(sys.stdin), random.Random(0)
    game = pyspiel.load_game(parameters.pop("name"), parameters)
    for _ in range(_LINES):
        state = game.new_initial_state()
        while not state.is_terminal() and state.move_number() < _MOST_MOVES:
            if state.is_simultaneous_node():
                choices = (state.legal_actions(p) or [0] for p in range(game.num_players()))
                state.apply_actions(list(map(source.choice, choices)))
            else:
                state.apply_action(source.choice(state.legal_actions()))
        state.returns()


if __name__ == "__main__":
    with contextlib.suppress(Exception):  # The caller meets the same error, and reports it.
        _load_and_play()
    print(_SURVIVED)
