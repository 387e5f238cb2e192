"""Targets in percent of the pot."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.poker.targets import nash_conv_target
from solvers.solving import checked_solver


def river(pot):
    ranges = ["AA,76s", "JTs"]
    return poker.postflop("Jd8d3d2c2h", pot=pot, stack=50, bets="a", ranges=ranges)


def test_a_percentage_is_half_of_nash_conv_over_each_pot():
    games = river(100), river(30)
    assert nash_conv_target(games[0], " 0.3 % ") == pytest.approx(0.6)
    assert nash_conv_target(jg.lock(games[1], {1: {"JTs all-in": "call"}}), "1%") == 0.6
    assert nash_conv_target(poker.river_poker(pot=20), "5%") == 2
    batch = jg.stack(games)
    np.testing.assert_allclose(nash_conv_target(batch, "1%"), [2, 0.6])
    np.testing.assert_allclose(jax.jit(lambda game: nash_conv_target(game, "1%"))(batch), [2, 0.6])


def test_solvers_stop_where_they_would_for_those_chips():
    games = river(100), river(30)
    in_chips = [
        solvers.solve(game, target=chips) for game, chips in zip(games, (0.2, 0.06), strict=True)
    ]
    for result, expected in zip(solvers.solve_many(games, target="0.1%"), in_chips, strict=True):
        assert result.status == solvers.Status.TARGET_REACHED
        assert result.iterations == expected.iterations > 10
    assert solvers.run(games[1], target="0.1%", progress=False).iterations == in_chips[1].iterations
    batch = jax.jit(lambda game: solvers.solve(game, target="0.1%"))(jg.stack(games))
    assert batch.iterations.tolist() == [result.iterations for result in in_chips]


@pytest.mark.parametrize("target", ["0.3", "-1%", "%", "nan%", "0,3%", "1%%", "1% of it"])
def test_other_text_is_refused(target):
    with pytest.raises(jg.GameError, match="a percentage of the pot such as"):
        solvers.solve(river(100), target=target)


def test_a_percentage_needs_a_pot():
    with pytest.raises(jg.GameError, match="needs a postflop or river_poker game"):
        solvers.solve(jg.load("kuhn_poker"), target="1%")
    with pytest.raises(ValueError, match="give one target"):
        solvers.solve(river(100), target=["1%", "2%"])


def test_a_spot_on_the_river_has_the_default_solver_of_a_flop():
    assert isinstance(checked_solver(river(100), None), solvers.CompactDCFR)
    assert isinstance(checked_solver(poker.river_poker(), None), solvers.PDCFRPlus)
