"""Records at given iterations, measurements of one's own, and the table made of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import Result, Status, TimedResult, Trace
from solvers.engine.loop import Budget

pytestmark = pytest.mark.usefixtures("unoptimized")

RPS = jg.load("biased_rps")


def last_iterate(game, solver, state):
    policy = solver.current_policy(game, state)
    return {"last gap": jg.nash_conv(game, policy), "first row": policy[0][0]}


class Doubling(solvers.Solver):
    start: float = 1.0

    def init(self, game, *, key=None, policy=None):
        return self.start

    def step(self, game, state):
        return 2 * state

    def policy(self, game, state):
        return jg.uniform_policy(game)


def test_the_gaps_of_the_average_and_the_last_iterate_are_openspiels():
    pyspiel = pytest.importorskip("pyspiel")
    theirs = pyspiel.load_game("kuhn_poker")
    cfr, expected = pyspiel.CFRSolver(theirs), []
    for _ in range(13):
        policies = cfr.average_policy(), cfr.current_policy()
        expected.append([pyspiel.nash_conv(theirs, policy) for policy in policies])
        cfr.evaluate_and_update_policy()
    options = {"record_at": [10, 0, 3.2, 1, 2.9], "measure": last_iterate}
    trace = solvers.solve(jg.load("kuhn_poker"), solvers.CFR(), 12, **options).trace
    assert trace.iterations.tolist() == [0, 1, 3, 10, 12]
    found = np.stack([trace.nash_conv, trace.measurements["last gap"]], 1)
    np.testing.assert_allclose(found, np.array(expected)[trace.iterations], atol=1e-5)
    assert trace.measurements["first row"].shape == (5, 2)


class Countdown(solvers.CFR):
    speed: float = 1.0

    def stopping_gap(self, game, state, nash_conv):
        return 100 - self.speed * state.iteration


def counted(game, solver, state):
    return {"pair": jnp.stack([state.weight, solver.speed])}


def test_each_member_of_a_grid_stops_on_its_own_between_the_records():
    solver, targets = Countdown(speed=np.array([[1.0], [2.0]])), np.array([100, 60, 0])
    assert solvers.explain(RPS, solver).path == "lanes"
    grid = solvers.solve(RPS, solver, target=targets, record_at=[0, 5, 30, 90], measure=counted)
    # The checks are at the records, and every 20 iterations after the latest.
    stops, grid = np.array([[0, 50, 90], [0, 25, 50]]), jax.device_get(grid)
    expected = np.minimum([0, 5, 30, 90], stops[..., None])
    np.testing.assert_array_equal(grid.trace.iterations, expected)
    np.testing.assert_array_equal(grid.trace.measurements["pair"][..., 0], expected)
    assert (grid[1].trace.measurements["pair"][..., 1] == 2).all()
    assert grid[:, 2].status.tolist() == [Status.TARGET_MISSED, Status.TARGET_REACHED]
    assert len(list(grid)) == 2
    with pytest.raises(TypeError, match="only the result of a batch"):
        grid[0, 0][0]


def test_blocks_end_at_every_record_however_the_budget_is_cut():
    random = np.random.default_rng(0)
    for _ in range(20):
        at = np.sort(random.choice(20, 4, replace=False))
        total, block = int(random.integers(at[-1] + 1)), int(random.integers(1, 9))
        blocks = Budget(total, block, 4, 0, tuple(at.tolist())).blocks()
        done, reached = 0, {}
        for k in np.arange(blocks.total, dtype=np.int32):
            steps = int(blocks.steps(k))
            assert 0 <= steps <= block
            done = reached[int(blocks.record(k))] = done + steps
        assert list(reached.values()) == np.unique(np.minimum(at, total)).tolist()


def test_a_measurement_takes_traced_arrays_and_has_a_derivative():
    def scaled(factor, game, solver, state):
        return {"scaled": factor * state, "also": state}

    def recorded(start, factor):
        measure = jax.tree_util.Partial(scaled, factor)
        result = solvers.solve(RPS, Doubling(start), record_at=[0, 1, 9], measure=measure)
        return result.trace.measurements["scaled"]

    slopes = jax.jit(jax.vmap(jax.jacrev(recorded)))(jnp.ones(2), jnp.array([1.0, 3.0]))
    assert slopes.tolist() == [[1, 2, 512], [3, 6, 1536]]


def test_a_forest_records_at_given_iterations():
    games = [jg.zero_sum([[1], [0]]), jg.zero_sum([[0, 3]])]
    first, second = solvers.solve_many(games, solvers.CFR(), record_at=[1, 4, 9])
    # Only the first iteration, which is uniform, plays the worse action.
    np.testing.assert_allclose(first.trace.nash_conv, 0.5 / np.array([1, 4, 9]), rtol=1e-5)
    np.testing.assert_allclose(second.trace.nash_conv, 3 * first.trace.nash_conv, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"record_at": 10}, "record_at must list iterations"),
        ({"record_at": []}, "record_at must list iterations"),
        ({"record_at": [1, -1]}, "but has -1"),
        ({"record_at": [np.nan]}, "but has nan"),
        ({"record_at": [9], "iterations": 5}, "goes to 9, past the 5"),
        ({"record_at": [9], "record_every": 3}, "not both"),
        ({"measure": {"a": abs}}, "measure must be a function"),
        ({"measure": lambda *_: 1.0}, "must return a dict"),
        ({"measure": lambda *_: {"seconds": 1.0}}, "cannot be called 'seconds'"),
        ({"measure": lambda *_: {"a": "text"}}, "'a' must be one array or number"),
        ({"target": np.ones(2), "solver": Doubling(np.ones(3))}, r"\[3\] hyper.* \[2\] targets"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solvers.solve(**{"game": RPS, "solver": Doubling(), **arguments})


def test_only_an_array_in_place_of_a_number_makes_a_batch():
    class Weighted(Doubling):
        weights: jax.typing.ArrayLike | None = None

    def shape(solver):
        return jax.eval_shape(lambda: solvers.solve(RPS, solver, 1)).status.shape

    assert shape(Weighted(weights=np.ones(3))) == ()
    eta = solvers.PowerSchedule([1.0, 2.0])
    assert shape(solvers.MMD([[0.1]] * 4, eta, magnet=[np.ones(3)] * 2)) == (4, 2)


def test_a_trace_unpacks_as_a_pair():
    trace = Trace(1, 2, {"own": 3})
    assert (*trace, jax.tree.leaves(trace)) == (1, 2, [1, 2, 3])


def test_the_table_has_a_row_for_each_record_up_to_each_members_stop():
    iterations, gaps = np.array([[[1, 5, 9]], [[1, 4, 4]]]), np.arange(6.0).reshape(2, 1, 3)
    trace = Trace(iterations, gaps, {"pair": np.stack([gaps, -gaps], -1)})
    fields = vars(Result(None, None, None, None, None, trace, np.ones((2, 1), int), None))
    result = TimedResult(**fields, seconds=np.array([0.1, 0.2, 0.3]), compile_seconds=1.0)
    table = result.table(solver="CFR", gamma=[[2], [3]])
    assert [(name, column.tolist()) for name, column in table.items()] == [
        ("solver", ["CFR"] * 5),
        ("gamma", [2, 2, 2, 3, 3]),
        ("member", [0, 0, 0, 1, 1]),
        ("iteration", [1, 5, 9, 1, 4]),
        ("seconds", [0.1, 0.2, 0.3, 0.1, 0.2]),
        ("nash_conv", [0, 1, 2, 3, 4]),
        ("pair[0]", [0, 1, 2, 3, 4]),
        ("pair[1]", [0, -1, -2, -3, -4]),
    ]
    assert result[1, 0].table()["seconds"].tolist() == [0.1, 0.2]
    with pytest.raises(ValueError, match=r"gamma has the shape \[2\]"):
        result.table(gamma=[2, 3])
    with pytest.raises(ValueError, match="cannot be called 'member'"):
        result.table(member=1)
