from fractions import Fraction

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.normal_forms.exact_table import ExactTable
from jaxgames.normal_forms.rationals import as_distributions, as_fractions

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_people_write_is_read_back(dtype):
    written = (
        "0 -7 0.1 -12.3456 7.577 1/3 -51/52 1/1326 100/7 513/1024 1e-30 3e30 0.333333 16777215"
    )
    fractions = [*map(Fraction, written.split()), Fraction(3 * 2**40)]
    assert as_fractions(np.array(fractions, dtype)).tolist() == fractions


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_float_stays_within_its_last_places(dtype):
    rng, finfo = np.random.default_rng(0), np.finfo(dtype)
    exponents = rng.integers(finfo.minexp, finfo.maxexp - 4, 1000) * (np.arange(1000) % 2)
    numbers = np.ldexp(rng.normal(size=1000), exponents).astype(dtype)
    numbers[:3] = finfo.max, finfo.tiny, finfo.smallest_subnormal
    back = as_fractions(numbers).astype(float).astype(dtype)
    np.testing.assert_array_max_ulp(back, numbers, 4 if dtype == np.float64 else 0)


def test_a_float64_may_have_been_computed():
    computed = np.array([0.1 + 0.2, 1 - 0.9, 3 * 1e-30, 10**15 + 1, 2**53 - 1])
    meant = "0.3", "0.1", "3e-30", 10**15 + 1, 2**53 - 1
    assert as_fractions(computed).tolist() == [*map(Fraction, meant)]


def test_distributions_sum_to_one():
    rows = np.array([[1 / 1326, 1325 / 1326, 0], [np.pi / 4, 0, 1 - np.pi / 4]], np.float32)
    read = as_distributions(rows)
    assert read[0, 1] == Fraction(1325, 1326)
    assert read.sum(1).tolist() == [1, 1]


def test_a_reduced_normal_form_keeps_its_ties():
    kuhn = jg.load("kuhn_poker")
    table = as_fractions(np.asarray(jg.reduced_normal_form(kuhn).payoffs))
    assert {x.denominator for x in table.flat} == {1, 2, 3, 6}


def test_the_exact_table_of_a_locked_tree_is_that_of_the_sweeps():
    locks = {0: {"J": {"check": 0.7, "bet": 0.3}}, 1: {"Q bet": {"fold": 0.4, "call": 0.6}}}
    game = jg.lock(jg.load("kuhn_poker"), locks)
    table, pure = ExactTable.of(game), jg.pure_policies(game)
    expected = jg.expected_values(game, np.broadcast_arrays(pure[0][:, None], pure[1][None]))
    found = (table.numerators / table.denominator).astype(float)
    np.testing.assert_allclose(np.moveaxis(found, 0, -1), expected, atol=1e-6)
