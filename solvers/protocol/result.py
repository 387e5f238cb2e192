"""What a solve returns."""

import dataclasses
import enum
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxgames.policies.weighted import WeightedPolicy, Weights
from jaxgames.tracing import is_visible
from solvers.protocol.keys import plain_array

# A measurement may not take one of these names.
OWN_COLUMNS = ("member", "iteration", "seconds", "nash_conv")

AnyResult = TypeVar("AnyResult")


class Status(enum.IntEnum):
    """Why a solve stopped. ``result.status`` is an integer array that compares with these."""

    RUNNING = 0
    """Only a solver's ``status`` hook returns this; a result never has it."""
    DONE = 1
    """No target was set, and the iterations ran out or the solver finished."""
    TARGET_REACHED = 2
    """NashConv, or the solver's own ``stopping_gap``, is at most the target."""
    TARGET_MISSED = 3
    """That gap is above the target, and the iterations ran out or the solver finished."""
    POPULATION_FULL = 4
    """A population method needs more capacity."""
    DIVERGED = 5
    """The state is no longer finite, and the policy means nothing."""
    TARGET_UNRESOLVED = 6
    """NashConv came out within the target, but rounding may hide more than the target again."""
    KERNEL_MISMATCH = 7
    """A GPU kernel measured its policy wrongly. NashConv and the values are XLA's, and right."""

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """What was recorded along the way. After an early stop the last entry repeats.

    It unpacks as the pair of its first two attributes.

    Attributes:
        iterations: The iteration of each record.
        nash_conv: None on an environment that is not compiled.
        measurements: By name, ``[*batch, records, ...]`` of what ``measure`` gave, if anything.
    """

    iterations: Int[Array, "*batch records"]
    nash_conv: Float[Array, "*batch records"] | None
    measurements: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.iterations, self.nash_conv))


def register_result(cls: type[AnyResult]) -> type[AnyResult]:
    """Makes a dataclass a pytree, whose leaves hold a ``WeightedPolicy`` without building it."""
    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    def flatten(result: Any) -> tuple[list[Any], None]:
        fields = (getattr(result, name) for name in names)
        return [x.weights if isinstance(x, WeightedPolicy) else x for x in fields], None

    def flatten_with_keys(result: Any) -> tuple[list[Any], None]:
        return list(
            zip(map(jax.tree_util.GetAttrKey, names), flatten(result)[0], strict=True)
        ), None

    def unflatten(_: None, fields: Any) -> AnyResult:
        return cls(*(WeightedPolicy(x) if isinstance(x, Weights) else x for x in fields))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls


@register_result
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of a solve. For a batch, every array has its leading axes.

    Indexing a batch, as in ``result[0]`` or ``result[:, 2]``, gives the result of those members.

    Attributes:
        policy: Per player ``[infosets, actions]``. On an environment that is not compiled, a
            pytree with ``apply(features, legal)``. For a large flop or turn, a sequence that builds
            each array only when it is asked for.
        nash_conv: The policy's distance from equilibrium. None on such an environment, as are
            ``values`` and ``guaranteed``.
        values: Each player's expected payoff under the policy.
        iterations: How many were run, those of a resumed state included.
        state: The solver's state, from which ``solve`` can resume.
        trace: The records that were asked for, and one at the end.
        status: A ``Status``.
        guaranteed: Whether the game is two-player and constant-sum (or has one player). On other
            games no iterative solver is sure to approach an equilibrium: trust ``nash_conv`` alone.
    """

    policy: Any
    nash_conv: Float[Array, "*batch"] | None
    values: Float[Array, "*batch P"] | None
    iterations: Int[Array, "*batch"]
    state: Any
    trace: Trace
    status: Int[Array, "*batch"]
    guaranteed: Bool[Array, "*batch"] | None

    def table(self, **labels: Any) -> dict[str, np.ndarray]:
        """The trace as columns by name, which ``pandas.DataFrame`` takes. It runs on the host.

        There is a row for each record of each member, up to where that member stopped. The columns
        are the labels; ``member``, which counts through a batch; ``iteration``; ``seconds``, if
        the result is from ``run``; ``nash_conv``; and the measurements.

        Args:
            **labels: More columns, such as ``solver="CFR"`` or ``seed=range(8)``. Each must
                broadcast to the shape of the batch.
        """
        return _table(self, labels)

    def __getitem__(self, index: Any) -> Self:
        if not (shape := np.shape(self.status)):
            raise TypeError("only the result of a batch has members")
        # NumPy refuses an index out of range, which JAX would clamp.
        members = np.unravel_index(np.arange(np.prod(shape)).reshape(shape)[index], shape)
        own = [x.name for x in dataclasses.fields(self) if not x.metadata.get("shared")]
        chosen = jax.tree.map(lambda x: x[members], {name: getattr(self, name) for name in own})
        return dataclasses.replace(self, **chosen)

    def __repr__(self) -> str:
        if not (hasattr(self.status, "dtype") and is_visible(self.status)):
            return f"<Result: status {self.status}>"
        ending = outcome(self)
        if self.status.ndim:
            ending = f"batch of {self.status.size:,} ({ending})"
        facts = [f"{ending} after {span(self.iterations)} iterations"]
        if self.nash_conv is not None and is_visible((self.nash_conv, self.values)):
            gap = np.asarray(self.nash_conv)
            if gap.ndim:
                facts.append(f"NashConv median {np.median(gap):.3g}, worst {gap.max():.3g}")
            else:
                values = ", ".join(f"{value:.5g}" for value in np.asarray(self.values))
                facts += [f"NashConv {gap:.3g}", f"values ({values})"]
            if not np.all(np.asarray(self.guaranteed)):
                facts.append("convergence is not guaranteed: not two-player constant-sum")
        return f"<Result: {'; '.join(facts)}>"


def outcome(result: Result) -> str:
    """The status; of a batch, how many games have each."""
    codes, counts = np.unique(np.asarray(result.status), return_counts=True)
    if not result.status.ndim:
        return str(Status(codes[0]))
    return ", ".join(f"{n:,} {Status(code)}" for code, n in zip(codes, counts, strict=True))


def span(counts: ArrayLike) -> str:
    """A count, or the least and greatest of a batch."""
    least, most = np.min(np.asarray(counts)), np.max(np.asarray(counts))
    return f"{least:,}" + (f" to {most:,}" if most > least else "")


def _table(result: Any, labels: Mapping[str, Any]) -> dict[str, np.ndarray]:
    iterations = plain_array(result.trace.iterations)
    batch = iterations.shape[:-1]
    columns = {"member": np.arange(np.prod(batch)).reshape(*batch, 1)} if batch else {}
    columns["iteration"] = iterations
    if hasattr(result, "seconds"):
        columns["seconds"] = result.seconds
    if result.trace.nash_conv is not None:
        columns["nash_conv"] = plain_array(result.trace.nash_conv)
    for name, measured in result.trace.measurements.items():
        values = plain_array(measured)
        for index in np.ndindex(values.shape[iterations.ndim :]):
            columns[name + (str(list(index)) if index else "")] = values[..., *index]

    if taken := labels.keys() & columns.keys():
        raise ValueError(f"a label cannot be called {min(taken)!r}, which the table has already")
    columns = {name: _spread(name, label, batch) for name, label in labels.items()} | columns
    # A member that has stopped repeats its last record.
    new = np.diff(iterations, prepend=-1) != 0
    return {name: np.broadcast_to(column, new.shape)[new] for name, column in columns.items()}


def _spread(name: str, label: Any, batch: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(label, batch)[..., None]
    except ValueError:
        raise ValueError(
            f"the label {name} has the shape {list(np.shape(label))}, which does not broadcast to "
            f"that of the batch, {list(batch)}"
        ) from None
