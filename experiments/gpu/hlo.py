"""Counts kernel launches and bytes moved in the optimized HLO that XLA prints for a GPU."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}
FREE |= {"opt-barrier", "after-all", "add-dependency"}
CONTROL = {"while", "conditional", "call"}
PARTIAL_READS = {"slice", "dynamic-slice", "gather"}
# Operations that change their first operand in place, and which operand holds the new entries.
IN_PLACE = {"dynamic-update-slice": 1, "scatter": -1}

HEAD = re.compile(r"(ENTRY|%\S+) .*\{$")
LINE = re.compile(r"\s*(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([a-z-]+)\((.*?)\)(,.*|)$")
NAME = re.compile(r"%([\w.-]+)")


class Cost(NamedTuple):
    launches: int
    bytes_moved: int


class Instruction(NamedTuple):
    """``size`` is that of the result, in bytes."""

    size: int
    operation: str
    operands: list[str]
    attributes: str

    @property
    def called(self) -> list[str]:
        """The computations that it runs."""
        return NAME.findall(re.split("control-predecessors=|metadata=", self.attributes)[0])

    @property
    def is_ours(self) -> bool:
        """Whether it calls back to launch kernels of our own, of which XLA knows nothing."""
        return 'custom_call_target="xla_buffer_python' in self.attributes

    def is_within(self, scope: str) -> bool:
        """Whether it was traced under that ``jax.named_scope``."""
        return bool(re.search(rf'op_name="[^"]*\b{scope}\b', self.attributes))


class Program:
    """Each computation's instructions, by name."""

    def __init__(self, text: str) -> None:
        self.bodies: dict[str, dict[str, Instruction]] = {}
        for line in text.splitlines():
            if head := HEAD.match(line):
                body = self.bodies[head[1].lstrip("%")] = {}
            elif self.bodies and (found := LINE.match(line)):
                name, shape, operation, operands, rest = found.groups()
                body[name] = Instruction(_size(shape), operation, NAME.findall(operands), rest)

    def cost(self, *computations: str) -> Cost:
        """A loop counts as often as XLA knows it to run, or once; a branch, its costliest side."""
        costs = [own for name in computations for own in self._costs(self.bodies[name])]
        return Cost(sum(own.launches for own in costs), sum(own.bytes_moved for own in costs))

    def iteration(self, scope: str) -> Cost:
        """One turn of the innermost loop around what was traced under ``scope``."""
        _, loop = max(self._loops_around(scope, "ENTRY", 0), key=lambda found: found[0])
        return self.cost(*loop.called)

    def _loops_around(self, scope: str, name: str, depth: int) -> Iterator[tuple[int, Instruction]]:
        for own in self.bodies[name].values():
            if own.operation in CONTROL and not own.is_within(scope):
                for part in own.called:
                    holds = any(inner.is_within(scope) for inner in self.bodies[part].values())
                    if holds and own.operation == "while":
                        yield depth, own
                    yield from self._loops_around(scope, part, depth + 1)

    def _costs(self, body: dict[str, Instruction]) -> Iterator[Cost]:
        for own in body.values():
            if own.operation == "conditional":
                yield max(map(self.cost, own.called))
            elif own.operation in CONTROL:
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', own.attributes)
                turns, each = int(known[1]) if known else 1, self.cost(*own.called)
                yield Cost(turns * each.launches, turns * each.bytes_moved)
            elif own.operation in ("fusion", "fusion-start"):
                yield Cost(1, _moved(self.bodies[own.called[0]]))
            elif own.operation not in FREE and not (own.operation.endswith("-done") or own.is_ours):
                yield Cost(1, own.size + sum(body[name].size for name in own.operands))


def _size(shape: str) -> int:
    return sum(
        math.prod(map(int, re.findall(r"\d+", sizes))) * int(bits or 8) // 8
        for bits, sizes in re.findall(r"[a-z]+(\d*)\w*\[([\d,]*)\]", shape)
    )


def _moved(fusion: dict[str, Instruction]) -> int:
    """A fusion reads only the slices that it takes, and an update in place writes only its part."""
    users: dict[str, list[str]] = {name: [] for name in fusion}
    for name, own in fusion.items():
        for operand in set(own.operands):
            users[operand].append(name)

    def read_by(user: str, name: str) -> int:
        own = fusion[user]
        if own.operation == "bitcast":
            return read(user)
        if own.operands[0] == name and own.operation in (*PARTIAL_READS, *IN_PLACE):
            return own.size if own.operation in PARTIAL_READS else 0
        return fusion[name].size

    def read(name: str) -> int:
        whole, parts = fusion[name].size, [read_by(user, name) for user in users[name]]
        return min(whole, sum(parts)) if parts else whole

    *_, root = fusion.values()
    updates = (own for own in fusion.values() if own.operation in IN_PLACE)
    kept = sum(own.size - fusion[own.operands[IN_PLACE[own.operation]]].size for own in updates)
    inputs = (name for name, own in fusion.items() if own.operation == "parameter")
    return max(root.size - kept, 0) + sum(map(read, inputs))
