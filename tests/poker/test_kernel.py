"""The CPU's kernel against XLA's sweeps, on seeded random spots."""

import functools
import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker, sweeps
from jaxgames.poker.cards import CARD_NAMES, RANKS
from jaxgames.poker.kernel import calls, cpu
from jaxgames.poker.kernel.cpu import build
from jaxgames.policies.plans import evaluate
from solvers.engine import paths
from solvers.regret.compact import PLAN_UNIT

pytestmark = pytest.mark.usefixtures("unoptimized")
needs_kernel = pytest.mark.skipif(bool(cpu.missing()), reason=str(cpu.missing()))


def random_spot(seed, cards, suits, rake=0, classes=5, **more):
    """The fewer suits the board has, the more are merged."""
    rng = np.random.default_rng(seed)
    deck = [card for card in CARD_NAMES if card[1] in suits]

    def entry():
        low, high = sorted(rng.choice(13, 2))
        kind = "" if low == high else rng.choice(["s", "o"])
        return f"{RANKS[high]}{RANKS[low]}{kind}:{rng.integers(1, 10) / 10}"

    shared = entry()
    spot = {
        "pot": 20,
        "stack": int(rng.integers(30, 60)),
        "ranges": [",".join([shared, *(entry() for _ in range(classes))]) for _ in range(2)],
        "bets": f"{rng.integers(40, 90)}%",
        "raises": "a",
    }
    board = "".join(rng.choice(deck, cards, replace=False))
    return poker.postflop(board, rake=rake, rake_cap=3 if rake else None, **spot | more)


def with_random_locks(game, seed):
    """Some ranks at a few nodes of each player, on every street. Clubs and spades are merged."""
    rng, table = np.random.default_rng(seed), {0: {}, 1: {}}
    for player, own in enumerate(game.treeplexes):
        for row in np.geomspace(1, own.shape[0] - 1, 30).astype(int).tolist():
            hand, _, line = game.infoset_name(player, row).partition(" ")
            line = re.sub(r"\b(.)[cs]\b", r"\1c,\1s", line)
            play = rng.dirichlet(np.ones(len(own.labels_at(row))))
            table[player][f"{hand[::2]} {line}".strip()] = play
    return jg.lock(game, table)


SPOTS = {
    "a raked river with many sizes": lambda: random_spot(
        0, 5, "cdhs", 0.1, classes=40, bets="20%,50%,100%,a", raises="3x,a"
    ),
    "a locked and raked turn": lambda: with_random_locks(random_spot(1, 4, "dh", 0.05), 1),
    "a monotone flop": lambda: random_spot(2, 3, "s", classes=2),
}


def random_state(game, solver, seed=0):
    """Its regrets are of the size of an iteration's, and of both signs."""
    rng, state = np.random.default_rng(seed), solver.init(game)

    def filled(vectors, draw):
        return sweeps.Vectors(jnp.asarray(draw(own.shape), own.dtype) for own in vectors)

    regret = filled(state.regret, lambda shape: 1e-5 * rng.normal(size=shape))
    return state._replace(iteration=jnp.int32(3), regret=regret, weight=state.weight + 2)


def by_xla(game, solver, state, iterations):
    @jax.jit
    def run(game, state):
        game = sweeps.prepare(game)
        state = jax.lax.fori_loop(0, iterations, lambda _, own: solver.step(game, own), state)
        return state, sweeps.values_and_gains(game, solver.sequence_policy(game, state))

    return run(game, state)


def sequences(game, vectors):
    """Without the padding and the empty sequence, whose entries mean nothing."""
    layouts = (own.layout for own in game.treeplexes)
    pairs = zip(vectors, layouts, strict=True)
    return np.concatenate([np.asarray(x, float)[layout.slot[1:]] for x, layout in pairs])


@needs_kernel
@pytest.mark.parametrize("name", SPOTS)
def test_iterations_and_measurements_equal_those_of_xla(name, x64):
    game, solver = SPOTS[name](), solvers.CompactDCFR(beta=0.5)
    assert solvers.explain(game).path == "postflop"
    start = random_state(game, solver)
    state, (values, gains) = by_xla(game, solver, start, 3)
    result = solvers.solve(game, solver, 3, state=start)
    for ours, theirs in (
        (result.state.regret, state.regret),
        (result.state.average, state.average),
    ):
        theirs = sequences(game, theirs)
        np.testing.assert_allclose(sequences(game, ours), theirs, 1e-7, 1e-11 * abs(theirs).max())
    np.testing.assert_allclose(result.values, values, 1e-10)
    np.testing.assert_allclose(result.nash_conv, gains.sum(), 1e-10)
    np.testing.assert_allclose(jg.deviation_gains(game, result.policy), gains, 1e-10)


@needs_kernel
def test_sixteen_bits_round_as_in_xla():
    game, solver = random_spot(3, 5, "cdhs", classes=30), solvers.CompactDCFR(bits=16)
    start = random_state(game, solver)
    state, result = by_xla(game, solver, start, 1)[0], solvers.solve(game, solver, 1, state=start)
    for ours, theirs in (
        (result.state.regret, state.regret),
        (result.state.average, state.average),
    ):
        assert ours[0].dtype == theirs[0].dtype
        assert np.mean(sequences(game, ours) == sequences(game, theirs)) > 0.97


@needs_kernel
def test_sixteen_bits_do_not_stall():
    """Rounded to the nearest, this spot stays above 0.04% of the pot."""
    game = random_spot(4, 4, "cdh", classes=10)
    result = solvers.solve(game, solvers.CompactDCFR(bits=16), 1000, target="0.02%")
    assert result.status == solvers.Status.TARGET_REACHED


@functools.cache
def large_enough_for_threads():
    return jax.device_get(random_spot(5, 3, "dh", 0.05, classes=4))


def on_host(game, types, iterations, start=None):
    spot, rates = calls.Spot.of(game, "cpu"), calls.Rates(0.7, 0.5, 0.4, PLAN_UNIT, 12345)
    state = [[np.zeros(own.layout.size, dtype) for own in game.treeplexes] for dtype in types]
    state = state if start is None else jax.tree.map(np.copy, start)
    for _ in range(iterations):
        calls.learn(spot, *state, rates)
    return state, calls.measure(spot, state[1], normalized=False)


TYPES = (np.float32, np.float32), (jnp.bfloat16, np.float16)


@needs_kernel
@pytest.mark.parametrize("types", TYPES)
def test_any_number_of_cores_gives_the_same_bits(types, monkeypatch):
    game, found = large_enough_for_threads(), []
    assert sum(own.layout.size for own in game.treeplexes) > 7 * 200_000
    for cores in (1, 2, 7):
        monkeypatch.setattr(cpu, "usable_cores", lambda cores=cores: cores)
        found.append([own.tobytes() for own in jax.tree.leaves(on_host(game, types, 4))])
    assert found[0] == found[1] == found[2]


@needs_kernel
@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("bits", [128, 256])
def test_narrower_processors_agree(types, bits, monkeypatch):
    game = large_enough_for_threads()
    start, _ = on_host(game, types, 5)
    widest, measured = on_host(game, types, 1, start)
    monkeypatch.setattr(cpu, "VECTOR_BITS", bits)
    narrow, again = on_host(game, types, 1, start)
    np.testing.assert_allclose(again[:2], measured[:2], 1e-4)
    for ours, theirs in zip(narrow, widest, strict=True):
        ours, theirs = sequences(game, ours), sequences(game, theirs)
        rounding = max(float(jnp.finfo(types[0]).eps), 1e-4)
        # Regret matching magnifies the rounding at an infoset whose regrets all but vanish.
        assert np.isclose(ours, theirs, rounding, 1e-6 * abs(theirs).max()).mean() > 0.999


@needs_kernel
def test_batches_and_the_callers_jit_reach_it():
    game = random_spot(6, 5, "cdhs", merge_suits=False)
    ranges = game.ranges * np.random.default_rng(0).uniform(0.2, 1, (3, *game.ranges.shape))
    games = game.with_ranges(ranges)
    assert solvers.explain(games).path == "postflop"

    @jax.jit
    def solved(ranges):
        return solvers.solve(game.with_ranges(ranges), target="0.5%")

    assert cpu.SWEEP in solved.lower(ranges[0]).as_text()
    together = solvers.solve(games, target="0.5%")
    for member, own in enumerate(map(solved, ranges)):
        assert own.iterations == together.iterations[member]
        np.testing.assert_allclose(own.values, together.values[member], 1e-4)
    np.testing.assert_allclose(jg.nash_conv(games, together.policy), together.nash_conv, 1e-3)
    assert solved(-ranges[0]).status == solvers.Status.DIVERGED


@needs_kernel
def test_derivatives_of_the_metrics_are_those_of_the_sweeps():
    game = random_spot(7, 5, "cdhs", raises="")
    policy = solvers.solve(game, iterations=3).policy

    def by_sweeps(policy, ranges):
        return evaluate(sweeps.values_and_gains, game.with_ranges(ranges), policy)[1].sum()

    def by_metric(policy, ranges):
        return jg.nash_conv(game.with_ranges(ranges), policy)

    ours, theirs = (
        jax.jit(jax.value_and_grad(own, (0, 1)))(policy, game.ranges)
        for own in (by_metric, by_sweeps)
    )
    for own, other in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        np.testing.assert_allclose(own, other, 1e-5, 1e-6)
    assert abs(ours[1][1]).max() > 0


@needs_kernel
def test_an_exported_program_keeps_to_xla():
    game = random_spot(7, 5, "cdhs", raises="")

    @jax.jit
    def gaps(ranges):
        result = solvers.solve(own := game.with_ranges(ranges), iterations=2, key=jax.random.key(0))
        return jnp.stack([result.nash_conv, jg.nash_conv(own, result.policy)])

    exported = jax.export.export(gaps)(game.ranges)
    assert cpu.SWEEP not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(game.ranges), gaps(game.ranges), 1e-4)


def test_one_structure_serves_both_precisions():
    for wide in False, True:
        with jax.enable_x64(wide):
            game = random_spot(8, 4, "cdhs")
            weights = jax.eval_shape(sweeps.prepare, game).operator.prior.weights
            assert weights[1][0].dtype == (np.float64 if wide else np.float32)


def test_other_solvers_and_meshes_keep_to_xla():
    game = random_spot(8, 4, "cdhs")
    route = solvers.explain(game, solvers.CFR())
    assert route.path == "plain"
    assert "only CompactDCFR" in route.reason
    with jax.set_mesh(jax.make_mesh((1,), ("devices",))):
        assert "Not postflop: it does not run on a mesh" in solvers.explain(game).reason
    assert "postflop" not in solvers.explain(jg.load("kuhn_poker")).reason


@needs_kernel
def test_it_reads_no_table_of_another_shape_and_no_state_of_another_type():
    game = jax.device_get(random_spot(8, 4, "cdhs"))
    assert calls.is_available(jax.devices("cpu")[0])
    for name in ("strength", "boards", "stakes", "rakes"):
        damaged = jax.tree.map(lambda x, name=name: x[:-1] if x is game.tables[name] else x, game)
        with pytest.raises(jg.GameError, match=f"'{name}' has the shape"):
            calls.Spot.of(damaged, "cpu")
    for types in ((np.float16, np.float16), (np.float32, np.float64), (jnp.bfloat16, np.float32)):
        with pytest.raises(TypeError, match="cannot take a state"):
            on_host(game, types, 1)


def test_without_a_compiler_explain_says_so(tmp_path, monkeypatch):
    (folder := tmp_path / "cpu").mkdir()
    for name in build.SOURCES:
        shutil.copy(build.HERE / name, folder / name)
    monkeypatch.setattr(build, "HERE", folder)
    monkeypatch.setattr(build, "FAILURE", tmp_path / "failure.txt")
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert build.build() == build.FAILURE
    for owner, name in ((cpu, "_library"), (paths, "_first_willing")):
        monkeypatch.setattr(owner, name, functools.cache(getattr(owner, name).__wrapped__))
    route = solvers.explain(random_spot(8, 4, "cdhs"))
    assert route.path == "plain"
    assert not calls.is_available(jax.devices("cpu")[0])
    assert "no-such-compiler did not run" in route.reason
    assert "-m jaxgames.poker.kernel" in route.reason
