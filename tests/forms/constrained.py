"""A best response under linear constraints on the plan, by SciPy, in a game without locks."""

import jax
import numpy as np
from scipy import optimize, sparse

from jaxgames import sweeps
from jaxgames.core.structure import flow_entries


@jax.jit
def values_and_plans(game, policy):
    plans = sweeps.plans_of(game, sweeps.policy_vectors(game, policy))
    return [
        [sweeps.to_sequences(game, p, x) for x in (sweeps.across(game, p, plans), plan)]
        for p, plan in enumerate(plans)
    ]


def share_of(own, rows, weights, actions, share):
    """The constraint that, over some weighted infosets, the actions have that share."""
    constraint = np.zeros(own.num_sequences)
    np.add.at(constraint, own.first[rows, None] + np.array(actions), weights[:, None])
    np.add.at(constraint, own.parent[rows], -share * weights)
    return constraint


def fixed_shares(game, player, plays):
    own = game.treeplexes[player]
    return [
        share_of(own, [row], np.ones(1), [own.labels_at(row).index(action)], share)
        for name, play in plays.items()
        for row in game.select_infosets(player, name)
        for action, share in play.items()
    ]


def best_gain(game, policy, player, constraints):
    own = game.treeplexes[player]
    values, plan = (np.asarray(x, float) for x in values_and_plans(game, policy)[player])
    signs, *cells = flow_entries(own.parent, own.num_actions)
    matrix = sparse.vstack([sparse.coo_array((signs, cells)), sparse.coo_array(constraints)])
    scale = abs(values).max()
    found = optimize.linprog(-values / scale, A_eq=matrix, b_eq=np.eye(1, matrix.shape[0])[0])
    return values @ (found.x - plan)
