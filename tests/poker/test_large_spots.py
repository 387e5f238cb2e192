"""What saves memory on a large spot, tried on a small one: a deferred policy, and one state."""

import pickle

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.core.deferred import DeferredPolicy, rows_of
from jaxgames.poker.playing import Play
from solvers.engine import dispatch
from solvers.running import large_states
from solvers.solving import DEFAULT_SOLVER

pytestmark = pytest.mark.usefixtures("unoptimized")
SPOT = {"pot": 20, "stack": 30, "ranges": ["AA,76s", "JTs,88"], "bets": "50%", "raises": "a"}


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(dispatch, "LARGE_POLICY_BYTES", 0)
    monkeypatch.setattr(large_states, "_STRETCH", 2000)


@pytest.fixture(scope="module")
def game():
    return jg.lock(poker.postflop("Jd8d3d2h", **SPOT), {1: {"JTs bet10": "call"}})


@pytest.fixture(scope="module")
def ordinary(game):
    return solvers.solve(game, iterations=30)


def assert_equal(ours, theirs):
    for own, other in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        np.testing.assert_array_equal(own, other, strict=True)


def test_a_policy_is_built_only_on_demand(game, ordinary, large):
    result = jax.block_until_ready(solvers.solve(game, iterations=30))
    policy, rng = jax.device_get(result).policy, np.random.default_rng(0)
    assert isinstance(policy, DeferredPolicy)
    assert isinstance(ordinary.policy, tuple)
    np.testing.assert_allclose(jg.nash_conv(game, policy), result.nash_conv, 1e-5)
    for player, table in enumerate(map(np.asarray, ordinary.policy)):
        some = rng.integers(len(table), size=(5, 40))
        for index in (slice(None), slice(700, 2345), slice(-5, None), slice(3, 900, 7), some):
            np.testing.assert_allclose(rows_of(policy, player, index), table[index], 0, 1e-6)
    assert "_built" not in vars(policy)

    for built in (
        tuple(pickle.loads(pickle.dumps(policy))),
        jax.jit(lambda own: own)(result.policy),
        policy[:],
    ):
        assert isinstance(built, tuple)
        for own, other in zip(built, ordinary.policy, strict=True):
            np.testing.assert_allclose(own, other, 0, 1e-6)


def test_a_deferred_policy_keeps_its_locked_rows_in_another_game(game, ordinary, large):
    policy = solvers.solve(game, iterations=30).policy
    gains = jg.deviation_gains(game.base, policy)
    np.testing.assert_allclose(gains, jg.deviation_gains(game.base, ordinary.policy), 1e-4)
    with pytest.raises(jg.GameError, match="must have the shape"):
        jg.nash_conv(poker.postflop("Jd8d3d2h2s", **SPOT), policy)


def test_a_run_leaves_the_callers_state_alone(game, ordinary, large):
    first = solvers.run(game, iterations=10, progress=False)
    second = solvers.run(game, iterations=20, state=first.state, progress=False)
    assert_equal(second.state, ordinary.state)
    assert (np.diff(second.seconds) > 0).all()
    np.testing.assert_allclose(jg.nash_conv(game, first.policy), first.nash_conv, 1e-5)


@pytest.mark.parametrize("bits", [32, 16])
def test_checkpoints_are_streamed_and_resume_exactly(game, large, bits, tmp_path):
    def run(iterations, folder=tmp_path):
        solver = solvers.CompactDCFR(bits=bits)
        return solvers.run(game, solver, iterations, checkpoint=folder, progress=False)

    state = run(10).state
    stored = np.load(tmp_path / "10/state.average.1.npy")
    assert_equal(stored, jg.sweeps.to_sequences(game, 1, state.average[1]))
    assert_equal(run(10).state, state)
    assert_equal(run(30).state, run(30, None).state)

    (tmp_path / "30/state.regret.0.npy").write_bytes(b"")
    with pytest.raises(jg.GameError, match="damaged"):
        run(40)


def test_a_checkpoint_in_one_piece_resumes_too(game, ordinary, tmp_path, monkeypatch):
    solvers.run(game, iterations=10, checkpoint=tmp_path, progress=False)
    monkeypatch.setattr(dispatch, "LARGE_POLICY_BYTES", 0)
    resumed = solvers.run(game, iterations=30, checkpoint=tmp_path, progress=False)
    assert_equal(resumed.state, ordinary.state)


def test_a_run_goes_on_with_the_default_that_began_it(tmp_path):
    river = poker.postflop("Jd8d3d2h2s", **SPOT | {"raises": ""})
    began = solvers.run(river, DEFAULT_SOLVER, 5, checkpoint=tmp_path, progress=False)
    resumed = solvers.run(river, iterations=8, checkpoint=tmp_path, progress=False)
    assert type(resumed.state) is type(began.state)
    assert resumed.iterations == 8


def test_a_policy_of_the_other_precision_is_measured_on_the_host(large):
    with jax.enable_x64(True):
        wide = solvers.solve(poker.postflop("Jd8d3d2h", **SPOT), iterations=5)
        policy, gap = jax.device_get(wide).policy, float(wide.nash_conv)
    _, gains = Play(poker.postflop("Jd8d3d2h", **SPOT), policy).totals()
    np.testing.assert_allclose(gains.sum(), gap, 1e-4)
