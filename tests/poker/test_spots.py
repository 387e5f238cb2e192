"""The notation of sizes, spot files, and the refusal of what cannot fit."""

import pytest

import jaxgames as jg
from jaxgames import poker
from jaxgames.core import policy_checks
from jaxgames.forms.public.postflop import footprint
from jaxgames.poker.spots import measure_postflop

SPOT = {"board": "Ah8h3h2c", "pot": 100, "stack": 400, "ranges": ["AA", "88"]}
TOML = 'board = "Ah8h3h2c"\npot = 100\nstack = 400\nranges = ["AA", "88"]\n'


@pytest.mark.parametrize(
    ("changes", "line", "offered"),
    [
        ({"bets": "33%, 75 %; 120c a"}, "", "check bet33 bet75 bet120 all-in"),
        ({"bets": "e"}, "", "check bet100"),  # Two pot-sized bets put in 400.
        ({"bets": "e"}, "bet100 call 7d", "check all-in"),
        ({"bets": "3e", "stack": 1300}, "", "check bet100"),
        ({"bets": "32.5%, 33%, 0.1%"}, "", "check bet1 bet33"),
        ({"bets": "33%", "pot": 5.5}, "", "check bet1.815"),
        ({"bets": "400c, 900%"}, "", "check all-in"),
        ({"bets": ""}, "check", "check"),
        ({"raises": "50%, 2.5x, 120c"}, "bet50", "fold call raise125 raise150 raise170"),
        ({"raises": "1%, 1.1x"}, "bet50", "fold call raise100"),
        ({"raises": "2x"}, "bet50 raise100 raise200", "fold call all-in"),
        ({"raises": "2x", "max_raises": 1}, "bet50 raise100", "fold call"),
        ({"add_all_in": 4}, "", "check bet50 all-in"),
        ({"add_all_in": 3.9}, "", "check bet50"),
        ({"add_all_in": 1.75}, "bet50", "fold call all-in"),
        ({"force_all_in": 1.75}, "", "check all-in"),
        ({"force_all_in": 1.7}, "", "check bet50"),
        ({"donks": "10%"}, "check bet50 call 7d", "check bet20"),
        ({"donks": ""}, "check bet50 call 7d", "check"),
        ({"donks": "10%"}, "bet50 call 7d", "check bet100"),
        ({"donks": "10%"}, "check check 7d", "check bet50"),
        ({"donks": {"turn": "10%"}}, "check bet50 call 7d", "check bet100"),
        ({"bets": ["25%", "75%"]}, "", "check bet25"),
        ({"bets": ["25%", {"turn": "75%"}]}, "check", "check bet75"),
        ({"bets": ["25%", {"turn": "75%"}]}, "check check 7d check", "check"),
    ],
)
def test_sizes(changes, line, offered):
    game = poker.postflop(**SPOT | changes)
    assert " ".join(game.structure.betting.actions(game.lines.read(line).node)) == offered


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bets": "50"}, "'50' in bets='50' is not a size"),
        ({"bets": 0.5}, "bets takes sizes as text"),
        ({"bets": "2x"}, "'2x' in bets must be a raise"),
        ({"raises": "1x"}, "'1x' in raises"),
        ({"bets": "0%"}, "positive number"),
        ({"bets": "1.5e"}, "whole number of streets"),
        ({"bets": ["1%", "2%", "3%"]}, "one entry per player"),
        ({"donks": {"tern": "50%"}}, "did you mean 'turn'"),
        ({"rake": 5}, "0.05 for 5%"),
        ({"board": "Ah8h"}, "3, 4 or 5 cards"),
        ({"ranges": ["AhAs", "88"]}, "emptied by the board"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(jg.GameError, match=message):
        poker.postflop(**SPOT | changes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_spot_file_holds_the_arguments(tmp_path, encoding):
    path = tmp_path / "spot (1).TOML"
    path.write_text(TOML + '[bets]\nriver = "75%"\n', encoding, newline="\r\n")
    game, expected = jg.load(str(path)), poker.postflop(**SPOT, bets={"river": "75%"})
    assert (game.fingerprint, game.board) == (expected.fingerprint, "Ah 8h 3h 2c")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stack", "stacks", "'stacks'; did you mean 'stack'"),
        ("stack = 400", "", "missing .* 'stack'"),
        ("100", '"100"', "pot must be a positive number, not '100'"),
        ('"Ah8h3h2c"', '["Ah", "8h", "3h"]', "board is one text"),
        ('"88"', "88", "each of the ranges is one text"),
        ("100", "50%", "not TOML.*line 2"),
    ],
)
def test_a_bad_spot_file_is_refused_with_its_cause(tmp_path, old, new, message):
    (tmp_path / "spot.toml").write_text(TOML.replace(old, new))
    with pytest.raises(jg.GameError, match=r"spot\.toml: .*" + message):
        jg.load(tmp_path / "spot.toml")


def test_a_spot_that_cannot_fit_is_refused_with_what_to_cut(monkeypatch):
    with pytest.raises(jg.GameError, match=r"past the limit of 2,147,483,647\. Cut bet sizes"):
        poker.postflop(
            "Qs7h2d", pot=10, stack=900, bets="33%, 66%, 100%", raises="3x", max_raises=1
        )
    size = measure_postflop(**SPOT)
    assert size.infosets == [len(legal) for legal in poker.postflop(**SPOT).legal]
    monkeypatch.setattr(footprint, "available_memory", lambda: (size.memory(16), "this machine"))
    with pytest.raises(jg.GameError, match=r"compact_dcfr\(bits=16\)"):
        size.check(32)
    with pytest.raises(jg.GameError, match=r"needs about .* GB in 16 bits.*narrow the ranges"):
        poker.postflop(**SPOT, raises="a")


def test_a_huge_game_is_not_listed_by_name(monkeypatch, tmp_path):
    game = poker.postflop(**SPOT)
    policy = jg.uniform_policy(game)
    jg.save_policy(game, policy, tmp_path / "saved.csv")
    monkeypatch.setattr(policy_checks, "MAX_NAMES", 10)
    for call in (
        lambda: game.infosets(0),
        lambda: jg.policy_table(game, policy),
        lambda: jg.save_policy(game, policy, tmp_path / "policy.json"),
        lambda: jg.load_policy(game, tmp_path / "saved.csv"),
    ):
        with pytest.raises(jg.GameError, match="too many to list by name"):
            call()
