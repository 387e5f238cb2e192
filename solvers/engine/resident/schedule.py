"""Orders the rows, and puts a barrier wherever threads must wait for each other.

What other threads wait for runs as early as it can, so a section has as many barriers as its
longest chain of exchanges, however many sweeps run side by side.
"""

import enum
from collections.abc import Iterator, Sequence

from solvers.engine.resident.graph import Role
from solvers.engine.resident.operands import Route

Phase = list[int]
Time = tuple[int, int]


class Mark(enum.Enum):
    BARRIER = enum.auto()
    LOOP = enum.auto()
    END = enum.auto()


def schedule(routes: Sequence[Route], depths: Sequence[int]) -> Iterator[Mark | list[int]]:
    """The marks, and between them the numbers of rows that run on the same warps."""
    sections: list[list[Phase]] = [[[]] for _ in depths]
    for number, (section, count) in enumerate(_timetable(routes)):
        sections[section] += [[] for _ in range(len(sections[section]), count + 1)]
        sections[section][count].append(number)
    open_loops = []
    for section, phases in enumerate(sections):
        if section and depths[section] > depths[section - 1]:
            open_loops.append(set(phases[0]))
            yield from (Mark.BARRIER, Mark.LOOP)
        elif section:
            # The next turn must not overwrite a cell that the end of this one still reads.
            written = open_loops.pop()
            if any(routes[number].far & written for number in sections[section - 1][-1]):
                yield Mark.BARRIER
            yield from (Mark.END, Mark.BARRIER)
        for count, phase in enumerate(phases):
            if count:
                yield Mark.BARRIER
            yield from _by_span(routes, phase)


def phases_in_cells(routes: Sequence[Route], order: Sequence[Mark | list[int]]) -> dict[int, int]:
    """For each row that other threads read, a bit for each phase from its writing to its reading.

    A phase lies between two barriers, so the last one of a loop goes on in the first.
    """
    phase, first_phases, wraps = 0, [], []
    written: dict[int, int] = {}
    found: dict[int, int] = {}
    for run in order:
        if run is Mark.BARRIER:
            phase += 1
        elif run is Mark.LOOP:
            first_phases.append(phase)
        elif run is Mark.END:
            wraps.append((phase, first_phases.pop()))
        else:
            for number in run:
                written[number], section = phase, routes[number].row.operation.section
                for source in routes[number].far:
                    # What a loop reads from outside it must last through all its turns.
                    is_local = routes[source].row.operation.section == section
                    found[source] = (2 << phase) - (1 << written[source]) if is_local else -1
    for last, first in wraps:
        found = {row: bits | (bits >> last & 1) << first for row, bits in found.items()}
    return found


def _timetable(routes: Sequence[Route]) -> list[Time]:
    """Each row's section, and the number of barriers before it there."""
    times: list[Time] = []
    for row, _, near, far in routes:
        arrivals = [times[k] for k in near] + [(times[k][0], times[k][1] + 1) for k in far]
        times.append(max([(row.operation.section, 0), *arrivals]))
    # What only its own thread needs would occupy a register until then, so it waits.
    passed_on = set().union(*(own.far for own in routes))
    needed: dict[int, Time] = {}
    for number, (row, _, near, _) in reversed(list(enumerate(routes))):
        waits = row.operation.role == Role.VALUE and number not in passed_on
        if waits and needed[number][0] == row.operation.section:
            times[number] = needed[number]
        needed.update({k: min(needed.get(k, times[number]), times[number]) for k in near})
    return times


def _by_span(routes: Sequence[Route], waiting: Phase) -> Iterator[list[int]]:
    """Long runs under one condition, which the other warps then skip with a single branch."""
    while waiting:
        span, ready = routes[waiting[0]].row.span, []
        later: dict[int, None] = {}
        for number in waiting:
            own = routes[number]
            if own.row.span == span and later.keys().isdisjoint(own.near):
                ready.append(number)
            else:
                later[number] = None
        yield ready
        waiting = list(later)
