import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.engine import paths, threads
from solvers.engine.batch import flat_batch

pytestmark = [
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="the options are for a CPU"),
    pytest.mark.usefixtures("x64"),
]
CFR = solvers.CFR()


def batch_of(game, size=None):
    return flat_batch(game, CFR, target=np.zeros(size or ()))[0]


def test_options_change_no_result_and_stay_out_of_the_callers_jit(monkeypatch):
    game = jg.load("biased_rps")
    expected = jax.jit(lambda: solvers.solve(game, CFR, 30).policy)()
    assert paths.ONE_CORE in paths.choose(batch_of(game)).options
    np.testing.assert_allclose(solvers.solve(game, CFR, 30).policy, expected, atol=1e-12)
    monkeypatch.setattr(paths, "MIN_BYTES_FOR_ALL_CORES", 0)
    assert paths.ALL_CORES in paths.choose(batch_of(game)).options
    np.testing.assert_allclose(solvers.solve(game, CFR, 30).policy, expected, atol=1e-12)


def test_an_option_that_jax_has_dropped_costs_only_a_warning(monkeypatch):
    monkeypatch.setattr(paths, "UPDATE_IN_PLACE", ("xla_dropped", True))
    with pytest.warns(UserWarning, match="lacks the option xla_dropped"):
        route = solvers.explain(jg.load("biased_rps"), CFR)
    assert route.options == (paths.VECTORISE_NARROW_TILES, paths.ONE_CORE)


@pytest.fixture
def optimizations_off():
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def test_a_user_who_turned_optimizations_off_keeps_them_off(optimizations_off):
    assert paths.choose(batch_of(jg.load("kuhn_poker"))).options == ()


@pytest.mark.parametrize(
    ("spec", "size", "lanes"),
    [
        ("kuhn_poker", 20, 20),
        ("kuhn_poker", 1000, 64),
        ("leduc_poker", 20, 1),
        ("leduc_poker", 1000, 64),
        ("liars_dice", 1000, 1),
    ],
)
def test_games_share_a_tile_only_where_lanes_pay(spec, size, lanes):
    batch = batch_of(jg.load(spec), size)
    assert paths.choose(batch).tile == lanes


@pytest.mark.parametrize("cores", [1, 2, 3])
def test_every_game_is_solved_however_the_tiles_are_shared_out(cores, monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: cores)
    monkeypatch.setattr(threads, "MAX_CHUNK_BYTES", 2**14 + 2**13)
    game, scales = jg.load("biased_rps"), 2.0 ** (np.arange(64 * 26 + 5) % 7)
    result = solvers.solve(game.with_payoffs(np.multiply.outer(scales, game.payoffs)), CFR, 30)
    assert (result.iterations == 30).all()
    np.testing.assert_allclose(result.nash_conv, scales * solvers.solve(game, CFR, 30).nash_conv)


def affine(x, slope, offset, sign):
    return {"sum": x * slope + sign * offset}


def test_map_games_broadcasts_a_grid_and_shares_it_out_in_chunks():
    rows, columns = np.arange(70.0).reshape(2, 35), np.arange(35.0)
    found = threads.map_games(affine, (rows, columns, 0.5), ((2, 35), (35,), ()), sign=-1)
    assert isinstance(found["sum"], jax.Array)
    np.testing.assert_array_equal(found["sum"], rows * columns - 0.5)
