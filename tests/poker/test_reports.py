import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
import treys

import jaxgames as jg
import solvers
from jaxgames import poker
from jaxgames.poker.cards import CARD_NAMES, HANDS
from jaxgames.poker.kernel import cpu
from jaxgames.poker.reports import COLUMNS, totals
from solvers.boards import padded
from solvers.boards import report as reporting

pytestmark = pytest.mark.usefixtures("unoptimized")
with_kernel = pytest.mark.skipif(bool(cpu.missing()), reason="the kernel is not compiled")

SPOT = {"pot": 10, "stack": 10, "ranges": ["AA,76s:0.5", "KQs"], "bets": {"river": "a"}}
# These have one pattern of suits, and so one program even without the kernel.
RIVERS = ["Ks8s3s2h9h", "AsKs4s5h8h", "QsJs2s7h3h"]


def report(boards=RIVERS, spot=SPOT, **options):
    return poker.board_report(spot, boards, **{"progress": False} | options)


def assert_equal(one, other):
    assert list(one) == list(other)
    for name in one:
        np.testing.assert_array_equal(one[name], other[name])


@pytest.fixture
def solved(monkeypatch):
    """The boards that reports go on to solve."""
    boards, row = [], reporting._row
    monkeypatch.setattr(reporting, "_row", lambda *given: boards.append(given[2]) or row(*given))
    return boards


def assert_rows_are_those_of_solving_alone(boards, spot, folder, **options):
    found = {
        line: report(boards, spot, folder=folder, line=line, **options) for line in ("", "x", "x b")
    }
    for k, board in enumerate(boards):
        game = poker.postflop(board, **spot)
        result, reach = solvers.solve(game, target="0.5%", **options), 1
        for line, columns in found.items():
            table = poker.hand_table(game, result.policy, line)
            expected = {name: table["share"] @ table[name] for name in ("equity", "ev")}
            expected["exploitability"] = float(result.nash_conv) / 2
            expected |= (frequencies := poker.action_frequencies(game, result.policy, line))
            if line:
                assert columns["reach"][k] == pytest.approx(reach, rel=1e-3)
            row = {name: columns[name][k] for name in list(columns)[5 if line else 3 :]}
            assert row == pytest.approx(expected, abs=1e-4)
            reach *= [*frequencies.values()][bool(line)]
    chances = found[""]["share"] * found["x b"]["reach"]
    assert totals(found["x b"])["reach"] == pytest.approx(chances.sum())
    assert found["x b"]["share"] == pytest.approx(chances / chances.sum())


@with_kernel
@pytest.mark.parametrize(
    ("boards", "spot", "bits"),
    [
        (["Ks8s3s", "As7h7d"], {"bets": {"flop": "a"}}, 32),
        (["Ks8s3s2s", "As7h4d2h"], {"bets": "50%", "rake": "5%", "ranges": ["AA,7h6h", "KQs"]}, 16),
    ],
)
def test_padded_boards_get_the_rows_of_solving_each_alone(boards, spot, bits, tmp_path, solved):
    solver = solvers.CompactDCFR(bits=bits)
    assert_rows_are_those_of_solving_alone(boards, SPOT | spot, tmp_path, solver=solver)
    assert solved == boards


def test_without_the_kernel_each_board_is_solved_alone(tmp_path):
    assert_rows_are_those_of_solving_alone(RIVERS[:2], SPOT, tmp_path, solver=solvers.CFRPlus())


@with_kernel
def test_no_board_after_the_first_compiles_anything(monkeypatch):
    compiled, counts, row = [], [], reporting._row

    def listen(event, *_, **__):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    def counted(*given):
        found = row(*given)
        counts.append(len(compiled))
        return found

    monkeypatch.setattr(reporting, "_row", counted)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        boards = ["9s8s3s", "Js8s3h", "9s8h3d", "9s9h3d", "2s2h2d", "Ac5d4d"]
        report(boards, SPOT | {"bets": {"flop": "a", "turn": "a"}}, target="5%")
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert counts == [counts[0]] * len(boards)
    assert 1 <= counts[0] <= 3


@with_kernel
def test_an_interrupt_ends_the_board_in_progress_after_its_block(monkeypatch):
    blocks, started, run = [], threading.Event(), padded.run_compiled

    def counted(*given, **how):
        blocks.append(started.set())
        return run(*given, **how)

    def interrupted(_):
        started.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(padded, "run_compiled", counted)
    monkeypatch.setattr(reporting, "as_completed", interrupted)
    with pytest.raises(KeyboardInterrupt):
        report(target=0, iterations=10**6)
    assert 1 <= len(blocks) < 10**4


def test_totals_are_those_of_dealing_the_hands_and_then_a_board():
    weights = dict(zip(RIVERS, (3, 1, 0.5), strict=True))
    ranges, evaluator = [*map(poker.parse_range, SPOT["ranges"])], treys.Evaluator()
    chances, wins = [], []
    for board, *hands in itertools.product(weights, *map(np.flatnonzero, ranges)):
        cards = [*poker.parse_cards(board), *HANDS[hands].ravel()]
        if len({*cards}) == len(cards):
            cards = [treys.Card.new(CARD_NAMES[card]) for card in cards]
            ranks = [evaluator.evaluate(cards[:5], own) for own in (cards[5:7], cards[7:])]
            chances.append(weights[board] * ranges[0][hands[0]] * ranges[1][hands[1]])
            wins.append((1 + np.sign(ranks[1] - ranks[0])) / 2)
    found = report(weights)
    assert list(found) == [*COLUMNS, "check", "all-in"]
    assert dict(zip(found["board"], found["weight"], strict=True)) == weights
    expected = pytest.approx(np.average(wins, weights=chances))
    assert totals(found)["equity"] == expected
    assert found["share"] @ found["equity"] == expected
    assert np.average(found["equity"], weights=found["weight"]) != expected


def test_a_folder_resumes_and_takes_more_boards(tmp_path, solved):
    (tmp_path / "notes.json").write_text("mine")
    report(RIVERS[:2], folder=tmp_path)
    respelt = SPOT | {"board": "2c2d2h", "ranges": ["76s:0.50, AA", "KQs"], "bets": "100%"}
    resumed = report(spot=respelt, target=0.1, folder=tmp_path)
    assert solved == RIVERS
    assert_equal(resumed, report())
    assert report(["3s8sKs2h9h"], folder=tmp_path)["ev"] == resumed["ev"][0]
    assert solved == RIVERS * 2
    assert (tmp_path / "notes.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "0.3%"}, "target: it has 0.5% of the pot, not 0.3% of the pot"),
        ({"spot": SPOT | {"pot": 12}}, "pot: it has 10, not 12"),
        ({"spot": SPOT | {"stack": 12}}, "stack: it has 10, not 12"),
        ({"spot": SPOT | {"rake": "5%", "rake_cap": 1}}, "rake: it has none, not 5% up to 1"),
        ({"spot": SPOT | {"ranges": ["AA,76s", "KQs"]}}, "ranges"),
        ({"spot": SPOT | {"bets": "50%"}}, "bet sizes"),
        ({"solver": solvers.CompactDCFR(bits=16)}, "solver"),
        ({"boards": ["Ks8s3s2h"]}, "street: it has river, not turn"),
    ],
)
def test_the_folder_of_another_report_is_refused_and_kept(tmp_path, change, cause):
    report(RIVERS[:1], folder=tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(jg.GameError, match=f"another report, and differs in its {cause}"):
        report(**{"boards": RIVERS[1:], "folder": tmp_path} | change)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:40], "damaged; remove it"),
        (lambda text: "[]", "damaged; remove it"),
        (lambda text: text.replace('"ev"', '"e"'), "damaged; remove it"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(tmp_path, edit, cause):
    report(RIVERS[:1], folder=tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_text(edit(file.read_text()))
    with pytest.raises(jg.GameError, match=f"{file.name}: .*{cause}"):
        report(folder=tmp_path)


def test_a_missed_target_is_reported_until_more_iterations_reach_it(tmp_path, solved):
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"0.5% of the pot was missed on {RIVERS[0]}; allow"):
            rough = report(RIVERS[:1], folder=tmp_path, iterations=1)
    assert rough["exploitability"] > 0.05
    assert report(RIVERS[:1], folder=tmp_path)["exploitability"] <= 0.05
    assert solved == RIVERS[:1] * 2


def test_a_board_on_which_the_line_is_never_played_has_no_row(tmp_path):
    report(folder=tmp_path)
    record = json.loads((file := tmp_path / f"{RIVERS[0]}.json").read_text())
    del record["figures"]["check"]
    file.write_text(json.dumps(record))
    with pytest.warns(UserWarning, match=f"no row for {RIVERS[0]}: 'check' is never played"):
        assert report(folder=tmp_path, line="x")["board"].tolist() == RIVERS[1:]
    with pytest.raises(jg.GameError, match="never played on these boards"):
        report(RIVERS[:1], folder=tmp_path, line="x")


def test_a_board_that_cannot_be_dealt_has_no_row():
    boards = [RIVERS[0], "KsKhKcQd2s"]
    with pytest.warns(UserWarning, match="no row for KsKhKcQd2s"):
        assert report(boards)["share"].tolist() == [1]
    with pytest.raises(jg.GameError, match="emptied by the board 'KsKhKcQd2s'"):
        report(boards[1:])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boards": [*RIVERS, "Ks8s3s2h9x"]}, "'9x' in 'Ks8s3s2h9x' is not a card"),
        ({"spot": "spot.toml"}, "spot is a dict"),
        ({"spot": SPOT | {"bet": "a"}}, "did you mean 'bets'"),
        ({"spot": SPOT | {"locks": {"1": {"any a": "call"}}}}, "takes no locks"),
        ({"spot": {"pot": 10}}, "missing a required .*argument: 'stack'"),
        ({"target": "0.5"}, "a percentage of the pot"),
        ({"line": "x x"}, "the line 'x x' ends at none"),
        ({"line": "x b33%"}, "where the choices are check, all-in"),
        ({"boards": ["Ks8s3s2h"], "line": "x x 9h"}, "before the next card is dealt"),
        ({"target": -1}, "at least 0"),
        ({"target": [1, 2]}, "one target"),
        ({"solver": solvers.DCFR(gamma=[1, 2])}, "one number for each setting"),
        ({"folder": __file__}, "this is a file"),
        ({"boards": poker.flops(3), "spot": SPOT | {"ranges": ["AhKh", "QQ"]}}, "tell suits apart"),
    ],
)
def test_bad_input_is_refused_before_any_board_is_solved(tmp_path, solved, change, cause):
    with pytest.raises(ValueError, match=cause):
        report(**{"folder": tmp_path / "new"} | change)
    assert not solved
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("size", [1, 60, 1755])
def test_the_picture_shows_every_board_and_the_totals(size):
    flops, rng = poker.flops(size), np.random.default_rng(0)
    weights, numbers = np.array([*flops.values()]), rng.random((4, size))
    given = [*flops], weights, weights / 22100, *numbers, 1 - numbers[-1]
    columns = dict(zip([*COLUMNS, "check", "bet5"], given, strict=True))
    figure = poker.plot_board_report(columns)
    *_, bars, ev, equity = figure.axes
    for ax, name in (ev, "ev"), (equity, "equity"):
        drawn = np.concatenate([dots.get_offsets()[:, 0] for dots in ax.collections])
        np.testing.assert_array_equal(np.sort(drawn), np.sort(columns[name]))
    np.testing.assert_allclose(np.sort(bars.patches[0].get_data().values), np.sort(numbers[-1]))
    assert figure.legends[0].texts[0].get_text() == f"check {weights @ numbers[-1] / 22100:.1%}"
    first = bars.get_yticklabels()[0].get_text()
    assert first.replace(" ", "") == (columns["board"][0] if size <= 60 else "Ahigh")


# Waits until three devices each hold a board, and dies just before the third record appears.
KILLED = """
import itertools, json, os, sys, threading
import jax
from jaxgames import poker
from solvers.boards import report

together, solve, count = threading.Barrier(3, timeout=200), report._row, itertools.count(1)
saving = threading.Lock()
def row(*given):
    os.write(1, b"%d " % jax.config.jax_default_device.id)
    together.wait()
    return solve(*given)
def replace(*paths, real=os.replace):
    with saving:
        if str(paths[1]).endswith(".json") and next(count) == 3:
            os.kill(os.getpid(), 9)
        real(*paths)
report._row, os.replace = row, replace
poker.board_report(*json.loads(sys.argv[1]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_all_devices_work_at_once_and_a_kill_loses_only_the_board_in_progress(tmp_path, solved):
    root = str(Path(solvers.__file__).parents[1])
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3", "PYTHONPATH": root}
    command = [sys.executable, "-c", KILLED, json.dumps([SPOT, RIVERS, "0.5%", str(tmp_path)])]
    ended = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (ended.returncode, sorted(ended.stdout.split())) == (-9, ["0", "1", "2"]), ended.stderr
    with jax.default_device("cpu"):
        resumed = report(folder=tmp_path)
        assert len(solved) == 1
        assert_equal(resumed, report())
