"""What the subgames are checked against: plain recursion over the histories of a tree."""

import collections
import functools

import numpy as np

from jaxgames.rules.tree import CHANCE, TERMINAL


class Histories:
    """One game's nodes, with nothing of the sweeps."""

    def __init__(self, game):
        self.tree = game.tree
        self.payoffs, self.chance = np.asarray(game.payoffs), np.asarray(game.chance)
        self.children, self.members = collections.defaultdict(list), collections.defaultdict(list)
        for node, parent in enumerate(self.tree.parent):
            self.children[parent].append(node)
            self.members[self.key(node)].append(node)

    def key(self, node):
        return int(self.tree.player[node]), int(self.tree.row[node])

    def closure(self, player, row):
        found, waiting = set(), [*self.members[player, row]]
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += self.children[node] + self.members[self.key(node)]
        return found

    def best_value(self, policy, player, reaches):
        """What a best response wins below some nodes, which come with the others' reach."""
        value, infosets = 0, collections.defaultdict(list)
        while reaches:
            node, reach = reaches.pop()
            mover, row = self.key(node)
            if mover == TERMINAL:
                value += reach * self.payoffs[player, row]
            elif mover == player:
                infosets[row].append([(child, reach) for child in self.children[node]])
            else:
                odds = self.chance[row] if mover == CHANCE else policy[mover][..., row, :].T
                reaches += [(child, reach * odds[k]) for k, child in enumerate(self.children[node])]
        for members in infosets.values():
            after = [self.best_value(policy, player, [*own]) for own in zip(*members, strict=True)]
            value += functools.reduce(np.maximum, after)
        return value


def random_policies(game, count, seed=0):
    """A batch in which many actions are never played."""
    rng, tables = np.random.default_rng(seed), []
    for legal in game.legal:
        weights = rng.uniform(size=(count, *legal.shape)) * legal
        weights *= (weights > 0.3) | (weights == weights.max(-1, keepdims=True))
        tables.append((weights / weights.sum(-1, keepdims=True)).astype(np.float32))
    return tuple(tables)
