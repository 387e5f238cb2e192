"""What every registered form must do. A new form joins by being registered."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgames as jg
import solvers
from jaxgames import sweeps
from jaxgames.core.game import FORMS

pytestmark = pytest.mark.parametrize("form", sorted(FORMS))


def random_policy(game):
    source = np.random.default_rng(1)
    weights = [source.uniform(0.1, 1, legal.shape) * legal for legal in game.legal]
    return game.complete(tuple((w / w.sum(1, keepdims=True)).astype(game.dtype) for w in weights))


def if_offered(game, call):
    """A form may lack a part of the contract, but must then say so by name."""
    try:
        return call()
    except jg.GameError as error:
        message = str(error)
    assert f"a {game.form} game" in message
    return None


def test_names_and_best_responses(form):
    game = FORMS[form].example()
    assert type(game) is FORMS[form]
    jg.check_game(game)
    for player in range(game.num_players):
        row = len(game.legal[player]) - 1
        if form == "postflop":  # A row that stands for other suits too is not chosen by one name.
            row = game.infosets(player).index(("JsJh", "QsJs check")[player])
        assert [*game.select_infosets(player, game.infosets(player)[row])] == [row]
        assert [*map(len, game.actions(player))] == game.legal[player].sum(1).tolist()


def test_the_sweeps_agree_with_the_public_order(form):
    """Each is worked out again here, from the parent of each infoset alone."""
    game = FORMS[form].example()
    policy, source = random_policy(game), np.random.default_rng(2)
    payoffs = [source.normal(size=own.num_sequences).astype(game.dtype) for own in game.treeplexes]

    @jax.jit
    def swept(game, policy):
        found = []
        for p, own in enumerate(sweeps.policy_vectors(game, policy)):
            values = sweeps.from_sequences(game, p, payoffs[p])
            vectors = sweeps.down(game, p, own), sweeps.up(game, p, values, own)
            vectors += (sweeps.up_soft(game, p, values),)
            found.append([sweeps.to_sequences(game, p, vector) for vector in vectors])
        return found

    for own, rows, values, found in zip(
        game.treeplexes, policy, payoffs, swept(game, policy), strict=True
    ):
        shares = np.hstack([1, np.asarray(rows)[own.legal]])
        plan, expected, soft = shares.copy(), values.copy(), values.copy()
        infosets = [
            (p, slice(f, f + n))
            for p, f, n in zip(own.parent, own.first, own.num_actions, strict=True)
        ]
        for parent, actions in infosets:
            plan[actions] *= plan[parent]
        for parent, actions in reversed(infosets):
            expected[parent] += expected[actions] @ shares[actions]
            soft[parent] += np.logaddexp.reduce(soft[actions])
        np.testing.assert_allclose(found, [plan, expected, soft], rtol=1e-5, atol=1e-5)


def test_a_batch_is_solved_like_its_games(form):
    game = FORMS[form].example()
    alone = solvers.solve(game, solvers.CFRPlus(), 300)
    together = solvers.solve(jg.stack([game, game]), solvers.CFRPlus(), 300)
    assert alone.nash_conv < 0.02 * np.ptp(game.payoff_bounds())
    np.testing.assert_allclose(together.values, [alone.values] * 2, atol=1e-4)


def test_the_sequence_form_gives_the_values(form):
    game = FORMS[form].example()
    if tables := if_offered(game, lambda: jg.sequence_form(game)):
        policy = random_policy(game)
        plans = zip(jg.realization_plan(game, policy), game.legal, strict=True)
        x, y = (np.hstack([1, np.asarray(plan)[legal]]) for plan, legal in plans)
        expected = [x @ tables.A @ y, x @ tables.B @ y]
        np.testing.assert_allclose(jg.expected_values(game, policy), expected, atol=1e-6)


def test_sampled_play_gives_the_values(form):
    game, episodes = FORMS[form].example(), 20_000
    if environment := if_offered(game, lambda: jg.environment(game)):
        policy = random_policy(game)
        table = environment.join(policy)
        play = jax.jit(lambda key: jg.play(environment, lambda at, _: table[at], key, episodes))
        returns = np.asarray(play(jax.random.key(0)).returns)
        error = abs(returns.mean(0) - np.asarray(jg.expected_values(game, policy)))
        assert (error < 4 * returns.std(0) / np.sqrt(episodes)).all()


def test_storing(form, tmp_path):
    game = FORMS[form].example()
    if if_offered(game, game.to_stored):
        jg.save_game(game, tmp_path / "game.npz")
        stored = jg.load(tmp_path / "game.npz")
        assert (type(stored), stored.fingerprint) == (type(game), game.fingerprint)
        chex.assert_trees_all_equal(stored, game)
        jg.save_policy(game, random_policy(game), tmp_path / "policy.npz")
        policy = jg.load_policy(stored, tmp_path / "policy.npz")
        chex.assert_trees_all_close(policy, random_policy(game))


def test_a_prepared_game_answers_for_its_own_numbers(form):
    game = FORMS[form].example()
    prepared, policy = jax.jit(sweeps.prepare)(game), random_policy(game)
    slope = jax.jit(jax.grad(lambda game: jg.expected_values(game, policy)[0], allow_int=True))
    assert any(jnp.any(leaf) for leaf in jax.tree.leaves(slope(game)))
    assert prepared.operator is not None
    assert dataclasses.replace(prepared).operator is None
    slopes = map(jax.tree.leaves, (dataclasses.replace(slope(prepared)), slope(game)))
    # A leaf of whole numbers has no slope.
    chex.assert_trees_all_close(*([x for x in own if x.dtype != jax.float0] for own in slopes))
