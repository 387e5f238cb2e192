import collections
import itertools

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.poker.boards import BoardList, flops, parse_boards
from jaxgames.poker.cards import HANDS, parse_cards
from jaxgames.poker.ranges import parse_range

ALL = np.array([*itertools.combinations(range(52), 3)])


def orbits(cards):
    """A number that flops share if some change of suits turns one into the other."""
    images = (cards - cards % 4 + np.array(s)[cards % 4] for s in itertools.permutations(range(4)))
    return np.min([(1 << image.astype(np.int64)).sum(axis=1) for image in images], axis=0)


def test_each_flop_stands_for_those_that_a_change_of_suits_gives():
    listed = BoardList.of(flops())
    assert (len(listed.names), listed.weights.sum()) == (1755, 22100)
    assert dict(zip(orbits(listed.cards), listed.weights, strict=True)) == collections.Counter(
        orbits(ALL)
    )


def test_samples_are_seeded_nested_and_right_on_average():
    def traits(cards):
        ranks, suits = np.sort(cards // 4), np.sort(cards % 4)
        longest = [(np.diff(own) == 0).sum(axis=1) for own in (ranks, suits)]
        return np.stack([ranks[:, 2] == 12, longest[0] > 0, longest[1] == 0, longest[1] == 2], 1)

    assert flops(30, seed=1) == flops(30, seed=1) != flops(30, seed=2)
    assert flops(1).keys() < flops(30).keys() < flops(1754).keys()
    assert flops(1755) == flops()
    for size in 100, 1200:
        samples = [BoardList.of(flops(size, seed=seed)) for seed in range(4)]
        assert {(len(own.names), round(own.weights.sum())) for own in samples} == {(size, 22100)}
        means = [np.average(traits(own.cards), 0, own.weights) for own in samples]
        # The error of as many independent draws.
        error = np.sqrt(traits(ALL).var(axis=0) / (size * len(samples)))
        assert (abs(np.mean(means, axis=0) - traits(ALL).mean(axis=0)) < 2 * error).all()


@pytest.mark.parametrize("sample", [0, 1756, 2.5, "9", True])
def test_an_impossible_sample_is_refused(sample):
    with pytest.raises(jg.GameError, match="flops: sample must be"):
        flops(sample)


def test_weights_times_deals_are_the_chances_of_dealing_hands_first():
    ranges = np.stack([parse_range("AA,AKs:0.5"), parse_range("AJo:0.25,AQs")])
    dealt, on_flop = np.zeros(len(ALL)), (ALL[..., None] == np.arange(52)).any(axis=1)
    for first, second in itertools.product(*map(np.flatnonzero, ranges)):
        if len(held := {*HANDS[first], *HANDS[second]}) == 4:
            dealt += ranges[0, first] * ranges[1, second] * ~on_flop[:, [*held]].any(axis=1)
    listed = BoardList.of(flops())
    expected = np.bincount(np.unique(orbits(ALL), return_inverse=True)[1], dealt)
    found = (listed.weights * listed.deals(ranges))[np.argsort(orbits(listed.cards))]
    np.testing.assert_allclose(found, expected)
    assert (found == 0).any()


@pytest.mark.parametrize(
    "text",
    [
        "QsJh2h Ks7d2c",
        "qsjh2h,KS7D2C,",
        "Q♠J♥2♥ K♠️7♦️2♣️",
        "# Flops, boards\nQsJh2h\nKs7d2c",
        "My flops\nBoard;Note\nQsJh2h;wet\nKs7d2c;",
        "# Two flops\r\nQs Jh 2h\r\n\r\n Ks,7d,2c  # dry\r\n",
        'board\n"QsJh2h";\n"Ks7d2c";',
    ],
)
def test_lists_are_read_as_people_write_them(text):
    assert parse_boards(text) == ["QsJh2h", "Ks7d2c"]


@pytest.mark.parametrize(
    "text",
    [
        "QsJh2h:1.5\nKs7d2c:2",
        "QsJh2h:1.5, Ks7d2c:2",
        "Flop,Weight\nQsJh2h,1.5\nKs7d2c,2e0",
        ",weight,board,ev\n0,1.5,QsJh2h,3\n1,2,Ks7d2c,4\n2,3.5,all,3.6",
        "sep=;\nboard;weight\nQs Jh 2h;1.5\nKs,7d,2c;2\nTotal;3.5",
        "Qs Jh 2h\t1.5\nKs 7d 2c 2",
    ],
)
def test_weights_are_read_as_people_write_them(text):
    assert parse_boards(text) == {"QsJh2h": 1.5, "Ks7d2c": 2}


def test_a_ten_may_be_written_in_digits():
    assert parse_boards("10s9h2c:10 10d10h2c:110") == {"Ts9h2c": 10, "TdTh2c": 110}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("QsJh2h\n\nKs7d2x", "line 3: '2x' in 'Ks7d2x' is not a card"),
        ("QsJh2h:1\nKs7d2c", "line 2: give every board a weight, or none"),
        ("QsJh2h;1,5", "one weight after a board, as in QsJh2h:1.5, not '1,5'"),
        ("QsJh2h:1\nQsJh2h:2", "line 2: the board QsJh2h is listed twice"),
        ("QsJh2h:-1", "weight of QsJh2h must be a positive number"),
        ("board,weight\nQsJh2h,1,5", "line 2, column 3: the header has no name"),
        ("QsJh", "a board has 3, 4 or 5 cards"),
    ],
)
def test_a_malformed_list_is_refused_with_its_place(text, cause):
    with pytest.raises(jg.GameError, match=cause):
        parse_boards(text)


@pytest.mark.parametrize(
    ("boards", "cause"),
    [
        ("QsJh2h", "boards is a list"),
        (100, r"poker.flops\(100\)"),
        ([], "there are no boards"),
        (["QsJh2h", "2hQsJh"], "QsJh2h is listed twice"),
        (["QsJh2h", "QsJh2h7d"], "all flops, all turns or all rivers"),
        ({"QsJh2h": float("nan")}, "must be a positive number"),
        ([parse_cards("QsJh2h")], "cards are written as text"),
    ],
)
def test_what_is_no_set_of_boards_is_refused(boards, cause):
    with pytest.raises(jg.GameError, match=cause):
        BoardList.of(boards)
