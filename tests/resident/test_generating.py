"""Each primitive against JAX, and NVIDIA's compiler on what is generated. That needs no GPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxgames as jg
import solvers
from jaxgames.cuda import driver
from jaxgames.cuda.driver import Card
from jaxgames.layouts.gathers import take, total
from solvers.engine.batch import flat_batch
from solvers.engine.resident import backend, graph
from solvers.engine.resident.launching import counts, launch
from solvers.engine.resident.placement import Team, team_for
from solvers.engine.resident.source import generate

T4, A100, H100 = Card(75, 40, 65_536), Card(80, 108, 166_912), Card(90, 132, 232_448, 16)
FLOATS = np.array([-np.inf, -2.5, -1, -0.5, 0, 0.3, 0.5, 1, 1.5, 3, np.inf, np.nan], np.float32)
INTEGERS = np.array([-(2**31), -7, -2, -1, 0, 1, 2, 3, 7, 8, 100, 2**31 - 1], np.int32)
BINARY = "add", "sub", "mul", "div", "rem", "max", "min", "eq", "ne", "lt", "le", "gt", "ge"

needs_nvrtc = pytest.mark.skipif(bool(driver.missing()), reason=str(driver.missing()))


def ragged_step(_, x):
    """As in the up sweep: sums of several lengths, put in another order."""
    sums = [total(take(x, np.arange(12).reshape(terms, -1))) for terms in (6, 3, 2)]
    return take(jnp.concatenate([np.zeros(1, x.dtype), *sums]), np.arange(12) * 5 % 13)


def everything(x, n):
    """Its results by name. Binary operations get all pairs of entries."""
    unary = [name for name, code in graph.CODE.items() if "{1}" not in code]
    unary = [name for name in unary if hasattr(lax, name) and name != "convert_element_type"]
    (xs, ys), (ns, ms), grid = jnp.meshgrid(x, x), jnp.meshgrid(n, n), n.reshape(3, 4) % 10
    return {
        "unary": {name: getattr(lax, name)(x) for name in unary},
        "floats": {name: getattr(lax, name)(xs, ys) for name in (*BINARY, "pow", "atan2")},
        "integers": {name: getattr(lax, name)(ns, ms) for name in BINARY},
        "bits": (ns & ms, ns | ms, ns ^ ms, ~n, ~(x > 0), abs(n), lax.sign(n)),
        "others": (x**3, x**-2, x ** (n % 3), jnp.round(x), lax.round(x), lax.clamp(-1.0, x, 2.0)),
        "choices": (lax.select_n(n % 3, x, -x, x * x), lax.cond(n[1] < 0, jnp.sin, jnp.cos, x)),
        "reductions": (xs.max(), xs[:5].min(0), ns.max(), grid.prod(0), (ns > 5).any(), grid.sum()),
        "products": (
            grid @ grid.T,
            jnp.einsum("ab,ab->a", grid, grid),
            ns.ravel() % 5 @ (ms.ravel() % 3),
        ),
        "moves": (
            grid[::-1, 1::2],
            grid[:, np.array([3, 0, -1])],
            jnp.roll(x, 2),
            jnp.tile(grid, 2),
        ),
        "ragged": ragged_step(0, n + 1),
        "padding": lax.pad(grid, 9, [(1, -1, 1), (0, 2, 0)]),
        "scans": lax.scan(lambda total, row: (total + row, total), grid[0], grid, reverse=True),
        "loops": lax.while_loop(
            lambda c: c[0].sum() < 500, lambda c: (c[1], c[0] + c[1]), (grid, grid)
        ),
    }


def kernel_of_everything(card):
    return generate(jax.make_jaxpr(everything)(FLOATS, INTEGERS), np.dtype("float32"), card)


def kernel_of(spec, solver, card):
    return backend.kernel_for(flat_batch(jg.load(spec), solver)[0], card)


def test_primitives_equal_those_of_jax(card, use_team, twice):
    use_team(Team(64))
    kernel = kernel_of_everything(card._replace(registers=48))
    assert kernel.parked_bytes
    found = twice(
        jax.jit(lambda *inputs: launch(kernel, inputs, 1)[0]), FLOATS[None], INTEGERS[None]
    )
    expected = jax.tree.leaves_with_path(jax.jit(everything)(FLOATS, INTEGERS))
    for own, (name, other) in zip(found, expected, strict=True):
        np.testing.assert_allclose(own[0], other, 1e-5, 1e-6, err_msg=str(name), strict=True)


@needs_nvrtc
@pytest.mark.parametrize(
    ("card", "team"),
    [(T4, Team(64, 2)), (H100._replace(registers=48), Team(512, 16, clustered=True))],
    ids=["a grid on Turing", "a cluster on Hopper"],
)
def test_every_primitive_compiles(card, team, use_team):
    use_team(team)
    code, report = driver.compiled(kernel_of_everything(card).source, card.capability)
    assert code.startswith(b"\x7fELF")
    assert "warning" not in report


@needs_nvrtc
@pytest.mark.parametrize(
    ("spec", "team", "barriers", "spilled"),
    [
        ("kuhn_poker", Team(1), 0, 0),
        ("leduc_poker", Team(480), 14, 0),
        ("goofspiel(5)", Team(512), 16, 64),
    ],
)
def test_counts_on_hopper(spec, team, barriers, spilled, sweeps_for_a_gpu):
    found = counts(kernel_of(spec, solvers.CFR(), H100))
    assert (found.team, found.barriers) == (team, barriers)
    assert found.spilled_bytes <= spilled


def test_leduc_poker_stays_on_the_chip_of_the_smallest_card(sweeps_for_a_gpu):
    kernel = kernel_of("leduc_poker", solvers.CFR(), T4)
    assert kernel.shared_bytes <= T4.shared_bytes
    assert kernel.scratch_bytes == 0


def test_a_gather_of_ragged_sums_costs_no_barrier_of_its_own():
    def loops(x):
        return lax.fori_loop(0, x[0], lambda _, x: lax.fori_loop(0, x[1], ragged_step, x), x)

    function = jax.make_jaxpr(loops)(INTEGERS)
    # One barrier follows the writing of x, and the other its reading.
    assert generate(function, np.dtype("float32"), H100, Team(64)).barriers == 2


@pytest.mark.parametrize("card", [A100, H100, Card(90, 78, 232_448, 8), T4], ids=str)
def test_every_team_can_be_launched(card):
    for infosets in np.geomspace(1, backend.MAX_SEQUENCES, 200).astype(int).tolist():
        team = team_for(40 * infosets, infosets, card)
        assert team.block in range(32, 1025, 32)
        assert team.block * team.blocks == team.size * team.games
        assert team.blocks <= (card.cluster if team.clustered else card.processors)
        assert card.capability >= 90 or not team.clustered
