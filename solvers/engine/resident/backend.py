"""The resident kernel as a backend: which solves it takes."""

import functools
import os
import warnings
from typing import Any

from jaxgames.tracing import target_device
from solvers.engine.backend import Backend
from solvers.engine.batch import Batch
from solvers.engine.budget import Budget
from solvers.engine.resident import driver, trial
from solvers.engine.resident.arithmetic import Declined
from solvers.engine.resident.launch import buffer_bytes
from solvers.engine.resident.loop import kernel_for, solve
from solvers.protocol.result import Result

# Past this, generating takes long, and XLA's kernels are large enough to fill a GPU.
MAX_SEQUENCES = 2**17
INSTALL = 'the fastest GPU kernel needs `pip install "cuda-bindings<14" "jax[cuda13]"`'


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
        fault = None if device.local_hardware_id is None else trial.objection(kernel, device)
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
