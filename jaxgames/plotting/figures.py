"""Makes and saves figures, without pyplot and so without a window or global state."""

import functools
import io
from typing import TYPE_CHECKING, Any

from jaxgames.io.disk import FIGURE_SUFFIXES, PathLike, atomic_write, suffix_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For a user's words, in which a dollar sign must not start a formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_figure(width: float, height: float) -> "Figure":
    """An empty figure of this size in inches. A notebook shows it."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    # Without this, Jupyter draws a figure only once pyplot has set up a backend.
    vars(figure)["_repr_png_"] = functools.partial(_as_png, figure)
    return figure


def _as_png(figure: "Figure") -> bytes:
    figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()


def figure_of(ax: "Axes") -> "Figure":
    """The whole figure, also of axes in a subfigure."""
    return ax.figure.figure


def short(label: object, most: int = 40) -> str:
    """A label on one line, with its middle left out if it is long."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def add_legend(ax: "Axes", handles: list[Any], labels: list[str], **options: Any) -> None:
    """A legend of any labels, also those that matplotlib would hide or read as formulas."""
    legend = ax.legend(handles, ["x"] * len(handles), frameon=False, **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=short(label, 60), **AS_TEXT)


def save_figure(figure: Any, path: PathLike) -> None:
    """Writes a figure atomically, in the format that the extension names."""
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix_of(path, FIGURE_SUFFIXES)[1:], dpi=150)
