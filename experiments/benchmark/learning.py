"""How soon our NFSP and Deep CFR reach a NashConv on Leduc, against OpenSpiel's JAX versions.

Ours run their presets, and OpenSpiel's the settings of its examples. Its clock stops while it is
measured, and it is given up after --cap seconds, so the ratios are lower bounds. Run it on an idle
machine.
"""

import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxgames as jg
import solvers
from experiments.harness import Experiment, Table, argument_parser, figure

GAME = "leduc_poker"
# The shares of the cap after which a peer is measured.
CHECKS = (0.25, 0.5, 1.0)


class Peer(NamedTuple):
    """``train`` does a little work. ``policy`` gives a function from a state to probabilities."""

    train: Callable[[], Any]
    policy: Callable[[], Callable[[Any], dict[int, Any]]]


def openspiel_nfsp(game: Any, seed: int) -> Peer:
    from open_spiel.python import rl_environment
    from open_spiel.python.jax import nfsp

    environment = rl_environment.Environment(game)
    environment.seed(seed)
    agents = [
        nfsp.NFSP(
            player,
            game.information_state_tensor_size(),
            game.num_distinct_actions(),
            hidden_layers_sizes=[128],
            reservoir_buffer_capacity=2_000_000,
            replay_buffer_capacity=200_000,
            anticipatory_param=0.1,
            update_target_network_every=19_200,
            epsilon_start=0.06,
            epsilon_end=0.001,
            epsilon_decay_duration=20_000_000,
            seed=2 * seed + player,
            allow_checkpointing=False,
        )
        for player in range(2)
    ]

    def episode() -> None:
        step = environment.reset()
        while not step.last():
            step = environment.step([agents[step.current_player()].step(step).action])
        for agent in agents:
            agent.step(step)

    def probabilities(state: Any) -> dict[int, Any]:
        environment.set_state(state)
        agent = agents[state.current_player()]
        with agent.temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            row = agent.step(environment.get_time_step(), is_evaluation=True).probs
        return dict(enumerate(np.asarray(row)))

    return Peer(episode, lambda: probabilities)


def openspiel_deep_cfr(game: Any, seed: int) -> Peer:
    from open_spiel.python.jax import deep_cfr

    np.random.seed(seed)  # noqa: NPY002 (its traversals use the global generator)
    solver = deep_cfr.DeepCFRSolver(
        game,
        policy_network_layers=(64,),
        advantage_network_layers=(64,),
        num_iterations=1,
        num_traversals=375,
        learning_rate=1e-3,
        batch_size_advantage=256,
        batch_size_strategy=256,
        memory_capacity=100_000,
        policy_network_train_steps=2500,
        advantage_network_train_steps=375,
        seed=seed,
    )
    # Each call of solve ends by fitting the average, which one long call would do only once.
    fit_average, solver._learn_strategy_network = solver._learn_strategy_network, lambda: None

    def policy() -> Callable[[Any], dict[int, Any]]:
        fit_average()
        solver._cached_policy.clear()
        return solver.action_probabilities

    return Peer(solver.solve, policy)


METHODS = {"NFSP": openspiel_nfsp, "DeepCFR": openspiel_deep_cfr}


def time_ours(method: str, target: float, seed: int) -> dict[str, Any]:
    game, solver, key = jg.load(GAME), getattr(solvers, method)(), jax.random.key(seed)
    result = solvers.run(game, solver, solver.budget(game), target=target, key=key)
    if result.status != solvers.Status.TARGET_REACHED:
        raise SystemExit(f"our {method} does not reach a NashConv of {target:g}: {result}")
    curve = {"seconds": result.seconds, "nash_conv": result.trace.nash_conv}
    return curve | {"compile_seconds": result.compile_seconds}


def time_theirs(method: str, target: float, cap: float, seed: int) -> dict[str, Any]:
    import pyspiel
    from open_spiel.python.algorithms import exploitability
    from open_spiel.python.policy import tabular_policy_from_callable

    game = pyspiel.load_game(GAME)
    peer, spent = METHODS[method](game, seed), 0.0
    curve: dict[str, list[float]] = {"seconds": [], "nash_conv": []}
    for share in CHECKS:
        if spent >= share * cap:
            continue
        began = time.perf_counter() - spent
        while (spent := time.perf_counter() - began) < share * cap:
            peer.train()
        table = tabular_policy_from_callable(game, peer.policy())
        curve["seconds"].append(spent)
        curve["nash_conv"].append(exploitability.nash_conv(game, table))
        if curve["nash_conv"][-1] <= target:
            break
    return curve


def main(argv: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--target", type=float, help="the NashConv to reach (default: 1)")
    parser.add_argument("--cap", type=float, help="seconds for each peer (default: 120)")
    arguments = parser.parse_args(argv)
    quick, seed = arguments.quick, arguments.seed
    target = (4.0 if quick else 1.0) if arguments.target is None else arguments.target
    cap = (0.1 if quick else 120.0) if arguments.cap is None else arguments.cap
    if not (target > 0 and cap > 0):
        parser.error("--target and --cap must be positive")
    try:
        for module in ("nfsp", "deep_cfr"):
            importlib.import_module(f"open_spiel.python.jax.{module}")
    except ImportError as error:
        raise SystemExit(
            f"OpenSpiel's learners need OpenSpiel, and a flax.nnx that suits this jax: {error}"
        ) from None

    run = Experiment("benchmark_learning", arguments, selectors=["target", "cap"])
    drawing, axes = figure(1, len(METHODS))
    rows = []
    for method, plot in zip(METHODS, axes, strict=True):
        ours = run.cell(f"our {method}", time_ours, method, target, seed)
        theirs = run.cell(f"OpenSpiel's {method}", time_theirs, method, target, cap, seed)
        points = list(zip(theirs["seconds"], theirs["nash_conv"], strict=True))
        short = max((seconds for seconds, gap in points if gap > target), default=0.0)
        solving, compiling = ours["seconds"][-1], ours["compile_seconds"]
        ratios = short / solving, short / (solving + compiling)
        rows.append([method, solving, compiling, *points[-1], *ratios])
        for label, curve in (("jaxgames", ours), ("OpenSpiel", theirs)):
            plot.loglog(curve["seconds"], curve["nash_conv"], "o-", label=label)
        plot.axhline(target, color="grey", linestyle=":")
        plot.set(title=method, xlabel="seconds", ylabel="NashConv")
        plot.legend()

    columns = ["method", "our s", "compile s", "OpenSpiel's s", "its NashConv then"]
    columns += ["ratio at least", "with our compiling"]
    note = "A ratio uses the last time at which OpenSpiel had not arrived. The target ratio is 20."
    run.report([Table(f"Time to a NashConv of {target:g} on Leduc", columns, rows, note)], drawing)


if __name__ == "__main__":
    main()
