"""Run by test_devices.py. Given a port, a rank and a folder, it is one of two processes."""

import functools
import re
import sys

import jax
import numpy as np
import pytest
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import jaxgames as jg
import solvers
from jaxgames.core.programs import run_compiled
from jaxgames.tracing import default_device
from solvers.running import checkpoints, runner

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)
if len(sys.argv) > 1:
    jax.distributed.initialize(f"127.0.0.1:{sys.argv[1]}", 2, int(sys.argv[2]))

payoffs = np.random.default_rng(0).uniform(size=(12, 1, 3, 3)) * [[[1]], [[-1]]]
even, uneven = (jg.load("biased_rps").with_payoffs(payoffs[:size]) for size in (12, 7))
GAMES = PartitionSpec("games")
automatic, explicit = Mesh(jax.devices(), "games"), jax.make_mesh((2, 2), ("hosts", "devices"))


def solve(games, mesh=None):
    return solvers.solve(games, solvers.CFR(), 100, target=0.005, mesh=mesh)


def split(games, mesh):
    return jax.device_put(
        jax.device_get(games), NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    )


def check(result):
    assert len(result.nash_conv.sharding.device_set) == 4
    found = process_allgather((result.policy, result.iterations), tiled=True)
    for own, other in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(own, other[: len(own)], atol=1e-10)


alone = solve(even)
expected = alone.policy, alone.iterations
if jax.process_count() == 1:
    # One program has the usual options of the compiler. The others compile sooner without.
    jax.config.update("jax_disable_most_optimizations", False)
    check(solve(split(even, explicit)))
    jax.config.update("jax_disable_most_optimizations", True)
    check(solve(uneven, explicit))
    by_hand = jax.shard_map(solve, mesh=automatic, in_specs=GAMES, out_specs=GAMES)
    check(jax.jit(by_hand)(even))
    last = jax.devices()[-1]
    assert str(last) in solvers.explain(jax.device_put(even, last)).reason
    assert run_compiled(lambda _: default_device().id, jax.device_put(0, last)) == last.id
    check(jax.jit(jax.vmap(solve))(split(even, explicit)))
    program = jax.jit(jax.vmap(solve)).lower(split(even, automatic)).compile()
    check(program(split(even, automatic)))
    assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", program.as_text())
    turn = jg.poker.postflop("Ah8h3h2c", pot=10, stack=10, ranges=["KK,QJs", "99,T9s"], bets="a")
    whole, shared = (solvers.solve(turn, iterations=5, mesh=mesh) for mesh in (None, explicit))
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-10), shared, whole)
    for vector in jax.tree.leaves((shared.state.regret, shared.state.average)):
        assert vector.addressable_shards[0].data.size == vector.size // 4
else:
    check(solve(split(even, explicit)))
    rank, folder = jax.process_index(), sys.argv[3]

    def run(iterations, place=folder, target=0.005):
        options = {"target": target, "mesh": automatic, "progress": rank == 0, "record_every": 100}
        return solvers.run(uneven, solvers.CFR(), iterations, checkpoint=place, **options)

    # The hosts' clocks disagree on when to pause and to save.
    runner.chunk_seconds = lambda overhead: 100.0 * rank
    checkpoints.SAVE_EVERY_SECONDS = 100.0 * rank
    run(40)
    assert checkpoints.latest_iteration(folder) == 40
    with pytest.raises(jg.GameError, match="every host must"):
        run(100, f"{folder}/.{rank}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "_write_arrays", lambda draft, arrays: draft.read_text())
        with pytest.raises(jg.GameError, match=["No such file", "another host"][rank]):
            run(100)
    check(stopped := run(100))
    assert stopped.trace.iterations.min() < 100 == run(100, target=1e-9).trace.iterations.min()
print("all agree")
