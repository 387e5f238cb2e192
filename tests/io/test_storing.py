import csv
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames.io.disk import atomic_write, read_npz, write_npz
from jaxgames.io.policies import check_policy_path
from jaxgames.io.stored import identity

SAMPLES = Path(__file__).parent / "version_1"
SUFFIXES = (".json", ".csv", ".npz")
RIVER = "river_poker(ranges=['QQ+,AKs', 'JJ,AQs'])"


@pytest.fixture(scope="module")
def kuhn():
    return jg.load("kuhn_poker")


def random_policy(game, batch=()):
    rng = np.random.default_rng(0)
    weights = [rng.random(batch + legal.shape) * legal for legal in game.legal]
    return tuple((w / w.sum(-1, keepdims=True)).astype(game.dtype) for w in weights)


def assert_same_game(game, other):
    assert jax.tree.structure(game) == jax.tree.structure(other)
    jax.tree.map(np.testing.assert_array_equal, game, other)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_policy_comes_back_bit_for_bit(tmp_path, awkward_tree, suffix):
    policy = random_policy(awkward_tree)
    jg.save_policy(awkward_tree, policy, tmp_path / f"p{suffix}")
    again = jg.load_policy(awkward_tree, tmp_path / f"p{suffix}")
    jax.tree.map(np.testing.assert_array_equal, again, policy)


def test_other_programs_can_read_a_policy_by_name(tmp_path, kuhn):
    for suffix in SUFFIXES:
        jg.save_policy(kuhn, jg.uniform_policy(kuhn), tmp_path / f"p{suffix}")
    document = json.loads((tmp_path / "p.json").read_text())
    assert document["policy"] == list(jg.policy_table(kuhn, jg.uniform_policy(kuhn)))
    assert (document["version"], document["game"]) == (1, "kuhn_poker")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 24
    assert list(rows[0].values())[:4] == ["0", "J", "check", "0.5"]
    assert rows[0]["fingerprint"] == document["fingerprint"]
    with np.load(tmp_path / "p.npz", allow_pickle=False) as arrays:
        assert [arrays[name].dtype.kind for name in arrays] == ["u", "f", "f"]


def test_labels_stay_text_in_a_spreadsheet(tmp_path, awkward_tree):
    jg.save_policy(awkward_tree, random_policy(awkward_tree), tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=SUM(A1)", "'1-2", "'007", "3"} <= cells
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_a_policy_survives_a_spreadsheet_in_another_language(tmp_path, kuhn):
    policy, path = random_policy(kuhn), tmp_path / "P.CSV"
    jg.save_policy(kuhn, policy, path)
    with path.open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    lines = [";".join(row[::-1]).replace(".", ",") for row in (header, *rows[::-1])]
    path.write_text("\n".join(["My strategy", "", *lines]), "utf-8-sig")
    jax.tree.map(np.testing.assert_array_equal, jg.load_policy(kuhn, path), policy)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_policy_for_another_game_is_refused_by_name(tmp_path, kuhn, suffix):
    path = tmp_path / f"p{suffix}"
    jg.save_policy(kuhn, jg.uniform_policy(kuhn), path)
    with pytest.raises(jg.GameError, match=r"for the game 'kuhn_poker' .*'leduc_poker'.* moves"):
        jg.load_policy(jg.load("leduc_poker"), path)
    chance = np.array(kuhn.chance)
    chance[0] = [0.5, 0.25, 0.25]
    for other in (kuhn.with_payoffs(2 * np.asarray(kuhn.payoffs)), kuhn.with_chance(chance)):
        with pytest.raises(jg.GameError, match="the payoffs or probabilities differ"):
            jg.load_policy(other, path)


@pytest.mark.parametrize("spec", ["leduc_poker", RIVER, SAMPLES / "tree.efg"])
def test_the_fingerprint_does_not_depend_on_the_precision(spec):
    with jax.enable_x64():
        wide = jg.load(spec)
        assert wide.dtype == np.float64
        fingerprint = identity(wide)
    assert identity(jg.load(spec)) == fingerprint


def test_a_policy_written_by_hand_needs_no_header(write):
    game = jg.zero_sum(np.eye(3))
    text = '[{"root": {"0": "1/3", "2": "2/3"}}, {"root": {"0": 0.333, "1": 0.333, "2": 0.333}}]'
    first, second = jg.load_policy(game, write("p.json", text))
    np.testing.assert_allclose([first[0], second[0]], [[1 / 3, 0, 2 / 3], [1 / 3] * 3], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("policy.json", '"version": 1', '"version": 2', "version 2.*upgrade"),
        ("policy.json", '"high"', '"hihg"', "did you mean 'high'"),
        ("policy.json", '"high"', '"low"', "'low' occurs twice"),
        ("policy.json", "0.25", "0.5", "sum to 1"),
        ("policy.json", "0.25", "NaN", "sum to 1"),
        ("policy.json", "0.25", '"n/a"', "information set 'low': expected a number"),
        ("policy.json", "0.25", "", r"line \d+, column \d+"),
        ("policy.csv", "0.25", "a quarter", r"line \d+, column 4: expected a number"),
        ("policy.csv", "0,low", "0,high", r"line \d+, column 3: .* is given twice"),
        ("policy.csv", "\n1,", "\n2,", "player 2 is not one of 0 to 1"),
        ("policy.csv", "infoset", "state", "names the columns"),
    ],
)
def test_a_damaged_policy_is_refused(write, name, old, new, message):
    path = write(name, (SAMPLES / name).read_text("utf-8").replace(old, new))
    with pytest.raises(jg.GameError, match=message):
        jg.load_policy(jg.load(SAMPLES / "tree.efg"), path)


def test_a_policy_survives_an_editor_that_changes_its_line_ends(tmp_path):
    game, path = jg.zero_sum(np.eye(2), actions=[["a\nb", "c"]] * 2), tmp_path / "p.csv"
    jg.save_policy(game, policy := random_policy(game), path)
    for newline in ("\r\n", "\n", "\r"):
        path.write_text(path.read_text("utf-8"), "utf-8", newline=newline)
        jax.tree.map(np.testing.assert_array_equal, jg.load_policy(game, path), policy)


def test_a_policy_that_is_cut_off_anywhere_is_refused(tmp_path, write):
    game = jg.zero_sum(np.eye(3))
    jg.save_policy(game, ([[0.5, 0.5, 0]], [[0.875, 0.1234375, 0.0015625]]), tmp_path / "p.csv")
    whole = (tmp_path / "p.csv").read_bytes()
    for size in range(len(whole.rstrip(b",\r\n"))):
        for read in (jg.load_policy, jg.read_lock):
            with pytest.raises(jg.GameError):
                read(game, write("cut.csv", whole[:size]))
    half = write("cut.csv", b"".join(whole.splitlines(keepends=True)[:4]))
    with pytest.raises(jg.GameError, match="only 3 of the 6 rows that were saved"):
        jg.read_lock(game, half)
    assert list(jg.read_lock(game, half, players=[0])) == [0]


def test_games_and_policies_are_told_apart(kuhn):
    with pytest.raises(jg.GameError, match=r"expected a game, but .* 'jaxgames policy'"):
        jg.load(SAMPLES / "policy.npz")
    with pytest.raises(jg.GameError, match=r"expected a policy, but .* 'jaxgames game'"):
        jg.load_policy(kuhn, SAMPLES / "tree.npz")


def test_every_kind_of_game_is_stored_whole(tmp_path, kuhn, awkward_tree):
    rng = np.random.default_rng(0)
    batch = kuhn.with_payoffs(rng.normal(size=(2, 3, *kuhn.payoffs.shape)))
    table = jg.normal_form(rng.normal(size=(3, 2, 1, 2)), actions=["ab", "c", "de"], name="t")
    locked = jg.lock(batch, {0: {"J": "bet"}})
    river = jg.load(RIVER)
    games = (kuhn, awkward_tree, batch, table, jg.stack([table] * 3), locked, river)
    for game in (*games, jg.stack([river] * 2), jg.load("leduc_poker(form='factored')")):
        jg.save_game(game, tmp_path / "g.npz")
        assert_same_game(jg.load(tmp_path / "g.npz"), game)


def test_a_stored_game_keeps_its_features(tmp_path, kuhn):
    jg.save_game(kuhn, tmp_path / "g.npz")
    features = jg.load(tmp_path / "g.npz").tree.features()
    jax.tree.map(np.testing.assert_array_equal, features, kuhn.tree.features())


def test_an_edited_game_no_longer_matches_its_fingerprint(tmp_path):
    header, arrays = read_npz(SAMPLES / "tree.npz")
    with (tmp_path / "g.npz").open("wb") as file:
        write_npz(file, header, arrays | {"payoffs": -arrays["payoffs"]})
    with pytest.raises(jg.GameError, match="does not match its fingerprint"):
        jg.load(tmp_path / "g.npz")


def test_only_npz_holds_a_batch(tmp_path, kuhn):
    games, policy = jg.stack([kuhn] * 3), random_policy(kuhn, (3,))
    jg.save_policy(games, policy, tmp_path / "p.npz")
    jax.tree.map(np.testing.assert_array_equal, jg.load_policy(games, tmp_path / "p.npz"), policy)
    with pytest.raises(jg.GameError, match=r"save a batch as \.npz"):
        check_policy_path(games, tmp_path / "p.json")
    with pytest.raises(jg.GameError, match=r"save a batch as \.npz"):
        jg.save_game(games, tmp_path / "g.efg")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, write, kuhn):
    path = write("p.json", "old")

    def interrupted():
        with atomic_write(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(jg.GameError, match="sum to 1"):
        jg.save_policy(kuhn, [np.full((6, 2), np.nan)] * 2, path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("encoding", "place"), [("cp1252", "2, byte 4"), ("utf-16", "1, byte 1")])
def test_text_that_is_not_utf_8_is_refused_with_the_place(write, encoding, place):
    with pytest.raises(jg.GameError, match=rf"m\.csv: line {place}: this is not UTF-8; save"):
        jg.load(write("m.csv", ",L\r\ncafé,1\r\n".encode(encoding)))


def test_a_label_that_is_not_text_is_not_saved_as_another(write):
    path, game = write("m.csv", "old"), jg.zero_sum([[1]], actions=[["\udc80"], ["b"]])
    with pytest.raises(jg.GameError, match="cannot be written as UTF-8"):
        jg.save_game(game, path)
    with pytest.raises(jg.GameError, match="cannot be written as UTF-8"):
        jg.save_policy(game, random_policy(game), path)
    assert path.read_text() == "old"
    jg.save_game(game, path := path.with_suffix(".nfg"))
    assert jg.load(path).actions(0) == game.actions(0)


def test_bad_paths_are_named(tmp_path, kuhn):
    with pytest.raises(jg.GameError, match=r"g\.efg: the folder .* does not exist"):
        jg.save_game(kuhn, tmp_path / "nowhere" / "g.efg")
    with pytest.raises(jg.GameError, match=r"g\.txt: the name must end in one of \.efg"):
        jg.save_game(kuhn, tmp_path / "g.txt")
    with pytest.raises(jg.GameError, match=r"g\.npz: No such file"):
        jg.load(tmp_path / "g.npz")
