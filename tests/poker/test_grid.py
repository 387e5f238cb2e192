"""The grid, read back from what it draws."""

import functools

import numpy as np
import pytest
from matplotlib.colors import to_rgba_array

import jaxgames as jg
from jaxgames import poker
from jaxgames.poker.grid import action_colours

KINGS, NINES, OFFSUIT_43 = 1 * 13 + 1, 5 * 13 + 5, 11 * 13 + 10


@functools.cache
def played():
    """Sets always bet, and 43o one time in six. Nines call two times in three."""
    ranges = ["KK,TT,43o", "99"]
    game = poker.river_poker("KhTc7d5s2h", pot=100, bets=[0.5], raises=0, ranges=ranges)
    policy = [np.tile([[1 / 3, 2 / 3]], (own.shape[0], 1)) for own in game.treeplexes]
    policy[0][game.select_infosets(0, "KK,TT")] = 0, 1
    policy[0][game.select_infosets(0, "43o")] = 5 / 6, 1 / 6
    policy[1][game.select_infosets(1, "99 x")] = 0, 1
    return game, policy


def drawn(line="", **options):
    (axes,) = poker.plot_hand_grid(*played(), line, **options).axes
    return axes


def bar(axes, action, tile):
    """Its width and height, as shares of its tile. The tiles' background is drawn first."""
    sizes = (np.ptp(axes.collections[k].get_paths()[tile].vertices, 0) for k in (1 + action, 0))
    return np.divide(*sizes)


def texts(axes):
    return {text.get_text(): text.get_position() for text in axes.texts}


def test_bars_show_the_play_and_the_legend_its_frequencies():
    axes = drawn()
    np.testing.assert_allclose(bar(axes, 1, KINGS), [1, 1])
    np.testing.assert_allclose(bar(axes, 0, OFFSUIT_43), [5 / 6, 1])
    # Six sets and two of the twelve bluffs.
    legend = [text.get_text() for text in axes.get_legend().texts]
    assert legend == ["check\n55.6%", "bet50 (50% pot)\n44.4%"]
    assert "Out of position (player 0) to act  ·  pot 100  ·  18 combos" in texts(axes)
    assert np.floor(texts(axes)["AKs"]).tolist() == [1, 0]
    assert axes.figure._repr_png_().startswith(b"\x89PNG")


def test_heights_show_the_range_that_reaches_a_node():
    axes = drawn("b50%", player=0)
    assert axes.get_title() == "Kh Tc 7d 5s 2h   after bet50"
    assert "Out of position (player 0)  ·  pot 150  ·  8 combos" in texts(axes)
    np.testing.assert_allclose(bar(axes, 0, OFFSUIT_43), [1, 1 / 6])
    assert "In position (player 1) to act  ·  pot 150, 50 to call  ·  6 combos" in texts(drawn("b"))
    called = drawn("b c")
    heading = "In position (player 1)  ·  pot 200  ·  4 combos  ·  full cell: weight 0.67"
    assert heading in texts(called)
    np.testing.assert_allclose(bar(called, 0, NINES), [1, 1])


@pytest.mark.parametrize(("show", "number"), [("equity", "25"), ("ev", "50")])
def test_a_cell_holds_its_value(show, number):
    """The nines beat two hands in eight, in a pot of 200."""
    assert np.floor(texts(drawn("b c", show=show))[number]).tolist() == [5, 5]


def test_each_hand_has_a_tile_with_its_suits():
    axes = drawn(suits=True, show="ev")
    signs = [text.get_text() for text in axes.texts if np.floor(text.get_position()[0]) == 1]
    kings = "".join(sign for sign in signs if sign in "♠♥♦♣")
    assert kings == "♠♦♠♣♦♣"


def test_a_line_that_is_never_played_has_no_frequencies():
    assert any("never reached" in text for text in texts(drawn("x x")))
    with pytest.raises(jg.GameError, match="never reaches"):
        drawn("x x", show="ev")
    with pytest.raises(jg.GameError, match="'EV'"):
        drawn(show="EV")


@pytest.mark.parametrize("sizes", range(2, 8))
def test_sizes_differ_in_lightness_alone(sizes):
    rgb = to_rgba_array(action_colours([f"bet{k}" for k in range(sizes)]))[:, :3]
    luminance = ((rgb + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    assert np.diff(116 * np.cbrt(luminance)).max() < -10  # CIE lightness, from 0 to 100.
