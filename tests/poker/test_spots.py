"""The notation of sizes, spot files, and the refusal of what cannot fit."""

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.core import policy_checks
from jaxgames.core.abilities import count_names
from jaxgames.games.betting import Spot
from jaxgames.poker import footprint
from jaxgames.poker.sizes import PostflopSizing
from jaxgames.poker.spots import measure_postflop

SPOT = {"board": "Ah8h3h2c", "pot": 100, "stack": 400, "ranges": ["AA", "88"]}
BLINDS, DEEP = {"pot": 6, "stack": 97, "bets": "25%,33%,75%"}, {"stack": 2000}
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
        ({"bets": {0: "25%", "1": "75%"}}, "", "check bet25"),
        ({"bets": {"1": "75%"}}, "check", "check bet75"),
        ({"bets": ["25%", "50%, 75%"]}, "", "check bet25"),
        ({"bets": {"flop": "10%", "turn": "20%"}}, "", "check bet20"),
        ({"add_all_in": "400%"}, "", "check bet50 all-in"),
        ({"force_all_in": "175 %"}, "", "check all-in"),
        ({"force_all_in": "67%"}, "", "check bet50"),
        (BLINDS, "", "check bet1.5 bet2 bet4.5"),
        (BLINDS | {"chip": 1}, "", "check bet2 bet5"),
        (BLINDS | {"chip": 0.25}, "", "check bet1.5 bet2 bet4.5"),
        (BLINDS | {"chip": 0}, "", "check bet1.5 bet1.98 bet4.5"),
        ({"pot": 1.0, "bets": "33%"}, "", "check bet0.33"),
        ({"bets": "2.5c"}, "", "check bet2.5"),
        ({"pot": 1, "stack": 1, "bets": "0.7c, 0.3c"}, "bet0.7 call 7d", "check all-in"),
        # These are the actions of postflop-solver.
        (DEEP | {"raises": "e"}, "bet50", "fold call raise403"),
        (DEEP | {"raises": "e"}, "bet50 raise403", "fold call all-in"),
        (DEEP | {"raises": "3e"}, "bet50 raise224", "fold call raise699"),
        (DEEP | {"bets": "3e100%, e200%, 1e300%"}, "", "check bet100 bet200 bet300"),
        ({"raises": "60c2r"}, "bet50 raise110", "fold call raise170"),
        ({"raises": "60c2r"}, "bet50 raise110 raise170", "fold call"),
        (DEEP | {"raises": "g"}, "bet50 raise403", "fold call raise914"),
        ({"bets": ["25%", {"turn": "75%"}]}, "check", "check bet75"),
        ({"bets": ["25%", {"turn": "75%"}]}, "check check 7d check", "check"),
    ],
)
def test_sizes(changes, line, offered):
    game = poker.postflop(**SPOT | changes)
    assert " ".join(game.structure.tree.actions(game.names.lines.read(line).node)) == offered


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
        ({"bets": ["33%", "75%"]}, "could be several sizes or one entry per player"),
        ({"bets": "20c3r"}, "belongs in raises"),
        ({"raises": "20c0r"}, "positive cap"),
        ({"force_all_in": 67}, 'write "67%"'),
        ({"add_all_in": 150}, 'write "150%"'),
        ({"add_all_in": "150"}, "is a percentage"),
        ({"max_raises": 2}, "does nothing without sizes"),
        ({"bets": {"flop": "50%"}}, "never offered: the betting starts on the turn"),
        ({"raises": [{"flop": "3x"}, "3x"]}, "never offered"),
        ({"donks": {"turn": "10%"}}, "never offered: only player 0 donks"),
        ({"donks": {1: "10%"}}, "never offered: only player 0 donks"),
        ({"rake_cap": 3}, "takes nothing"),
        ({"rake": "5%", "rake_cap": 0}, "takes nothing"),
        ({"rake": "100%"}, "less than the pot"),
        ({"pot": 2, "stack": 10**9, "bets": "1c", "raises": "1c"}, "more than 1,024 moves"),
        ({"donks": {"tern": "50%"}}, "did you mean 'turn'"),
        ({"rake": 5}, 'write "5%"'),
        ({"board": "Ah8h"}, "3, 4 or 5 cards"),
        ({"ranges": ["AhAs", "88"]}, "emptied by the board"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(jg.GameError, match=message):
        poker.postflop(**SPOT | changes)


def test_rounding_moves_no_size_by_more_than_a_fiftieth_of_the_pot():
    for pot, percent in np.random.default_rng(0).integers(1, [60, 150], (200, 2)).tolist():
        sizing = PostflopSizing().changed({"bets": f"{percent}%", "raises": f"{percent}%"}, 0, 1)
        first = Spot.opening(pot / 2, (None, None))._replace(stack=1000)
        (bet,) = sizing.offers(first).values()
        assert abs(bet - pot * percent / 100) <= 0.02 * pot + 1e-9
        (raised,) = sizing.offers(first._replace(player=1, paid=(bet, 0.0), bets=1)).values()
        meant = bet + max(bet, (pot + 2 * bet) * percent / 100)
        assert abs(raised - meant) <= 0.02 * (pot + bet) + 1e-9


def test_a_rake_in_percent_and_the_order_of_the_board():
    game = poker.postflop(**SPOT | {"board": "6hTd9dQc"}, rake="5%")
    assert (game.board, game.tables["rakes"][0]) == ("Td 9d 6h Qc", 5)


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
    wide = SPOT | {"ranges": ["any", "any"], "bets": "33%, 75%", "raises": "3x"}
    size = measure_postflop(**wide)
    monkeypatch.setattr(footprint.kernel, "is_available", lambda device: True)
    monkeypatch.setattr(footprint, "available_memory", lambda: (size.memory(16), "this machine"))
    monkeypatch.setattr("solvers.engine.dispatch.LARGE_POLICY_BYTES", 0)
    game = poker.postflop(**wide)
    for solve in solvers.solve, solvers.run:
        with pytest.raises(jg.GameError, match=r"in 32 bits.*compact_dcfr\(bits=16\)"):
            solve(game)
    monkeypatch.setattr(footprint.kernel, "is_available", lambda device: False)
    monkeypatch.setattr(footprint, "available_memory", lambda: (size.memory(32, 4), "a device"))
    with pytest.raises(jg.GameError, match="a device has"):
        size.check()
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((4,), ("boards",))):
        size.check(32)
    monkeypatch.setattr(footprint, "available_memory", lambda: (8e8, "this container"))
    with pytest.raises(jg.GameError, match=r"in 16 bits, but this container has 0\.8.*narrow the"):
        poker.postflop(**wide)
    assert poker.postflop(**SPOT).num_players == 2


def test_a_policy_as_text_lists_every_hand_and_card(tmp_path):
    spot = {"pot": 100, "stack": 50, "ranges": ["AKs:0.5", "JTs"], "bets": {"turn": "a"}}
    game, plain = (poker.postflop("Jd8d3d", **spot, merge_suits=x) for x in (True, False))
    weights = [np.random.default_rng(0).random(legal.shape) * legal for legal in game.legal]
    policy = [(own / own.sum(1, keepdims=True)).astype(game.dtype) for own in weights]
    table = jg.policy_table(game, policy)
    assert [set(own) for own in table] == [set(plain.infosets(p)) for p in range(2)]
    assert count_names(game) == count_names(plain)
    for line in "check check Ks", "check check Kc", "check check Kd":
        hands = poker.hand_table(game, policy, line)
        assert [table[0][f"{x} {line}"]["all-in"] for x in hands["hand"]] == [*hands["all-in"]]
    np.testing.assert_array_equal(jg.policy_from_table(game, table)[0], policy[0])
    table[0]["AhKh check check Kc"] = {"check": 1}
    with pytest.raises(jg.GameError, match=r"AhKh check check Kc.* plays the two alike"):
        jg.policy_from_table(game, table)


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
