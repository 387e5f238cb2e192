"""Saved solves, against tables that are computed from every river of a plain policy."""

import functools
import json
import pickle
import weakref
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames import poker
from jaxgames.io.disk import read_npz, write_npz
from jaxgames.poker import playing
from jaxgames.poker.cards import HAND_NAMES
from jaxgames.poker.measures import known_measures
from jaxgames.poker.solves import SavedPolicy
from jaxgames.policies.weighted import WeightedPolicy, Weights, vectors_of

TURN = {"board": "AhKh7h2h", "pot": 100, "stack": 100, "ranges": ["JJ", "QJs,77:0.5"]}
TURN |= {"raises": "a", "rake": 0.05, "rake_cap": 12}
FLOP = {"board": "Jd8d3d", "pot": 20, "stack": 40, "ranges": ["AKs,88", "T9s,AJs:0.3"]}
FLOP["bets"] = {"flop": "50%,a", "turn": "a", "river": "a"}
LOCKS = {1: {"QJs bet50": "call", "77 check check any check": "check"}}
LINES = {
    "flop": ["", "bet10", "all-in call", "bet10 call Ks check", "x x 2h x x 9c a"],
    "turn": ["", "check bet50", "bet50 call", "check check 7s check"],
}


def random_policy(game, seed=0):
    rng = np.random.default_rng(seed)
    weights = (rng.random(legal.shape, np.float32) * legal for legal in game.unlocked.legal)
    return tuple(rows / rows.sum(1, keepdims=True) for rows in weights)


@pytest.fixture(scope="module")
def saved(tmp_path_factory, unoptimized):
    @functools.cache
    def save(name):
        game = poker.postflop(**(FLOP if name == "flop" else TURN))
        game = jg.lock(game, LOCKS) if name == "locked" else game
        path = tmp_path_factory.mktemp("solves") / "solve.npz"
        jg.save_policy(game, policy := random_policy(game), path)
        return game, policy, path

    return save


@pytest.fixture
def copy(saved, tmp_path):
    (path := tmp_path / "solve.npz").write_bytes(saved("turn")[2].read_bytes())
    return path


def from_every_river(tabulate, *args, **kwargs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(playing, "measure_by_kernel", lambda *_: None)
        return tabulate(*args, **kwargs)


def assert_same(table, expected):
    assert list(table) == list(expected)
    for name, column in table.items():
        if column.dtype.kind == "U":
            assert list(column) == list(expected[name])
        else:
            np.testing.assert_allclose(column, expected[name], rtol=1e-5, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("name", ["flop", "turn", "locked"])
def test_a_saved_solve_gives_the_tables_of_its_policy(saved, name):
    game, policy, path = saved(name)
    opened = jg.load_solve(path)
    for number, line in enumerate(LINES.get(name, LINES["turn"])):
        for player in [number % 2] if name == "flop" else range(2):
            expected = from_every_river(poker.hand_table, game, policy, line, player=player)
            assert_same(poker.hand_table(*opened, line, player=player), expected)
    expected = from_every_river(poker.card_table, game, policy, "check check")
    assert_same(poker.card_table(*opened, "check check"), expected)


@pytest.mark.parametrize("name", ["turn", "locked"])
def test_it_holds_the_game_the_policy_bit_for_bit_and_their_figures(saved, name):
    game, policy, path = saved(name)
    stored, lazy = jg.load_solve(path)
    assert stored.structure == jg.load(path).structure == game.structure
    with np.load(path) as plain:
        members, header = (plain["policy_0"], plain["policy_1"]), plain["jaxgames"].tobytes()
    for found in (lazy, members, jg.load_policy(game.unlocked, path)):
        for rows, expected in zip(found, game.complete(policy), strict=True):
            np.testing.assert_array_equal(rows, expected)
    header = json.loads(header)
    assert (header["format"], header["version"]) == ("jaxgames solve", 1)
    root = from_every_river(poker.hand_table, game, policy)
    assert header["values"][0] == pytest.approx(root["share"] @ root["ev"] - 50, abs=1e-4)
    assert header["nash_conv"] == pytest.approx(float(jg.nash_conv(game, policy)), abs=1e-4)


def test_rows_are_read_by_any_index(saved):
    _, policy, path = saved("turn")
    lazy, count = jg.load_solve(path)[1], len(policy[1])
    scattered = np.random.default_rng(0).integers(-count, count, (5, 7))
    for index in (slice(3, 400), slice(-5, None), slice(9, 9), slice(None, None, -7), scattered):
        np.testing.assert_array_equal(lazy.rows(1, index), policy[1][index])
    with pytest.raises(IndexError):
        lazy.rows(1, np.array([count]))


@pytest.mark.parametrize("name", ["flop", "locked"])
def test_looking_compiles_nothing_and_reads_no_later_street(saved, name, monkeypatch, caplog):
    path, rows, read = saved(name)[2], SavedPolicy.rows, []
    monkeypatch.setattr(SavedPolicy, "rows", lambda *args: read.append(rows(*args)) or read[-1])
    jax.clear_caches()
    with jax.log_compiles():
        game, policy = jg.load_solve(path)
        assert "exploitability" in poker.poker_summary(game, policy, "check")
        poker.hand_table(game, policy)
    assert not caplog.records
    assert 0 < sum(map(len, read)) < sum(own.shape[0] for own in game.treeplexes) / 4


def test_stored_values_serve_no_other_ranges_locks_or_policy(saved):
    game, policy, path = saved("turn")
    lazy, ranges = jg.load_solve(path)[1], np.array(game.ranges)
    assert known_measures(game, lazy)
    ranges[1] = poker.parse_range("QJs:0.1,77")
    for other in (game.with_ranges(ranges), saved("locked")[0]):
        assert not known_measures(other, lazy)
        expected = from_every_river(poker.hand_table, other, policy)
        assert_same(poker.hand_table(other, lazy), expected)
        assert abs(expected["ev"] - poker.hand_table(game, lazy)["ev"]).max() > 0.1
    locked, lazy = jg.load_solve(saved("locked")[2])
    folding = jg.lock(game, {1: LOCKS[1] | {"QJs bet50": "fold"}})
    assert known_measures(locked, lazy)
    assert not known_measures(folding, lazy)
    assert poker.action_frequencies(folding, lazy, "bet50")["call"] < 0.5

    changing = [rows.copy() for rows in policy]
    poker.hand_table(game, changing)
    changing[1][:] = random_policy(game, 1)[1]
    expected = from_every_river(poker.hand_table, game, changing)
    assert_same(poker.hand_table(game, changing), expected)


@pytest.mark.parametrize("name", ["turn", "locked"])
def test_a_policy_from_a_solver_is_saved_and_shown_without_being_built(
    saved, name, tmp_path, monkeypatch
):
    game, policy, path = saved(name)
    # A solver returns an equal game, and not the very same one.
    weights = Weights(jax.tree.map(lambda x: x, game), vectors_of(game, policy))
    monkeypatch.setattr(WeightedPolicy, "build", None)
    deferred = WeightedPolicy(weights)
    assert vectors_of(game, deferred) is weights.vectors
    jg.save_policy(game, deferred, tmp_path / "solve.npz")
    expected = poker.hand_table(*jg.load_solve(path))
    assert_same(poker.hand_table(game, deferred), expected)
    assert_same(poker.hand_table(*jg.load_solve(tmp_path / "solve.npz")), expected)


def test_a_solve_that_is_saved_without_the_kernel_is_the_same(saved, tmp_path, monkeypatch):
    game, policy, path = saved("flop")
    monkeypatch.setattr(playing, "measure_by_kernel", lambda *_: None)
    # The totals are then those of XLA's path, which is slow to compile.
    monkeypatch.setattr(playing.Play, "totals", lambda _: (np.zeros(2), np.zeros(2)))
    jg.save_policy(game, policy, tmp_path / "solve.npz")
    for line in LINES["flop"]:
        tables = (poker.hand_table(*jg.load_solve(x), line) for x in (tmp_path / "solve.npz", path))
        assert_same(*tables)


@pytest.mark.parametrize("rare", ["QJs:1e-30,77:1e-30", "7s7d,7s7c:1e-7,7d7c:1e-7,QJs:1e-7"])
def test_a_hand_that_meets_almost_no_weight_keeps_its_digits(rare, tmp_path):
    game = poker.postflop(**TURN | {"ranges": ["JJ:1e-9,8s7s", "QJs,77"]}, merge_suits=False)
    policy, checking = random_policy(game), poker.parse_range(rare)
    for row, name in enumerate(game.infosets(1)):
        if name[4:] == " check":
            checks = checking[HAND_NAMES.index(name[:4])]
            policy[1][row, :2] = checks, 1 - checks
    jg.save_policy(game, policy, tmp_path / "solve.npz")
    table = poker.hand_table(*jg.load_solve(tmp_path / "solve.npz"), "x x", player=0)
    assert_same(table, from_every_river(poker.hand_table, game, policy, "x x", player=0))


def test_a_table_does_not_keep_its_policy_alive(saved):
    """That of a solver holds on to half of the solver's state."""
    game, policy, _ = saved("turn")
    deferred = WeightedPolicy(Weights(game, vectors_of(game, policy)))
    poker.hand_table(game, deferred)
    alive = weakref.ref(deferred)
    del deferred
    assert alive() is None


def test_a_file_is_opened_in_either_float_type(saved, tmp_path):
    _, policy, path = saved("turn")
    expected = poker.hand_table(*jg.load_solve(path))
    with jax.enable_x64(True):
        game, lazy = jg.load_solve(path)
        assert not known_measures(game, lazy)
        jg.save_policy(game, lazy, wide := tmp_path / "wide.npz")
        np.testing.assert_array_equal(jg.load_solve(wide)[1].rows(0, slice(None)), policy[0])
    opened = jg.load_solve(wide)
    assert known_measures(*opened)
    assert_same(poker.hand_table(*opened), expected)


def test_a_file_of_locks_may_give_frequencies(saved, tmp_path):
    game = saved("turn")[0]
    play = {"overall": {"fold": "60%"}, "each": {"all-in": "1/10"}}
    (tmp_path / "locks.json").write_text(json.dumps({"1": {"any bet50": play}}))
    table = jg.read_lock(game, tmp_path / "locks.json")
    assert table == {1: {"any bet50": {"overall": {"fold": 0.6}, "each": {"all-in": 0.1}}}}


def test_a_file_that_is_replaced_while_open_is_never_misread(saved, copy):
    game, policy, _ = saved("turn")
    lazy = jg.load_solve(copy)[1]
    jg.save_policy(game, lazy, copy)
    overwritten = jg.load_solve(copy)[1]
    jg.save_policy(game, random_policy(game, 1), other := copy.with_name("other.npz"))
    copy.write_bytes(other.read_bytes())
    np.testing.assert_array_equal(lazy[0], policy[0])
    with pytest.raises(jg.GameError, match=r"solve\.npz: the file is damaged, or was changed"):
        overwritten[1]
    cut = jg.load_solve(copy)
    copy.write_bytes(b"")
    with pytest.raises(jg.GameError, match="damaged"):
        poker.hand_table(*cut)


def test_damage_anywhere_is_refused_or_changes_nothing(saved, copy):
    game, policy, _ = saved("turn")
    whole, rng, refused = copy.read_bytes(), np.random.default_rng(0), 0
    expected = poker.hand_table(*jg.load_solve(copy))["ev"]
    with zipfile.ZipFile(copy) as archive:
        start = archive.getinfo("deal_values_0_0.npy").header_offset
    places = [*rng.integers(0, len(whole), 30), *rng.integers(start, len(whole), 120)]
    for place in places:
        copy.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            stored, lazy = jg.load_solve(copy)
            found = [*lazy, poker.hand_table(stored, lazy)["ev"]]
        except jg.GameError:
            refused += 1
        else:
            assert all(map(np.array_equal, found, [*policy, expected]))
    assert refused > len(places) / 2
    for length in (0, 10, start, len(whole) - 1):
        copy.write_bytes(whole[:length])
        for read in (jg.load_solve, jg.load, functools.partial(jg.load_policy, game)):
            with pytest.raises(jg.GameError, match="not an intact"):
                read(copy)


def test_an_edited_file_opens_only_without_its_stored_values(saved, copy):
    game = saved("turn")[0]
    header, arrays = read_npz(copy)
    with copy.open("wb") as file:
        write_npz(file, header, arrays | {"policy_0": (edited := random_policy(game, 1)[0])})
    with pytest.raises(jg.GameError, match="changed after it was saved"):
        jg.load_solve(copy)
    np.testing.assert_array_equal(jg.load_policy(game, copy)[0], edited)
    with copy.open("wb") as file:
        write_npz(file, header | {"version": 2}, arrays)
    for read in (jg.load_solve, jg.load, functools.partial(jg.load_policy, game)):
        with pytest.raises(jg.GameError, match="upgrade jaxgames"):
            read(copy)


def test_a_bad_policy_is_refused_and_the_old_file_stays(saved, copy):
    game, policy, path = saved("turn")
    bad = [rows.copy() for rows in policy]
    bad[1][-1, 0] = np.nan
    with pytest.raises(jg.GameError, match="probabilities of player 1"):
        jg.save_policy(game, bad, copy)
    assert [own.read_bytes() for own in copy.parent.iterdir()] == [path.read_bytes()]


def test_a_river_is_a_solve_too_and_a_plain_policy_is_none(tmp_path):
    game = poker.river_poker("KhTc7d5s2h", pot=100, bets=[0.5], raises=0, ranges=["KK,43o", "99"])
    jg.save_policy(game, policy := random_policy(game), path := tmp_path / "river.npz")
    assert_same(poker.hand_table(*jg.load_solve(path)), poker.hand_table(game, policy))
    np.testing.assert_array_equal(jg.load_policy(game, path)[1], policy[1])
    jg.save_policy(game, [np.stack([rows, rows]) for rows in policy], path)
    for plain in (path, Path(__file__).parent / "released" / "merged_policy.npz"):
        with pytest.raises(jg.GameError, match="also needs its game"):
            jg.load_solve(plain)


def test_a_solve_that_has_been_studied_can_be_pickled(saved):
    game, policy = jg.load_solve(saved("locked")[2])
    names, table = game.infosets(0), poker.hand_table(game, policy, "x b")
    game, policy = pickle.loads(pickle.dumps((game, policy)))
    assert game.infosets(0) == names
    np.testing.assert_allclose(poker.hand_table(game, policy, "x b")["ev"], table["ev"], atol=1e-3)
