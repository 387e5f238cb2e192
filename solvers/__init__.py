"""Equilibrium solvers for jaxgames."""

import lazy_loader

# The names of ``__init__.pyi`` load on first use. The neural stack is slow to import, and the
# command must be running before JAX loads, or it could not handle a Ctrl-C in that second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
