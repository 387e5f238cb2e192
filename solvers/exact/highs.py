"""The call of SciPy's HiGHS that every linear program over realization plans shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgames.core.payoff_scale import PayoffScale
from jaxgames.normal_forms.plan_space import PlanSpace

TOLERANCE = 1e-9


def centred(payoffs: Float[np.ndarray, " Z"]) -> Float[np.ndarray, " Z"]:
    """Without a common offset, which changes no comparison but would use up digits."""
    return payoffs - (
        np.sum(PayoffScale.of(payoffs).offset) or np.clip(0, payoffs.min(), payoffs.max())
    )


def sizes_of(payoffs: Float[np.ndarray, " entries"]) -> Float[np.ndarray, " nonzero"]:
    """The magnitudes other than zero, or a 1 if there are none."""
    return abs(payoffs[payoffs != 0]) if payoffs.any() else np.ones(1)


def units(payoffs: Float[np.ndarray, " entries"]) -> Iterator[tuple[float, str]]:
    """Units of payoff to try in turn, each with a method: HiGHS's tolerances are absolute."""
    sizes = sizes_of(payoffs)
    # HiGHS refuses entries from 1e15 up.
    least = sizes.max() * 1e-14
    typical = max(float(np.median(sizes)), least)
    yield typical, "highs-ds"
    yield max(typical * 1e-3, least), "highs-ipm"
    yield max(sizes.min(), least), "highs-ds"
    yield sizes.max(), "highs-ds"


def maximize(
    objective: Float[np.ndarray, " variables"],
    rows: Any,
    space: PlanSpace,
    bounds: Float[np.ndarray, "variables 2"],
    method: str,
) -> Any:
    """SciPy's result for ``rows @ variables <= 0``, where the first variables are a plan."""
    from scipy import optimize

    flows = space.constraints()
    flows.resize(flows.shape[0], len(objective))
    return optimize.linprog(
        -objective,
        A_ub=rows,
        b_ub=np.zeros(rows.shape[0]),
        A_eq=flows,
        b_eq=np.eye(1, flows.shape[0])[0],
        bounds=bounds,
        method=method,
        options=options(method, rows.shape),
    )


def options(method: str, shape: tuple[int, int]) -> dict[str, float]:
    """HiGHS's settings for a program of this shape."""
    return {
        "primal_feasibility_tolerance": TOLERANCE,
        "dual_feasibility_tolerance": TOLERANCE,
        # On badly scaled input either method can circle for ever. HiGHS counts in int32.
        "maxiter": 200 if method == "highs-ipm" else min(1000 * sum(shape), 2**31 - 1),
    }
