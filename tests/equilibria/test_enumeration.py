import itertools
import json
from fractions import Fraction

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames.normal_forms.exact_table import ExactTable
from solvers.equilibria import enumeration
from solvers.numerics.polyhedra import Budget


def mixtures(equilibria):
    return sorted(tuple(tuple(rows[0]) for rows in own.exact_policy) for own in equilibria)


def unmeasured(payoffs):
    """The exact equilibria of a table of integers, which need nothing to be compiled."""
    (x, y), indices = enumeration.extreme_equilibria(payoffs, Budget(1e8))
    pairs = ((x[i], y[j]) for i, j in indices)
    return sorted(tuple(tuple(own * Fraction(1, sum(own))) for own in pair) for pair in pairs)


def by_brute_force(A, B):
    """Solves every square subsystem for the vertices, and tries every pair of them."""

    def vertices(theirs):
        size, found = len(theirs), set()
        facets = np.vstack([np.eye(size, size + 1), np.c_[-theirs.T, np.ones(theirs.shape[1])]])
        for chosen in itertools.combinations(facets, size):
            system = np.vstack([*chosen, np.hstack([np.ones(size), 0])])
            if abs(np.linalg.det(system)) > 0.5:
                point = np.linalg.inv(system)[:, -1]
                if (facets @ point > -1e-9).all():
                    found.add(tuple(Fraction(p).limit_denominator(10**4) for p in point[:-1]))
        return map(np.array, found)

    pairs = itertools.product(vertices(B), vertices(A.T))
    return sorted(
        (tuple(x), tuple(y))
        for x, y in pairs
        if x @ A @ y == max(A @ y) and x @ B @ y == max(x @ B)
    )


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_a_coordination_game_has_one_for_each_set_of_actions(size):
    sets = (own for own in itertools.product([0, 1], repeat=size) if any(own))
    even = [tuple(Fraction(x, sum(own)) for x in own) for own in sets]
    assert unmeasured(np.array([np.eye(size, dtype=object)] * 2)) == sorted(
        zip(even, even, strict=True)
    )


def test_von_stengels_game_has_75():
    # The left half of the version of Savani and von Stengel (2006). The right is it turned round.
    columns = [
        [[-81, -180, 20, -30, 270, 90], [72, -180, 297, -333, 270, -153]],
        [[36, 72, -3, 17, -153, -36], [36, -81, 126, -126, 90, -36]],
        [[-126, -333, 42, -33, 297, 126], [17, -30, 42, -33, 20, -3]],
    ]
    left = np.moveaxis(columns, 0, 2)
    game = jg.normal_form(np.concatenate([left, np.flip(left, (1, 2))], axis=2))
    found = solvers.nash_equilibria(game)
    assert len(set(mixtures(found))) == len(found) == found[-1].component + 1 == 75
    welfare = [sum(own.exact_values) for own in found]
    assert welfare == sorted(welfare, reverse=True)
    A, B = np.asarray(game.payoffs, int)
    for own in found:
        (x,), (y,) = own.exact_policy
        assert [*own.exact_values] == [x @ A @ y, x @ B @ y] == [max(A @ y), max(x @ B)]
        np.testing.assert_allclose(own.values, own.exact_values.astype(float), rtol=1e-7)
        assert own.gap == own.nash_conv < 1e-4


def test_tables_full_of_ties_match_brute_force():
    rng = np.random.default_rng(0)
    for trial in range(120):
        shape = [(3, 3), (4, 4), (2, 8), (5, 3), (1, 3)][trial % 5]
        A, B = rng.integers(0, rng.integers(2, 5), (2, *shape))
        B = 2 - A if trial % 4 == 0 else B
        assert unmeasured(np.array([A, B], object)) == by_brute_force(A, B), (A, B)


def test_faces_and_whole_polyhedra_agree_past_one_word_of_labels(monkeypatch):
    rng = np.random.default_rng(0)
    angles = rng.integers(-20, 21, (2, 70))
    # Every column is the best reply to something, so none is dropped.
    B = np.vstack([angles, -(angles**2).sum(0) // 40])
    payoffs = np.array([rng.integers(0, 3, B.shape), B], object)
    by_faces = unmeasured(payoffs)
    monkeypatch.setattr(enumeration, "LOPSIDED", 100)
    assert unmeasured(payoffs) == by_faces != []


def test_a_line_of_equilibria_is_one_component():
    # Entry deterrence: staying out is stable for as long as a fight is at least as likely as not.
    game = jg.normal_form([[[0, 0], [-1, 1]], [[3, 3], [-1, 1]]])
    found = solvers.nash_equilibria(game)
    assert [own.component for own in found] == [0, 0, 1]
    assert mixtures(found[:2]) == [((1, 0), (0.5, 0.5)), ((1, 0), (1, 0))]
    assert repr(found[2]) == "<Equilibrium: (0, 1) against (0, 1); values (1, 1); gap 0>"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("scale", "offset"), [(0.1, 0), (1 / 3, 1 / 7), (0.01, 100), (1e-30, 0)])
def test_rounded_payoffs_keep_their_ties(x64, dtype, scale, offset):
    # The last action is as good as an even mixture of the others.
    A = np.array([[3, 1, 2], [1, 5, 3], [2, 3, 3]])
    whole = np.array([A, A.T])
    game = jg.normal_form((whole * scale + offset).astype(dtype))
    assert unmeasured(ExactTable.of(game).numerators) == by_brute_force(*whole)


def test_a_small_difference_is_not_a_tie(x64):
    def count(last):
        game = jg.normal_form([[[1, 1], [1, last]]] * 2)
        return len(unmeasured(ExactTable.of(game).numerators))

    assert [count(1 + 1e-14), count(1), count(1 - 1e-14)] == [2, 4, 3]


def test_kuhn_poker_has_kuhns_family():
    game = jg.load("kuhn_poker")
    found = solvers.nash_equilibria(game)
    jack, king = (game.infosets(0).index(card) for card in "JK")
    bluffs = [own.exact_policy[0][jack, 1] for own in found]
    assert (min(bluffs), max(bluffs)) == (0, Fraction(1, 3))
    assert len({tuple(own.exact_policy[0].flat) for own in found}) == len(found)
    for own, bluff in zip(found, bluffs, strict=True):
        assert own.exact_policy[0][king, 1] == 3 * bluff
        assert own.exact_values[0] == Fraction(-1, 18)
        assert own.component == 0
        assert own.gap < 1e-6


def test_a_lock_counts_as_chance():
    game = jg.lock(jg.load("rock_paper_scissors"), {0: {"root": {"rock": 2 / 3, "paper": 1 / 3}}})
    (found,) = solvers.nash_equilibria(game)
    assert mixtures([found]) == [((Fraction(2, 3), Fraction(1, 3), 0), (0, 1, 0))]
    assert found.exact_values[1] == Fraction(2, 3)


# The distinct ones that pygambit 17.0.0b2 finds in rational arithmetic; for a tree, as mixtures.
GAMBIT = {
    "8x8.nfg": 5, "csg2.nfg": 4, "deg1.nfg": 6, "deg2.nfg": 7, "perfect1.nfg": 9, "todd1.nfg": 5,
    "vd.nfg": 10, "winkels.nfg": 12, "yamamoto.nfg": 2, "zero.nfg": 4, "2smp.efg": 16,
    "bhg4.efg": 11, "centcs10.efg": 32, "hs1.efg": 10, "pvw.efg": 19, "w_ex2.efg": 136,
    "wilson1.efg": 7, "work2.efg": 47,
}  # fmt: skip


def test_gambits_games(shared):
    expected = json.loads((shared / "gambit/expected.json").read_text())
    for name, count in GAMBIT.items():
        table = ExactTable.of(jg.load(shared / "gambit" / name))
        found = unmeasured(table.numerators)
        assert len(found) == count, name
        if "value" in expected[name]:
            values = {np.dot(x, table.numerators[0]) @ y / table.denominator for x, y in found}
            assert [*values] == [pytest.approx(expected[name]["value"], abs=1e-9)]


def test_what_cannot_be_enumerated_is_refused_with_the_call_to_use():
    small = jg.load("shapley")
    for game, message in [
        (jg.zero_sum(np.eye(200)), r"200 x 200 cells.*solvers.linear_program$"),
        (jg.load("leduc_poker"), r"reduced normal form has over 10\^15"),
        (jg.load('leduc_poker(form="factored")'), 'form="tree"'),
        (jg.normal_form(np.zeros((3, 2, 2, 2))), r"two players, not 3.*solvers.nash_equilibrium$"),
        (small.with_payoffs(np.zeros((2, 2, 3, 3))), "not a batch"),
        ("shapley", "needs a compiled Game"),
    ]:
        with pytest.raises(jg.GameError, match=message):
            solvers.nash_equilibria(game)
    with pytest.raises(jg.GameError, match="runs on the host"):
        jax.jit(solvers.nash_equilibria)(small)
    with pytest.raises(
        jg.GameError, match=r"10 x 10 strategies .* effort=0\.01.*nash_equilibrium$"
    ):
        solvers.nash_equilibria(jg.normal_form([np.eye(10)] * 2), effort=0.01)
    with pytest.raises(jg.GameError, match="effort must be"):
        solvers.nash_equilibria(small, effort=float("nan"))
