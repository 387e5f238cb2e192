"""A postflop spot from a file. Every test has the same one, and so the same programs."""

import csv
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxgames as jg
from jaxgames.core import policy_checks
from jaxgames.forms.public.game import PublicGame
from jaxgames.io.disk import read_npz
from jaxgames.poker.kernel import cpu
from solvers.cli import evaluating, solving
from solvers.cli.reports import RunFailed
from solvers.engine import paths


@pytest.fixture(autouse=True)
def spot(jaxgames):
    text = 'board = "Ah8h3h2c"\npot = 100\nstack = 50\nranges = ["AA,65s", "88"]\n'
    Path("spot.toml").write_text(text + 'bets = { river = "a" }\n')


def test_info_builds_nothing(jaxgames, monkeypatch):
    monkeypatch.delattr(PublicGame, "of")
    assert re.search(r"memory +about .* GB, or .* GB in 16 bits", jaxgames("info", "spot.toml").out)
    assert jaxgames("info", "spot.toml", "--json").json["boards"] == [1, 35]
    call = "postflop('Ah8h3h2c', pot=100, stack=50, ranges=['AA', '88'])"
    assert jaxgames("info", call, "--json").json["hands"] == [6, 6]


def test_a_spot_is_solved_resumed_and_browsed(jaxgames, monkeypatch):
    command = "solve", "spot.toml", "--target", "0.3%", "--checkpoint", "run", "--out", "p.npz"
    picture = "--player", 1, "--plot", "grid.svg"
    status, out, err = jaxgames(*command, "--node", "check check 7d", *picture)
    assert status == 0, err
    assert re.search(r"exploitability [\d.e-]+% of the pot", err)
    assert float(re.search(r"chips = (\S+)% of the pot\nat the root", out)[1]) <= 0.3
    assert re.search(r"hand +weight +share +equity +ev\n8s8d", out)
    drawn = Path("grid.svg").read_text()
    assert "Ah 8h 3h 2c 7d   after check check 7d" in drawn
    assert "In position (player 1)" in drawn

    out = jaxgames("eval", "spot.toml", "p.npz", "--node", "check check 7d", "--top", 0).out
    assert re.search(r"hand +weight +share +equity +ev +check +all-in +ev_check +ev_all-in", out)

    monkeypatch.setattr(policy_checks, "MAX_NAMES", 10)
    facts = jaxgames(*command, "--json", "--node", "check check", "--table", "cards.csv").json
    assert (facts["status"], facts["policy"]) == ("target reached", None)
    rows = list(csv.DictReader(Path("cards.csv").read_text().splitlines()))
    assert [row["card"] for row in rows] == facts["table"]["card"]
    assert [float(row["ev"]) for row in rows] == pytest.approx(facts["table"]["ev"])
    assert "too many to list" in jaxgames("solve", "spot.toml", "--out", "p.csv").err

    facts = jaxgames("eval", "spot.toml", "p.npz", "--json", "--player", 1).json
    assert (facts["worst_infosets"], facts["table"]["hand"]) == ([], ["8s8d", "8s8c", "8d8c"])
    worst = jaxgames("eval", "spot.toml", "p.npz", "--json", "--top", 2).json["worst_infosets"]
    monkeypatch.setattr(policy_checks, "MAX_NAMES", 10**6)
    game = jg.load("spot.toml")
    assert len(worst) == 2
    for entry in worst:
        row = game.infosets(entry["player"]).index(entry["infoset"])
        assert tuple(entry["played"]) == game.actions(entry["player"])[row]


def test_a_saved_solve_is_browsed_without_its_spot(jaxgames, caplog):
    solved = jaxgames("solve", "spot.toml", "--target", "0.3%", "--out", "s.npz", "--json").json
    Path("spot.toml").rename("moved.toml")
    jax.clear_caches()
    with jax.log_compiles():
        facts = jaxgames("eval", "s.npz", "--node", "x x 7d", "--range", "--json").json
        text = jaxgames("eval", "s.npz", "--node", "x x 7d", "--player", 1, "--range").out
        cards = jaxgames("eval", "s.npz", "--node", "x x", "--plot", "grid.svg", "--show", "ev").out
        hands = jaxgames("eval", "s.npz", "--node", "x x", "--by", "hand").out
        called = jaxgames("eval", "s.npz", "--node", "x x 6h a c").out
    assert not caplog.records
    assert facts["nash_conv"] == pytest.approx(solved["nash_conv"], abs=1e-4)
    assert facts["values"] == pytest.approx(solved["values"], abs=1e-4)
    assert (facts["range"], text) == ("AA,65s", "88\n")
    assert "after check check: nobody moves" in cards
    assert "\ncard " in cards
    assert "\nhand " in hands
    assert "after check check 6h all-in call" in called
    assert "\nhand " in called
    assert "after check check" in Path("grid.svg").read_text()
    assert jaxgames("eval", "moved.toml", "--node", "x x", "s.npz").out == cards

    Path("other.toml").write_text(Path("moved.toml").read_text().replace("65s", "65s:0.5"))
    for arguments, message in [
        (["other.toml", "s.npz"], "probabilities differ"),
        (["moved.toml"], "or one saved solve"),
        (["s.npz", "--node", "x x any", "--plot", "g.svg"], "must name one card"),
        (["s.npz", "--table", "s.npz"], "must end in"),
    ]:
        status, out, err = jaxgames("eval", *arguments)
        assert (status, out) == (2, "")
        assert message in err
    # The rows of the last river are not read until the command is well under way.
    whole, header = bytearray(Path("s.npz").read_bytes()), read_npz("s.npz")[0]
    whole[header["streamed"]["policy_1"]["offset"] - 300] ^= 1
    Path("s.npz").write_bytes(whole)
    status, _, err = jaxgames("eval", "s.npz", "--node", "x x any")
    assert status == 2
    assert "s.npz: the file is damaged" in err


def test_a_spot_keeps_the_locks_of_its_file(jaxgames):
    spot = Path("spot.toml").read_text()
    locks = '[locks.1]\n"88 x x any allin" = { call = "25%", fold = 0.75 }\n'
    Path("spot.toml").write_text(spot + locks)
    assert jaxgames("info", "spot.toml").status == 0
    jg.save_policy(game := jg.load("spot.toml"), jg.uniform_policy(game.unlocked), "s.npz")
    facts = jaxgames("eval", "s.npz", "--node", "x x 7d allin", "--json").json
    assert facts["frequencies"] == pytest.approx({"fold": 0.75, "call": 0.25})
    assert jg.load("s.npz").structure == game.structure != game.unlocked.structure
    for text, message in [
        ('[locks]\n"88 x" = "check"', "a table for each player"),
        ('[locks.2]\n"88 x" = "check"', "player"),
        ('[locks.1]\n"QQ x" = "check"', "no hand of the range"),
    ]:
        Path("bad.toml").write_text(spot + text)
        with pytest.raises(jg.GameError, match=f"bad.toml: .*{message}"):
            jg.load("bad.toml")


def test_a_note_says_when_the_kernel_was_not_compiled(jaxgames, monkeypatch):
    def run(*_, **__):
        raise RunFailed("stopped")

    monkeypatch.setattr(solving, "run", run)
    monkeypatch.setattr(cpu, "_library", lambda: cpu.NOT_COMPILED.format(why=""))
    monkeypatch.setattr(paths, "_first_willing", paths._first_willing.__wrapped__)
    assert f"slow path, since {cpu.missing()}" in jaxgames("solve", "spot.toml").err
    assert "slow path" not in jaxgames("solve", "spot.toml", "--solver", "cfr").err


def test_a_river_takes_a_node_and_a_target_in_percent_of_its_pot(jaxgames, monkeypatch):
    def run(*_, target, progress, **__):
        raise RunFailed(f"target {target:g}, {progress(target)}")

    monkeypatch.setattr(solving, "run", run)
    river = 'river_poker(pot=100, bets=[1.0], raises=0, ranges=["AA,32s", "QQ"])'
    err = jaxgames("solve", river, "--target", "1%", "--node", "bet100", "--plot", "grid.svg").err
    assert err.endswith("target 2, exploitability 1% of the pot\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["spot.toml", "--node", "check check Ah"], "on the board already"),
        (["spot.toml", "--table", "hands.txt"], "must end in"),
        (["spot.toml", "--table", "p.csv", "--out", "./p.csv"], "the same file"),
        (["spot.toml", "--show", "ev"], "which --plot FILE draws"),
        (["spot.toml", "--node", "x", "--by", "card"], "where a card is dealt"),
        (["spot.toml", "--node", "x x any", "--range"], "must name one card"),
        (["kuhn_poker", "--range"], "--range needs one postflop"),
        (["spot.toml", "--target", "x%"], "at least 0"),
        (["kuhn_poker", "--target", "1%"], "percent of the pot needs"),
    ],
)
def test_bad_input_is_refused_before_the_run(jaxgames, arguments, message):
    status, out, err = jaxgames("solve", *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_river_resumes_with_the_default_solver_of_the_release(jaxgames):
    river = "postflop('Ah8h3h2c2d', pot=10, stack=5, ranges=['AA,65s', '88'], rake=0.05)"
    command = "solve", river, "--checkpoint", "run", "--json", "--iterations"
    jaxgames(*command, 1, "--solver", "pdcfr_plus(alpha=2.3, gamma=3, prediction=0.15)")
    assert jaxgames(*command, 2).json["solver"] == "pdcfr_plus"


def test_a_policy_is_measured_under_a_frequency_lock_without_a_list_of_losses(
    jaxgames, monkeypatch
):
    Path("lock.json").write_text('{"1": {"any x x any a": {"overall": {"fold": 0.5}}}}')
    jg.save_policy(game := jg.load("spot.toml"), jg.uniform_policy(game), "p.json")
    # Measuring such a game compiles for seconds, and has its own tests.
    monkeypatch.setattr(evaluating, "_totals", lambda *_: np.zeros((2, 2)))
    monkeypatch.setattr(evaluating.poker, "poker_report", lambda *_: ([], {}))
    facts = jaxgames("eval", "spot.toml", "p.json", "--lock", "lock.json", "--json").json
    assert facts["worst_infosets"] == []
