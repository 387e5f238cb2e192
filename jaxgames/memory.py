"""The memory and cores that this process may use, and the refusal of a job that needs more."""

import functools
import math
import os
import sys
from pathlib import Path
from typing import Any

from jaxgames.errors import GameError
from jaxgames.tracing import default_device


def available_memory(device: Any = None) -> tuple[float, str]:
    """The bytes that a job may take on one device, by default JAX's, and whose limit that is."""
    stats = (device or default_device()).memory_stats() or {}
    if stats.get("bytes_limit"):
        return stats["bytes_limit"] - stats.get("bytes_in_use", 0), "the accelerator"
    return host_memory()


def host_memory() -> tuple[float, str]:
    """The least of the machine's memory, the container's limit and what ``ulimit -v`` leaves."""
    if sys.platform == "win32":
        return math.inf, "this machine"
    return min(
        (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine"),
        (_container_limit(Path("/")), "this container"),
        (_address_space_left(), "this process, under its ulimit,"),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_fits(needed: float, what: str, advice: str, *, on_host: bool = False) -> None:
    """Refuses ``what`` if it needs more bytes than the default device has, or else the host."""
    room, owner = host_memory() if on_host else available_memory()
    if needed > room:
        size = f"about {needed / 1e9:,.1f}" if needed < 1e18 else "over a billion"
        raise GameError(f"{what} needs {size} GB, but {owner} has {room / 1e9:,.1f} GB; {advice}")


@functools.cache
def _container_limit(root: Path) -> float:
    """The least limit of this process's control group and those above it, in version 1 or 2."""
    groups, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    files: list[Path] = []
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            own = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            files += [mount / controllers / group / name for group in (own, *own.parents)]
    limits = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return min((int(limit) for limit in limits if limit != "max"), default=math.inf)


def _address_space_left() -> float:
    if sys.platform != "linux":  # Others do not enforce the limit.
        return math.inf
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return math.inf
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    return max(limit - pages * resource.getpagesize(), 0)
