"""Whatever a solver refuses when it can see the numbers gives NaN and a status when it cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers import LinearSchedule, PowerSchedule, Status

pytestmark = pytest.mark.usefixtures("unoptimized")

GAME = jg.zero_sum(np.array([[2.0, -1], [-1, 1]]))
# Player 0 has three actions, and then two.
UNEVEN = jg.random_tree(0, depth=3, zero_sum=True)


def first_row(x):
    return jnp.stack([x, 1 - x])[None], jnp.full((1, 2), 0.5)


def with_schedules(initial, power, final, iterations, constant):
    ramp = LinearSchedule(1, final, iterations)
    return solvers.MMD(PowerSchedule(initial, power), ramp, magnet_rate=lambda t: constant)


# How to make a solver, and for each of its numbers a possible value and impossible ones.
SOLVERS = [
    (solvers.DCFR, {"alpha": (1, np.inf), "beta": (0, -np.inf), "gamma": (2, -0.5, np.nan)}),
    (solvers.PDCFRPlus, {"prediction": (0.5, -1, 2)}),
    (solvers.CompactDCFR, {"gamma": (2, -0.5)}),
    (solvers.XFP, {"step_size": (0.5, 0, 2), "temperature": (1, 0, -1)}),
    (solvers.XFP, {"epsilon": (0, -1), "noise": (0.5, 2), "perturbation": (0.5, 2)}),
    (solvers.MMD, {"alpha": (1, -0.1), "eta": (1, 0), "magnet_rate": (0.5, 2)}),
    (solvers.RNaD, {"anchor_every": (5, 0), "floor": (0, 2)}),
    (solvers.OMD, {"eta": (1, -1)}),
    (solvers.FoReL, {"eta": (1, 0), "alpha": (1, -1)}),
    (solvers.ProjectedReplicator, {"step_size": (1, -1), "exploration": (0, 2)}),
    (solvers.XDO, {"tolerance": (0.5, 0, 2)}),
    (lambda x: solvers.MMD(magnet=first_row(x)), {"x": (0.5, 0, -1)}),
    (lambda x: solvers.FoReL(alpha=1, magnet=first_row(x)), {"x": (0.5, 0)}),
    (lambda x: solvers.FictitiousPlay(first_row(x)), {"x": (0, -1)}),
    (
        with_schedules,
        {
            "initial": (1, -1),
            "power": (1, -1),
            "final": (1, np.inf),
            "iterations": (9, 0),
            "constant": (0.5, 2),
        },
    ),
]


def own_loop(solver, game=GAME, policy=None):
    solver.check(game)
    state = solver.init(game, policy=policy)
    state = jax.lax.fori_loop(0, 3, lambda _, state: solver.step(game, state), state)
    return solver.policy(game, state)[0], solver.status(game, state)


def assert_only_the_first_is_possible(policy, status):
    assert np.isfinite(policy[0]).all()
    assert np.isnan(policy[1:]).any((1, 2)).all()
    assert (np.asarray(status) == Status.DIVERGED).tolist() == [False] + [True] * (len(status) - 1)


@pytest.mark.parametrize(("make", "numbers"), SOLVERS)
def test_an_impossible_hyperparameter(make, numbers):
    possible = {name: values[0] for name, values in numbers.items()}
    cases = [possible | {name: x} for name, values in numbers.items() for x in values[1:]]
    for case in cases:
        with pytest.raises(ValueError, match="must be"):
            make(**case).check(GAME)
    columns = jax.tree.map(lambda *column: np.array(column), possible, *cases)
    assert_only_the_first_is_possible(*jax.jit(jax.vmap(lambda x: own_loop(make(**x))))(columns))


def test_solve_with_an_impossible_hyperparameter_or_target():
    def solve(period, target):
        return solvers.solve(GAME, solvers.RNaD(anchor_every=period), 3, target=target)

    with pytest.raises(ValueError, match="target must be"):
        solve(2, -1.0)
    result = jax.jit(solve)(np.array([2, 0, 2]), np.array([0, 0, -1.0]))
    assert_only_the_first_is_possible(result.policy[0], result.status)
    assert np.isnan(result.nash_conv).tolist() == [False, True, True]


@pytest.mark.parametrize("make", [solvers.FictitiousPlay, lambda x: solvers.MMD(magnet=x)])
def test_weight_on_an_action_that_does_not_exist(make):
    def loop(stray):
        return own_loop(make([jnp.where(legal, 1, stray) for legal in UNEVEN.legal]), UNEVEN)

    with pytest.raises(jg.GameError, match="not an action"):
        loop(1.0)
    assert_only_the_first_is_possible(*jax.jit(jax.vmap(loop))(np.array([0, 1.0])))


@pytest.mark.parametrize(
    "solver",
    [
        solvers.CFR(),
        solvers.XFP(),
        solvers.FoReL(),
        solvers.XDO(),
        solvers.PSRO("uniform", capacity=3),
    ],
)
def test_a_start_that_is_no_policy(solver):
    def loop(x):
        return own_loop(solver, policy=(jnp.full((1, 2), x),) * 2)

    with pytest.raises(jg.GameError):
        loop(0.0)
    assert_only_the_first_is_possible(*jax.jit(jax.vmap(loop))(np.array([0.5, 0, 1.5])))


def test_an_oracle_whose_responses_are_no_policy():
    def loop(total):
        def oracle(game, policy, key):
            return tuple(total * rows for rows in policy)

        return own_loop(solvers.PSRO("uniform", oracle, capacity=3))

    assert_only_the_first_is_possible(*jax.jit(jax.vmap(loop))(np.array([1.0, 3])))


def test_nash_averaging_of_a_game_of_general_sum():
    solver = solvers.PSRO("nash_averaging")

    def start(extra):
        game = GAME.with_payoffs(GAME.payoffs + extra * np.eye(2))
        solver.check(game)
        state = solver.init(game)
        return solver.policy(game, state)[0], solver.status(game, state)

    with pytest.raises(jg.GameError, match="constant-sum"):
        start(1.0)
    assert_only_the_first_is_possible(*jax.jit(jax.vmap(start))(np.array([0, 1.0])))


def test_qre_with_impossible_arguments_or_no_equilibrium():
    def first(temperature, tolerance):
        found = solvers.qre(GAME, temperature, tolerance=tolerance)
        return found.policy[0][0, 0], found.converged

    # The last is possible, but too cold for float32.
    cases = [(1, 1e-4), (0, 1e-4), (-1, 1e-4), (np.inf, 1e-4), (1, -1), (1e-12, 1e-9)]
    for case in cases[1:-1]:
        with pytest.raises(ValueError, match="must be finite and above 0"):
            first(*case)
    traced = jax.jit(jax.vmap(jax.value_and_grad(first, has_aux=True)))
    (share, converged), slope = traced(*np.array(cases).T)
    assert np.isnan(share).tolist() == [False, True, True, True, True, False]
    assert converged.tolist() == np.isfinite(slope).tolist() == [True] + [False] * 5
