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

pytestmark = pytest.mark.usefixtures("unoptimized")

H100 = DescribedCard()
# XLA's two backends take one game and a batch. The kernels take the solvers that are lanewise.
LANEWISE = [name for name, make in SOLVERS.items() if getattr(make(), "lanewise", False)]


def every_backend(resident=LANEWISE):
    names = {"xla": SOLVERS, "resident": resident, "on_chip": LANEWISE}
    pairs = [(name, backend) for name in SOLVERS for backend in names if name in names[backend]]
    return pytest.mark.parametrize(("name", "backend"), pairs)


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


def is_key(leaf):
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def numbers(tree):
    return [np.asarray(jax.random.key_data(x) if is_key(x) else x) for x in jax.tree.leaves(tree)]


def stacked(*leaves):
    """In NumPy, since JAX would compile a program for each shape."""
    both = np.stack(numbers(leaves))
    return jax.random.wrap_key_data(both) if is_key(leaves[0]) else jax.device_put(both)


def small(solver):
    """A learner's presets are for learning, which three steps will not do."""
    # The presets' optimizers normalise gradients, which magnifies the rounding of a batch.
    settings = {"optimizer": optax.sgd, "depth": 1, "width": 8, "memory": 512, "snapshots": 4}
    settings |= dict.fromkeys(("episodes", "traversals", "simulations"), 16)
    settings |= dict.fromkeys(("batch_size", "critic_batch_size"), 16)
    settings |= dict.fromkeys(("updates", "average_updates", "critic_updates"), 1)
    settings |= {"oracle_iterations": 2}
    if isinstance(getattr(solver, "oracle", None), solvers.DQN):
        settings["oracle"] = small(solver.oracle)
    fields = {field.name for field in dataclasses.fields(solver)}
    return dataclasses.replace(solver, **{k: v for k, v in settings.items() if k in fields})


@functools.cache
def by_hand(name):
    """A solver, and for both games its first state and its policy after three calls of ``step``."""
    solver = small(SOLVERS[name]())
    init = jax.jit(lambda game: solver.init(game, key=jax.random.key(0)))

    @jax.jit
    def step(game, state):
        state = solver.step(game, state)
        return state, solver.policy(game, state)

    starts, policies = [init(game) for game in two_games()], []
    for game, state in zip(two_games(), starts, strict=True):
        for _ in range(3):
            state, policy = step(game, state)
        assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, starts[0])
        policies.append(policy)
    return solver, jax.tree.map(stacked, *starts), jax.tree.map(stacked, *policies)


@every_backend()
def test_a_batch_equals_a_loop_and_resumes(name, backend, request, monkeypatch):
    if backend == "on_chip" and getattr(jax.devices()[0], "compute_capability", "") != "9.0":
        pytest.skip("the Pallas kernel runs only on a Hopper GPU")
    solver, starts, expected = by_hand(name)
    if backend == "resident":
        request.getfixturevalue("card")
    use_only(backend, monkeypatch)
    games = jg.stack(two_games())

    def advance(states, count):
        return jax.vmap(lambda x, state: solvers.solve(x, solver, count, state=state))(
            games, states
        )

    result, resumed = advance(starts, 3), advance(advance(starts, 1).state, 2)
    for found, wanted in zip(numbers(resumed), numbers(result), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert (np.asarray(result.status) == solvers.Status.DONE).all()
    assert (np.asarray(result.nash_conv) >= 0).all()
    for rows, wanted, legal in zip(numbers(result.policy), expected, games.legal, strict=True):
        assert (rows >= 0).all()
        assert not rows[:, ~legal].any()
        np.testing.assert_allclose(rows.sum(-1), 1, rtol=1e-5)
        np.testing.assert_allclose(rows, wanted, atol=1e-3)


# Whatever the solver, the resident kernel lowers to one callback.
@every_backend(resident=["cfr", "xfp", "mmd"])
def test_a_solver_lowers_for_accelerators_and_inside_shard_map(name, backend, monkeypatch):
    solver = SOLVERS[name]()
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


def test_every_public_solver_is_registered():
    public = {own for own in map(solvers.__getattr__, solvers.__all__) if isinstance(own, type)}
    unlisted = {own for own in public if issubclass(own, solvers.Solver)} - {*SOLVERS.values()}
    assert unlisted == {solvers.Solver, solvers.TabularSolver, solvers.ProjectedReplicator}
