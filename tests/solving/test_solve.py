import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import Status

CFR = solvers.CFR()


@pytest.fixture
def kuhn():
    return jg.load("kuhn_poker")


def test_the_default_reaches_a_target(kuhn):
    result = solvers.solve(kuhn, target=1e-4)
    assert result.status == Status.TARGET_REACHED
    assert jg.nash_conv(kuhn, result.policy) <= 1e-4
    assert result.values[0] == pytest.approx(-1 / 18, abs=1e-4)
    assert "not guaranteed" not in repr(result)


def test_an_unreachable_target_ends_at_the_limit_and_says_so(kuhn):
    result = solvers.solve(kuhn, CFR, 95, target=1e-5, record_every=10)
    assert (result.status, result.iterations) == (Status.TARGET_MISSED, 95)
    assert "target missed after 95 iterations" in repr(result)


def test_a_general_sum_result_says_that_nothing_is_guaranteed():
    result = solvers.solve(jg.load("shapley"), iterations=10)
    assert not result.guaranteed
    assert "not guaranteed" in repr(result)


def test_a_trace_repeats_its_last_entry_after_a_stop(kuhn):
    whole = solvers.solve(kuhn, CFR, 95, target=1e-5, record_every=10).trace
    assert whole.iterations.tolist() == [*range(10, 91, 10), 95]
    early = solvers.solve(kuhn, CFR, 95, target=float(whole.nash_conv[2]), record_every=10).trace
    assert early.iterations.tolist() == [10, 20] + [30] * 8
    np.testing.assert_array_equal(early.nash_conv, whole.nash_conv[np.minimum(np.arange(10), 2)])


def test_solve_works_inside_jit_and_scan(kuhn):
    def ten_more(state, _):
        result = solvers.solve(kuhn, CFR, 10, state=state)
        return result.state, result.nash_conv

    gaps = jax.jit(lambda: jax.lax.scan(ten_more, CFR.init(kuhn), length=3)[1])()
    expected = solvers.solve(kuhn, CFR, 95, target=1e-5, record_every=10).trace.nash_conv[:3]
    np.testing.assert_allclose(gaps, expected, rtol=1e-4)


def test_a_solver_of_ones_own_needs_only_the_public_metrics():
    class Hedge(solvers.Solver):
        rate: float = 0.5

        def init(self, game, *, key=None, policy=None):
            return tuple(jnp.zeros(legal.shape) for legal in game.legal)

        def step(self, game, state):
            values = jg.action_values(game, self.policy(game, state))
            return jax.tree.map(lambda y, q: y + self.rate * q, state, values)

        def policy(self, game, state):
            return tuple(map(jax.nn.softmax, state))

    game = jg.load("prisoners_dilemma")
    result = solvers.solve(game, Hedge(), 50)
    assert (result.status, result.iterations) == (Status.DONE, 50)
    np.testing.assert_allclose(result.values, [-3, -3], atol=1e-4)
    assert solvers.solve(game, Hedge(np.nan), 50).status == Status.DIVERGED


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"iterations": -1}, ValueError, "iterations must be a whole number"),
        ({"iterations": 2.5}, ValueError, "iterations must be a whole number"),
        ({"target": -1.0}, ValueError, "target must be at least 0"),
        ({"target": np.nan}, ValueError, "target must be at least 0"),
        ({"record_every": 0}, ValueError, "record_every must be"),
        ({"key": 3}, ValueError, r"jax.random.key\(seed\)"),
        ({"solver": solvers.CFR}, TypeError, r"solvers.CFR\(\)"),
        ({"game": np.eye(2)}, jg.GameError, "expected a Game"),
    ],
)
def test_bad_arguments_are_refused(kuhn, arguments, error, message):
    with pytest.raises(error, match=message):
        solvers.solve(**{"game": kuhn, **arguments})


def test_a_state_of_another_game_or_solver_is_refused(kuhn):
    state = solvers.solve(kuhn, CFR, 1).state
    with pytest.raises(ValueError, match=r"state does not come from CFR on .*shapley"):
        solvers.solve(jg.load("shapley"), CFR, 1, state=state)
    with pytest.raises(ValueError, match="state does not come from XFP"):
        solvers.solve(kuhn, solvers.XFP(), 1, state=state)


def test_equal_solvers_share_their_compiled_code():
    first, second = (jax.tree.structure(solvers.PSRO(solvers.CFR())) for _ in range(2))
    assert first == second
