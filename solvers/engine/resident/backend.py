"""The resident kernel as a backend: which solves it takes, and on which cards.

Each kind of team is tried on a card before its first use, and the verdict is kept. A faulty kernel
may hang, or leave its process unable to use the card at all. So the trial runs in a process of its
own, wherever the card admits one.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.io.disk import atomic_write
from jaxgames.tracing import target_device
from solvers.engine import backends
from solvers.engine.backends import Backend
from solvers.engine.batch import Batch
from solvers.engine.cache import cache_folder
from solvers.engine.loop import Budget, Problem
from solvers.engine.resident import driver
from solvers.engine.resident.driver import buffer_bytes
from solvers.engine.resident.graph import Declined
from solvers.engine.resident.placement import WARP, Team
from solvers.engine.resident.source import Kernel
from solvers.engine.resident.whole_loop import kernel_for, solve
from solvers.protocol.result import Result
from solvers.protocol.tabular import TabularSolver

# Past this, generating takes long, and XLA's kernels are large enough to fill a GPU.
MAX_SEQUENCES = 2**17
INSTALL = 'the fastest GPU kernel needs `pip install "cuda-bindings<14" "jax[cuda13]"`'

COMMAND = "-P", "-c", f"from {__name__} import main; main()"
TRIAL_SECONDS = 180
READY, VERDICT = "XLA has its answer.", "Verdict: "
TOLERANCE = 1e-4


def declines(tile: Batch, device: Any) -> str | None:
    if os.environ.get("JAXGAMES_ON_CHIP") == "0":
        return "JAXGAMES_ON_CHIP is 0"
    if driver.PLATFORM not in device.client.platform_version:
        return "it needs an NVIDIA GPU"
    if not tile.is_lanewise:
        return f"{type(tile.problems.solver).__name__} is not lanewise"
    if sum(own.num_sequences for own in tile.problems.game.treeplexes) > MAX_SEQUENCES:
        return f"the game has over {MAX_SEQUENCES:,} sequences"
    if driver.missing():
        return INSTALL
    try:
        kernel = kernel_for(tile, driver.card_of(device))
        driver.compiled(kernel.source, kernel.card.capability)
        # A device that is only described runs nothing.
        fault = None if device.local_hardware_id is None else objection(kernel, device)
    except Declined as why_not:
        return str(why_not)
    except driver.KernelError as error:
        fault = str(error)
    return fault and _warned_once(fault)


def run(tile: Batch, budget: Budget) -> Result:
    return solve(kernel_for(tile, driver.card_of(target_device())), tile, budget)


def extra_bytes(tile: Batch, device: Any) -> int:
    return buffer_bytes(kernel_for(tile, driver.card_of(device)))


@functools.cache
def _warned_once(fault: str) -> str:
    warnings.warn(f"solves take XLA's slower path, not the resident kernel: {fault}", stacklevel=1)
    return fault


BACKEND = Backend("resident", declines, run, "gpu", extra_bytes)


class Kind(NamedTuple):
    """The smallest team that meets and passes numbers as a kernel's does."""

    team: Team
    in_shared: bool

    @classmethod
    def of(cls, kernel: Kernel) -> "Kind":
        team = kernel.team
        if team.blocks > 1:
            blocks = team.blocks if team.clustered else min(4, kernel.card.processors)
            team = Team(blocks * WARP, blocks, team.clustered)
        elif team.size > WARP:
            team = Team(4 * WARP)
        return cls(team, not kernel.scratch_bytes)


class _Hedge(TabularSolver):
    """It takes all three sweeps, and is smooth, so that a few steps cannot magnify rounding."""

    lanewise = True

    def init(self, game: jg.Game, **_: Any) -> sweeps.Vectors:
        return sweeps.Vectors(sweeps.zeros(game, player) for player in range(game.num_players))

    def step(self, game: jg.Game, state: sweeps.Vectors) -> sweeps.Vectors:
        policies = self.sequence_policy(game, state)
        plans = sweeps.plans_of(game, policies)
        return sweeps.Vectors(
            scores + sweeps.up(game, player, sweeps.across(game, player, plans), policies[player])
            for player, scores in enumerate(state)
        )

    def sequence_policy(self, game: jg.Game, state: sweeps.Vectors) -> sweeps.Vectors:
        return sweeps.Vectors(sweeps.softmax(game, *pair) for pair in enumerate(state))


def objection(kernel: Kernel, device: Any) -> str | None:
    """Why kernels of this kind must not run on the device, if so."""
    return _verdict(Kind.of(kernel), device)


@functools.cache
def _verdict(kind: Kind, device: Any) -> str | None:
    facts = kind, device.device_kind, driver.card_of(device), driver.versions(), jax.__version__
    digest = hashlib.sha256(repr(facts).encode())
    # Installs from git share a version number, so the code itself stands for the release.
    for file in sorted(importlib.resources.files(__package__).iterdir(), key=str):
        digest.update(file.read_bytes() if file.is_file() else b"")
    path = cache_folder() / "kernels" / f"{digest.hexdigest()[:32]}.json"
    try:
        fault = json.loads(path.read_bytes())["fault"]
    except (OSError, ValueError):
        fault = _in_own_process(kind, device)
        with contextlib.suppress(OSError, jg.GameError):
            path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            with atomic_write(path) as stored:
                stored.write(json.dumps({"fault": fault}).encode())
    return fault and f"in a trial of {kind.team}, {fault} (delete {path} to try again)"


def _in_own_process(kind: Kind, device: Any) -> str | None:
    command = sys.executable, *COMMAND, json.dumps([device.local_hardware_id, *kind])
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        ended = subprocess.run(
            command, capture_output=True, env=os.environ | settings, timeout=TRIAL_SECONDS
        )
        printed, fault = ended.stdout, f"the process ended with status {ended.returncode}"
    except subprocess.TimeoutExpired as hung:
        printed, fault = hung.stdout or b"", f"it had not ended after {TRIAL_SECONDS} s"
    if READY.encode() not in printed:
        # The card is this process's alone, or full. A new thread is outside the caller's tracing.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_fault_of, kind, device).result()
    verdict = printed.partition(VERDICT.encode())[2]
    return json.loads(verdict.splitlines()[0]) if verdict else fault


def _fault_of(kind: Kind, device: Any, ready: Callable[[], None] = lambda: None) -> str | None:
    """Solves a few games of Kuhn poker by XLA and by a kernel, and says how they differ."""
    team, card = kind.team, driver.card_of(device)
    # The last game begins another block, or another turn of a grid.
    size = 1 + (card.processors // team.blocks if team.cooperative else team.games)
    with jax.default_device(device), jax.enable_x64(False), jax.disable_jit(False):
        kuhn = jg.load("kuhn_poker")
        games = kuhn.with_payoffs(np.random.default_rng(0).random((size, *kuhn.payoffs.shape)))
        tile = Batch.of(Problem(games, _Hedge()), [(size,)], (size,))
        budget = Budget(iterations=5, block=2, records=3)
        expected = jax.device_get(jax.jit(backends.run_lanes)(tile, budget))
        ready()
        # As in a large game, some numbers find no register and wait in shared memory.
        room = card.shared_bytes if kind.in_shared or team.blocks > 1 else 0
        try:
            kernel = kernel_for(tile, card._replace(shared_bytes=room, registers=48), team)
            found = jax.device_get(jax.jit(functools.partial(solve, kernel))(tile, budget))
        except RuntimeError as error:
            return f"the launch failed: {driver.cause_of(error)}"
    pairs = zip(jax.tree.leaves_with_path(expected), jax.tree.leaves(found), strict=True)
    for (path, right), own in pairs:
        if not np.allclose(own, right, TOLERANCE, TOLERANCE):
            return f"result{jax.tree_util.keystr(path)} differs from XLA's"
    return None


def main() -> None:
    """The trial's own process. It prints how far it came."""
    ordinal, team, in_shared = json.loads(sys.argv[-1])
    jax.config.update("jax_cuda_visible_devices", str(ordinal))
    device = jax.local_devices(backend=driver.PLATFORM)[0]
    fault = _fault_of(Kind(Team(*team), in_shared), device, lambda: print(READY, flush=True))
    print(VERDICT + json.dumps(fault), flush=True)
