import dataclasses

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers

pytestmark = pytest.mark.usefixtures("x64", "unoptimized")


def mixed_games():
    matrix = jg.zero_sum(np.random.default_rng(0).normal(size=(3, 5)))
    return [jg.random_tree(1, depth=4, zero_sum=True), matrix]


def alone(game, solver, state=None, target=0.01):
    """One program for each game and solver, whether it starts or resumes."""
    state = jax.jit(type(solver).init)(solver, game) if state is None else state
    return solvers.solve(game, solver, 60, target=target, record_every=7, state=state)


def assert_same(*results):
    """Leaves out the states, whose padding may differ."""
    leaves = [jax.tree.leaves(dataclasses.replace(result, state=None)) for result in results]
    for own, other in zip(*leaves, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-10)


@pytest.mark.parametrize("solver", [solvers.DCFR(), solvers.XFP()], ids=["dcfr", "xfp"])
def test_results_are_those_of_separate_solves(solver):
    games, options = mixed_games(), {"target": 0.01, "record_every": 7}
    results = solvers.solve_many(games, solver, 60, **options)
    assert len({int(result.iterations) for result in results}) > 1
    for game, result in zip(games, results, strict=True):
        assert_same(result, expected := alone(game, solver))
        assert_same(*(alone(game, solver, start.state, 1e-9) for start in (result, expected)))


def test_a_solver_that_is_not_separable_takes_games_by_structure():
    class Plain(solvers.CFR):
        def step(self, game, state):
            return super().step(game, state)

    first, second = jg.zero_sum([[1.0, 0]]), jg.zero_sum([[1.0], [0]])
    games = [first, second, first.with_payoffs(-first.payoffs)]
    for game, result in zip(games, solvers.solve_many(games, Plain(), 9), strict=True):
        assert_same(result, solvers.solve(game, Plain(), 9))


def test_inside_jit_on_games_that_the_function_closes_over():
    games, solver = mixed_games(), solvers.DCFR()
    results = jax.jit(lambda: solvers.solve_many(games, solver, 60, target=0.01, record_every=7))()
    for game, result in zip(games, results, strict=True):
        assert_same(result, alone(game, solver))


def test_many_trees_need_few_compilations(caplog):
    games = [jg.random_tree(seed, 2 + seed % 2, depth=3) for seed in range(100, 140)]
    with jax.log_compiles():
        results = solvers.solve_many(games, solvers.CFR(), 5)
    compiled = [text for text in caplog.messages if "Compiling" in text and "lambda" not in text]
    assert 1 <= len(compiled) <= 4
    assert [r.policy[1].shape for r in results] == [game.legal[1].shape for game in games]
