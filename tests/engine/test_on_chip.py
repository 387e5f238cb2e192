from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

import jaxgames as jg
import solvers
from jaxgames import sweeps
from jaxgames.layouts import gathers
from solvers import registry
from solvers.engine import on_chip
from solvers.engine.batch import Batch
from solvers.engine.loop import Budget, Problem
from solvers.registry import family

SOLVERS = pytest.mark.parametrize(
    "solver", [solvers.DCFR(), solvers.XFP(), solvers.MMD()], ids=["dcfr", "xfp", "mmd"]
)
DECLINED = {
    "smooth_fp": "sqrt",
    "omd": "sqrt",
    "forel": "scan",
    "replicator": "scan",
    "rnad": "add_any",
}
HOPPER = SimpleNamespace(compute_capability="9.0")


@pytest.fixture(autouse=True)
def sweeps_for_a_gpu(monkeypatch):
    monkeypatch.setattr(gathers, "platform", lambda: "gpu")


def random_kuhn(size):
    payoffs = np.random.default_rng(0).uniform(size=(size, 2, 30))
    return jg.load("kuhn_poker").with_payoffs(payoffs)


def in_lanes(solver, games):
    def begin(game):
        game = sweeps.prepare(game)
        return solver, game, solver.step(game, solver.init(game))

    return jax.jit(jax.vmap(begin, out_axes=-1))(games)


@SOLVERS
def test_a_step_entry_by_entry_equals_the_step(solver):
    arguments = in_lanes(solver, random_kuhn(3))
    step = on_chip.traced_step(*arguments)
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(arguments)]
    entries = [on_chip.entries_of(list(x.reshape(-1, 3)), x.shape[:-1]) for x in leaves]
    found = on_chip.evaluate(step, entries, 3)
    expected = jax.tree.leaves(jax.jit(type(solver).step)(*arguments))
    for own, other in zip(found, expected, strict=True):
        rows = [on_chip.in_lanes(entry, 3) for entry in own.flat]
        np.testing.assert_allclose(np.reshape(rows, other.shape), other, atol=1e-6)


def test_powers_follow_the_standard():
    base, exponent = np.meshgrid([-2.0, 0.0, 0.5, 3.0], [-1.0, 0.0, 0.5, 2.0, 3.0])
    power = jax.make_jaxpr(jax.lax.pow)(1.0, 1.0)
    entries = [on_chip.entries_of([jnp.ravel(x)], ()) for x in (base, exponent)]
    found = on_chip.evaluate(power, entries, base.size)[0].item()
    np.testing.assert_allclose(found, jnp.power(base, exponent).ravel(), rtol=1e-5)


def pair(spec, solver):
    problem = Problem(jg.stack([jg.load(spec)] * 2), solver, None, jax.random.key(0), None)
    return Batch.of(problem, ((2,), (), (), (), ()), (2,))


@pytest.mark.parametrize(
    ("solver", "spec", "reason"),
    [
        (solvers.CFR(), "leduc_poker", "over 128 sequences"),
        (solvers.XFP(noise=0.1), "kuhn_poker", "float32 and int32"),
    ],
)
def test_a_large_or_random_step_is_declined_with_the_reason(solver, spec, reason):
    assert reason in on_chip.declines(pair(spec, solver), HOPPER)


@SOLVERS
def test_kuhn_poker_fits_the_kernel(solver):
    assert on_chip.declines(pair("kuhn_poker", solver), HOPPER) is None


@pytest.mark.parametrize("name", [*family("regret"), *family("fictitious"), *family("regularized")])
def test_a_solver_lowers_to_the_kernel_for_an_h100_or_is_known_not_to(name):
    tile = pair("biased_rps", registry.SOLVERS[name]())
    device = AbstractDevice("NVIDIA H100 80GB HBM3", None, "cuda")
    with use_abstract_mesh(AbstractMesh((), (), abstract_device=device)):
        if name in DECLINED:
            assert DECLINED[name] in on_chip.declines(tile, HOPPER)
        else:
            assert on_chip.declines(tile, HOPPER) is None
            traced = jax.jit(on_chip.BACKEND.run).trace(tile, Budget(5, 5, 1))
            assert "custom_call @mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.skipif(
    getattr(jax.devices()[0], "compute_capability", "") != "9.0", reason="needs a Hopper GPU"
)
@SOLVERS
def test_the_kernel_equals_the_steps(solver):
    solver, games, state = in_lanes(solver, random_kuhn(300))
    found = jax.jit(on_chip.kernel_steps)(solver, games, state, 4)
    step = jax.jit(type(solver).step)
    for _ in range(4):
        state = step(solver, games, state)
    for own, other in zip(jax.tree.leaves(found), jax.tree.leaves(state), strict=True):
        np.testing.assert_allclose(own, other, atol=1e-3)
