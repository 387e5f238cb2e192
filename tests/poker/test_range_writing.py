"""Ranges as text."""

import numpy as np
import pytest

from jaxgames.poker import parse_cards, parse_range
from jaxgames.poker.cards import blocked_by
from jaxgames.poker.range_writing import CLASS_OF, format_range


@pytest.mark.parametrize(
    "text",
    [
        "QQ+,A5s-A2s:0.5",
        "AA,99-66:0.25,22:0.1,AKs,ATo+,KQs,32o",
        "KJs+,QsJs:0.5,QhJh,T9s,98s",
        "AA:0.000123,KK:0.00001",
        "",
    ],
)
def test_a_tidy_text_stays_as_it_is(text):
    assert format_range(parse_range(text), blocked_by(parse_cards(""))) == text


def test_the_board_does_not_break_up_a_class():
    blocked = blocked_by(parse_cards("AhKd5c"))
    assert format_range(parse_range("QQ+,A2s+") * ~blocked, blocked) == "QQ+,A2s+"


def test_weights_above_one_keep_their_proportions():
    assert format_range(4 * parse_range("AA,KK:0.5"), blocked_by(parse_cards(""))) == "AA,KK:0.5"


@pytest.mark.parametrize("seed", range(12))
def test_parse_range_reads_back_any_weights(seed):
    rng = np.random.default_rng(seed)
    blocked = blocked_by(rng.choice(52 if seed % 2 else 8, 5, replace=False))
    levels = [0, 1, *rng.random(seed % 3)]
    weights = rng.choice(levels, 169)[np.unique(CLASS_OF, return_inverse=True)[1]]
    weights = np.where(rng.random(1326) < seed / 100, rng.random(1326), weights)
    again = parse_range(format_range(weights, blocked))
    np.testing.assert_allclose(again[~blocked], weights[~blocked], atol=5.001e-4, rtol=0)
