"""A postflop spot from a file. Every test has the same one, and so the same programs."""

import csv
import re
from pathlib import Path

import pytest

import jaxgames as jg
from jaxgames.core import policy_checks
from jaxgames.forms.public.game import PublicGame
from solvers.cli import solving
from solvers.cli.reports import RunFailed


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
    assert "Ah 8h 3h 2c 7d: player 1 after check check 7d" in Path("grid.svg").read_text()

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
        (["spot.toml", "--target", "x%"], "at least 0"),
        (["kuhn_poker", "--target", "1%"], "percent of the pot needs"),
    ],
)
def test_bad_input_is_refused_before_the_run(jaxgames, arguments, message):
    status, out, err = jaxgames("solve", *arguments)
    assert (status, out) == (2, "")
    assert message in err
