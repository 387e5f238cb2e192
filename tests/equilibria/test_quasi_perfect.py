import numpy as np
import pytest

import jaxgames as jg
import solvers
from solvers.equilibria import quasi_perfect


@pytest.fixture(params=["exact", "HiGHS"], autouse=True)
def arithmetic(request, monkeypatch):
    if request.param == "HiGHS":
        monkeypatch.setattr(quasi_perfect, "EXACT_SEQUENCES", 0)


class Listed:
    """Rules whose states are the nodes themselves, or at the end the first player's payoff."""

    num_players = 2

    def __init__(self, tree):
        self.tree = tree

    def root(self):
        return self.tree

    def expand(self, state):
        if isinstance(state, jg.Chance | jg.Decision):
            return state
        return jg.Terminal((state, -state))


def refined(game):
    result = solvers.linear_program(game, refinement="quasi_perfect")
    assert result.status == solvers.Status.DONE
    return jg.policy_table(game, result.policy)


@pytest.mark.parametrize(("prize", "offset"), [(1000, 0), (1e-12, 0), (1, 1e6)])
@pytest.mark.parametrize("guesses", [("ace", "other"), ("other", "ace")])
def test_guess_the_ace(prize, offset, guesses):
    """Miltersen and Sørensen's game. The dealer never offers the bet, so any guess is optimal."""

    def dealt(card):
        payoffs = {own: offset - prize * (own == card) for own in guesses}
        return jg.Decision(0, card, {"stop": offset, "offer": jg.Decision(1, "offered", payoffs)})

    deal = jg.Chance({"ace": (1 / 52, dealt("ace")), "other": (51 / 52, dealt("other"))})
    game, stop = jg.compile_game(Listed(deal)), {card: {"stop": 1, "offer": 0} for card in guesses}
    assert refined(game) == (stop, {"offered": {"ace": 0, "other": 1}})
    lenient = jg.policy_from_table(game, [stop, {"offered": {"ace": 1}}])
    assert jg.nash_conv(game, lenient) == 0


def test_with_perfect_information_it_is_backward_induction_at_every_node():
    rng, best = np.random.default_rng(0), {}

    def grown(path):
        if len(path) == 6:
            return (payoff := int(rng.integers(1000))), payoff
        player, children = len(path) % 2, {move: grown(path + move) for move in "lr"}
        best[path] = (min if player else max)(children, key=lambda move: children[move][1])
        node = jg.Decision(player, path, {move: child[0] for move, child in children.items()})
        return node, children[best[path]][1]

    first, second = refined(jg.compile_game(Listed(grown("")[0])))
    assert all((first | second)[path][move] == 1 for path, move in best.items())


def test_no_policy_is_weakly_dominated_though_plain_ones_are():
    kuhn, rng = jg.load("kuhn_poker"), np.random.default_rng(0)
    payoffs = rng.integers(0, 2, (6, 1, kuhn.payoffs.shape[1])) * np.array([[1], [-1]])

    def dominated(refinement):
        result = solvers.linear_program(kuhn.with_payoffs(payoffs), refinement)
        assert np.max(np.asarray(result.nash_conv)) < 1e-6
        return sum(
            solvers.dominating_policy(kuhn.with_payoffs(own), np.asarray(rows)[n], p, weak=True)
            is not None
            for n, own in enumerate(payoffs)
            for p, rows in enumerate(result.policy)
        )

    assert dominated("quasi_perfect") == 0 < dominated(None)


def test_against_a_player_who_never_bets_a_king_would_still_call():
    passive = {name: {"check": 1} for name in "JQK"}
    _, second = refined(jg.lock(jg.load("kuhn_poker"), {0: passive}))
    assert second["K check"]["bet"] == 1


def test_ruinous_rows_change_nothing():
    rng = np.random.default_rng(0)
    table, ruin = rng.random((4, 6)), -1e12 * (1 + rng.random((6, 6)))
    found = solvers.linear_program(jg.zero_sum(np.vstack([table, ruin])), "quasi_perfect")
    plain = solvers.linear_program(jg.zero_sum(table))
    np.testing.assert_allclose(found.policy[0][:, :4], plain.policy[0], atol=1e-6)
    np.testing.assert_allclose(found.policy[1], plain.policy[1], atol=1e-6)


def test_bad_input_is_refused():
    with pytest.raises(jg.GameError, match="did you mean 'quasi_perfect'"):
        solvers.linear_program(jg.load("kuhn_poker"), refinement="quasi-perfect")
    with pytest.raises(jg.GameError, match="constant-sum"):
        solvers.linear_program(jg.load("shapley"), refinement="quasi_perfect")
    with pytest.raises(jg.GameError, match='form="tree"'):
        solvers.linear_program(jg.load('leduc_poker(form="factored")'), "quasi_perfect")
