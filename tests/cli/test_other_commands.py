import os
from pathlib import Path

import numpy as np
import pytest

import jaxgames as jg
from solvers.cli.printing import print_json
from solvers.cli.program import trim_cache
from solvers.registry import SOLVERS


def test_info_gives_the_known_figures_of_kuhn_poker(jaxgames):
    facts = jaxgames("info", "kuhn_poker", "--json").json
    assert (facts["players"], facts["infosets"], facts["histories"]) == (2, [6, 6], 58)
    assert facts["uniform_nash_conv"] == pytest.approx(11 / 12)
    assert "0.916667" in jaxgames("info", "kuhn_poker").out


def test_info_describes_a_game_that_is_not_compiled(jaxgames):
    facts = jaxgames("info", "limit_holdem", "--json").json
    assert (facts["players"], facts["infosets"], facts["actions"]) == (2, None, 3)
    assert "played by sampling" in jaxgames("info", "limit_holdem").out


def test_info_finds_a_row_that_only_a_mixture_dominates(jaxgames):
    Path("m.csv").write_text(",l,r\nsafe,1,1\nup,2.1,0\ndown,0,2\n")
    removals = jaxgames("info", "m.csv", "--dominance", "--json").json["dominance"]["strict"]
    assert [(removal["player"], removal["action"]) for removal in removals] == [(0, "safe")]
    assert "safe" in jaxgames("info", "m.csv", "--dominance").out


def test_list_names_and_explains_every_game_and_solver(jaxgames):
    listed = jaxgames("list", "--json").json
    assert set(listed["games"]) == set(jg.builtin_games())
    assert set(listed["solvers"]) == {*SOLVERS, "lp"}
    assert "leduc_poker" in jaxgames("list").out
    for name, summary in (listed["games"] | listed["solvers"]).items():
        usage, _, first, *_ = jaxgames("list", name).out.splitlines()
        assert usage.startswith(f"{name}(")
        assert first == summary != ""


def test_eval_splits_the_deviation_gains_over_the_infosets(jaxgames):
    game = jg.load("kuhn_poker")
    jg.save_policy(game, jg.uniform_policy(game), "uniform.json")
    facts = jaxgames("eval", "kuhn_poker", "uniform.json", "--json", "--top", 99).json
    assert facts["values"] == pytest.approx([1 / 8, -1 / 8])
    assert facts["deviation_gains"] == pytest.approx([3 / 8, 13 / 24])
    players, losses = ([own[key] for own in facts["worst_infosets"]] for key in ("player", "loss"))
    assert np.bincount(players, losses) == pytest.approx(facts["deviation_gains"])
    # One hand in six, player 1 holds the king and faces a bet, and half the time folds 3 chips.
    worst = facts["worst_infosets"][0]
    assert (worst["player"], worst["loss"]) == (1, pytest.approx(1 / 6 * 1 / 2 * 3))
    out = jaxgames("eval", "kuhn_poker", "uniform.json", "--top", 1).out
    assert out.splitlines()[-1].startswith(f"  1       {worst['infoset']} ")

    status, _, err = jaxgames("eval", "dominated_bet", "uniform.json")
    assert status == 2
    assert "'kuhn_poker'" in err


def test_convert_keeps_digits_that_float32_would_lose(jaxgames):
    Path("a.csv").write_text("16777217,0.1\n-3,2\n")
    for source, copy in (("a.csv", "b.nfg"), ("b.nfg", "c.npz"), ("c.npz", "d.npy")):
        assert jaxgames("convert", source, copy).status == 0
    assert np.load("d.npy").tolist() == [[16777217, 0.1], [-3, 2]]


def test_compare_draws_without_writing_over_an_earlier_picture(jaxgames):
    Path("compare.png").write_text("mine")
    # Both are the default solver with other numbers, and so share its program.
    specs = [f"pdcfr_plus(alpha=2.3,gamma={gamma},prediction=0.15)" for gamma in (3.0, 0.0)]
    command = "compare", "kuhn_poker", "--solver", specs[0], "--solver", specs[1]
    out = jaxgames(*command, "--iterations", 100).out
    assert [line.split()[:2] for line in out.splitlines()[2:]] == [[x, "100"] for x in specs]
    assert Path("compare.png").read_text() == "mine"
    assert Path("compare-2.png").read_bytes().startswith(b"\x89PNG")

    usual, plain = jaxgames(*command, "--iterations", 100, "--json").json["results"]
    assert usual["nash_conv"] == usual["trace"]["nash_conv"][-1] < plain["nash_conv"]
    assert len(usual["trace"]["seconds"]) == len(usual["trace"]["iterations"])


def test_the_cache_drops_its_oldest_entries_and_nothing_else(tmp_path):
    new, middle, old = (f"jit_solve-{digit * 64}-cache" for digit in "abc")
    for age, name in enumerate([new, middle, old, "notes.txt", "my-cache"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    trim_cache(tmp_path, 25)
    assert {path.name for path in tmp_path.iterdir()} == {new, middle, "notes.txt", "my-cache"}


def test_json_has_null_for_numbers_that_are_not_finite(capsys):
    print_json({"a": np.array([1, np.nan, np.inf]), "b": np.float32("nan"), "c": np.array(True)})
    assert capsys.readouterr().out == '{"a": [1.0, null, null], "b": null, "c": true}\n'
