import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import jaxgames as jg
from jaxgames.plotting.figures import save_figure
from solvers import Trace

KUHN = jg.load("kuhn_poker")
# As a formula, matplotlib would refuse this.
DOLLARS = r"$\nope{x$"


def result(nash_conv, iterations=(1, 10, 100), **more):
    gaps = np.asarray(nash_conv, float)
    return SimpleNamespace(trace=Trace(np.broadcast_to(iterations, gaps.shape), gaps), **more)


def texts(figure):
    from matplotlib.text import Text

    figure.draw_without_rendering()
    return {text.get_text() for text in figure.findobj(Text)}


class OneMove:
    num_players = 1

    def root(self):
        return None

    def expand(self, state):
        if state is None:
            return jg.Decision(0, DOLLARS, {"a" + DOLLARS: 1, "b": 0})
        return jg.Terminal([state])


def test_timed_results_are_drawn_against_iterations_and_time():
    timed = result([1, 0.1, 0.01], seconds=np.array([0.5, 1, 2]))
    figure = jg.plot_convergence({DOLLARS: timed, "_hidden": timed}, title="t" + DOLLARS)
    left, right = figure.axes
    assert left.lines[0].get_xydata().tolist() == [[1, 1], [10, 0.1], [100, 0.01]]
    assert right.lines[0].get_xdata().tolist() == [0.5, 1, 2]
    assert (left.get_xscale(), left.get_yscale()) == ("log", "log")
    assert {DOLLARS, "_hidden", "t" + DOLLARS} <= texts(figure)
    assert len(jg.plot_convergence(timed, against="iterations").axes) == 1


def test_a_batch_is_drawn_as_its_median_and_two_bands():
    gaps = np.arange(101)[:, None] * np.array([1, 0.1, 0.01])
    (ax,) = jg.plot_convergence(result(gaps)).axes
    assert ax.lines[0].get_ydata() == pytest.approx([50, 5, 0.5])
    edges = [band.get_paths()[0].vertices for band in ax.collections]
    assert [set(edge[edge[:, 0] == 1, 1]) for edge in edges] == [{5, 95}, {25, 75}]


def test_a_list_of_runs_is_drawn_as_one_band_in_which_each_keeps_its_latest_record():
    runs = [
        result([8, 4, 2], seconds=np.array([1, 2, 4])),
        result([6, 2], (1, 5), seconds=np.array([2, 3])),
    ]
    left, right = jg.plot_convergence({"seeds": runs}).axes
    assert left.lines[0].get_xydata().tolist() == [[1, 7], [5, 5], [10, 3], [100, 2]]
    assert right.lines[0].get_xydata().tolist() == [[2, 5], [3, 3], [4, 2]]
    assert len(left.collections) == 2


def test_a_measurement_is_drawn_in_place_of_nash_conv():
    found = {DOLLARS: np.array([1, 0, -1]), "pair": np.ones((3, 2))}
    measured = SimpleNamespace(trace=Trace(np.array([1, 2, 3]), None, found))
    figure = jg.plot_convergence(measured, measurement=DOLLARS)
    assert figure.axes[0].lines[0].get_ydata().tolist() == [1, 0, -1]
    assert figure.axes[0].get_yscale() == "linear"
    assert DOLLARS in texts(figure)
    for name, message in (("pair", "needs a number"), ("pear", "did you mean 'pair'")):
        with pytest.raises(jg.GameError, match=message):
            jg.plot_convergence(measured, measurement=name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "odd", [result([0, 0, 0]), result([1, 0, np.nan]), result([1], [0]), result([[np.nan] * 3] * 2)]
)
def test_exact_diverged_and_empty_runs_draw_without_a_warning(odd):
    assert "NashConv" in texts(jg.plot_convergence(odd))


def test_a_diverged_run_counts_as_the_worst():
    runs = result([[1, 1, 1], [2, 2, np.nan], [3, np.nan, np.nan]])
    median = jg.plot_convergence(runs).axes[0].lines[0]
    np.testing.assert_array_equal(median.get_ydata(), [2, 2, np.nan])


def test_the_simplex_puts_pure_strategies_in_their_corners():
    path = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1 / 3] * 3])
    figure = jg.plot_simplex({DOLLARS: path[:, None]}, ["a" + DOLLARS, "b", "c"])
    expected = [[0, 0], [1, 0], [0.5, 3**0.5 / 2], [0.5, 3**0.5 / 6]]
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), expected)
    assert {DOLLARS, "a" + DOLLARS} <= texts(figure)
    assert len(jg.plot_simplex(np.stack([path] * 5)).axes[0].lines) == 5


def test_the_heat_map_puts_each_probability_under_its_own_label():
    random = np.random.default_rng(0)
    policy = tuple(random.dirichlet([1, 1], 6) for _ in range(2))
    for ax, table in zip(jg.plot_policy(KUHN, policy).axes, jg.policy_table(KUHN, policy)):  # noqa: B905
        rows, columns = (
            [x.get_text() for x in own.get_ticklabels()] for own in (ax.yaxis, ax.xaxis)
        )
        expected = [[table[row].get(column, np.nan) for column in columns] for row in rows]
        np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), expected, rtol=1e-6)


def test_the_tree_joins_just_the_nodes_of_each_infoset():
    (ax,) = jg.plot_tree(KUHN).axes
    assert len(ax.lines) == 57
    # Kuhn poker has twelve infosets of two nodes each.
    assert len(ax.patches) == 12
    names = [text.get_text() for text in ax.texts]
    assert all(names.count(name) >= 2 for name in KUHN.infosets(1))


def test_a_games_labels_stay_text_and_figures_are_saved_without_pyplot(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    game, policy = jg.compile_game(OneMove()), (np.array([[0.25, 0.75]]),)
    assert {DOLLARS, "a" + DOLLARS, "0.25"} <= texts(jg.plot_policy(game, policy))
    figure = jg.plot_tree(game, policy)
    assert {DOLLARS, f"a{DOLLARS} 0.25"} <= texts(figure)
    save_figure(figure, tmp_path / "tree.PDF")
    assert (tmp_path / "tree.PDF").read_bytes().startswith(b"%PDF")
    assert pickle.loads(pickle.dumps(figure))._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: jg.plot_convergence({}), "no result"),
        (lambda: jg.plot_convergence({"a": 1}), "a is not the result"),
        (lambda: jg.plot_convergence(result([1, 1, 1]), against="seconds"), "solvers.run"),
        (lambda: jg.plot_simplex(np.ones((4, 2))), r"\[..., steps, 3\]"),
        (lambda: jg.plot_simplex(np.ones((4, 3))), "sum to 1"),
        (lambda: jg.plot_tree(KUHN, max_nodes=10), "58 nodes"),
        (lambda: jg.plot_tree(jg.load("shapley")), "tree form"),
        (lambda: jg.plot_policy(KUHN, [np.full((6, 2), 0.5)] * 2, 2), "player 2"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(draw, message):
    with pytest.raises(jg.GameError, match=message):
        draw()
