from pathlib import Path

import pytest

from solvers.cli import solving


@pytest.fixture(autouse=True)
def nothing_runs(monkeypatch):
    monkeypatch.setattr(solving, "run", lambda *_, **__: pytest.fail("the run began"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("solve leduc", "did you mean 'leduc_poker'"),
        ("solve random_tree(players=1000000000)", "past the limit"),
        ("solve missing.efg", "missing.efg: No such file"),
        ("solve kuhn_poker(players=0)", "players must be"),
        ("solve kuhn_poker --max-nodes 10", "more than 10 nodes"),
        ("solve river_poker(KhKh7d5sJh)", "Kh"),
        ("solve kuhn_poker --solver cfrplus", "did you mean 'cfr_plus'"),
        ("solve kuhn_poker --solver mmd(alfa=1)", "did you mean 'alpha'"),
        ("solve kuhn_poker --solver mmd(eta=-1)", "eta must be"),
        ("solve kuhn_poker --solver mmd(eta=powr(1))", "did you mean 'power'"),
        ("solve kuhn_poker --solver mmd(", "cannot read"),
        ("solve kuhn_poker --solver lp(1)", "no arguments"),
        ("solve kuhn_poker --solver lp --checkpoint run", "--checkpoint"),
        ("solve shapley --solver lp", "constant-sum"),
        ("solve kuhn_poker --iterations -1", "whole number"),
        ("solve kuhn_poker --iterations 1.5", "whole number"),
        ("solve kuhn_poker --target nan", "at least 0"),
        ("solve kuhn_poker --batch 0", "whole number"),
        ("solve leduc_poker --batch 2e9", "GiB"),
        ("solve kuhn_poker --out nowhere/p.json", "does not exist"),
        ("solve kuhn_poker --out p.txt", "must end in"),
        ("solve kuhn_poker --plot p.txt", "must end in"),
        ("solve kuhn_poker --plot nowhere/p.png", "does not exist"),
        ("solve kuhn_poker --against seconds", "--plot"),
        ("solve kuhn_poker --lock missing.json", "missing.json"),
        ("solve kuhn_poker --node check", "river_poker"),
        ("solve river_poker --node bet7", "the choices are"),
        ("solve limit_holdem", "needs a learner"),
        ("solve limit_holdem --solver cfr", "needs a learner"),
        ("solve limit_holdem --solver nfsp --out p.npz", "--out needs a compiled game"),
        ("solve limit_holdem --concept nash", "--concept needs a compiled game"),
        ("solve shapley --concept all", "invalid choice"),
        ("solve shapley --concept nash --solver cfr", "nash does not take --solver"),
        ("solve shapley --concept nash --leader 0", "nash does not take --leader"),
        ("solve shapley --concept nash --iterations 0", "--iterations must be"),
        ("solve shapley --concept nash --out p.txt", "must end in"),
        ("solve shapley --concept all-nash --out p.json", "does not take --out"),
        ("solve shapley --concept alpha-rank --alpha nan", "above 0"),
        ("solve shapley --concept nash-averaging", "needs one matrix of scores"),
        ("solve kuhn_poker --concept alpha-rank --agents", "needs one square table"),
        ("solve shapley --concept alpha-rank --tasks", "does not take --tasks"),
        ("solve shapley --labels top", "only for a table in a .csv"),
        ("solve shapley --objective entropy", "needs --concept correlated or coarse"),
        ("solve kuhn_poker(players=3) --concept all-nash", "use --concept nash"),
        ("solve leduc_poker --concept all-nash", "25,000; for one equilibrium use --solver lp"),
        ("solve leduc_poker --concept coarse", "--solver cfr approaches"),
        ("compare kuhn_poker --solver cfr --solver nope", "unknown solver"),
        ("compare shapley --solver cfr --solver lp", "constant-sum"),
        ("eval kuhn_poker missing.json", "missing.json"),
        ("convert kuhn_poker game.txt", "must end in"),
        ("list mdd", "did you mean"),
    ],
)
def test_bad_input_is_named_before_any_run_and_writes_nothing(jaxgames, command, message):
    status, out, err = jaxgames(*command.split())
    assert (status, out) == (2, "")
    assert message in err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("command", ["solve m.csv --out ./m.csv", "convert m.csv m.csv"])
def test_an_input_is_never_written_over(jaxgames, command):
    Path("m.csv").write_text("1,0\n0,1\n")
    assert jaxgames(*command.split()).status == 2
    assert Path("m.csv").read_text() == "1,0\n0,1\n"


def test_a_checkpoint_is_never_written_over(jaxgames):
    Path("runs").mkdir()
    status, _, err = jaxgames("solve", "shapley", "--checkpoint", "runs", "--out", "runs/run.json")
    assert (status, "part of the checkpoint" in err) == (2, True)


def test_a_file_that_an_openspiel_game_names_is_an_input(jaxgames):
    Path("g.efg").write_text("old")
    assert "is an input" in jaxgames("convert", "openspiel:efg_game(filename=g.efg)", "g.efg").err
