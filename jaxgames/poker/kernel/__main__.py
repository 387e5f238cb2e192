"""``python -m jaxgames.poker.kernel`` compiles the CPU's kernel where it is installed."""

import sys

from jaxgames.poker.kernel.cpu.build import FAILURE, build

if (made := build()) == FAILURE:
    sys.exit(FAILURE.read_text("utf-8"))
print(f"made {made}")
