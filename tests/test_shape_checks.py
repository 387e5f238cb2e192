"""The shapes in the source's annotations are checked while the tests run."""

import jax
import jaxtyping
import pytest

from jaxgames import sweeps
from solvers.protocol.hyperparameters import value_at

pytestmark = pytest.mark.skipif(jaxtyping.config.jaxtyping_disable, reason="they are turned off")


def test_arguments_that_would_broadcast_are_refused_in_jaxgames():
    values, reach = (jax.ShapeDtypeStruct((3, lanes), "float32") for lanes in (2, 1))
    assert jax.eval_shape(sweeps.conditional, values, values).shape == (3, 2)
    with pytest.raises(jaxtyping.TypeCheckError, match="reach"):
        jax.eval_shape(sweeps.conditional, values, reach)


def test_a_wrong_dtype_is_refused_in_solvers():
    with pytest.raises(jaxtyping.TypeCheckError, match="count"):
        jax.eval_shape(lambda count: value_at(1.0, count, "float32"), 0.5)
