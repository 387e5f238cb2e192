import jax
import numpy as np
import pytest

from jaxgames.playing.episodes import choose
from jaxgames.playing.keys import fast_key


@pytest.mark.parametrize("partitionable", [True, False])
def test_a_fast_key_draws_the_numbers_of_the_default_one(partitionable):
    def draws(key):
        first, second = jax.random.split(jax.random.fold_in(key, 7))
        return jax.random.bits(first, (3, 5)), jax.random.uniform(second, (4,))

    with jax.threefry_partitionable(partitionable):
        plain, fast = jax.jit(lambda key: (draws(key), draws(fast_key(key))))(jax.random.key(42))
    jax.tree.map(np.testing.assert_array_equal, plain, fast)


@pytest.mark.parametrize("width", [5, 40])
def test_a_choice_has_its_probability_and_is_never_impossible(width):
    probabilities = np.random.default_rng(0).uniform(size=width).astype(np.float32)
    probabilities[[0, 2, -1]] = 0
    probabilities /= probabilities.sum()
    noise = np.linspace(0, 1 - 2**-23, 10_000, dtype=np.float32)
    drawn = jax.jit(jax.vmap(choose, (0, None)))(noise, probabilities)
    shares = np.bincount(drawn, minlength=width) / len(noise)
    np.testing.assert_allclose(shares, probabilities, atol=2 / len(noise))
    assert not shares[probabilities == 0].any()
