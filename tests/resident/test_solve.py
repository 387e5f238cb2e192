"""The ways in, as a user takes them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.engine import paths, xla
from solvers.engine.resident import driver, placement


def matrices(size):
    payoffs = np.random.default_rng(0).uniform(size=(size, 1, 3, 3))
    return jg.load("rock_paper_scissors").with_payoffs(np.concatenate([payoffs, -payoffs], 1))


@pytest.fixture
def portably(monkeypatch):
    def run(function):
        with monkeypatch.context() as patch:
            patch.setattr(paths, "BACKENDS", (xla.PLAIN,))
            return function()

    return run


def assert_close(found, expected):
    def close(own, other):
        np.testing.assert_allclose(own, other, atol=1e-4, strict=True)

    jax.tree.map(close, found, expected)


def test_each_game_stops_on_its_own_in_one_launch(card, emulator, portably):
    games = jax.tree.map(lambda payoffs: payoffs.at[0].set(np.inf), matrices(6))
    target = np.array([0.0, 10, 0.05, 0.05, 0.02, 0], np.float32)

    def solve():
        return solvers.solve(games, solvers.CFR(), 38, target=target, record_every=4)

    assert solvers.explain(games, solvers.CFR()).path == "resident"
    before = emulator and emulator.launches.value
    found = jax.block_until_ready(solve())
    assert not emulator or emulator.launches.value == before + 1
    assert_close(found, portably(solve))
    assert found.status[0] == solvers.Status.DIVERGED
    assert found.iterations[1] == 0
    assert len(set(found.iterations.tolist())) >= 4


def test_given_records_and_measurements_take_a_launch_each(card, emulator, portably):
    target = np.array([0.0, 10, 0.05, 0.05, 0.02, 0], np.float32)

    def measure(game, solver, state):
        return {"weight": state.weight}

    def solve():
        options = {"target": target, "record_at": [0, 3, 38], "measure": measure}
        return solvers.solve(matrices(6), solvers.CFR(), **options)

    before = emulator and emulator.launches.value
    found = jax.block_until_ready(solve())
    assert not emulator or emulator.launches.value == before + 3
    assert_close(found, portably(solve))
    np.testing.assert_array_equal(found.trace.measurements["weight"], found.trace.iterations)


def test_a_sweep_by_vmap_inside_jit_goes_on_from_a_state(card, emulator, portably):
    game = jax.tree.map(lambda x: x[0], matrices(1))

    def sweep(alpha):
        solver = solvers.MMD(alpha, 0.5)
        return solvers.solve(game, solver, 7, state=solver.init(game)._replace(iteration=3))

    def solve():
        return jax.jit(jax.vmap(lambda alpha: sweep(alpha)))(jnp.array([0.1, 0.5, 2.0]))

    before = emulator and emulator.launches.value
    found = jax.block_until_ready(solve())
    assert not emulator or emulator.launches.value == before + 1
    assert_close(found, portably(solve))
    assert found.iterations.tolist() == [10] * 3


def test_it_traces_inside_a_shard_map_of_the_user(card):
    split, mesh = jax.P("games"), jax.sharding.Mesh(jax.devices()[:1], "games")

    @jax.shard_map(mesh=mesh, in_specs=split, out_specs=split)
    def gaps(games):
        found = solvers.solve(games, solvers.MMD(0.3, 0.5), 3).nash_conv
        assert jax.typeof(found).manual_axis_type.varying == {"games"}
        return found

    assert "buffer_callback" in str(jax.make_jaxpr(gaps)(matrices(2)))


def test_gradients_take_the_portable_path(card):
    def value(alpha):
        return solvers.solve(matrices(2), solvers.MMD(alpha, 0.5), 3).values[0, 0]

    assert "buffer_callback" not in str(jax.make_jaxpr(jax.grad(value))(0.3))
    assert "buffer_callback" in str(jax.make_jaxpr(value)(0.3))


class Sorting(solvers.CFR):
    lanewise = True

    def step(self, game, state):
        return state._replace(regret=jax.tree.map(lambda x: jnp.sort(x, 0), state.regret))


@pytest.mark.parametrize(
    ("solver", "reason"),
    [
        (Sorting(), "the loop uses the primitive sort"),
        (solvers.XFP(noise=0.1), "the loop uses random keys"),
        (solvers.PSRO(), "PSRO is not lanewise"),
    ],
    ids=["primitive", "random", "lanewise"],
)
def test_explain_says_what_the_kernel_lacks(solver, reason, card):
    explanation = solvers.explain(matrices(2), solver)
    assert explanation.path != "resident"
    assert f"Not resident: {reason}." in explanation.reason


def test_a_kernel_that_would_be_too_long_is_declined(card, monkeypatch):
    monkeypatch.setattr(placement, "MAX_ROWS", 10)
    assert "more than 10 lines" in solvers.explain(matrices(2), solvers.XFP()).reason


def test_it_can_be_turned_off(card, monkeypatch):
    monkeypatch.setenv("JAXGAMES_ON_CHIP", "0")
    assert solvers.explain(matrices(3), solvers.CFR()).path == "lanes"


def test_a_missing_package_gets_a_warning(card, monkeypatch):
    monkeypatch.setattr(driver, "missing", lambda: "it needs the packages of jaxgames[cuda]")
    with pytest.warns(UserWarning, match=r"jaxgames\[cuda\]"):
        assert solvers.explain(matrices(2), solvers.CFR()).path != "resident"
