"""What is refused when it can be seen gives NaN when it is traced, and spoils nothing else."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.playing.environments import checked_table
from jaxgames.policies.metrics import infoset_losses
from jaxgames.tracing import nan_unless

pytestmark = pytest.mark.usefixtures("unoptimized")

KUHN, KEY = jg.load("kuhn_poker"), jax.random.key(0)
UNIFORM, PLAYED = jg.uniform_policy(KUHN), jg.environment(KUHN)
# Player 0 has two actions and player 1 three, so the table of both has an illegal column.
UNEVEN = jg.zero_sum([[2, -1, 0], [-1, 1, 3]])
DICE = jg.load("liars_dice(sides=2, form=factored)")
# The first is typed with few digits. The others are no distributions.
ROWS = [0.333, 0.666], [0, 0], [1.5, 1.5], [1.5, -0.5], [np.nan, 1], [np.inf, 0]


def policy(row):
    """Uniform, but for how player 1 answers a bet with the queen."""
    return UNIFORM[0], UNIFORM[1].at[KUHN.infosets(1).index("Q bet")].set(row)


def everywhere(row):
    return jnp.tile(jnp.asarray(row), (6, 1))


def with_column(value):
    """A policy for the dice in which the last column, illegal in some rows, has that value."""
    first, second = jg.uniform_policy(DICE)
    moved = jnp.where(DICE.legal[0][:, -1:], 0, np.eye(first.shape[1])[-1] - first)
    return first + value * moved, second


def returns(environment, table):
    table = jnp.asarray(table)
    return jg.play(environment, lambda seen, _: table[seen], KEY, 64).returns.mean(0)


def mean_returns(game):
    environment = jg.environment(game)
    return returns(environment, environment.join(UNIFORM))


def dealt(row):
    return KUHN.with_chance(KUHN.chance.at[1, :2].set(row))


def locked(row):
    return jg.lock(KUHN, {1: {"Q bet": list(row)}})


def paying(payoff):
    return KUHN.with_payoffs(KUHN.payoffs.at[0, 3].set(payoff))


def reached(p):
    part = jg.subgame(KUHN, (everywhere([1 - p, p]), UNIFORM[1]), at=(1, "Q bet"))
    return jg.expected_values(part, jg.uniform_policy(part))


def of_policy(metric):
    return lambda row: metric(KUHN, policy(row)), ROWS


# A function of one input, a sound input, and then faulty ones.
CHECKS = {
    "nash_conv": of_policy(jg.nash_conv),
    "expected_values": of_policy(jg.expected_values),
    "counterfactual_values": of_policy(jg.counterfactual_values),
    "action_values": of_policy(jg.action_values),
    "realization_plan": of_policy(jg.realization_plan),
    "reach_probabilities": (lambda row: jg.reach_probabilities(KUHN, (everywhere(row),) * 2), ROWS),
    "infoset_losses": of_policy(lambda *own: infoset_losses(*own)[0].loss),
    "best_response": of_policy(lambda *own: jg.best_response(*own, 0).policy),
    "mixture_from_policy": of_policy(jg.mixture_from_policy),
    "a mixture": (lambda row: jg.policy_from_mixture(UNEVEN, [row, np.ones(3) / 3]), ROWS),
    "a solver's vectors": of_policy(jg.sweeps.policy_vectors),
    "an environment's table": (lambda row: checked_table(PLAYED, policy(row)), ROWS),
    "an illegal action": (lambda x: checked_table(DICE, with_column(x)), [0, 0.5]),
    "a temperature": (lambda x: jg.best_response(KUHN, UNIFORM, 0, temperature=x), [0, -1, np.nan]),
    "play": (lambda row: returns(PLAYED, PLAYED.join(policy(row))), ROWS[::2]),
    "an illegal move": (
        lambda row: returns(jg.environment(UNEVEN), jnp.stack([row, row])),
        [[0.5, 0.5, 0], [1 / 3] * 3],
    ),
    "payoffs": (lambda x: jg.nash_conv(paying(x), UNIFORM), [2, np.nan, np.inf, -np.inf]),
    "chance": (lambda row: jg.nash_conv(dealt(row), UNIFORM), [[0.25, 0.75], *ROWS[1:]]),
    "chance in play": (lambda row: mean_returns(dealt(row)), [[0.25, 0.75], *ROWS[1:]]),
    "a parameter": (lambda x: KUHN.with_parameters(bet=x).payoffs, [2, np.nan, np.inf]),
    "a lock": (lambda row: jg.nash_conv(locked(row), UNIFORM), ROWS),
    "a lock in play": (lambda row: mean_returns(locked(row)), ROWS),
    "a locked player": (lambda row: jg.lock(KUHN, {1: policy(row)[1]}).probabilities, ROWS),
    "an illegal action, locked in place": (
        lambda x: jg.nash_conv(jg.lock(DICE, {0: with_column(x)[0]}), with_column(0)),
        [0, 0.5],
    ),
    "beliefs": (reached, [0.5, 0, 1.5]),
}


@pytest.mark.parametrize("name", CHECKS)
def test_a_fault_is_refused_if_it_can_be_seen_and_is_nan_if_it_is_traced(name):
    function, inputs = CHECKS[name]
    inputs = jnp.asarray(inputs, float)
    traced = jax.device_get(jax.jit(jax.vmap(function))(inputs))
    chex.assert_tree_all_finite(first := jax.tree.map(lambda leaf: leaf[0], traced))
    if name in ("a temperature", "a lock", "a locked player"):  # The host has its own way there.
        chex.assert_trees_all_close(first, function(inputs[0]), atol=1e-6)
    for index, value in enumerate(inputs[1:], 1):
        with pytest.raises(jg.GameError):
            function(value)
        assert any(np.isnan(leaf[index]).any() for leaf in jax.tree.leaves(traced)), value


def test_a_policy_of_zeros_is_no_equilibrium():
    assert np.isnan(jax.jit(jg.nash_conv)(KUHN, jax.tree.map(jnp.zeros_like, UNIFORM)))


def test_the_zeros_of_a_comparison_become_nan_too():
    spoiled = jax.jit(lambda valid, x: nan_unless(valid, (x > 0).astype(float)))
    assert np.isnan(spoiled(False, np.array([1.0, 0.0]))).all()


def test_a_solve_reports_the_faulty_games_of_a_batch():
    games = jax.vmap(dealt)(jnp.array([[0.5, 0.5], [1.0, 1.0]]))
    found = solvers.solve(games, solvers.CFR(), 2).status
    assert found.tolist() == [solvers.Status.DONE, solvers.Status.DIVERGED]


def test_the_checks_leave_the_slopes_of_sound_input_as_they_are():
    def values(row):
        by_policy = jg.expected_values(KUHN, policy(row))[0]
        return by_policy, jg.expected_values(locked(row), UNIFORM)[0]

    # Player 0 bets a jack or a king, each with probability 1/12. A fold pays 1, and calls cancel.
    slopes = jax.jit(jax.jacrev(values))(jnp.array([0.0, 1.0]))
    np.testing.assert_allclose(slopes, [[1 / 6, 0]] * 2, atol=1e-6)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class CutShort(type(PLAYED)):
    """Kuhn poker, with too few steps for a check, a bet and its answer."""

    max_steps = 2


def test_an_episode_that_outlasts_max_steps_has_no_returns():
    short, table = CutShort(PLAYED.payoffs, PLAYED.chance, PLAYED.tables), PLAYED.join(UNIFORM)

    def play(environment):
        return jg.play(environment, lambda seen, _: table[seen], KEY, 64)

    with pytest.raises(jg.GameError, match="of 64 episodes have not ended after max_steps = 2"):
        play(short)
    cut, whole = jax.jit(play)(short), play(PLAYED)
    np.testing.assert_array_equal(
        cut.returns, np.where(whole.live[2, :, None], np.nan, whole.returns)
    )
    result = solvers.solve(short, solvers.QLearning(), 3, key=KEY)
    assert result.status == solvers.Status.DIVERGED
