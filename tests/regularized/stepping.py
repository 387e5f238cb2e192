"""A solver's own steps. They compile much faster than ``solve``, which also measures."""

import jax

from jaxgames import sweeps


@jax.jit
def _stepped(game, solver, iterations, start):
    game = sweeps.prepare(game)
    state = solver.init(game, policy=start)
    state = jax.lax.fori_loop(0, iterations, lambda _, state: solver.step(game, state), state)
    return solver.policy(game, state), state


def stepped(game, solver, iterations=None, start=None):
    """The policy in NumPy, and the state, after so many steps: by default the solver's budget."""
    iterations = solver.budget(game) if iterations is None else iterations
    policy, state = _stepped(game, solver, iterations, start)
    return jax.device_get(policy), state
