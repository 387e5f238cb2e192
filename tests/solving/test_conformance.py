"""What every registered solver must do."""

import dataclasses
import functools

import jax
import numpy as np
import optax
import pytest
from jax.sharding import AbstractDevice, AbstractMesh, AxisType

import jaxgames as jg
import solvers
from jaxgames.layouts import gathers
from jaxgames.tracing import tuned_for
from solvers.engine import paths
from solvers.registry import SOLVERS
from tests.resident.stand_in import DescribedCard

H100 = DescribedCard()
# XLA's two backends take one game and a batch. The kernels take the solvers that are lanewise.
LANEWISE = [name for name, make in SOLVERS.items() if getattr(make(), "lanewise", False)]


def every_backend(resident=LANEWISE):
    names = {"xla": SOLVERS, "resident": resident, "on_chip": LANEWISE}
    pairs = [(name, backend) for backend in names for name in names[backend]]
    return pytest.mark.parametrize(("solver", "backend"), pairs, indirect=["solver"])


@pytest.fixture(params=list(SOLVERS))
def solver(request):
    return SOLVERS[request.param]()


def use_only(backend, monkeypatch):
    kept = [own for own in paths.BACKENDS if own.name in (backend, "lanes", "plain")]
    monkeypatch.setattr(paths, "BACKENDS", tuple(kept))


@functools.cache
def two_games():
    """A tree with illegal actions and no tied values, in two versions."""
    tree = jg.random_tree(4, depth=3)
    assert not all(legal.all() for legal in tree.legal)
    payoffs = np.random.default_rng(0).uniform(size=(2, 1, tree.payoffs.shape[1]))
    return [tree.with_payoffs(own * [[1], [-1]]) for own in payoffs]


def numbers(tree):
    def plain(leaf):
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(leaf) if is_key else leaf)

    return [plain(leaf) for leaf in jax.tree.leaves(tree)]


@every_backend()
def test_a_solver_resumes_batches_and_keeps_its_shapes(solver, backend, request, monkeypatch):
    if backend == "resident":
        request.getfixturevalue("card")
    elif backend == "on_chip" and getattr(jax.devices()[0], "compute_capability", "") != "9.0":
        pytest.skip("the Pallas kernel runs only on a Hopper GPU")
    use_only(backend, monkeypatch)
    if hasattr(solver, "optimizer"):
        # The presets' optimizers normalise gradients, which magnifies the rounding of a batch.
        solver = dataclasses.replace(solver, optimizer=optax.sgd)
    if hasattr(solver, "depth"):
        # A second hidden layer only lengthens the compilation.
        solver = dataclasses.replace(solver, depth=1)
    games, key = two_games(), jax.random.key(0)
    init = jax.jit(lambda game: solver.init(game, key=key))
    starts = [init(game) for game in games]

    def advance(game, state, count):
        return solvers.solve(game, solver, count, state=state)

    alone = [advance(game, state, 3) for game, state in zip(games, starts, strict=True)]
    resumed = advance(games[0], advance(games[0], starts[0], 1).state, 2)
    for found, expected in zip(numbers(resumed), numbers(alone[0]), strict=True):
        np.testing.assert_array_equal(found, expected)
    kinds = [[(x.shape, x.dtype) for x in numbers(state)] for state in (starts[0], resumed.state)]
    assert kinds[0] == kinds[1]

    batch = jax.vmap(lambda game: solvers.solve(game, solver, 3, key=key))(jg.stack(games))
    for index, result in enumerate(alone):
        assert result.status == batch.status[index] == solvers.Status.DONE
        assert result.nash_conv >= 0
        for rows, batched, legal in zip(result.policy, batch.policy, games[0].legal, strict=True):
            rows = np.asarray(rows)
            assert (rows >= 0).all()
            assert not rows[~legal].any()
            np.testing.assert_allclose(rows.sum(1), 1, rtol=1e-5)
            np.testing.assert_allclose(np.asarray(batched)[index], rows, atol=1e-3)


# Whatever the solver, the resident kernel lowers to one callback.
@every_backend(resident=["cfr", "xfp", "mmd"])
def test_a_solver_lowers_for_accelerators_and_inside_shard_map(solver, backend, monkeypatch):
    use_only(backend, monkeypatch)
    hopper = AbstractDevice("NVIDIA H100 80GB HBM3", None, "cuda")
    mesh = AbstractMesh((1,), ("games",), (AxisType.Auto,), abstract_device=hopper)
    games, key, split = jg.stack(two_games()), jax.random.key(0), jax.P("games")

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(split, jax.P()), out_specs=split)
    def solve(games, key):
        return solvers.solve(games, solver, 3, key=key).nash_conv

    with tuned_for(H100):
        path, traced = solvers.explain(games, solver).path, solve.trace(games, key)
    platforms = ("cuda", "tpu") if backend == "xla" else ("cuda",)
    program = traced.lower(lowering_platforms=platforms).as_text()
    assert ("custom_call @mosaic_gpu" in program) == (path == "on_chip")
    assert ("callback" in program) == (path == "resident")
    assert backend != "xla" or "xf64>" not in program


@pytest.mark.parametrize("platform", ["cpu", "gpu", "tpu"])
@pytest.mark.parametrize("name", ["cfr", "pdcfr_plus", "xfp", "mmd"])
def test_the_hot_loop_has_no_scatter(name, platform, monkeypatch):
    monkeypatch.setattr(gathers, "platform", lambda: platform)
    game, solver = two_games()[0], SOLVERS[name]()
    step = jax.jit(lambda game, state: solver.step(game, state))
    traced = step.trace(game, jax.eval_shape(solver.init, game))
    assert "scatter" not in traced.lower(lowering_platforms=("tpu", "cuda")).as_text()


def test_a_solver_is_public(solver):
    assert type(solver).__name__ in solvers.__all__
