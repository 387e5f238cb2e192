"""The limits on memory, and the quick refusal of what would pass them."""

import math
import resource
import sys
from types import SimpleNamespace

import pytest

from jaxgames import memory


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": "1000"}, 1000),
        ("0::/a/b", {"a/memory.max": "2000", "a/b/memory.max": "max"}, 2000),
        # A container sees its own group at the top, whatever the path says.
        ("5:cpu:/c\n4:memory:/docker/c\n0::/", {"memory/memory.limit_in_bytes": "3000"}, 3000),
        ("0::/a", {"a/memory.max": "max"}, math.inf),
    ],
)
def test_a_container_has_the_least_limit_of_its_groups(tmp_path, groups, files, limit):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory._container_limit(tmp_path) == limit


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_ulimit_counts_what_is_already_mapped(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (10**6, 10**6))
    assert memory.host_memory() == (0, "this process, under its ulimit,")


def test_an_accelerator_has_the_free_memory_of_one_card():
    card = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 80, "bytes_in_use": 30})
    assert memory.available_memory(card) == (50, "the accelerator")
