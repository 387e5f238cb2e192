import gc
import os
import pathlib
import tempfile

import jax
import pytest

from tests import shape_checks

shape_checks.install()
pytest_plugins = ["tests.resident.stand_in"]

# Several processes share the GPU, if there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# JAX's caches fill the heap, and the default threshold spends 5% of the run on searching it.
gc.set_threshold(200_000)


def pytest_configure(config):
    """Gives the run a fresh compilation cache, which its workers and subprocesses inherit.

    Nearly all of a test's time is compilation, and many tests compile the same programs.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = tempfile.TemporaryDirectory(prefix="jaxgames-tests-")
    config.add_cleanup(folder.cleanup)
    settings = {
        "jax_compilation_cache_dir": folder.name,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(autouse=True, scope="module")
def forget_programs():
    """Each compiled program maps memory, and a process crashes at Linux's limit of 65,530 maps."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="module")
def unoptimized():
    """For a module of short runs that checks what JAX computes, and not the machine code.

    Without LLVM's optimizations they compile in two thirds of the time, in subprocesses too.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        jax.config.update("jax_disable_most_optimizations", True)
        yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def x64():
    """Runs one test in float64."""
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test files beside the checkout."""
    folder = pathlib.Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no ../shared folder")
    return folder
