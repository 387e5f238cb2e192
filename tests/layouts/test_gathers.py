import jax
import numpy as np
import pytest

from jaxgames.layouts import gathers
from jaxgames.layouts.layout import join

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_an_axis_of_any_length_is_reduced_whole(platform, monkeypatch):
    monkeypatch.setattr(gathers, "platform", lambda: platform)
    random = np.random.default_rng(0)
    tables = [random.uniform(0.5, 1.5, (terms, 3)) for terms in (1, 16, 17, 24, 151)]
    for ours, theirs in ((gathers.total, np.sum), (gathers.largest, np.max)):
        found = jax.jit(lambda tables, ours=ours: list(map(ours, tables)))(tables)
        np.testing.assert_allclose(found, [theirs(table, axis=0) for table in tables], rtol=1e-13)


@pytest.mark.parametrize(
    "shapes", [[(2, 5), (7, 3)], [(3, 2), (4, 5), (2, 1)], [(1, 2**17), (2, 2**16), (5, 3)]]
)
def test_blocks_of_any_size_are_joined_in_order(shapes):
    blocks = [np.random.default_rng(0).uniform(size=(*shape, 2)) for shape in shapes]
    expected = np.concatenate([block.reshape(-1, 2) for block in blocks])
    np.testing.assert_array_equal(jax.jit(join)(blocks), expected)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("lanes", [(), (3,)])
def test_a_weighted_total_is_a_matrix_product(platform, lanes, monkeypatch):
    monkeypatch.setattr(gathers, "platform", lambda: platform)
    random = np.random.default_rng(0)
    weights, terms = random.uniform(size=(37, *lanes)), random.uniform(size=(37, 5, *lanes))
    found = jax.jit(lambda *both: gathers.weighted_total(*both))(weights, terms)
    np.testing.assert_allclose(found, np.einsum("a...,ab...->b...", weights, terms), rtol=1e-13)
