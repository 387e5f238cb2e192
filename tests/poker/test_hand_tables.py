"""Tables and locks by name, against a walk over every deal of real cards."""

import functools
import json

import numpy as np
import pytest

import jaxgames as jg
from jaxgames import poker
from jaxgames.poker.cards import CARD_NAMES, HAND_NAMES, blocked_by
from jaxgames.poker.grid import Tiles, action_shares
from jaxgames.poker.hand_tables import decision_at

TURN = {
    "board": "AhKh7h2h",
    "pot": 100,
    "stack": 100,
    "ranges": ["JJ", "QJs,77:0.5"],
    "raises": "a",
    "rake": 0.05,
    "rake_cap": 12,
}
FLOP = {"board": "Jd8d3d", "pot": 20, "stack": 40, "ranges": ["AKs", "T9s"]}
FLOP["bets"] = {"flop": "50%", "river": "a"}
SHARES = {n: np.random.default_rng(n).dirichlet(np.ones(n), 101) for n in (1, 2, 3)}


def play(game, hand, line, actions):
    """A made-up policy that depends on the cards, but cannot tell equivalent suits apart."""
    number, dealt = read(line)
    number += ord(hand[0]) + 3 * ord(hand[2]) + 5 * hand.count(board_suit(game))
    number += sum(7 * k * hand.count(card[1]) for k, card in enumerate(dealt, 2))
    return SHARES[len(actions)][number % 101]


@functools.cache
def read(line):
    dealt = [word for word in line.split() if word in CARD_NAMES]
    return len(line.split()) + sum(k * ord(card[0]) for k, card in enumerate(dealt, 2)), dealt


@functools.cache
def board_suit(game):
    return game.board[1]


@functools.cache
def played(street, merge_suits=True):
    game = poker.postflop(**{"turn": TURN, "flop": FLOP}[street], merge_suits=merge_suits)
    policy = tuple(np.zeros(legal.shape) for legal in game.legal)
    for player, rows in enumerate(policy):
        for row, name, actions in zip(
            rows, game.infosets(player), game.actions(player), strict=True
        ):
            row[: len(actions)] = play(game, name[:4], name[4:], actions)
    return game, policy


@functools.cache
def strength(cards):
    return int(poker.hand_strength(poker.parse_cards(cards)))


def walk(game, hands, node, line, paid, board, betting=True):
    """What each of two hands takes from the pot, less all that it has put in."""
    tree = game.structure.tree
    pot = 100 + 2 * min(paid)
    taken = pot - min(0.05 * pot, 12) if betting else 1
    cost = min(paid) if betting else 0
    if line.endswith("fold") and betting:
        return np.eye(2)[1 - tree.player[tree.parent[node]]] * taken - cost
    if len(board) == 8 and (not betting or tree.player[node] < 0):
        cards = [card for card in CARD_NAMES if card not in board + hands[0] + hands[1]]
        after = [
            walk(game, hands, node + 1, f"{line} {c}", paid, board + c, betting) for c in cards
        ]
        return np.mean(after, axis=0)
    if not betting or tree.player[node] < 0:
        lead = np.sign(strength(hands[0] + board) - strength(hands[1] + board))
        return np.array([1 + lead, 1 - lead]) / 2 * taken - cost
    mover, actions = tree.player[node], tree.actions(node)
    after = [walk(game, hands, *step(game, node, line, paid, board, a)) for a in actions]
    return play(game, hands[mover], line, actions) @ np.array(after)


def step(game, node, line, paid, board, word):
    tree, paid = game.structure.tree, list(paid)
    if word in CARD_NAMES:
        return node + 1, f"{line} {word}", paid, board + word
    more = int(word[3:]) if word.startswith("bet") else 0
    paid[tree.player[node]] = {"call": max(paid), "all-in": 100}.get(
        word, paid[tree.player[node]] + more
    )
    return tree.children[node][tree.actions(node).index(word)], f"{line} {word}", paid, board


def brute_force(game, line, player, hand):
    """One row of the table, with the weight of its deals in place of its share."""
    tree, rows = game.structure.tree, []
    ranges = [
        dict(zip(HAND_NAMES, poker.parse_range(text), strict=True)) for text in TURN["ranges"]
    ]
    for other in filter(ranges[1 - player].get, HAND_NAMES):
        hands, state = [hand, other][:: 1 - 2 * player], (0, "", [0, 0], TURN["board"])
        weights = [own[held] for own, held in zip(ranges, hands, strict=True)]
        for word in line.split():
            if (mover := tree.player[state[0]]) >= 0:
                actions = tree.actions(state[0])
                weights[mover] *= play(game, hands[mover], state[1], actions)[actions.index(word)]
            state = step(game, *state, word)
        cards = hand + other + state[3]
        if len({cards[k : k + 2] for k in range(0, len(cards), 2)}) == len(cards) // 2:
            row = {"weight": weights[player], "share": weights[0] * weights[1]}
            row["equity"] = walk(game, hands, *state, betting=False)[player]
            row["ev"] = walk(game, hands, *state)[player] + state[2][player]
            actions = tree.actions(state[0]) if tree.player[state[0]] == player else ()
            for k, action in enumerate(actions):
                after = walk(game, hands, *step(game, *state, action))
                row |= {action: play(game, hand, line, actions)[k]}
                row |= {f"ev_{action}": after[player] + state[2][player]}
            rows.append(row)
    shares = [row["share"] for row in rows]
    means = {name: np.average([row[name] for row in rows], weights=shares) for name in rows[0]}
    return means | {"share": sum(shares)}


@pytest.mark.parametrize("player", [0, 1])
@pytest.mark.parametrize(
    "line",
    [
        "check bet50",
        "bet50 call Jd",
        "check check 7s check bet50",
        "check bet50 call",
        "bet50 fold",
        "bet50 all-in call",
        "bet50 all-in call 7d",
        "check check 7s bet50 call",
    ],
)
def test_a_table_equals_a_walk_over_the_real_cards(line, player):
    game, policy = played("turn")
    assert len(game.structure.deal.symmetries) == 6
    table = poker.hand_table(game, policy, line, player=player)
    shown = TURN["board"] + line
    held = np.array(HAND_NAMES)[poker.parse_range(TURN["ranges"][player]) > 0]
    live = [h for h in held if h[:2] not in shown and h[2:] not in shown]
    assert list(table.pop("hand")) == live
    rows = [brute_force(game, line, player, hand) for hand in live]
    assert set(table) == set(rows[0])
    for name, column in table.items():
        expected = np.array([row[name] for row in rows])
        expected /= expected.sum() if name == "share" else 1
        np.testing.assert_allclose(column, expected, rtol=1e-5, atol=1e-5, err_msg=name)


def assert_same(table, expected):
    assert list(table) == list(expected)
    (_, names), *numbers = table.items()
    assert list(names) == list(next(iter(expected.values())))
    for name, column in numbers:
        np.testing.assert_allclose(column, expected[name], atol=1e-5, err_msg=name)


def test_merging_suits_changes_no_table_of_a_flop():
    merged, plain = played("flop"), played("flop", False)
    for line in [
        "bet10 call As check",
        "check check Kh check check As",
        "bet10 call 2s check check 9h check",
    ]:
        assert_same(poker.hand_table(*merged, line), poker.hand_table(*plain, line))
        ours, theirs = (decision_at(*x, line) for x in (merged, plain))
        np.testing.assert_allclose(ours.range(1), theirs.range(1), atol=1e-6)
        shares = (action_shares(own, own.player, Tiles.by_hand()) for own in (ours, theirs))
        np.testing.assert_allclose(*shares, atol=1e-6)
    for line in ["bet10 call Ks check check", "check check any check check 9s all-in"]:
        assert_same(poker.card_table(*merged, line), poker.card_table(*plain, line))


def test_the_cards_average_to_the_action_before_them():
    game, policy = played("turn")
    cards, hands = (
        poker.card_table(game, policy, "bet50 call"),
        poker.hand_table(game, policy, "bet50"),
    )
    later = poker.card_table(game, policy, "bet50 call", player=1)
    assert len(cards["card"]) == 48
    calling = np.average(hands["ev_call"], weights=hands["share"] * hands["call"])
    assert later["share"] @ later["ev"] - 50 == pytest.approx(calling)
    frequencies = poker.action_frequencies(game, policy, "bet50 call 7d")
    assert {a: cards[a][cards["card"] == "7d"][0] for a in frequencies} == pytest.approx(
        frequencies
    )


def test_after_an_all_in_the_cards_average_to_the_caller_s_equity():
    game, policy = played("turn")
    cards, hands = (table(game, policy, "b a c") for table in (poker.card_table, poker.hand_table))
    assert hands["hand"][0] == "JsJh"
    assert cards["share"] @ cards["equity"] == pytest.approx(hands["share"] @ hands["equity"])
    with pytest.raises(jg.GameError, match="lacks the river card"):
        poker.action_frequencies(game, policy, "x x")


@pytest.mark.parametrize("line", ["b c As x", "x x Kh x x", "x x Kh x x 9s a c"])
def test_a_range_as_text_has_the_weights_of_the_table(line):
    game, policy = played("flop")
    board = poker.parse_cards(FLOP["board"] + "".join(read(line)[1]))
    for player in range(2):
        table = poker.hand_table(game, policy, line, player=player)
        weights = poker.parse_range(poker.range_text(game, policy, line, player=player))
        listed = [HAND_NAMES.index(hand) for hand in table["hand"]]
        assert np.flatnonzero(weights * ~blocked_by(board)).tolist() == listed
        np.testing.assert_allclose(weights[listed], table["weight"], atol=5e-3 * weights.max())


@pytest.mark.parametrize("name", ["river", "tiny turn", "monotone flop"])
def test_equity_and_ev_are_those_of_an_independent_solver(shared, name):
    entry = json.loads((shared / "poker" / "spots.json").read_text())[name]
    game = poker.postflop(**entry["spot"])
    table = poker.hand_table(game, [legal / legal.sum(1, keepdims=True) for legal in game.legal])
    assert table["share"] @ table["equity"] == pytest.approx(entry["expected"]["equity"], abs=1e-6)
    value = table["share"] @ table["ev"] - entry["spot"]["pot"] / 2
    assert value == pytest.approx(entry["expected"]["uniform_values"][0], abs=1e-4)


def test_a_river_gives_one_table_in_either_form_and_follows_its_locks():
    spot, tables = {"pot": 100, "stack": 900, "ranges": ["KK,TT,43o", "99"], "bets": "50%"}, []
    for game in (
        poker.river_poker("KhTc7d5s2h", raises=0, **spot),
        poker.postflop("KhTc7d5s2h", **spot),
    ):
        policy = jg.uniform_policy(game)
        locked = jg.lock(game, {1: {"99 bet50": "fold", "9h9d bet50": "call"}})
        tables.append(poker.hand_table(locked, policy))
    assert_same(*tables)
    # One pair in six calls.
    bluff = list(tables[0]["hand"]).index("4s3h")
    assert tables[0]["ev_bet50"][bluff] == pytest.approx(100 * 5 / 6 - 50 / 6)


def test_a_query_lists_nothing_per_infoset():
    game = poker.postflop(**TURN | {"ranges": ["TT", "QJs"]})
    policy = [np.eye(1, own.shape[1]).repeat(own.shape[0], 0) for own in game.treeplexes]
    assert poker.hand_table(game, policy)["check"].all()
    assert len(game.select_infosets(1, "QJs check check any check")) == 22 * 4
    for own in game.treeplexes:
        assert not {"legal", "parent", "names", "num_actions", "slot"} & {
            *vars(own),
            *vars(own.layout),
        }
    with pytest.raises(jg.GameError, match="never reaches the node 'bet50'"):
        poker.hand_table(game, policy, "bet50")
    policy[1][0] = np.nan
    with pytest.raises(jg.GameError, match=r"player 1 with Q.J. on AhKh7h2h after 'check'"):
        poker.hand_table(game, policy)


def test_a_lock_binds_just_what_it_names():
    def names(game, pattern):
        return {game.infosets(0)[row] for row in game.select_infosets(0, pattern)}

    merged, plain = played("turn")[0], played("turn", False)[0]
    assert names(plain, "JsJd bet50 call 7d") == {"JsJd bet50 call 7d"}
    assert names(merged, "JJ bet50 call 3h") == names(plain, "JJ bet50 call 3h")
    assert len(names(merged, "JJ bet50 call 7c, 7d, 7s")) == 6
    assert len(names(merged, "JJ check bet50")) == 2
    assert len(names(plain, "22+ bet50 call any")) == 6 * 48
    for pattern, message in [
        ("JJ bet50 call 7d", "names 7d but not 7[cs].*merge_suits=False"),
        ("JsJd check bet50", "names JsJd but not .*merge_suits=False"),
        ("JsJd bet50 call 3h", "merge_suits=False"),
        ("QQ", "no hand of the range"),
        ("JJ:0.5", "without weights"),
        ("JJ check", "player 1 who moves"),
    ]:
        with pytest.raises(jg.GameError, match=message):
            merged.select_infosets(0, pattern)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check check Jd", "Jd, which is on the board"),
        ("check check 2s check check 2s", "2s, which is on the board"),
        ("check check bet10", "'bet10' where the turn card comes"),
        ("check check 2s check check 1s", "'1s' where the river card comes"),
        ("check 2s", "'2s' where the choices are check, bet10"),
        ("bet10 fold check", "the betting is over"),
        ("bet10 call 2s check check any", "card_table"),
        (None, "a line is text"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(line, message):
    with pytest.raises(jg.GameError, match=message):
        poker.hand_table(*played("flop"), line)
