"""Keys of every generator that JAX has, typed and raw."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.protocol.keys import threefry_key, typed_key

pytestmark = pytest.mark.usefixtures("unoptimized")

GAME = jg.load("matching_pennies")
GENERATORS = ["threefry2x32", "threefry4x32", "philox2x32", "philox4x32", "rbg", "unsafe_rbg"]


def keys_of(generator, count=3):
    length = jax.eval_shape(lambda: jax.random.PRNGKey(0, impl=generator)).shape[0]
    raw = np.zeros((count, length), np.uint32)
    raw[:, -1] = np.arange(count) % 2
    return raw, jax.random.wrap_key_data(raw, impl=generator)


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_raw_key_is_read_whichever_generator_is_the_default(generator):
    raw, typed = keys_of(generator)
    np.testing.assert_array_equal(jax.random.key_data(typed_key(raw)), raw)
    with jax.default_prng_impl(generator):
        assert typed_key(raw).dtype == typed.dtype
        assert typed_key(np.uint32([0, 7])).shape == ()


@pytest.mark.parametrize("generator", GENERATORS)
def test_any_key_becomes_a_threefry_key_that_depends_on_it_alone(generator):
    keys = jax.jit(jax.vmap(threefry_key))(keys_of(generator)[1])
    first, other, again = np.asarray(jax.random.key_data(keys)).tolist()
    assert jax.random.key_impl(keys) == "threefry2x32"
    assert first == again != other


@pytest.mark.parametrize(
    ("solver", "partitionable"),
    [(solvers.MCCFR(traversals=8), False), (solvers.FictitiousPlay(perturbation=0.5), True)],
    ids=["learner", "tabular"],
)
def test_equal_rbg_keys_in_a_batch_give_equal_runs(solver, partitionable):
    with jax.threefry_partitionable(partitionable):
        result = solvers.solve(GAME, solver, 500, key=keys_of("rbg")[0])
    first, other, again = np.concatenate(result.policy, -1).tolist()
    assert first == again != other


@pytest.mark.parametrize("key", [0, np.arange(2), np.zeros(3, np.uint32)])
def test_what_is_no_key_is_refused(key):
    with pytest.raises(ValueError, match="key must come from"):
        solvers.solve(GAME, solvers.MCCFR(), key=key)
