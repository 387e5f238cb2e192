"""How every solver is timed. It runs in the peers' environments too, so imports no JAX."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from experiments.benchmark.worker import lookup, peak_bytes, resident_bytes

Findings = Iterator[dict[str, Any]]

# Counters are 32-bit in more than one solver.
MAX_ITERATIONS = 2**30


class Contender:
    """A solver on one game, which its constructor builds.

    Attributes:
        compiles: Whether the first call compiles.
        restarts: Whether each call is a whole solve from the start, with a fixed cost.
        games: How many games an iteration's time is divided among.
    """

    games = 1
    compiles: ClassVar[bool] = False
    restarts: ClassVar[bool] = False

    def advance(self, iterations: int) -> None:
        raise NotImplementedError

    def nash_conv(self) -> float:
        """That of the average policy after all iterations so far, or those of the last restart."""
        raise NotImplementedError

    def seconds(self, iterations: int) -> float:
        return stopwatch(lambda: self.advance(iterations))

    def tunings(self) -> Iterator[str]:
        """Switches to each of the settings of which the fastest counts, and names it."""
        yield ""

    def facts(self) -> dict[str, Any]:
        return {}


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[float]]:
    """The answer, and the seconds that it took on the clock and on all cores together."""
    clock, cores = time.perf_counter(), time.process_time()
    answer = work(*arguments)
    return answer, [time.perf_counter() - clock, time.process_time() - cores]


def stopwatch(work: Callable[[], Any]) -> float:
    return timed(work)[1][0]


def profile(name: str, arguments: list[Any], checked: int, effort: list[Any]) -> Findings:
    """Builds a contender and measures it, with its NashConv after ``checked`` iterations."""
    build = lookup(name)
    baseline, began = resident_bytes(), time.perf_counter()
    contender = build(*arguments)
    yield {"build": time.perf_counter() - began, "baseline_bytes": baseline}

    first = stopwatch(lambda: contender.advance(1))
    rest = checked if contender.restarts else checked - 1
    each = contender.seconds(rest) / rest
    yield {"iteration": [each], "peak_bytes": peak_bytes(), **contender.facts()}
    yield {"nash_conv": contender.nash_conv()}

    trials = [rate(contender, *effort) | {"tuning": tuning} for tuning in contender.tunings()]
    best = min(trials, key=lambda trial: statistics.median(trial["iteration"]))
    yield best
    if contender.compiles:
        yield {"compile": max(0, first - best["call"] - statistics.median(best["iteration"]))}


def rate(contender: Contender, seconds: float, samples: int) -> dict[str, Any]:
    """Samples of the time per iteration, each from a call of about ``seconds``.

    The fixed cost of a call is taken off, and the iterations last at least as long as it.
    """
    call = min(contender.seconds(0) for _ in range(2)) if contender.restarts else 0.0
    wanted, iterations = max(seconds, 2 * call), 1
    samples = min(samples, 2) if wanted > 5 * seconds else samples
    times: list[float] = []
    cores = []
    while len(times) < samples and (len(times) < 2 or sum(times) < 2 * wanted * samples):
        processor = time.process_time()
        spent = contender.seconds(iterations) - call
        if spent >= wanted / 2:
            times.append(spent)
            cores.append((time.process_time() - processor) / (spent + call))
            continue
        if iterations == MAX_ITERATIONS:
            raise RuntimeError("the time does not grow with the iterations")
        # The earlier samples of this length were long only because something got in their way.
        times, cores = [], []
        growth = min(30, wanted / spent) if spent > 0 else 4
        iterations = min(MAX_ITERATIONS, math.ceil(iterations * growth))
    each = [spent / iterations / contender.games for spent in times]
    return {"iteration": each, "call": call, "cores": statistics.median(cores)}


def in_turn(name: str, arguments: list[list[Any]], same_count: bool, effort: list[Any]) -> Findings:
    """Samples of how many times longer an iteration takes for the second of two contenders.

    They take turns of equal length, so that a change in the machine's speed meets both. With
    ``same_count`` the first fills its turn with several solves as long as the second's.
    """
    seconds, samples = effort
    contenders = [lookup(name)(*own) for own in arguments]
    for contender in contenders:
        contender.advance(1)
    rates = [rate(contender, seconds, 1) for contender in contenders]
    length = max(seconds, *(4 * own["call"] for own in rates))
    counts = [math.ceil(length / own["iteration"][0]) for own in rates]

    def turn(index: int) -> float:
        own, count = contenders[index], min(counts) if same_count else counts[index]
        calls = round(counts[index] / count)
        own.advance(0)  # The first call after the other's turn is slow to get its memory.
        return statistics.mean(own.seconds(count) - own.seconds(0) for _ in range(calls)) / count

    yield {"ratio": [turn(1) / turn(0) for _ in range(samples)]}


def run_for(name: str, arguments: list[Any], iterations: int) -> Findings:
    """The time of a known number of iterations, compiling apart, and the NashConv after them."""
    contender = lookup(name)(*arguments)
    contender.advance(1)
    rest = iterations if contender.restarts else iterations - 1
    yield {"seconds": [contender.seconds(rest) * iterations / rest]}
    yield {"nash_conv": contender.nash_conv()}


def step_to_target(name: str, arguments: list[Any], target: float, block: int) -> Findings:
    """A peer's time to a NashConv. The checks, one per ``block`` iterations, are not timed."""
    contender, seconds, iterations = lookup(name)(*arguments), 0.0, 0
    while (gap := contender.nash_conv()) > target:
        seconds, iterations = seconds + contender.seconds(block), iterations + block
    yield {"seconds": [seconds], "iterations": iterations, "nash_conv": gap, "reached": True}
