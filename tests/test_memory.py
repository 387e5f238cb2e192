"""The limits on memory, and the quick refusal of what would pass them."""

import math
import resource
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames import memory

KUHN, HEX = jg.load("kuhn_poker"), jg.load("dark_hex(2, 2)")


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


def many(*shape):
    """An array that takes no memory."""
    return np.broadcast_to(np.float32(1), shape)


def play(episodes):
    environment = jg.environment(KUHN)
    return jg.play(environment, lambda seen, _: seen, jax.random.key(0), episodes)


@pytest.mark.parametrize(
    ("call", "what"),
    [
        (lambda: KUHN.with_parameters(ante=many(3000, 1), bet=many(3000)), "3,000 x 3,000 games"),
        (
            lambda: jax.jit(lambda x: KUHN.with_parameters(ante=x[:, None], bet=x))(many(3000)),
            "3,000 x 3,000 games",
        ),
        (lambda: KUHN.with_payoffs(many(10**9, 2, 30)), r"\[1000000000, 2, 30\] of payoffs"),
        (
            lambda: KUHN.with_payoffs(many(3000, 1, 2, 30)).with_chance(
                np.broadcast_to(KUHN.chance, (3000, *KUHN.chance.shape))
            ),
            "3,000 x 3,000 games",
        ),
        (lambda: jg.stack([KUHN] * 10**6), "1,000,000 games"),
        (lambda: jg.uniform_policy(HEX.with_payoffs(many(10**6, 2, 3))), "1,000,000 games"),
        (lambda: jg.lock(HEX.with_payoffs(many(10**6, 2, 3)), ["uniform"] * 2), "1,000,000 games"),
        (lambda: jg.random_normal_form(jax.random.key(0), [2] * 2000), "a normal form with"),
        (lambda: play(10**12), "1,000,000,000,000 episodes of 3 steps"),
        (lambda: jax.jit(play, static_argnums=0)(10**12), "1,000,000,000,000 episodes"),
        (lambda: jg.load("liars_dice(sides=9)", max_nodes=10**10), "liars_dice.* nodes"),
    ],
)
def test_what_would_not_fit_is_refused_with_its_size(monkeypatch, call, what):
    monkeypatch.setattr(memory, "host_memory", lambda: (2e8, "this machine"))
    with jax.default_device("cpu"), pytest.raises(jg.GameError, match=f"{what}.* has 0.2 GB"):
        call()
