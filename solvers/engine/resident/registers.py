"""Gives a slot to each value that outlives its run of statements: a register, or shared memory.

A compiler sets a register aside in every thread, even for a value that only one warp has. Here
values of different warps share a slot, so that a kernel needs only what its busiest warp does.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from solvers.engine.resident.graph import HOT_DEPTH
from solvers.engine.resident.operands import Statement, Value
from solvers.engine.resident.schedule import Mark


@dataclasses.dataclass(eq=False)
class Run:
    """Statements on the same warps. They read slots as they were before it, and then fill some.

    Attributes:
        is_hot: Whether it lies in the loop over steps.
        before: The values that are yet to be read when it begins.
        after: The same when it ends.
    """

    span: range
    statements: list[Statement]
    is_hot: bool
    before: set[Value] = dataclasses.field(default_factory=set)
    after: set[Value] = dataclasses.field(default_factory=set)

    def __post_init__(self) -> None:
        made = {own.value for own in self.statements}
        # Outside the loop over steps, a column is read from its buffer.
        given = (value for own in self.statements for value in own.reads if value not in made)
        self.reads = dict.fromkeys(x for x in given if self.is_hot or not x.memory)
        originals: dict[Value, Value] = {}
        for text, reads, value, *_ in self.statements:
            copied = next((x for x in reads if x.name == text and x.span == self.span), None)
            if value and copied and copied.dtype == value.dtype:
                originals[value] = originals.get(copied, copied)
        self.writes = {
            own.variable: originals.get(own.value, own.value)
            for own in self.statements
            if own.value and own.variable
        }


@dataclasses.dataclass(eq=False)
class Slot:
    """``size`` bytes in each thread. ``taken`` has a bit for each run and stretch of warps."""

    name: str
    size: int
    is_parked: bool = False
    taken: int = 0


class _Tenant(NamedTuple):
    """Values that are copies of each other, and a bit for each run after which one is alive."""

    values: list[Value]
    alive: int


def with_loads(order: Sequence[Mark | tuple[range, list[Statement]]]) -> list[Mark | Run]:
    """The runs, and before each loop over steps some that load the columns which it reads."""
    program: list[Mark | Run] = []
    depth = entrance = 0
    for item in order:
        if item is Mark.LOOP and (depth := depth + 1) == HOT_DEPTH:
            entrance = len(program)
        if item is Mark.END and (depth := depth - 1) == HOT_DEPTH - 1:
            loads: dict[range, dict[Value, Statement]] = collections.defaultdict(dict)
            for run in program[entrance:]:
                for x in run.reads if isinstance(run, Run) else ():
                    if x.memory:
                        loads[x.span][x] = Statement(x.memory, [], x, x)
            runs = [Run(span, list(own.values()), False) for span, own in loads.items()]
            program[entrance:entrance] = runs
        program.append(item if isinstance(item, Mark) else Run(*item, depth >= HOT_DEPTH))
    return program


def allocate(program: Sequence[Mark | Run], registers: int, parking: int) -> dict[Value, Slot]:
    """What the steps use most gets the ``registers``, and the rest ``parking`` bytes a thread.

    Beyond that a column has no slot, and any other value is left to the compiler to spill.
    """
    runs = [run for run in program if isinstance(run, Run)]
    _find_alive(program)
    edges = sorted({edge for run in runs for edge in (run.span.start, run.span.stop)})
    hot = sum(run.is_hot << k for k, run in enumerate(runs))
    uses = collections.Counter(
        value for run in runs if run.is_hot for value in itertools.chain(run.reads, run.writes)
    )

    def worth(tenant: _Tenant) -> tuple[float, int]:
        """Its uses for each run that it stays. What is small is the cheaper to park."""
        threads, size = len(tenant.values[0].span), np.dtype(tenant.values[0].dtype).itemsize
        stay = max((tenant.alive & hot).bit_count(), 1)
        return size * threads * sum(uses[value] for value in tenant.values) / stay, threads

    left = {False: 4 * registers, True: parking}
    slots: dict[tuple[bool, int], list[Slot]] = collections.defaultdict(list)
    found, names = {}, (f"r{k}" for k in itertools.count())
    for values, alive in sorted(_tenants(runs), key=worth, reverse=True):
        span, size = values[0].span, np.dtype(values[0].dtype).itemsize
        stretches = range(edges.index(span.start), edges.index(span.stop))
        bits = sum(alive << k * len(runs) for k in stretches)
        kinds = [(False, max(size, 4)), (True, size)]
        for is_parked, size in kinds:
            slot = next((own for own in slots[is_parked, size] if not own.taken & bits), None)
            if slot or left[is_parked] >= size:
                break
        else:
            if all(value.memory for value in values):
                continue
            is_parked, size = kinds[0]
        if not slot:
            slots[is_parked, size].append(slot := Slot(next(names), size, is_parked))
            left[is_parked] -= size
        slot.taken |= bits
        found.update(dict.fromkeys(values, slot))
    return found


def _find_alive(program: Sequence[Mark | Run]) -> None:
    """Goes backwards, again and again until each loop's end knows what its beginning needs."""
    beginnings: dict[int, set[Value]] = collections.defaultdict(set)
    settled = False
    while not settled:
        alive: set[Value] = set()
        settled, loops = True, []
        for place, item in reversed(list(enumerate(program))):
            if item is Mark.END:
                loops.append((place, alive))
                alive = beginnings[place]
            elif item is Mark.LOOP:
                end, _ = loops.pop()
                settled &= alive == beginnings[end]
                beginnings[end] = alive
            elif isinstance(item, Run):
                item.after, alive = alive, alive.difference(item.writes).union(item.reads)
                if any(own.text.endswith("break") for own in item.statements):
                    alive |= loops[-1][1]
                item.before = alive


def _tenants(runs: Sequence[Run]) -> Iterator[_Tenant]:
    """A copy takes the slot of its original, unless both are alive at once."""
    alive: dict[Value, int] = {x: 0 for run in runs for x in run.writes if x in run.after}
    for k, run in enumerate(runs):
        for value in run.after:
            alive[value] |= 1 << k
    tenants = {value: _Tenant([value], bits) for value, bits in alive.items()}
    for run in sorted(runs, key=lambda run: not run.is_hot):
        for copy, original in run.writes.items():
            one, other = tenants.get(copy), tenants.get(original)
            if one and other and not one.alive & other.alive:
                both = _Tenant(one.values + other.values, one.alive | other.alive)
                tenants.update(dict.fromkeys(both.values, both))
    return (own for value, own in tenants.items() if value is own.values[0])
