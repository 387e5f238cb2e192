"""A large game keeps its layout under locks. It must agree with laying the game out again."""

import chex
import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import sweeps
from jaxgames.forms.locked import structure
from jaxgames.forms.locked.game import LockedGame
from jaxgames.forms.public.structure import public_structure

pytestmark = pytest.mark.usefixtures("unoptimized")


def turn(**betting):
    """Spades, diamonds and clubs are alike, so some hands stand in for others."""
    public_structure.cache_clear()
    return jg.poker.postflop("Ah8h3h2h", pot=10, stack=20, ranges=["KK", "QQ,JTs"], **betting)


def random_policy(game, source):
    weights = [source.random(legal.shape) * legal for legal in game.legal]
    return tuple(w / w.sum(-1, keepdims=True) for w in weights)


def test_both_layouts_agree(x64, monkeypatch):
    game, source = turn(bets={"turn": "a", "river": "50%, a"}, raises=""), np.random.default_rng(0)
    masks = [source.random(len(legal)) < 0.5 for legal in game.legal]
    rows = [own[mask] for own, mask in zip(random_policy(game, source), masks, strict=True)]
    locks = []
    for legal, mask in zip(game.legal, masks, strict=True):
        free = legal[mask] & (source.random(legal[mask].shape) < 0.6)
        free &= (free.sum(1) > 1)[:, None] & (free != legal[mask]).any(1, keepdims=True)
        locks.append(structure.Locks(np.flatnonzero(mask), free))
    assert all(own.free.any() for own in locks)
    policy, found = random_policy(game, source), []
    noise = source.normal(size=game.treeplexes[0].num_sequences)

    def measured(game, policy, noise):
        policies, solver = sweeps.policy_vectors(game, policy), solvers.CompactDCFR()
        plans, noise = sweeps.plans_of(game, policies), sweeps.from_sequences(game, 0, noise)
        payoffs = sweeps.across(game, 0, plans)
        best = sweeps.greedy(game, 0, sweeps.up_max(game, 0, payoffs + noise / 1000))
        vectors = plans[0], payoffs, best, sweeps.up_regret(game, 0, noise, policies[0])
        start = solver.init(game)
        state = jax.lax.fori_loop(0, 3, lambda _, state: solver.step(game, state), start)
        return (
            [sweeps.to_dense(game, 0, vector) for vector in vectors],
            sweeps.values_and_gains(game, policies),
            solver.policy(game, state),
        )

    for kept in (False, True):
        monkeypatch.setattr(structure, "keeps_layout", lambda _, kept=kept: kept)
        locked = LockedGame.on_base(structure.locked_structure(game.structure, locks), game, rows)
        assert locked.structure.in_place == kept
        # The two structures are equal, so each needs a function of its own.
        found.append(jax.jit(lambda *given: measured(*given))(locked, policy, noise))
    chex.assert_trees_all_close(*found, atol=1e-10)


def test_locking_and_storing_list_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr("jaxgames.core.structure.ROWS_AT_ONCE", 100)
    game = turn(raises="a")
    policy = jg.uniform_policy(game)
    locked = jg.lock(jg.lock(game, {0: "uniform"}), {1: policy[1]})
    jg.save_policy(locked, policy, tmp_path / "policy.npz")
    jg.save_game(locked, tmp_path / "game.npz")
    chex.assert_trees_all_equal(jg.load_policy(game, tmp_path / "policy.npz"), policy)
    chex.assert_trees_all_equal(jg.load(tmp_path / "game.npz"), locked)
    jax.eval_shape(lambda game: solvers.CFR().step(game, solvers.CFR().init(game)), locked)
    wrong = np.array(policy[1])
    wrong[250] = 0
    with pytest.raises(jg.GameError, match="must be non-negative") as error:
        jg.lock(game, {1: wrong})

    for own in (*game.treeplexes, *locked.treeplexes):
        assert not {"legal", "parent", "names", "labels", "slot"} & {*vars(own), *vars(own.layout)}
    names, labels = game.infosets(1), game.actions(1)
    assert repr(names[250]) in str(error.value)
    assert tuple(game.infoset_name(1, row) for row in range(len(names))) == names
    assert tuple(map(game.treeplexes[1].labels_at, range(len(names)))) == labels
