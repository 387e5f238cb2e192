"""FoReL, the replicator dynamics and online mirror descent; and what the family shares."""

import jax
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special

import jaxgames as jg
import solvers
from experiments.regularization import flow
from solvers.protocol.tabular import counterfactual_range, payoff_range
from tests.regularized.stepping import stepped

BIASED_NASH = (np.array([[1 / 6, 2 / 3, 1 / 6]]),) * 2
START = (np.array([[0.5, 0.3, 0.2]]), np.array([[0.2, 0.5, 0.3]]))


@pytest.mark.parametrize("regularizer", ["entropy", "euclidean"])
def test_forel_cycles_and_conserves_its_divergence(regularizer):
    solver = solvers.FoReL(regularizer=regularizer)
    path, divergence = map(
        np.asarray, flow(jg.load("biased_rps"), solver, BIASED_NASH, 5000, START)
    )
    assert np.sum(np.diff(np.sign(path[:, 0] - path[:, 0].mean())) > 0) >= 10
    assert np.ptp(divergence) < 1e-4 * divergence[0]


def test_the_reward_transform_spirals_in_and_a_strong_one_stays_near_the_anchor(x64):
    game = jg.load("biased_rps")
    ends = {}
    for alpha in (0.05, 1.0, 10.0):
        fixed_point = stepped(game, solvers.FoReL(0.02, alpha=alpha), 50_000)[0]
        _, divergence = flow(game, solvers.FoReL(0.02, alpha=alpha), fixed_point, 5000, START)
        divergence, ends[alpha] = np.asarray(divergence), fixed_point[0][0]
        assert np.all(np.diff(divergence[divergence > 1e-12]) < 0)
        assert divergence[-1] < divergence[0] / 100
    np.testing.assert_allclose(ends[0.05], BIASED_NASH[0][0], atol=0.04)
    np.testing.assert_allclose(ends[1.0], (0.3867, 0.484, 0.1293), atol=1e-4)
    np.testing.assert_allclose(ends[10.0], 1 / 3, atol=0.04)


@pytest.mark.parametrize("transform", ["zero_sum", "monotone"])
def test_under_the_transform_the_divergence_falls_monotonically_on_a_tree(transform, x64):
    game, solver = jg.load("kuhn_poker"), solvers.FoReL(0.1, alpha=0.2, transform=transform)
    form = "minimaxent" if transform == "zero_sum" else "sequence"
    magnet = None if transform == "zero_sum" else jg.uniform_policy(game)
    mirror = solvers.MMD(0.2, 0.1, form=form, magnet=magnet)
    fixed_point = stepped(game, mirror, 5000)[0]
    divergence = np.asarray(flow(game, solver, fixed_point, 10_000)[1])
    assert np.all(np.diff(divergence[divergence > 1e-12]) < 0)
    assert divergence[-1] < 1e-8


def test_the_published_fixed_point_of_matching_pennies():
    solver = solvers.FoReL(alpha=0.2, magnet=[(0.999, 0.001)] * 2)
    policy = stepped(jg.load("matching_pennies"), solver)[0]
    np.testing.assert_allclose(np.squeeze(policy), [(0.896, 0.104), (0.263, 0.737)], atol=1e-3)


def test_the_replicator_dynamics_equal_scipys_integration():
    payoffs = np.random.default_rng(0).normal(size=(2, 3, 3))
    game, solver = jg.normal_form(payoffs), solvers.ReplicatorDynamics(0.05)
    start = (START[0], np.array([[0.4, 0.0, 0.6]]))

    def field(_, both):
        x, y = both.reshape(2, 3)
        pairs = (x, payoffs[0] @ y), (y, x @ payoffs[1])
        return np.concatenate([pi * (q - pi @ q) for pi, q in pairs])

    expected = scipy.integrate.solve_ivp(field, (0, 5), np.ravel(start), rtol=1e-9, atol=1e-12).y
    state = stepped(game, solver, 100, start)[1]
    found = np.ravel(jax.jit(solver.current_policy)(game, state))
    np.testing.assert_allclose(found, expected[:, -1], atol=1e-5)
    assert found[4] == 0


def projected(point):
    level = scipy.optimize.brentq(lambda t: np.maximum(point - t, 0).sum() - 1, -99, 99, xtol=1e-15)
    return np.maximum(point - level, 0)


@pytest.mark.parametrize(("regularizer", "optimistic"), [("entropy", False), ("euclidean", True)])
def test_omd_takes_the_textbooks_steps(regularizer, optimistic, x64):
    # One player has few actions and one many, which are projected in different ways.
    matrix, eta = np.random.default_rng(0).normal(size=(4, 20)), 0.3

    def mirror(pi, g):
        if regularizer == "euclidean":
            return projected(pi + eta * g)
        return scipy.special.softmax(np.log(pi) + eta * g)

    played = [centres := (np.full(4, 1 / 4), np.full(20, 1 / 20))]
    for _ in range(19):
        payoffs = matrix @ played[-1][1], -played[-1][0] @ matrix
        centres = tuple(map(mirror, centres, payoffs))
        played.append(tuple(map(mirror, centres, payoffs)) if optimistic else centres)
    solver = solvers.OMD(eta, regularizer=regularizer, optimistic=optimistic)
    policy = stepped(jg.zero_sum(matrix), solver, 20)[0]
    for ours, own in zip(policy, zip(*played, strict=True), strict=True):
        np.testing.assert_allclose(ours[0], np.mean(own, axis=0), atol=1e-10)


@pytest.mark.parametrize(
    "solver",
    [
        solvers.MMD(),
        solvers.OMD(),
        solvers.FoReL(),
        solvers.SmoothFictitiousPlay(),
    ],
    ids=["mmd", "omd", "forel", "smooth fp"],
)
def test_the_defaults_solve_a_locked_game_at_any_scale(solver):
    kuhn = jg.load("kuhn_poker")
    game = jg.lock(kuhn, {0: {kuhn.infosets(0)[0]: [0.8, 0.2]}})
    policy, _ = stepped(game, solver)
    assert float(jg.nash_conv(game, policy)) < 0.02
    np.testing.assert_allclose(policy[0][0], [0.8, 0.2])
    for scale in (2.0**-20, 2.0**20):
        scaled, _ = stepped(game.with_payoffs(scale * np.asarray(game.payoffs)), solver)
        np.testing.assert_allclose(scaled, policy, atol=1e-6)


def test_a_locked_factored_game_has_the_scales_of_its_tree():
    game = jg.lock(jg.load("leduc_poker(form=factored)"), {1: "uniform"})
    ranges = jax.jit(lambda game: (payoff_range(game), counterfactual_range(game)))(game)
    np.testing.assert_allclose(ranges, (26, 26 / 6), rtol=1e-6)


def test_the_gradient_through_a_solve_agrees_with_finite_differences(x64):
    kuhn = jg.load("kuhn_poker")
    direction = np.random.default_rng(0).normal(size=kuhn.payoffs.shape)

    @jax.jit
    @jax.value_and_grad
    def bluffing(x):
        game = kuhn.with_payoffs(kuhn.payoffs + x * direction)
        return solvers.solve(game, solvers.MMD(0.2 + x, 0.3), 30).policy[0][0, 1]

    difference = (bluffing(1e-6)[0] - bluffing(-1e-6)[0]) / 2e-6
    assert bluffing(0.0)[1] == pytest.approx(float(difference), rel=1e-6)


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        (solvers.MMD, {"eta": -1}, "MMD: eta must be finite and above 0"),
        (solvers.MMD, {"alpha": np.nan}, "alpha must be finite"),
        (solvers.MMD, {"form": "behavioral"}, "did you mean 'behavioural'"),
        (solvers.MMD, {"magnet_rate": 2}, "at most 1"),
        (solvers.RNaD, {"anchor_every": 0}, "anchor_every must be"),
        (solvers.OMD, {"regularizer": "l2"}, "unknown regularizer"),
        (solvers.FoReL, {"alpha": 1, "regularizer": "euclidean"}, "transform needs"),
        (solvers.FoReL, {"magnet": [(1, 1)]}, "does nothing without alpha"),
        (solvers.ReplicatorDynamics, {"eta": 0}, "eta must be"),
    ],
)
def test_impossible_options_are_refused(solver, options, message):
    with pytest.raises(ValueError, match=message):
        solver(**options)
