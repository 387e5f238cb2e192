"""The linear program as a second oracle for every tabular solver."""

import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.registry import family
from tests.regularized.stepping import stepped

TARGET = 5e-3
SOLVERS = {
    name: solver
    for members in map(family, ("regret", "fictitious", "regularized", "population"))
    for name, solver in members.items()
    # With their defaults, on a tree, these are double_oracle, xfp and forel.
    # The double oracle ends, and its own tests compare it with exact values.
    if name not in ("psro", "fp", "replicator", "double_oracle")
}


@pytest.fixture(scope="module")
def solved():
    """Games of one structure, so that each solver compiles once; and their exact values."""
    tree, rng = jg.random_tree(0, depth=4, max_actions=2, zero_sum=True), np.random.default_rng(0)
    games = [tree.with_payoffs([u, -u]) for u in rng.random((8, tree.payoffs.shape[1]))]
    exact = solvers.linear_program(jg.stack(games))
    mixes = [((rows > 0) & (rows < 1)).any() for rows in map(np.asarray, exact.policy)]
    assert all(mixes)
    return games, np.asarray(exact.values)[:, 0]


@pytest.mark.parametrize("name", SOLVERS)
def test_every_solver_approaches_the_value_of_the_linear_program(solved, name):
    for game, value in zip(*solved, strict=True):
        solver = SOLVERS[name]()
        policy, _ = stepped(game, solver, 10 * solver.budget(game))
        gap = float(jg.nash_conv(game, policy))
        assert gap <= TARGET
        assert abs(np.asarray(jg.expected_values(game, policy))[0] - value) <= gap + 1e-6
