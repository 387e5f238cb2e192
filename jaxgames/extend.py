"""What it takes to add a solver, a game form or a tool, beyond ``jaxgames.sweeps``."""

from jaxgames import specification
from jaxgames.core.batching import common_shape, over_batch
from jaxgames.core.beliefs import place_rows, take_rows, with_beliefs
from jaxgames.core.cuts import Cut, Gadget
from jaxgames.core.kernels import padded_rows, platform, stored, unrolls
from jaxgames.core.layouts.boards import boards_over
from jaxgames.core.losses import infoset_losses
from jaxgames.core.numbers import finite_array, unrounded
from jaxgames.core.payoff_scale import PayoffScale
from jaxgames.core.policy_checks import can_list_names, checked_policy
from jaxgames.core.programs import device_of, program_for, run_compiled
from jaxgames.core.registry import register_form
from jaxgames.core.rounding import nash_conv_ceiling
from jaxgames.core.structure import OpenSpielRows, Structure
from jaxgames.core.subgames import check_reached, cut_at
from jaxgames.core.treeplex import Treeplex
from jaxgames.core.vectors import is_vectors
from jaxgames.errors import kind_of, unknown_name
from jaxgames.forms.forest.game import Forest, can_join, join_games
from jaxgames.forms.matrix.repetition import IteratedGame
from jaxgames.io.disk import PathLike, atomic_write, check_output, check_writable, naming
from jaxgames.io.payoff_table import PayoffTable, even_score
from jaxgames.io.policies import check_policy_path
from jaxgames.io.spreadsheet import write_columns
from jaxgames.loading import measure_spot
from jaxgames.memory import available_memory, check_fits, host_memory
from jaxgames.plotting.figures import save_figure
from jaxgames.reducing.exact_table import ExactTable, exact_terminals, in_float64
from jaxgames.reducing.plan_space import PlanSpace
from jaxgames.reducing.rationals import as_fractions, over_one_denominator
from jaxgames.reducing.strategies import count_strategies, describe_count
from jaxgames.simulating.checks import checked_table
from jaxgames.simulating.episodes import choose
from jaxgames.simulating.intervals import FEWEST_SAMPLES, margin_of
from jaxgames.simulating.keys import fast_key
from jaxgames.tracing import (
    is_traced,
    is_visible,
    nan_unless,
    runs_now,
    target_device,
    tuned_for,
    varying,
)

__all__ = [
    "FEWEST_SAMPLES",
    "Cut",
    "ExactTable",
    "Forest",
    "Gadget",
    "IteratedGame",
    "OpenSpielRows",
    "PathLike",
    "PayoffScale",
    "PayoffTable",
    "PlanSpace",
    "Structure",
    "Treeplex",
    "as_fractions",
    "atomic_write",
    "available_memory",
    "boards_over",
    "can_join",
    "can_list_names",
    "check_fits",
    "check_output",
    "check_policy_path",
    "check_reached",
    "check_writable",
    "checked_policy",
    "checked_table",
    "choose",
    "common_shape",
    "count_strategies",
    "cut_at",
    "describe_count",
    "device_of",
    "even_score",
    "exact_terminals",
    "fast_key",
    "finite_array",
    "host_memory",
    "in_float64",
    "infoset_losses",
    "is_traced",
    "is_vectors",
    "is_visible",
    "join_games",
    "kind_of",
    "margin_of",
    "measure_spot",
    "naming",
    "nan_unless",
    "nash_conv_ceiling",
    "over_batch",
    "over_one_denominator",
    "padded_rows",
    "place_rows",
    "platform",
    "program_for",
    "register_form",
    "run_compiled",
    "runs_now",
    "save_figure",
    "specification",
    "stored",
    "take_rows",
    "target_device",
    "tuned_for",
    "unknown_name",
    "unrolls",
    "unrounded",
    "varying",
    "with_beliefs",
    "write_columns",
]
