"""The GPU's kernel for poker against the CPU's, on seeded random spots, and the ways to it."""

import dataclasses
import itertools
import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.cuda import driver, trials
from jaxgames.poker import gpu_trial
from jaxgames.poker.kernel import calls, cpu, gpu
from jaxgames.poker.kernel.plan import FLOAT16, FLOAT32, LEARN, Extent, Launch
from jaxgames.sweeps import Vectors
from solvers.engine import paths, postflop
from solvers.regret.compact import PLAN_UNIT
from tests.poker.test_kernel import random_spot, sequences, with_random_locks
from tests.resident.stand_in import DescribedCard

needs_cpu_kernel = pytest.mark.skipif(bool(cpu.missing()), reason=str(cpu.missing()))
needs_nvrtc = pytest.mark.skipif(bool(driver.missing()), reason=str(driver.missing()))

RATES = calls.Rates(0.7, 0.5, 0.4, PLAN_UNIT, 12345)
MANY_SIZES = {"bets": "20%,40%,70%,100%,a", "raises": "3x,a"}


def partly_locked(game):
    return jg.lock(game, {0: {"any": {"each": {"check": 0.3}}}})


SPOTS = {
    "a raked river with wide ranges": lambda: random_spot(0, 5, "cdhs", 0.1, 60, **MANY_SIZES),
    "a locked and raked turn": lambda: with_random_locks(random_spot(1, 4, "dh", 0.05), 1),
    "a partly locked river": lambda: partly_locked(random_spot(6, 5, "cdhs", 0, 15, **MANY_SIZES)),
    "a monotone flop": lambda: random_spot(2, 3, "s", classes=2, bets={"flop": "a", "river": "a"}),
}


def random_state(game, types):
    """Its regrets are of the size of an iteration's, and of both signs. Some hands never play."""
    rng, sizes = np.random.default_rng(0), [own.layout.size for own in game.treeplexes]
    regret = Vectors((1e-5 * rng.normal(size=size)).astype(types[0]) for size in sizes)
    return regret, Vectors(rng.normal(size=size).clip(0).astype(types[1]) for size in sizes)


def everything(spot, regret, average):
    spot = spot.prepared()
    measured = [calls.measure(spot, average, normalized=own) for own in (False, True)]
    return calls.learn(spot, regret, average, RATES), measured


def on_cpu(game, state):
    return everything(calls.Spot.of(jax.device_get(game), "cpu"), *jax.tree.map(np.copy, state))


def gpu_spot(game):
    return calls.Spot.of(jax.device_get(game), "gpu")


def assert_close(game, found, expected, tolerance):
    vectors = [[sequences(game, x) for x in own[0]] for own in (found, expected)]
    leaves = (jax.tree.leaves(own) for own in zip(vectors, (found[1], expected[1]), strict=True))
    for ours, theirs in zip(*leaves, strict=True):
        scale = abs(theirs).max(initial=0)
        np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, equal_nan=False)


@needs_cpu_kernel
@pytest.mark.parametrize("name", SPOTS)
def test_it_learns_and_measures_as_the_cpu_does(name, card, twice, x64):
    game = SPOTS[name]()
    state = random_state(game, (np.float64, np.float64))
    found = twice(jax.jit(lambda *given: everything(*given)), gpu_spot(game), *state)
    assert_close(game, found, on_cpu(game, state), 1e-12)


@needs_cpu_kernel
def test_sixteen_bits_round_as_on_the_cpu_and_keep_a_nan(card):
    game = random_spot(3, 5, "cdhs", classes=30)
    state = random_state(game, (jnp.bfloat16, np.float16))
    run = jax.jit(lambda *given: everything(*given))
    found, expected = run(gpu_spot(game), *state), on_cpu(game, state)
    assert_close(game, found, expected, 1e-2)
    np.testing.assert_allclose(found[1][0].gains, expected[1][0].gains, 1e-5)
    for ours, theirs in zip(found[0], expected[0], strict=True):
        assert np.mean(sequences(game, ours) == sequences(game, theirs)) > 0.97
    state[0][0].view(np.uint16)[:] = 0x7FFF
    (regret, _), _ = run(gpu_spot(game), *state)
    assert np.isnan(np.asarray(regret[0], float)).all()


@needs_cpu_kernel
def test_padding_changes_nothing_even_if_the_slots_then_leave_shared_memory(card, monkeypatch):
    card = card._replace(shared_bytes=30_000)
    monkeypatch.setattr(driver, "card", lambda _: card)
    game = random_spot(1, 4, "h", 0.05, classes=3, bets="a")
    spot, state = gpu_spot(game), random_state(game, (np.float32, np.float32))
    small = spot.extent
    more = (tuple(count + 1 for count in own) for own in (small.groups, small.pieces))
    large = Extent(small.work + 99, small.found, small.width + 64, *more, slots=(20, 64))
    tables = tuple(np.pad(table, (0, 5)) for table in spot.tables)
    padded = dataclasses.replace(spot, extent=large, tables=tables)
    assert gpu.Program.of(Launch(large, LEARN, FLOAT32), card).local_rows
    run = jax.jit(lambda *given: everything(*given))
    for own in (spot, padded):
        assert_close(game, run(own, *state), on_cpu(game, state), 2e-5)


def test_it_goes_wrong_without_any_one_of_its_barriers(card, emulator, monkeypatch, x64):
    if not emulator:
        pytest.skip("a GPU's races are not repeatable")
    count = itertools.count()

    def skippable(source, capability):
        # Without those of the sort, or the one before the sums are made, addresses go wrong.
        if "LEARNS" in source:
            barrier = r"(?=__syncthreads\(\);(?!\s*Sums sums))"
            source = re.sub(barrier, lambda _: f"if (skipped_barrier != {next(count)}) ", source)
        return emulator.compiled(source, capability)

    monkeypatch.setattr(driver, "compiled", skippable)
    game = random_spot(0, 5, "cdhs", classes=40)
    spot, policy = gpu_spot(game), random_state(game, (np.float64, np.float64))[1]
    run = jax.jit(lambda *given: calls.measure(*given, normalized=False).found)

    def outcome(skipped, backwards):
        emulator.skipped_barrier.value, emulator.backwards.value = skipped, backwards
        return np.asarray(run(spot, policy)).tobytes()

    right, barriers = outcome(-1, 0), next(count)
    assert barriers >= 5
    for barrier in range(barriers):
        assert {outcome(barrier, 0), outcome(barrier, 1)} != {right}, barrier


@pytest.fixture
def kernel_first(emulator, untried_card, monkeypatch):
    """Spots take the GPU's kernel, as they do on a card."""
    monkeypatch.setattr(paths, "BACKENDS", (postflop.BACKEND, *paths.BACKENDS[-2:]))
    if emulator:
        monkeypatch.setitem(calls.MACHINES, "cpu", gpu)
        # So its trial compares it with XLA, as on a machine without a C++ compiler.
        monkeypatch.setattr(gpu_trial, "cpu", SimpleNamespace(missing=lambda: "it is replaced"))
    yield
    jax.clear_caches()


@needs_cpu_kernel
def test_solve_and_nash_conv_take_it_after_a_trial(kernel_first, emulator, monkeypatch):
    if emulator:
        monkeypatch.setattr(trials, "COMMAND", ("-c", "raise SystemExit(1)"))
    game = random_spot(7, 4, "h", classes=3, bets="a")
    assert solvers.explain(game).path == "postflop"
    before = emulator and emulator.launches.value
    solver = solvers.CompactDCFR()
    result = jax.block_until_ready(jax.jit(lambda game: solvers.solve(game, solver, 4))(game))
    # The hands are ranked once. Each player's sweep takes three launches, and one pair measures.
    assert not emulator or emulator.launches.value - before == 1 + 6 * (4 + 1)
    gap = float(jax.jit(jg.nash_conv)(game, result.policy))
    assert not emulator or emulator.launches.value - before == 2 + 6 * (4 + 2)

    monkeypatch.setitem(calls.MACHINES, "cpu", cpu)
    jax.clear_caches()
    expected = solvers.solve(jax.device_put(game, jax.devices("cpu")[0]), solver, 4)
    np.testing.assert_allclose([result.nash_conv, gap], expected.nash_conv, 1e-3)


def test_a_deep_spot_in_sixteen_bits_passes_its_trial(card, monkeypatch):
    monkeypatch.setattr(driver, "card", lambda _: card._replace(shared_bytes=30_000))
    assert trials._fault_of(gpu.trial_of(FLOAT16, is_local=True), jax.devices()[0]) is None


def test_a_card_that_fails_its_trial_warns_and_takes_xla(kernel_first, emulator, monkeypatch):
    if not emulator:
        pytest.skip("a real card cannot be told to go wrong")
    monkeypatch.setattr(trials, "COMMAND", ("-c", "raise SystemExit(1)"))
    text = gpu._text
    monkeypatch.setattr(gpu, "_text", lambda name: text(name).replace("- rake(fold)", ""))
    with pytest.warns(UserWarning, match="a spot in float32, the regrets are wrong"):
        assert solvers.explain(random_spot(7, 5, "cdhs")).path == "plain"


@needs_nvrtc
def test_explain_says_what_a_card_cannot_take(monkeypatch):
    monkeypatch.delenv("JAXGAMES_ON_CHIP", raising=False)
    game = poker.postflop("Ah8h3s2d", pot=10, stack=10, ranges=["any", "any"], bets="a")
    small = DescribedCard()
    small.shared_memory_per_block_optin = 49_152
    assert solvers.explain(game, device=DescribedCard()).path == "postflop"
    assert "bytes of shared memory, of 49,152" in calls.declines(game, small)
    deep = Extent(0, 0, 512, (1,), (1,), (200,))
    assert "over 256 rows" in gpu.declines(Launch(deep, LEARN, FLOAT32), DescribedCard())


@needs_nvrtc
@pytest.mark.parametrize(
    ("capability", "program"),
    [
        *((own, gpu.Program(FLOAT32, learns=True)) for own in (75, 86, 90, 120)),
        (80, gpu.Program(FLOAT32, learns=False)),
        (89, gpu.Program(FLOAT16, learns=False)),
        (100, gpu.Program(FLOAT16, learns=True)),
    ],
)
def test_it_compiles_without_spills(capability, program, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(gpu, "_compiled", gpu._compiled.__wrapped__)
    made = program.compiled(capability)
    assert (made.spilled_bytes, "warning" in made.report) == (0, False)
    assert made.registers <= 64
    assert gpu.ranking(np.dtype("float32"), capability).spilled_bytes == 0

    monkeypatch.setattr(driver, "compiled", lambda *_: pytest.fail("it was not kept"))
    assert program.compiled(capability) == made


@needs_cpu_kernel
def test_a_report_pads_its_boards_for_it(kernel_first, emulator, monkeypatch):
    monkeypatch.setattr(trials, "objection", lambda *_: None)
    spot = {"pot": 10, "stack": 10, "ranges": ["AA,76s", "KQs"], "bets": {"turn": "a"}}
    given = spot, ["Ks8s3s2s", "As7h4d2h"], "8%"
    before = emulator and emulator.launches.value
    found = poker.board_report(*given, progress=False)
    assert not emulator or emulator.launches.value > before
    monkeypatch.setitem(calls.MACHINES, "cpu", cpu)
    jax.clear_caches()
    with jax.default_device("cpu"):
        expected = poker.board_report(*given, progress=False)
    for name in list(found)[1:]:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-3)
