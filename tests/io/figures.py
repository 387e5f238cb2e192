"""A game's figures in NumPy, which spares a compilation for each game that is read."""

import numpy as np


def weighted_payoffs(game):
    """The payoffs at each terminal, times the probability that chance leads there."""
    payoffs = np.asarray(game.payoffs).reshape(game.num_players, -1)
    if game.form == "tree":
        tree, chance, reach = game.tree, np.asarray(game.chance), [1.0]
        for parent, action in zip(tree.parent[1:], tree.action[1:], strict=True):
            is_chance = tree.player[parent] == -1
            reach.append(reach[parent] * (chance[tree.row[parent], action] if is_chance else 1))
        payoffs = payoffs * np.array(reach)[tree.terminals]
    return payoffs


def values_and_nash_conv(game, policy=None):
    """Of uniform play, unless a policy is given."""
    policy = policy or [legal / legal.sum(1, keepdims=True) for legal in game.legal]
    sequences, payoffs, plans = game.terminal_sequences(), weighted_payoffs(game), []
    for own, rows, last in zip(game.treeplexes, map(np.asarray, policy), sequences, strict=True):
        plan = [1.0]
        for parent, count, row in zip(own.parent, own.num_actions, rows, strict=True):
            plan += [plan[parent] * p for p in row[:count].tolist()]
        plans.append(np.array(plan)[last])
    values, best = (payoffs * np.prod(plans, 0)).sum(1), []
    for player, own in enumerate(game.treeplexes):
        weights = payoffs[player] * np.prod(np.delete(plans, player, 0), 0)
        q = np.bincount(sequences[player], weights, own.num_sequences)
        for row in reversed(range(len(own.parent))):
            q[own.parent[row]] += q[own.first[row] :][: own.num_actions[row]].max()
        best.append(q[0])
    return values, sum(best) - values.sum()
