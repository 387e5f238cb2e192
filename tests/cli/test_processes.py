"""What only a process of its own can show: signals, imports and the compilation cache."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import solvers
from solvers.running.checkpoints import latest_iteration

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

MAIN = "import solvers.cli, sys; status = solvers.cli.main(); {after}; sys.exit(status)"
# Saves at every pause, and dies by SIGKILL just before its n-th file operation of some kind.
KILLED = """
import itertools, os, sys
from solvers.running import checkpoints
checkpoints.SAVE_EVERY_SECONDS = checkpoints.WORK_TO_SAVE = 0
count = itertools.count(1)
def hook(event, arguments):
    if event == {event!r} and {part!r} in str(arguments[0]) and next(count) == {nth}:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
"""
# Presses Ctrl-C as a module is about to be imported.
PRESSED = """
import sys
def hook(event, arguments):
    if event == "import" and arguments[0].startswith({module!r}):
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(hook)
"""
# A shell starts a background job with Ctrl-C ignored.
INTERRUPTIBLE = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def start(cache):
    inherited = {name: value for name, value in os.environ.items() if "CACHE_DIR" not in name}
    root = Path(solvers.__file__).parents[1]
    environment = inherited | {"XDG_CACHE_HOME": str(cache), "PYTHONPATH": str(root)}
    started = []

    def start(*arguments, before="", after="pass"):
        command = [sys.executable, "-c", before + MAIN.format(after=after), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def without_times(facts):
    return {name: value for name, value in facts.items() if "seconds" not in name}


def test_a_run_killed_in_the_middle_of_saves_ends_bit_for_bit(jaxgames, start):
    command = "solve", "kuhn_poker", "--iterations", 5000, "--json"
    reached = []
    # First with a draft that is not yet renamed, then with the previous checkpoint half removed.
    for event, part, nth in (("os.rename", "new/.checksum", 3), ("os.rmdir", "ocdbt", 3)):
        before = KILLED.format(event=event, part=part, nth=nth)
        process = start(*command, "--checkpoint", "run", before=before)
        assert process.wait() == -signal.SIGKILL, process.communicate()
        assert len(os.listdir("run")) == 3
        reached.append(latest_iteration("run"))
    assert 0 < reached[0] < reached[1] < 5000

    resumed = jaxgames(*command, "--checkpoint", "run")
    assert f"{reached[1]}/5,000" in resumed.err
    assert without_times(resumed.json) == without_times(jaxgames(*command).json)
    assert sorted(os.listdir("run")) == ["5000", "run.json"]


def test_ctrl_c_saves_and_a_second_run_is_kept_out_until_then(jaxgames, start):
    command = "solve", "kuhn_poker", "--json", "--iterations"
    process = start(*command, 2e9, "--checkpoint", "run", before=INTERRUPTIBLE)
    while (character := process.stderr.read(1)) != "%":
        assert character, "it ended before showing its progress"
    process.send_signal(signal.SIGSTOP)
    assert "another run is using" in jaxgames(*command, 9, "--checkpoint", "run").err
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    out, err = process.communicate()
    saved = latest_iteration("run")
    assert (process.returncode, out) == (130, "")
    assert err.endswith(
        f"interrupted; the last good checkpoint, in run, is of iteration {saved:,}\n"
    )

    resumed = jaxgames(*command, saved + 100, "--checkpoint", "run").json
    assert without_times(resumed) == without_times(jaxgames(*command, saved + 100).json)


@pytest.mark.parametrize("module", ["numpy", "jaxlib"])
def test_ctrl_c_during_start_up_ends_with_a_message(start, module):
    process = start("list", before=INTERRUPTIBLE + PRESSED.format(module=module))
    assert (*process.communicate(), process.returncode) == ("", "jaxgames: interrupted\n", 130)


def test_a_solve_imports_nothing_heavy_and_mends_a_half_written_cache(jaxgames, start, cache):
    jaxgames("convert", "kuhn_poker", "kuhn.npz")
    heavy = {"flax", "optax", "orbax", "matplotlib", "scipy", "pyspiel", "jaxgames.poker"}
    after = f"assert not {heavy} & set(sys.modules), {heavy} & set(sys.modules)"
    # A stored game of hold'em still opens, by loading the poker package itself.
    spot = Path(__file__).parents[1] / "poker" / "released" / "raked.npz"
    after += f"; import jaxgames; jaxgames.load({str(spot)!r})"

    def solve():
        process = start("solve", "kuhn.npz", "--json", "--quiet", after=after)
        out, err = process.communicate()
        assert (process.returncode, err) == (0, "")
        return without_times(json.loads(out))

    first = solve()
    entries = list((cache / "jaxgames").iterdir())
    halved = min(entries, key=lambda entry: ("seed" not in entry.name, entry.stat().st_size))
    halved.write_bytes(half := halved.read_bytes()[:100])
    assert solve() == first
    assert halved.read_bytes() != half
    assert set((cache / "jaxgames").iterdir()) == set(entries)
