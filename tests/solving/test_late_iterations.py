"""Float32 cannot count past 2²⁴. Each test starts from a state that is about that old."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.sweeps import Vectors
from solvers.protocol.tabular import Average

GAME = jg.load("biased_rps")


@jax.jit
def advanced(solver, state, count):
    return jax.lax.fori_loop(0, count, lambda _, state: solver.step(GAME, state), state)


def aged(solver, iteration, **fields):
    fields = {name: np.float32(value) for name, value in fields.items()}
    return jax.jit(solver.init)(GAME)._replace(iteration=np.int32(iteration), **fields)


@pytest.mark.parametrize("start", [2**20 - 500, 2**24, 2**30])
@pytest.mark.parametrize(
    ("solver", "gamma"),
    [(solvers.RegretMatching(), 0), (solvers.DCFR(gamma=1.0), 1), (solvers.DCFR(), 2)],
)
def test_the_weight_of_a_regret_average_goes_on_growing(solver, gamma, start):
    def weight(t):
        """The sum of (s/t)^γ, by Faulhaber's formula."""
        return [t, (t + 1) / 2, (t + 1) * (2 * t + 1) / (6 * t)][gamma]

    end = advanced(solver, aged(solver, start, weight=weight(start)), 4096)
    assert end.weight == pytest.approx(weight(start + 4096), abs=64 if start > 2**24 else 2)


@pytest.mark.parametrize("age", [2**24, 2**30])
def test_xdo_goes_on_counting_the_plans_in_its_average(age):
    solver = solvers.XDO(inner_iterations=1)
    state = aged(solver, age, age=age)
    state = state._replace(allowed=jax.tree.map(jnp.ones_like, state.allowed))
    assert advanced(solver, state, 2**15).age == age + 2**15


def test_an_anchor_is_renewed_on_time_although_its_period_is_a_float():
    solver = solvers.RNaD(anchor_every=3.0)
    start = aged(solver, 3 * 2**25)
    moved = [(advanced(solver, start, n).magnet[0] != start.magnet[0]).any() for n in (1, 2, 3)]
    assert moved == [False, False, True]


def test_a_run_ends_where_its_count_would_overflow():
    solver = solvers.RegretMatching()
    result = solvers.solve(GAME, solver, 100, state=aged(solver, 2**31 - 10, weight=2**31))
    assert (result.iterations, result.status) == (2**31 - 1, solvers.Status.DONE)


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
