"""Memories, sums, and the stores of past networks."""

import collections
import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from solvers.learning.parts.averages import Ensemble, History
from solvers.learning.parts.memories import (
    COARSE,
    MAX_SEEN,
    CircularMemory,
    ReservoirMemory,
    _below,
    added,
)
from solvers.learning.parts.networks import Network
from tests.learning.runs import KEY

pytestmark = pytest.mark.usefixtures("unoptimized")

TRIALS = 4000


def test_a_circular_memory_holds_the_latest_items_even_of_a_batch_larger_than_itself():
    rng, latest = np.random.default_rng(0), collections.deque(maxlen=7)
    memory = CircularMemory.empty({"number": np.int32(0), "pair": np.zeros(2, np.float32)}, 7)
    add = jax.jit(CircularMemory.add)
    for step, share in enumerate([0, 0.2, 0.2, 1, 0.4, 0, 0.7, 0.1]):
        numbers = 12 * step + np.arange(12, dtype=np.int32).reshape(3, 4)
        mask = rng.uniform(size=(3, 4)) < share
        memory = add(memory, {"number": numbers, "pair": np.stack([numbers, -numbers], -1)}, mask)
        latest.extend(numbers[mask])
        held, pairs = (np.asarray(memory.items[k])[: memory.size] for k in ("number", "pair"))
        assert sorted(held) == list(latest)
        np.testing.assert_array_equal(pairs[:, 1], -held)


def test_samples_are_uniform_over_the_filled_slots():
    @jax.jit
    def draw(key):
        memory = CircularMemory.empty(jnp.int32(0), 10).add(jnp.arange(1, 7), jnp.ones(6, bool))
        return memory.sample(key, TRIALS), memory.cleared().size

    drawn, size_once_cleared = draw(jax.random.key(0))
    counts = np.bincount(drawn)
    assert counts[0] == size_once_cleared == 0
    assert stats.chisquare(counts[1:]).pvalue > 1e-3


@jax.jit
def reservoirs(masks, recency):
    """What each of many reservoirs of 4 slots holds after batches of 30 numbered items."""

    def trial(key):
        def add(memory, batch):
            numbers, mask, key = batch
            return memory.add((numbers, -numbers), mask, key, recency), None

        numbers = jnp.arange(masks.size).reshape(masks.shape)
        empty = ReservoirMemory.empty((jnp.int32(0), jnp.int32(0)), 4)
        return jax.lax.scan(add, empty, (numbers, masks, jax.random.split(key, len(masks))))[
            0
        ].items

    return jax.vmap(trial)(jax.random.split(jax.random.key(0), TRIALS))


@pytest.mark.parametrize("shares", [(1, 0, 0, 0), (0.1, 0.5, 0, 0.9)], ids=["one", "several"])
def test_a_reservoir_is_uniform_although_a_batch_hits_each_slot_many_times(shares):
    masks = np.random.default_rng(0).uniform(size=(4, 30)) < np.array(shares)[:, None]
    held, negated = map(np.asarray, reservoirs(masks, 0.0))
    np.testing.assert_array_equal(negated, -held)
    assert (np.diff(np.sort(held), axis=1) > 0).all()
    counts = np.bincount(held.ravel(), minlength=masks.size)
    assert not counts[~masks.ravel()].any()
    assert stats.chisquare(counts[masks.ravel()]).pvalue > 1e-3


def test_recency_makes_a_reservoir_hold_items_in_proportion_to_their_number():
    held, _ = reservoirs(np.ones((4, 30), bool), 1.0)
    quarters = np.bincount(np.ravel(held) // 30) / held.size
    np.testing.assert_allclose(quarters, np.array([1, 3, 5, 7]) / 16, atol=0.015)


def test_a_reservoir_goes_on_counting_and_thinning_past_an_int32():
    capacity, batch, batches = 2**22, 2**12, 1500

    @jax.jit
    def filled(seen):
        def add(memory, key):
            return memory.add(jnp.ones(batch, bool), jnp.ones(batch, bool), key), None

        memory = ReservoirMemory.empty(jnp.bool(False), capacity)
        memory = dataclasses.replace(memory, size=jnp.int32(capacity), seen=seen)
        memory = jax.lax.scan(add, memory, jax.random.split(jax.random.key(0), batches))[0]
        return memory.items.sum(), memory.seen

    def items(seen):
        return min(seen, MAX_SEEN) * np.exp(max(seen - MAX_SEEN, 0) * COARSE / MAX_SEEN)

    for before in (MAX_SEEN - 10**6, MAX_SEEN + 600_000):
        held, after = map(int, filled(before))
        assert items(after) - items(before) == pytest.approx(batch * batches, rel=0.1)
        assert held / capacity == pytest.approx(batch * batches / items(after), rel=0.1)


def test_slots_of_a_large_memory_are_the_high_words_of_exact_products():
    key, limits = jax.random.key(0), np.random.default_rng(0).integers(2**31, size=1000)
    slots, bits = jax.jit(lambda: (_below(key, limits), jax.random.bits(key, (1000,))))()
    np.testing.assert_array_equal(slots, np.asarray(bits, np.int64) * limits >> 32)


def test_a_late_sum_still_takes_terms_below_its_last_digit():
    terms, steps = np.float32([0, 0.1, 1, -1, 3]), 20_000
    start = np.full(5, 3 * 2**25, np.float32)
    end = jax.lax.fori_loop(2**25, 2**25 + steps, lambda t, sums: added(sums, terms, t), start)
    np.testing.assert_allclose(np.asarray(end) - start, steps * terms, atol=32)


def test_a_full_history_is_drawn_from_in_proportion_to_the_iteration():
    @jax.jit
    @jax.vmap
    def drawn(key):
        keys, history = jax.random.split(key, 41), History.empty(jnp.float32(0), 20)
        history = jax.lax.fori_loop(
            1, 41, lambda t, past: past.add(jnp.float32(t), jnp.int32(t), keys[t]), history
        )
        return history.snapshot(history.draw(keys[0], 4))

    iterations = np.arange(1, 41)
    expected = np.average(iterations, weights=iterations)
    assert np.mean(drawn(jax.random.split(KEY, 1000))) == pytest.approx(expected, abs=0.5)


def test_an_ensemble_plays_the_mean_policy_of_its_latest_networks():
    def always(*probabilities):
        weights = {"kernel": jnp.zeros((1, 3)), "bias": jnp.log(jnp.array(probabilities))}
        return Network({"params": weights}, nn.Dense(3))

    def played(ensemble):
        return ensemble.apply(jnp.ones((1, 1)), jnp.array([[True, True, False]]))[0]

    ensemble = Ensemble.of(always(0.1, 0.9, 1), capacity=3).with_member(1, always(0.5, 0.5, 1))
    np.testing.assert_allclose(played(ensemble), [0.3, 0.7, 0], atol=1e-6)
    ensemble = ensemble.with_member(2, always(0.6, 0.4, 1)).with_member(3, always(0.7, 0.3, 1))
    np.testing.assert_allclose(played(ensemble), [0.6, 0.4, 0], atol=1e-6)
