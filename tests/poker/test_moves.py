"""Lines as players write them."""

import functools

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames import poker
from jaxgames.poker.cards import CARD_NAMES, HAND_NAMES
from jaxgames.poker.lines import is_line
from jaxgames.poker.moves import parse_move
from jaxgames.poker.range_writing import CLASS_OF

RANGES = ["AA,76s", "JTs"]


@functools.cache
def turn(pot=55, stack=400, **changes):
    sizes = {"bets": "33%, 75%", "raises": "3x, a"} | changes
    return poker.postflop("Jd8d3h2s", pot=pot, stack=stack, ranges=RANGES, **sizes)


def in_full(game, line):
    node, cards = game.names.lines.read(line, anywhere=True)
    dealt = (",".join(CARD_NAMES[card] for card in own) for own in cards)
    return " ".join(label or next(dealt) for label in game.structure.tree.line(node))


@pytest.mark.parametrize(
    "line",
    [
        "check bet18 raise54 call Ac",
        "x b33% r3x c Ac",
        "X-B18-R54-C-AC",
        "x, b33%, r3x, c, ac",
        "k,b33%,3x,c,A♣️",
        "Checks; bets 33 % / raises to 54 | calls [Ac]",
        "x → bet 32.7% -> raise 39.6% – call: Ac\n",
    ],
)
def test_a_line_has_many_spellings(line):
    assert in_full(turn(), line) == "check bet18 raise54 call Ac"


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        *(
            (f"b75% {word}", "bet41 all-in")
            for word in ("allin", "All in", "all-in", "a", "jam", "r400", "r262%")
        ),
        ("xx 2c xx", "check check 2c check check"),
        ("x,x,2c,7c,x,b75%,f", "check check 2c,7c check bet41 fold"),
        ("b33%c 2c", "bet18 call 2c"),
        ("x x 10h", "check check Th"),
        ("b75% r3x r3x r", "bet41 raise123 raise369 all-in"),
        ("b75% a c Kc", "bet41 all-in call Kc"),
    ],
)
def test_words_do_not_clash(line, meant):
    assert in_full(turn(), line) == meant


def test_no_card_and_no_range_is_a_move():
    names = [
        *CARD_NAMES,
        *HAND_NAMES,
        *CLASS_OF,
        *(name[:2] for name in CLASS_OF),
        "any",
        "A5s-A2s",
    ]
    assert not any(parse_move(name) or is_line(name) or is_line(name.lower()) for name in names)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "b",
            r"'b', which is ambiguous, .* check, bet18 \(32.7% pot\), bet41 \(74.5% pot\)$",
        ),
        ("b50%", "'b50%' where the choices are check, bet18"),
        ("b33", "'b33' where the choices"),
        ("b3x", "'b3x' where the choices"),
        ("b1000%", "'b1000%' where the choices"),
        ("b33% r", r"ambiguous, .* fold, call, raise54 \(39.6% pot\), all-in \(420% pot\)"),
        ("b33% r2.5x", "'r2.5x' where the choices"),
        ("b33% b", "'b' where the choices"),
        # To a player these are check-call and check-raise, by one player.
        ("x/c", "'c' where the choices"),
        ("x/r", "'r' where the choices"),
        ("b33% f x", "'x' where the betting is over"),
        ("x x x", "'x' where the river card comes"),
    ],
)
def test_doubt_is_refused_with_the_choices(line, message):
    with pytest.raises(jg.GameError, match=message):
        in_full(turn(), line)


@pytest.mark.parametrize("seed", range(6))
def test_a_size_leads_where_a_spot_with_only_that_size_goes(seed):
    """Whatever rounding, the minimum raise, the stack and the thresholds make of it."""
    rng = np.random.default_rng(seed)
    spot = {
        "pot": [7, 55, 6.5][seed % 3],
        "chip": [None, 5, None, 1, None, 0.25][seed],
        "force_all_in": f"{rng.integers(40)}%",
        "max_raises": 1,
    }
    spot["stack"] = spot["pot"] * int(rng.integers(2, 6))
    bets, raises = [f"{n}%" for n in rng.integers(10, 200, 3)], ["10%", "80%", "2.7x"]
    game = turn(bets=",".join(bets), raises=",".join(raises), add_all_in="300%", **spot)
    for bet, raised in zip(bets, raises, strict=True):
        tree = turn(bets=bet, raises=raised, **spot).structure.tree
        node, words = 0, []
        for word in (f"b{bet}", "c", "Kc", "x", f"b{bet}", f"r{raised}"):
            if not tree.children[node] or (
                word[0] in "xr" and tree.actions(node)[-1] in ("call", "")
            ):
                break
            node = tree.children[node][{"c": 1, "x": 0}.get(word, -1)]
            words.append(word)
        assert game.structure.tree.line(
            game.names.lines.read(" ".join(words), anywhere=True).node
        ) == tree.line(node)


def test_a_river_takes_the_sizes_that_it_was_given():
    game = poker.river_poker(pot=7, stack=30, bets="10%, 33%, 33.3%, 200%", raises=2)
    assert in_full(game, "b33% r10% r200%") == "bet2.31 raise4.62 all-in"
    assert in_full(game, "x b33.3% r2x") == "check bet2.331 raise4.662"
    assert in_full(poker.river_poker(), "xbrc") == "check bet raise call"
    assert in_full(poker.river_poker(), "b33% r20%") == "bet raise"


def test_locks_take_any_spelling():
    game = turn()
    rows = game.select_infosets(0, "AA,76s check bet18")
    for pattern in ("AA, 76s x b33%", "AA,76s, x, b33%", "aa,76s,x-b18", "AA,76s x,bet 33%"):
        np.testing.assert_array_equal(game.select_infosets(0, pattern), rows)
    lines, node = game.names.lines, game.names.lines.read("b33%").node
    named = [lines.actions_named(node, word) for word in ("raise", "r 3x", "f", "bet", "c f")]
    assert named == [[2, 3], [2], [0], [], []]


def test_a_subgame_takes_lines_from_its_own_root_or_from_the_start():
    game = turn()
    part = jg.subgame(game, jg.uniform_policy(game), at=(0, "b33% r3x c Kc x b33%"))
    for line in ("r3x", "b33% r3x c Kc x b33% r3x", "bet18 raise54 call Kc check bet54 raise162"):
        assert in_full(part, line) == "raise162"
    for line in ("b75% r3x c Kc x b33% r3x", "b33% r3x c Kh x b33% r3x"):
        with pytest.raises(jg.GameError, match="where the choices are fold, call, raise162"):
            in_full(part, line)


def test_a_subgame_knows_sizes_that_were_lifted_or_became_all_in():
    game, line = turn(stack=150, raises="10%", force_all_in="20%"), "b33% r10% c Kc b75%"
    part = jg.subgame(game, jg.uniform_policy(game), at=(1, line))
    assert part.structure.line == ("bet18", "raise36", "call", "", "all-in")
    assert in_full(part, f"{line} c") == in_full(part, "b18 r36 c Kc b114 c") == "call"
    with pytest.raises(jg.GameError, match="where the choices are fold, call"):
        in_full(part, "b33% r10% c Kc b33% c")


def test_only_a_share_of_the_pot_needs_the_pot():
    def read(game, line):
        return game.names.lines.read(line).node

    game = poker.river_poker(pot=100, bets=[0.5], raises=0)
    jax.eval_shape(lambda traced: read(traced, "x b50"), game)
    with pytest.raises(jg.GameError, match="'b50%' needs one pot"):
        jax.eval_shape(lambda traced: read(traced, "x b50%"), game)
    assert read(jg.stack([game, game]), "x b50%") == read(game, "check bet50")
