"""``run`` over a grid of hyperparameters and seeds, and the time that it reports."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.running.pacing import Pace, Stopwatch

GAME, KEYS = jg.zero_sum(np.eye(2)), jax.random.split(jax.random.key(0), 3)
RATES = np.array([[1.0], [2.0]])


class Drifting(solvers.Solver):
    """Its state does not count the iterations, so does not tell the shape of its batch."""

    rate: float = 1.0

    def init(self, game, *, key=None, policy=None):
        return jax.random.key_data(key)[0] % 100 + 0.0

    def step(self, game, state):
        return state + self.rate

    def policy(self, game, state):
        return jg.uniform_policy(game)


def position(game, solver, state):
    return {"at/a.b": state, "both": jnp.stack([state, solver.rate])}


def run(iterations, rates=RATES, **options):
    at = [count for count in (0, 2, 7, 20) if count <= iterations]
    options = {"key": KEYS, "record_at": at, "measure": position, "progress": False} | options
    return solvers.run(GAME, Drifting(rates), iterations, **options)


def test_a_grid_of_solvers_and_seeds_resumes_with_its_measurements(tmp_path, capsys):
    run(5, checkpoint=tmp_path)
    resumed = run(25, checkpoint=tmp_path, progress=True)
    assert "25/25" in capsys.readouterr().err
    assert resumed.trace.iterations.tolist() == [[[0, 2, 7, 20, 25]] * 3] * 2
    starts = np.asarray(jax.random.key_data(KEYS))[:, :1] % 100
    expected = starts + RATES[..., None] * [0, 2, 7, 20, 25]
    np.testing.assert_array_equal(resumed.trace.measurements["at/a.b"], expected)
    np.testing.assert_array_equal(resumed.trace.measurements["both"][..., 0], expected)
    assert resumed.seconds[0] == 0 < np.diff(resumed.seconds).min()

    def position(game, solver, state):
        return {"other": state}

    def renamed(game, solver, state):
        return {"at/a.b": -state, "both": jnp.stack([state, solver.rate])}

    renamed.__name__ = "position"
    for change, aspect in [
        ({"measure": renamed}, "measure of 'at/a.b'"),
        ({"rates": RATES + 1}, "solver"),
        ({"key": KEYS[::-1]}, "seed"),
        ({"measure": None}, "measure"),
        ({"measure": position}, "trace.measurements.at"),
    ]:
        with pytest.raises(jg.GameError, match=f"differs in its {aspect}"):
            run(30, checkpoint=tmp_path, **change)


def test_pauses_fall_on_given_records_and_whole_blocks_after_them():
    random, at = np.random.default_rng(0), (0, 3, 50, 51, 333)
    for block in (1, 7, 20):
        pace, pauses = Pace(333, block, None, at), [0]
        while pauses[-1] < 333:
            pauses.append(pace.next_pause(pauses[-1], random.uniform(0, 99)))
        assert set(at) <= set(pauses)
        assert not any((x - max(r for r in at if r <= x)) % block for x in pauses)


class Machine:
    """A clock on which a call takes a jittery ``overhead``, and then ``each`` per iteration."""

    def __init__(self, overhead, each):
        self.overhead, self.each, self.now, self.iterations = overhead, each, 0.0, 0
        self.random = np.random.default_rng(0)

    def call(self, count):
        elapsed = self.overhead * (1 + self.random.exponential(0.1)) + count * self.each
        self.now, self.iterations = self.now + elapsed, self.iterations + count
        return elapsed


@pytest.mark.parametrize(("overhead", "each"), [(1.5e-3, 2.5e-6), (1.5e-3, 1e-3), (1, 2)])
def test_the_stopwatch_leaves_out_the_cost_of_each_call(overhead, each):
    machine, records = Machine(overhead, each), np.unique(np.geomspace(1, 1000, 30).astype(int))
    watch = Stopwatch(machine.call, int, lambda: machine.now)
    counts = [b - a for a, b in itertools.pairwise([0, *records.tolist()])]
    seconds = np.cumsum([watch.solving_seconds(n, machine.call(n)) for n in counts])
    np.testing.assert_allclose(seconds, records * each, rtol=0.1)
    # Trials are brief, and there are none where an iteration is slow.
    assert (machine.iterations - 1000) * each < 0.1
