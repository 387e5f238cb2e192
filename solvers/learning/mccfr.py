"""Monte Carlo counterfactual regret minimization, with tables."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

import jaxgames as jg
from solvers.learning.learner import Learner, Presets, choice, count, rate, tabular
from solvers.learning.parts.choices import proportional
from solvers.learning.parts.memories import added
from solvers.learning.parts.traversals import (
    Traversal,
    for_average,
    sample_externally,
    sample_outcomes,
    traverser_at,
)


class MCCFRKnowledge(NamedTuple):
    """The summed regrets and policies, and each player's baseline at every mover's infosets."""

    regrets: Float[Array, "I A"]
    average: Float[Array, "I A"]
    baselines: Float[Array, "P I A"]


class MCCFR(Learner):
    """Monte Carlo CFR (Lanctot et al. 2009) with baselines (Schmid et al. 2019).

    The players take turns, one per iteration. Iteration t adds t times an unbiased estimate of
    that player's counterfactual regrets, and t times the others' policies where they were sampled;
    with three or more players, in episodes of their own. The policy follows by regret matching. The
    average is returned: in a two-player zero-sum game its NashConv falls as 1/√t with high
    probability.

    Attributes:
        sampling: "external" follows all the traverser's actions, "outcome" only one.
        traversals: How many are sampled in an iteration.
        breadth: For external sampling, the room per traversal for histories of one depth.
        exploration: For outcome sampling, how often the traverser plays uniformly.
        baseline_rate: How far an iteration moves a baseline to its mean return; 0 turns them off.
    """

    sampling: str = choice("external", "outcome")
    traversals: int = count()
    breadth: int = count()
    exploration: float = rate(at_most=1)
    baseline_rate: float = rate(at_most=1)

    presets: ClassVar[Presets] = {
        "default": {
            "iterations": 10_000,
            "traversals": 256,
            "breadth": 4,
            "exploration": 0.6,
            "baseline_rate": 0.1,
        },
        "liars_dice": {"iterations": 2000, "breadth": 16},
        "goofspiel": {"iterations": 2000, "breadth": 24},
    }

    def start(self, environment: jg.Environment, key: PRNGKeyArray) -> MCCFRKnowledge:
        zeros = jnp.zeros(tabular(environment, self).legal_table.shape, jnp.float32)
        return MCCFRKnowledge(zeros, zeros, jnp.stack([zeros] * environment.num_players))

    def learn(
        self,
        environment: jg.Environment,
        knowledge: MCCFRKnowledge,
        t: Int[Array, ""],
        key: PRNGKeyArray,
    ) -> MCCFRKnowledge:
        regrets, average, baselines = knowledge
        policy = proportional(jnp.maximum(regrets, 0), tabular(environment, self).legal_table)
        traverser = traverser_at(environment, t)
        setting = environment, policy.__getitem__, traverser, key
        if self.sampling == "external":
            tree = sample_externally(*setting, traversals=self.traversals, breadth=self.breadth)
        else:
            tree = sample_outcomes(*setting, episodes=self.traversals, exploration=self.exploration)

        def per_infoset(rows: Array, mask: Array, steps: Traversal = tree) -> Array:
            return jnp.zeros_like(regrets).at[steps.observation].add(jnp.where(mask, rows, 0))

        def weighted(rows: Array, mask: Array, steps: Traversal) -> Array:
            weight = (t * steps.weight / self.traversals)[..., None]
            return per_infoset(weight * rows, mask[..., None], steps)

        baseline = baselines[traverser]
        values, returns = tree.values(baseline[tree.observation])
        followed = (tree.boost > 0) & (tree.player >= 0)[..., None]
        visits = per_infoset(jnp.ones_like(returns), followed)
        error = (per_infoset(returns, followed) - visits * baseline) / jnp.maximum(visits, 1)
        played = for_average(environment, policy.__getitem__, tree, key, self.traversals)
        return MCCFRKnowledge(
            added(regrets, weighted(tree.advantages(values), tree.own, tree), t),
            added(average, weighted(played.policy, played.others, played), t),
            baselines.at[traverser].add(self.baseline_rate * error),
        )

    def conclude(
        self, environment: jg.Environment, knowledge: MCCFRKnowledge
    ) -> Float[Array, "I A"]:
        return proportional(knowledge.average, tabular(environment, self).legal_table)
