"""The kernel for poker on a GPU: its times on a card, and what can be counted without one."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import jaxgames as jg
from experiments.benchmark.postflop_solvers import SPOT
from experiments.benchmark.worker import MeasurementError, measure_apart
from experiments.harness import Experiment, Table, device, draw_bars, figure
from jaxgames.cuda.driver import REGISTERS, Card
from jaxgames.poker.kernel import gpu
from jaxgames.poker.kernel.plan import FLOAT16, FLOAT32, LEARN, Launch, plan_of

PERCENT, SECONDS = 0.3, 75
# The yardstick's folder has this spot beside it. It merges no suits, and none can be merged here.
ITS_FLOP = "rainbow flop"
OWN_FLOP = SPOT | {
    "board": "Td6h5c",
    "ranges": [
        "22+,A2s+,K8s+,Q9s+,J9s+,T8s+,97s+,86s+,75s+,65s,54s,A8o+,KTo+,QTo+,JTo",
        "JJ-22,AQs-A2s,K2s+,Q4s+,J6s+,T6s+,96s+,85s+,74s+,64s+,53s+,AJo-A5o,K9o+,Q9o+,J9o+,T9o,98o",
    ],
    "bets": "60%",
}
# What the driver keeps of a processor's shared memory for each block.
RESERVED_BYTES = 1024
# An H100 has no more on one processor.
MOST_BLOCKS = 32
COLUMNS = ("work", "path", "start s", "solve s", "iterations", "ms each", "% of pot", "value")


def flop_of(yardstick: Path | None) -> dict[str, Any]:
    if yardstick is None:
        return OWN_FLOP
    path = yardstick.resolve().parent / "poker" / "spots.json"
    try:
        return json.loads(path.read_text())[ITS_FLOP]["spot"]
    except (OSError, ValueError, KeyError) as error:
        raise SystemExit(f"cannot read the yardstick's {ITS_FLOP} from {path}: {error}") from None


def time_them(arguments: argparse.Namespace) -> bool:
    """Reports the times, and says whether every solve took the kernel and reached its target."""
    run, flop = Experiment("gpu_flops", arguments), flop_of(arguments.yardstick)
    works = {"a turn": (SPOT, 32), "a flop": (flop, 32), "a flop in 16 bits": (flop, 16)}
    names = list(works)[: 1 if arguments.quick else None]
    found = {name: run.cell(name, _ours, *works[name]) for name in names}
    passed = all(
        own.get("path") == "postflop" and own["share"] <= PERCENT for own in found.values()
    )
    if arguments.yardstick and not arguments.quick:
        found["the yardstick's flop"] = run.cell("yardstick", _theirs, str(arguments.yardstick))
    rows = [[name, *_row(own)] for name, own in found.items()]
    title = f"To {PERCENT}% of the pot on {device()['kind']}"
    note = "An iteration's time includes its share of measuring. A start may include a trial."
    drawing, (axes,) = figure(1, 1)
    draw_bars(axes, title, "seconds", {name: own.get("seconds") for name, own in found.items()})
    run.report([Table(title, COLUMNS, rows, note)], drawing)
    return passed


def _ours(spot: dict[str, Any], bits: int) -> dict[str, Any]:
    try:
        return measure_apart("postflop:to_target", [spot, bits, PERCENT], SECONDS)
    except MeasurementError as error:
        return {"stopped": f"failed: {str(error).splitlines()[-1][:200]}"}


def _theirs(folder: str) -> dict[str, Any]:
    command = sys.executable, str(Path(folder, "gpu_flop.py")), ITS_FLOP
    try:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return {"stopped": f"stopped at the cap of {SECONDS} s"}
    figures = r"took (\S+) s.* (\S+)% of the pot after (\d+) iterations, in (\S+) s"
    if not (found := re.search(figures, ended.stdout, re.DOTALL)):
        return {"stopped": "failed: " + ended.stderr.strip().rpartition("\n")[2][:200]}
    start, share, iterations, seconds = map(float, found.groups())
    return {"start": start, "seconds": seconds, "iterations": int(iterations), "share": share}


def _row(own: dict[str, Any]) -> list[Any]:
    each = 1e3 * own["seconds"] / own["iterations"] if own.get("iterations") else None
    figures = own | {"each": each}
    names = "start", "seconds", "iterations", "each", "share", "value"
    return [own.get("stopped") or own.get("path"), *map(figures.get, names)]


def counts(game: jg.Game, bits: int, card: Card) -> dict[str, Any]:
    """Of one iteration; the blocks are those of the last street, which has nearly all the work."""
    structure: Any = game.unlocked.structure
    extent = plan_of(structure, gpu.CUTTING).extent
    launch = Launch(extent, LEARN, FLOAT16 if bits == 16 else FLOAT32)
    program, threads = gpu.Program.of(launch, card), gpu.threads(extent)
    made, shared_bytes = (
        program.compiled(card.capability),
        program.shared_bytes(extent, extent.slots[-1]),
    )
    by_memory = (card.shared_bytes + RESERVED_BYTES) // (shared_bytes + RESERVED_BYTES)
    streets = [street for own in structure.treeplexes for street in own.order.streets]
    # Regrets are read by both players and written by one. The average is read and written.
    state = 5 * bits // 8 * sum(own.count * own.rows.size * own.hands for own in streets)
    # The values at a street's entries are written and read, and each board has its marks.
    work = sum(
        4 * own.count * (2 * own.entries * own.hands + gpu.MARKS * threads) for own in streets
    )
    return {
        "kernel_launches": len(list(gpu.stages(launch))),
        "kernel_bytes": state + work,
        "threads": threads,
        "registers": made.registers,
        "spilled_bytes": made.spilled_bytes,
        "shared_bytes": shared_bytes,
        "blocks": min(by_memory, REGISTERS // (made.registers * threads), MOST_BLOCKS),
    }
