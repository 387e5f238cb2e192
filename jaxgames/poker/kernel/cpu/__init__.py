"""The kernel on a CPU: its library, and the call to it from a traced function or from NumPy.

``threads.cc`` shares out the boards, ``sweep.cc`` follows the instructions, and ``terminals.h``
values folds and showdowns. ``build`` compiles those when the package is installed.
"""

import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxgames.memory import usable_cores
from jaxgames.poker.kernel.cpu import build
from jaxgames.poker.kernel.plan import Cutting, Launch

# Sixteen lanes fill the widest vector, and this many groups keep a large processor's cores busy.
CUTTING = Cutting(lanes=16, groups=128, nodes=np.inf, align=16)
VECTOR_BITS = 512
SWEEP, ZEROS = "jaxgames_sweep", "jaxgames_zeros"
NOT_COMPILED = (
    "the kernel for poker is not compiled{why}; with a C++ compiler installed, run "
    f"`{sys.executable} -m jaxgames.poker.kernel`"
)


def missing() -> str | None:
    """Why there is no kernel, if so."""
    return library if isinstance(library := _library(), str) else None


def lacks(device: Any) -> str | None:
    return missing()


def declines(launch: Launch, device: Any) -> str | None:
    return None


def sweep(launch: Launch, inputs: Sequence[Any], state: Sequence[Any], shapes: Sequence) -> list:
    """The state, which learning updates in place, and then new arrays of those shapes.

    NumPy arrays go to the library directly, so nothing is compiled.
    """
    library: Any = _library()
    options = launch.mode, launch.types, launch.players, usable_cores(), VECTOR_BITS
    buffers = [np.array(options, np.int32), *inputs, *state]
    if all(isinstance(own, np.ndarray) for own in buffers):
        new = [np.zeros(like.shape, like.dtype) for like in shapes]
        arrays = [np.ascontiguousarray(own) for own in (*buffers, *new)]
        call = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data if x.size else None for x in arrays))
        if not library.jaxgames_sweep(call):
            raise MemoryError("the kernel for poker ran out of memory")
        return arrays[1 + len(inputs) :]
    updated = state if launch.learns else ()
    results = jax.ffi.ffi_call(
        SWEEP,
        [*(jax.ShapeDtypeStruct(own.shape, own.dtype) for own in updated), *shapes],
        input_output_aliases={1 + len(inputs) + k: k for k in range(len(updated))},
        vmap_method="sequential",
    )(*buffers)
    return [*state[len(updated) :], *results]


def zeros_like(vectors: Any) -> Any:
    """Traced. They lie in huge pages, which are quicker both to get and to go through."""
    shapes, tree = jax.tree.flatten(jax.eval_shape(lambda: vectors))
    return jax.tree.unflatten(tree, jax.ffi.ffi_call(ZEROS, shapes)())


@functools.cache
def _library() -> ctypes.CDLL | str:
    if not (path := build.library_path()).exists():
        failed = build.FAILURE.exists()
        return NOT_COMPILED.format(why=f" ({build.FAILURE.read_text('utf-8')})" if failed else "")
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        return NOT_COMPILED.format(why=f" for this machine ({error})")
    library.jaxgames_sweep.restype = ctypes.c_bool
    for name in SWEEP, ZEROS:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[f"{name}_handler"]), "cpu")
    return library
