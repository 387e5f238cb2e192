import jax
import pytest


@pytest.fixture(autouse=True)
def unoptimized():
    """Without a GPU, XLA's part is only the reference, and need not be fast."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", before or jax.default_backend() == "cpu")
    yield
    jax.config.update("jax_disable_most_optimizations", before)
