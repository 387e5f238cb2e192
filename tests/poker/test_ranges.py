import re

import numpy as np
import pytest

from jaxgames.errors import GameError
from jaxgames.poker.cards import HAND_NAMES, parse_cards, rivers
from jaxgames.poker.ranges import parse_range


@pytest.mark.parametrize(
    ("text", "combinations"),
    [
        ("any", 1326),
        ("QQ", 6),
        ("AKs", 4),
        ("AKo", 12),
        ("AK", 16),
        ("22+", 78),
        ("98s+", 24),
        ("AA:0,5,KK", 9),
        ("AA:0,75;KK", 10.5),
        ("[40]KJs[/40],[100]77[/100]", 7.6),
        ("QQ+,AKs,A5s-A2s,KQo:0.5", 18 + 4 + 16 + 6),
        ("22+,A2+,K2+,Q2+,J2+,T2+,92+,82+,72+,62+,52+,42+,32", 1326),
    ],
)
def test_number_of_combinations(text, combinations):
    assert parse_range(text).sum() == combinations


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("QQ+", "QQ,KK,AA"),
        ("ATs+", "ATs,AJs,AQs,AKs"),
        ("66-88", "88,77,66"),
        ("A5o-A3o", "A5o,A4o,A3o"),
        ("T9s-76s", "T9s,98s,87s,76s"),
        (" kaS , ", "AcKc,KdAd,AhKh,asks"),
        ("QJo+", "QJo,KQo,AKo"),
        ("J9s+", "J9s,JTs"),
        ("KhQd+,AsJs+,KsKh+", "KhQd,AhKd,AsJs,AsQs,AsKs,KhKs,AsAh"),
        ("Ah5h-Ah3h,9c8c-7c6c", "Ah5h,Ah4h,Ah3h,9c8c,8c7c,7c6c"),
        ("A♠K♠, Q♥️Q♦️, 44 – 33", "AsKs,QhQd,44,33"),
        ("AA KK;QQ\r\nJJ : 0.5\tAQs +", "AA,KK,QQ,JJ:0.5,AQs,AKs"),
        ("{ 22+, AKs }", "22+,AKs"),
        ("random", "any"),
        ("AA:50%,KK:12,5 %,QQ:1e-05", "AA:0.5,KK:0.125,QQ:0.00001"),
        ("AA,[37,5]KK-QQ, AhKh[/37,5],JJ,[9.00]22[/9]", "AA,KK-QQ:0.375,AhKh:0.375,JJ,22:0.09"),
        ("AA, 99:AQs, KJs, 75:22, 12.5:AhKh", "AA,AQs:0.99,KJs:0.99,22:0.75,AhKh:0.125"),
        ("AA:0,75,KK:0,5,QQ:1,0", "AA:0.75,KK:0.5,QQ"),
        ("44:0.5,33:0,22", "44:0.5,22"),
        ("AA:0, 75", "75"),
        ("50:AA, 0.5:KK", "AA:0.5,KK:0.005"),
        ("[0.5%]AA[/0.5%]", "AA:0.005"),
        ("AA:1,75,AK:0,22+", "AA,75,22+"),
        ("AK,AKo:0.25,AhKh:0", "AKo:0.25,AcKc,AdKd,AsKs"),
    ],
)
def test_shorthand_equals_its_spelling_out(short, long):
    np.testing.assert_array_equal(parse_range(short), parse_range(long))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("AA:0,75,KK", "':0,75' is ambiguous .* write the weight as 0.75"),
        ("0.5:AA", "write AA:0.5% for that, or AA:0.5 for 50%"),
        ("1:AA, 0.25:KK", "in percent"),
        ("[0,5]AA[/0,5]", "in percent"),
        ("AA:0.5,QQ+", "undo the earlier 'AA:0.5'"),
        ("[50]AA,KK", r"\[50\] lacks its \[/50\]"),
        ("[50]AA[/40]", "brackets come in pairs"),
        ("[50]AA[40]KK[/40][/50]", "brackets come in pairs"),
        ("[50]AA:0.5[/50]", "a weight already"),
    ],
)
def test_a_doubtful_weight_is_refused(text, message):
    with pytest.raises(GameError, match=message):
        parse_range(text)


@pytest.mark.parametrize(
    "entry", ["{0}:{1:.3f},", "{0}: {2:g}%\n", "[{2:.1f}]{0}[/{2:.1f}],", "{2:g}:{0}, "]
)
def test_a_range_that_lists_every_hand_comes_back(entry):
    weights = np.random.default_rng(0).integers(0, 1001, len(HAND_NAMES)) / 1000
    text = "".join(map(entry.format, HAND_NAMES, weights, 100 * weights))
    np.testing.assert_array_equal(parse_range(text), weights)


def test_weights_follow_the_order_of_hand_names():
    assert parse_range("7dAh:0.3")[HAND_NAMES.index("Ah7d")] == 0.3


@pytest.mark.parametrize(
    "entry",
    [
        "AXs",
        "QQs",
        "AKx",
        "A",
        "AhAh",
        "AhKh-AsQs",
        "75:22",
        "KQo:150%",
        "150:KQo",
        "[150]",
        "[/50]",
        "[",
        "A5s-K2s",
        "A5s-A2o",
        "AA-AK",
        "A5s-",
        "QQ++",
        "KQo:50",
        "KQo:-1",
        "KQo:nan",
        "KQo:",
        ":1",
    ],
)
def test_malformed_entry_is_quoted(entry):
    with pytest.raises(GameError, match=re.escape(f"malformed entry {entry!r}")):
        parse_range(f"22+,{entry},AKs")


@pytest.mark.parametrize(
    ("text", "message"),
    [("KhTcKh", "'Kh' is repeated"), ("Kh1c", "'1c' in"), ("KhT", "'T' in"), (7, "not as 7")],
)
def test_malformed_cards_are_quoted(text, message):
    with pytest.raises(GameError, match=message):
        parse_cards(text)


def test_a_turn_has_48_rivers():
    boards = rivers("kh Tc 7d 5s")
    assert len({frozenset(parse_cards(board)) for board in boards}) == 48
    assert boards[0] == "KhTc7d5s2c"
    with pytest.raises(GameError, match="has 3"):
        rivers("KhTc7d")
