import jax
import numpy as np

from jaxgames.sweeps import Vectors
from solvers.protocol.tabular import Average


def test_a_long_float32_average_keeps_its_last_digit_at_any_scale():
    draws = np.random.default_rng(0).uniform(size=(300_000, 8))
    # A plain float32 mean would not follow this, nor would one that errs at a power of two.
    drift = np.linspace(0.5, 0.501, len(draws))[:, None]
    by_turns = np.arange(len(draws))[:, None] % 2
    plans = np.hstack([draws < 0.01, draws, draws * 1e-20, drift, by_turns]).astype(np.float32)

    def add(average, step):
        count, plan = step
        return average.toward(0, plan, 1 / count), None

    counts = np.arange(2, len(plans) + 1, dtype=np.float32)
    average = jax.lax.scan(add, Average.of(Vectors([plans[0]])), (counts, plans[1:]))[0]
    np.testing.assert_allclose(average.mean[0], plans.mean(0, dtype=float), rtol=2**-22)
