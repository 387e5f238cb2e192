"""Dark hex and phantom tic-tac-toe, against plain trees, OpenSpiel and published counts."""

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.forms.phantom.board import HEX, TIC_TAC_TOE, Board
from jaxgames.forms.phantom.game import PhantomGame
from jaxgames.games.phantom import PhantomRules

# Rudolph et al. 2025: the infosets of each player.
PUBLISHED = {
    "dark_hex": (3_720_850, 2_352_067),
    "phantom_ttt": (3_683_314, 2_307_355),
    "dark_hex(abrupt=True)": (16_497_034, 10_828_243),
    "phantom_ttt(abrupt=True)": (14_482_810, 8_827_459),
}
OPENSPIEL = {
    "dark_hex": "dark_hex",
    "phantom_ttt": "phantom_ttt",
    "dark_hex(rows=2, columns=4, abrupt=True)": "dark_hex(num_rows=2,num_cols=4,gameversion=adh)",
}


def random_policy(game):
    source = np.random.default_rng(0)
    weights = [source.uniform(0.1, 1, legal.shape) * legal for legal in game.legal]
    return tuple((w / w.sum(1, keepdims=True)).astype(game.dtype) for w in weights)


@pytest.mark.parametrize(
    "shape",
    [(HEX, 3, 2, False), (TIC_TAC_TOE, 2, 3, True), (TIC_TAC_TOE, 1, 3, False)]
    + [(HEX, *sides, abrupt) for sides in ((5, 1), (1, 2)) for abrupt in (False, True)],
    ids=str,
)
def test_a_small_board_has_the_payoff_matrix_of_its_tree(shape, x64):
    board = Board(*shape)
    game, tree = PhantomGame.of(board, ""), jg.compile_game(PhantomRules(board, ""))
    assert board.num_histories == len(tree.tree.parent)
    source, places = np.random.default_rng(0), []
    for player, (own, plain) in enumerate(zip(game.treeplexes, tree.treeplexes, strict=True)):
        assert sorted(own.names) == sorted(plain.names)
        rows = np.array([plain.row_of[name] for name in own.names], int)
        assert own.labels == tuple(plain.labels[row] for row in rows)
        places.append(np.hstack([0, (plain.first[rows, None] + range(own.shape[1]))[own.legal]]))
        np.testing.assert_array_equal(places[player][own.parent], plain.parent[rows])
    # Payoffs that tell the three outcomes apart, and vectors that need not be plans.
    payoffs = source.normal(size=(2, 3))
    game = game.with_payoffs(payoffs)
    tree = tree.with_payoffs(payoffs[:, np.array([2, 0, 1])[np.asarray(tree.payoffs[0], int)]])
    plans = [source.normal(size=len(own)) for own in places]

    @jax.jit
    def across(game, *plans):
        plans = [sweeps.from_sequences(game, p, plan) for p, plan in enumerate(plans)]
        return [sweeps.to_sequences(game, p, sweeps.across(game, p, plans)) for p in range(2)]

    found = across(game, *(plan[own] for plan, own in zip(plans, places, strict=True)))
    ends = tree.terminal_sequences()
    for p, own in enumerate(places):
        terms = np.asarray(tree.payoffs[p]) * plans[1 - p][ends[1 - p]]
        np.testing.assert_allclose(found[p], np.bincount(ends[p], terms, len(own))[own], atol=1e-9)


@pytest.mark.parametrize("spec", PUBLISHED)
def test_the_infosets_are_as_many_as_published(spec):
    def infosets(own):
        below = np.zeros(len(own.moves_at), np.int64)
        after = np.arange(len(below))[:, None, None] + own.board.digit[:, None] * np.array([1, 2])
        for _ in range(own.board.size):
            below = 1 + (below.take(after, mode="clip") * own.continues).sum((1, 2))
        return below[0]

    players = jg.load(spec).treeplexes
    assert tuple(map(infosets, players)) == PUBLISHED[spec]
    if "abrupt" not in spec:  # Listing the others takes seconds.
        assert tuple(own.shape[0] for own in players) == PUBLISHED[spec]


@pytest.mark.parametrize("spec", OPENSPIEL)
def test_episodes_replay_in_openspiel_with_the_same_tensors(spec):
    theirs, game = pytest.importorskip("pyspiel").load_game(OPENSPIEL[spec]), jg.load(spec)
    environment = jg.environment(game)

    def uniformly(observations, _):
        legal = jax.vmap(environment.legal)(observations)
        return legal / legal.sum(1, keepdims=True)

    record = jax.jit(lambda key: jg.play(environment, uniformly, key, 200))(jax.random.key(0))
    record = jax.device_get(record)
    features = jax.jit(jax.vmap(environment.features))(record.observation[record.live])
    assert len(np.unique(features, axis=0)) == len(np.unique(record.observation[record.live]))
    for episode, returns in enumerate(record.returns):
        state = theirs.new_initial_state()
        for step in np.flatnonzero(record.live[:, episode]):
            player = int(record.player[step, episode])
            row = int(record.observation[step, episode]) - player * game.treeplex(0).shape[0]
            (tensor,), (actions,), _ = game.structure.openspiel_rows(player, range(row, row + 1))
            assert player == state.current_player()
            assert tensor.tolist() == state.information_state_tensor()
            assert actions[actions >= 0].tolist() == state.legal_actions()
            assert game.select_infosets(player, game.infoset_name(player, row)) == [row]
            state.apply_action(record.action[step, episode])
        assert state.is_terminal()
        assert returns.tolist() == state.returns()


def test_a_function_is_judged_as_in_the_tree():
    game, tree = jg.load("dark_hex(2, 2)"), jg.load("dark_hex(2, 2, form='tree')")

    def network(player, tensors, legal):
        weights = np.random.default_rng(player).normal(size=(tensors.shape[1], 4))
        odds = np.exp(tensors @ weights) * legal
        return odds / odds.sum(1, keepdims=True)

    policy = jg.policy_from_function(game, network, batch_size=7)
    same = jg.policy_from_table(tree, jg.policy_table(game, policy))
    np.testing.assert_allclose(
        jg.deviation_gains(game, policy), jg.deviation_gains(tree, same), 1e-5
    )


def test_a_lock_is_obeyed_in_the_sweeps_and_in_play():
    game = jg.lock(jg.load("dark_hex(2, 2)"), {0: {"start": {"b2": 1}}})
    environment, policy = jg.environment(game), game.complete(random_policy(game))
    table = environment.join(random_policy(game))
    play = jax.jit(lambda key: jg.play(environment, lambda at, _: table[at], key, 20_000).returns)
    np.testing.assert_allclose(
        play(jax.random.key(0)).mean(0), jg.expected_values(game, policy), atol=0.025
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("dark_hex(rows=4)", "1 to 9 cells, not 4 x 3"),
        ("dark_hex(rows=0)", "rows must be an integer of at least 1"),
        ("phantom_ttt(abrupt='yes')", "abrupt must be True or False"),
        ("dark_hex(form='tree')", "has more than .* nodes"),
    ],
)
def test_bad_boards_are_refused(spec, message):
    with pytest.raises(jg.GameError, match=message):
        jg.load(spec)


@pytest.mark.parametrize("name", ["a1-", "a1+ a1-", "c1+", "a1", "", "a1+ a2+"])
def test_a_name_that_no_infoset_has_is_refused(name):
    with pytest.raises(jg.GameError, match="unknown information set of player 0"):
        jg.load("dark_hex(2, 2)").select_infosets(0, name)


def test_what_needs_a_tree_is_refused_with_advice_that_works(tmp_path):
    with pytest.raises(jg.GameError, match="take a small board") as refusal:
        jg.save_game(jg.load("dark_hex(2, 2)"), tmp_path / "hex.efg")
    jg.save_game(jg.load(str(refusal.value).partition("as in ")[2]), tmp_path / "hex.efg")
    assert jg.load(tmp_path / "hex.efg").tree is not None
