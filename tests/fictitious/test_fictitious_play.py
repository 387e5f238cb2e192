"""Fictitious play on normal-form games."""

import itertools

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from experiments.fictitious_play import CLASSES, random_payoffs


def moves(history):
    """[iterations, players]: the action played."""
    return np.stack([np.asarray(own)[:, 0].argmax(-1) for own in history.play], axis=1)


def counting(payoffs, counts, iterations, alternating):
    """Brown's process in whole numbers, where ties are exact."""
    counts, played = np.array(counts), []
    for _ in range(iterations):
        seen, turn = counts if alternating else counts.copy(), []
        for player, table in enumerate([payoffs[0], payoffs[1].T]):
            turn.append(np.argmax(table @ seen[1 - player]))
            counts[player, turn[-1]] += 1
        played.append(turn)
    return played


def test_the_matching_pennies_table():
    solver = solvers.FictitiousPlay(beliefs=[(2, 1.5), (1.5, 2)])
    history = solver.history(jg.load("matching_pennies"), 7)
    play = ["HT"[row] + "HT"[column] for row, column in moves(history)]
    assert play == ["TT", "TH", "TH", "HH", "HH", "HH", "HT"]
    np.testing.assert_allclose(history.beliefs[1][-1, 0], (6.5, 4), rtol=1e-6)
    np.testing.assert_allclose(history.beliefs[0][-1, 0], (6, 4.5), rtol=1e-6)


@pytest.mark.parametrize("alternating", [False, True])
def test_play_is_that_of_whole_counts_and_ties_go_to_the_first_action(alternating):
    payoffs, counts = np.random.default_rng(0).integers(0, 3, (20, 2, 3, 3)), np.ones((2, 3), int)
    solver = solvers.FictitiousPlay(beliefs=counts, alternating=alternating)
    history = solver.history(jg.stack(map(jg.normal_form, payoffs)), 300)
    played = np.stack([np.asarray(own)[:, :, 0].argmax(-1) for own in history.play], axis=-1)
    np.testing.assert_array_equal(played, [counting(u, counts, 300, alternating) for u in payoffs])


def test_shapleys_game_cycles_with_a_growing_period():
    solver = solvers.FictitiousPlay(beliefs=[(0, 0.5, 0), (0, 0, 0.5)])
    history = solver.history(jg.load("shapley"), 20_000)
    runs = [(cell, len(list(run))) for cell, run in itertools.groupby(map(tuple, moves(history)))]
    cells, lengths = zip(*runs[6:-1], strict=True)
    assert len(set(cells)) == 6
    assert cells[6:] == cells[:-6]
    assert np.all(np.diff(lengths) > 0)
    counts = np.asarray(history.beliefs[0])[100:, 0]
    assert abs(counts / counts.sum(1, keepdims=True) - 1 / 3).max(1).min() > 0.1


def test_the_prisoners_defect_from_the_first_round():
    solver = solvers.FictitiousPlay(beliefs=[(9, 0), (9, 0)])
    assert moves(solver.history(jg.load("prisoners_dilemma"), 7)).all()


@pytest.mark.parametrize("kind", CLASSES)
def test_it_converges_on_the_classes_of_the_theorems(kind):
    games = jg.stack(map(jg.normal_form, random_payoffs(kind, 32, seed=0)))
    early, late = (solvers.solve(games, solvers.FictitiousPlay(), n) for n in (1000, 100_000))
    assert np.max(late.nash_conv) < 0.01
    assert np.mean(late.nash_conv) < np.mean(early.nash_conv) / 5


def test_smooth_play_at_a_constant_temperature_finds_the_published_qre():
    game = jg.zero_sum((np.array([[0, -3, 3], [3, 0, -1], [-3, 1, 0]]) + 3) / 6)
    result = solvers.solve(game, solvers.SmoothFictitiousPlay(temperature=0.1), 100_000)
    np.testing.assert_allclose(result.policy[0][0], (0.17347803, 0.48630324, 0.34021873), atol=1e-4)


def test_an_epsilon_best_response_spreads_over_the_actions_within_epsilon():
    game = jg.zero_sum(np.array([[1.0], [0.95], [0.8]]))
    history = solvers.FictitiousPlay(epsilon=0.1).history(game, 1)
    np.testing.assert_array_equal(history.play[0][0, 0], (0.5, 0.5, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step_size": -0.1}, "step_size must be finite and above 0"),
        ({"step_size": solvers.PowerSchedule(2)}, "at most 1"),
        ({"noise": 1.5}, "noise must be"),
        ({"temperature": 0}, "temperature must be"),
        ({"temperature": 1, "epsilon": 0.1}, "takes no epsilon"),
        ({"beliefs": [(1, -1), (1, 1)]}, "player 0 must be finite and not negative"),
        ({"beliefs": 3}, "one array per player"),
        ({"beliefs": [(1, 1)]}, "each of 2 players"),
        ({"beliefs": [(1, 1), (1, 1, 1)]}, r"player 1 must have the shape \[1, 2\]"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        solvers.solve(jg.load("matching_pennies"), solvers.FictitiousPlay(**options), 1)


def test_random_responses_in_a_batch_are_those_of_each_game_alone():
    game, keys = jg.load("matching_pennies"), jax.random.split(jax.random.key(0), 3)
    solver = solvers.FictitiousPlay(perturbation=0.5)
    batch = solvers.solve(game, solver, 50, key=keys).policy[0]
    alone = [np.asarray(solver.history(game, 50, key=key).beliefs[0])[-1] / 51 for key in keys]
    np.testing.assert_allclose(batch, alone, atol=1e-6)
    assert not np.allclose(alone[0], alone[1])


def test_a_history_refuses_a_batch_of_settings():
    # As many as the vectors have entries, so that they would broadcast.
    solver = solvers.FictitiousPlay(step_size=[0.1, 0.2, 0.3, 0.4])
    with pytest.raises(ValueError, match="one value of each setting"):
        solver.history(jg.load("matching_pennies"), 2)
