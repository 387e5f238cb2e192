"""The logic of the command for a GPU, with made-up measurements in place of a card's."""

import importlib
import json

import jax
import numpy as np
import pytest

import jaxgames as jg
import solvers
from experiments import harness
from experiments.benchmark.peers import cuda_yardstick
from experiments.benchmark.sections import accelerator
from experiments.benchmark.session import Session
from experiments.gpu import __main__ as command
from experiments.gpu import dry, flops
from experiments.gpu.dry import CASES, GAMES
from experiments.gpu.hlo import Program
from solvers.engine import paths
from solvers.registry import FAMILIES, family
from tests.resident.stand_in import DescribedCard

STEP = 'metadata={op_name="jit(f)/while/body/vmap(step)/add"}'
# Shortened from what XLA prints: a loop over steps, each of which has a loop of three turns.
HLO = f"""
%update (a: f32[100,4], b: bf16[1000], i: s32[]) -> f32[100,4] {{
  %a = f32[100,4]{{1,0}} parameter(0)
  %b = bf16[1000]{{0}} parameter(1)
  %i = s32[] parameter(2)
  %part = bf16[4]{{0}} slice(%b), slice={{[0:4]}}
  %row = f32[1,4]{{1,0}} convert(%part)
  ROOT %new = f32[100,4]{{1,0}} dynamic-update-slice(%a, %row, %i, %i)
}}
%inner (p: (f32[100,4], bf16[1000], s32[])) -> f32[100,4] {{
  %p = (f32[100,4]{{1,0}}, bf16[1000]{{0}}, /*index=2*/s32[]) parameter(0)
  %start = ((f32[100,4]), f32[100,4], u32[]) fusion-start(%p), kind=kLoop, calls=%update, {STEP}
  ROOT %done = f32[100,4]{{1,0}} fusion-done(%start), {STEP}
}}
%idle (p: pred[]) -> pred[] {{
  ROOT %p = pred[] parameter(0)
}}
%flip (p: pred[]) -> pred[] {{
  %p = pred[] parameter(0)
  ROOT %other = pred[] not(%p)
}}
%steps (p: f32[8]) -> f32[8] {{
  %p = f32[8]{{0}} parameter(0)
  %sum = f32[8]{{0}} add(%p, %p), control-predecessors={{%p}}, {STEP}
  ROOT %loop = f32[8] while(%sum), condition=%idle, body=%inner, {STEP}, \
backend_config={{"known_trip_count":{{"n":"3"}}}}
}}
ENTRY %main (p: f32[8]) -> f32[8] {{
  %p = f32[8]{{0}} parameter(0)
  %either = pred[] conditional(%p), branch_computations={{%idle, %flip}}
  ROOT %loop = f32[8] while(%p), condition=%idle, body=%steps, \
backend_config={{"known_trip_count":{{"n":"20"}}}}
}}
"""


def test_launches_and_bytes_are_counted_through_loops_branches_and_slices():
    # The update reads four halves and an index, and writes one row.
    launches, moved = 1 + 3, 3 * 32 + 3 * (8 + 4 + 16)
    assert Program(HLO).iteration("step") == (launches, moved)
    assert Program(HLO).cost("ENTRY") == (20 * launches + 1, 20 * moved + 2)


def test_the_dry_cases_have_every_family_learner_and_concept():
    assert len({case.name for case in CASES}) == len(CASES)
    assert {case.game for case in CASES} == set(GAMES)
    quick = {getattr(solvers, case.method) for case in CASES if case.quick}
    assert all(quick & set(family(name).values()) for name in FAMILIES)
    wanted = {*FAMILIES["learning"].values(), "nash_equilibrium", "correlated_equilibrium"}
    wanted |= {"alpha_rank", "nash_averaging", "qre"}
    assert wanted <= {case.method for case in CASES}


def test_the_dry_run_says_what_to_install_and_what_it_does_not_know(tmp_path, monkeypatch):
    monkeypatch.setattr(dry.driver, "missing", lambda: "no NVRTC")
    with pytest.raises(SystemExit, match=r'^.*pip install "\.\[cuda\]"$'):
        command.main(["--dry", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="no case has 'chess'"):
        command.main(["--dry", "--only", "Leduc", "chess", "--out", str(tmp_path)])


def test_a_contender_is_offered_no_kernel_but_its_own():
    ours, offered = importlib.import_module("experiments.benchmark.ours"), []
    for path in ("on_chip", "resident", "XLA"):
        with ours.OnPath("kuhn_poker", None, "CFR", path).without_others:
            offered.append([backend.name for backend in paths.BACKENDS][:-2])
    assert offered == [["on_chip"], ["resident"], []]


def test_without_a_card_it_says_so_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "capabilities", set)
    with pytest.raises(SystemExit, match="no NVIDIA GPU"):
        command.main(["--out", str(tmp_path / "results")])
    assert not (tmp_path / "results").exists()


def test_a_time_counts_only_with_the_right_nash_conv(tmp_path, monkeypatch, capsys):
    def made_up(session, who, name, function, contender, arguments, *_):
        path = arguments[-1] if contender == "ours:OnPath" else arguments[-1][0]
        each = {"resident": 6e-6, "shared": 5e-6, "registers": 1e-6}.get(path, 1e-4)
        gap = 0.7 if path == "registers" else 0.5
        return {"iteration": [each], "call": 0.0, "compile": 3.0, "nash_conv": gap}

    monkeypatch.setattr(Session, "measure", made_up)
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    for module in (command, accelerator):
        monkeypatch.setattr(module, "capabilities", lambda: {"9.0"})
    monkeypatch.setattr(command, "TEST_SECONDS", 0)
    monkeypatch.setattr(flops, "time_them", lambda _: True)
    with pytest.raises(SystemExit, match=r"registers.* finds a NashConv of 0\.7"):
        command.main(["--out", str(tmp_path)])

    assert "were stopped after 0 s" in capsys.readouterr().out
    (path,) = tmp_path.glob("benchmark/*/results.json")
    assert f"CFR on {harness.device()['kind']}" in path.with_name("table.md").read_text()
    rows = json.loads(path.read_text())["tables"][-1]["rows"]
    targets = {name: (measured, met) for name, measured, _, met in rows}
    assert targets["One Leduc game, an iteration: over the goal"] == (pytest.approx(1.5), False)
    assert targets["One Leduc game, an iteration: over the yardstick"] == (pytest.approx(1.2), True)
    assert targets["100,000 Kuhn games × 1,000 iterations: over the yardstick"] == (None, None)
    assert targets["100,000 Kuhn games × 1,000 iterations: over on_chip"][1]


def test_flops_are_timed_beside_the_yardstick_and_must_take_the_kernel(tmp_path, monkeypatch):
    def made_up(function, arguments, seconds):
        solved.append(arguments[0])
        path = "plain" if arguments[1] == 16 else "postflop"
        return {"path": path, "start": 2.0, "seconds": 0.5, "iterations": 100, "share": 0.29}

    solved, folder = [], tmp_path / "yardstick"
    arguments = harness.argument_parser("").parse_args(["--out", str(tmp_path)])
    arguments.yardstick = folder
    with pytest.raises(SystemExit, match=r"cannot read .*spots\.json"):
        flops.time_them(arguments)
    for own in (folder, tmp_path / "poker"):
        own.mkdir()
    (tmp_path / "poker/spots.json").write_text('{"rainbow flop": {"spot": {"pot": 7}}}')
    printed = "the tables took 6.0 s\nflop: 0.28% of the pot after 110 iterations, in 0.77 s"
    (folder / "gpu_flop.py").write_text(f"print({printed!r})")
    monkeypatch.setattr(flops, "measure_apart", made_up)
    assert not flops.time_them(arguments)
    assert solved[1:] == [{"pot": 7}] * 2
    (path,) = tmp_path.glob("gpu_flops/*/results.json")
    assert json.loads(path.read_text())["tables"][0]["rows"][-1][2:6] == pytest.approx(
        [6, 0.77, 110, 7]
    )


@pytest.mark.skipif(bool(dry.driver.missing()), reason="it needs NVIDIA's compiler")
def test_the_count_of_a_flops_bytes_is_near_the_least_possible(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    game = GAMES[dry.RAINBOW]()
    found = flops.counts(game, 32, dry.driver.card_of(DescribedCard()))
    least = 5 * 4 * sum(own.num_sequences for own in game.treeplexes)
    assert least < found["kernel_bytes"] < 1.25 * least
    assert found["kernel_launches"] == 10
    assert found["blocks"] * found["threads"] == 1024


def test_the_yardstick_gets_our_games(monkeypatch):
    ours = importlib.import_module("experiments.benchmark.ours")
    # Equal sums stand for the uniform policy.
    monkeypatch.setattr(cuda_yardstick, "launcher", lambda *_: lambda *_: np.ones((2, 2, 2, 32)))
    yardstick = cuda_yardstick.Solver("kuhn_poker", 2, ["registers", 0, 1])
    yardstick.advance(1)
    last = jax.tree.map(lambda x: x[-1], ours.OnPath("kuhn_poker", 2, "CFR", "XLA").game)
    expected = jg.nash_conv(last, jg.uniform_policy(last))
    assert yardstick.nash_conv() == pytest.approx(float(expected), rel=1e-5)
