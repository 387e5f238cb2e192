"""Lets traced code call back into Python or into a kernel of ours, in those programs that can.

Only when the caller's ``jit`` is lowered is it known whether the program runs here, on which
platform and on how many devices. So the choice waits until then, as in ``lax.platform_dependent``,
and the way that is not taken is never traced.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jaxgames.tracing import varying


def where_callbacks_work(
    platform: str, calling: Callable, portable: Callable, like: Any, *arguments: Any
) -> Any:
    """``calling(*arguments)`` on ``platform``, and ``portable(*arguments)`` anywhere else.

    An exported program takes the second too, as does one that the compiler splits among devices.
    Both give arrays of the shapes in ``like``, and neither may close over a tracer.
    """
    (leaves, inputs), (shapes, outputs) = jax.tree.flatten(arguments), jax.tree.flatten(like)
    x64 = jax.config.jax_enable_x64

    def flat(function: Callable, *leaves: Any) -> list[Any]:
        with jax.enable_x64(x64):
            return jax.tree.leaves(function(*jax.tree.unflatten(inputs, leaves)))

    results = _EITHER.bind(
        *leaves,
        platform=platform,
        calling=functools.partial(flat, calling),
        portable=functools.partial(flat, portable),
        shapes=tuple((x.shape, x.dtype) for x in shapes),
    )
    return varying(jax.tree.unflatten(outputs, results), arguments)


def _lowered(
    context: Any, *operands: Any, platform: str, calling: Callable, portable: Callable, **_: Any
) -> Any:
    module, devices = context.module_context, context.module_context.axis_context
    if isinstance(devices, mlir.SPMDAxisContext):
        on_one_device = devices.manual_axes == set(devices.mesh.axis_names)
    else:
        on_one_device = devices.num_devices == 1
    runs_here = list(module.platforms) == [platform] and not module.lowering_parameters.for_export
    return mlir.lower_fun(calling if runs_here and on_one_device else portable)(context, *operands)


def _mapped(
    leaves: Any, axes: Any, *, calling: Callable, portable: Callable, shapes: Any, platform: str
) -> tuple[Any, list[int]]:
    size = next(x.shape[axis] for x, axis in zip(leaves, axes, strict=True) if axis is not None)
    results = _EITHER.bind(
        *leaves,
        platform=platform,
        calling=jax.vmap(calling, tuple(axes)),
        portable=jax.vmap(portable, tuple(axes)),
        shapes=tuple(((size, *shape), dtype) for shape, dtype in shapes),
    )
    return results, [0] * len(results)


_EITHER = Primitive("where_callbacks_work")
_EITHER.multiple_results = True
_EITHER.def_impl(lambda *leaves, portable, **_: portable(*leaves))
_EITHER.def_abstract_eval(lambda *_, shapes, **__: [jax.core.ShapedArray(*own) for own in shapes])
mlir.register_lowering(_EITHER, _lowered, cacheable=False)
batching.primitive_batchers[_EITHER] = _mapped
