"""The look of every figure: its size, type, colours and axes. No global setting is changed."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator
from numpy.typing import NDArray

from ucmdist.figures import labels
from ucmdist.figures.axes import is_continuous
from ucmdist.fitting.scales import is_logarithmic

Style = dict[str, Any]
"""The keyword arguments of a Matplotlib line. In a legend, one with `facecolor` is an area."""
Entries = dict[str, Style]
"""The entries of a legend: a style for each label."""

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
"""Seven colours from Okabe and Ito's palette, which colour-blind readers can tell apart."""
GREY = "#6b6b6b"
"""The grey of headings, and of lines in the background."""
JUMP = "jump"
"""The `gid` of a line that marks a jump. The legend explains the first."""

_FONTS = ["STIXGeneral", "DejaVu Sans"]  # Both come with Matplotlib.
_PANEL_INCHES = (3.5, 2.9)
_DPI = 170
_NO_DEFAULT_LAYOUT: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}
_MOST_NAMED_TICKS = 24


@contextmanager
def _ignoring_missing_glyphs() -> Iterator[None]:
    """Silence the warning for a letter that the fonts lack. Such a letter is drawn as a box."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class Sheet(Figure):
    """A Matplotlib `Figure` that a notebook shows without pyplot. It takes the same arguments."""

    def as_bytes(self, kind: str, dpi: float = _DPI) -> bytes:
        """Render the figure as the contents of a file.

        Args:
            kind: "png" or "pdf".
            dpi: Pixels per inch.

        Returns:
            The same bytes each time, since the file has no date.
        """
        buffer = io.BytesIO()
        undated = {"CreationDate": None} if kind == "pdf" else None
        with _ignoring_missing_glyphs():
            self.savefig(buffer, format=kind, dpi=dpi, metadata=undated)
        return buffer.getvalue()

    def as_files(self) -> dict[str, bytes]:
        """Render the figure as PNG and as PDF, and return each by its kind, as in `as_bytes`.

        The layout runs only once. Saving would run it for each file, and draw the figure twice.
        """
        engine, dpi = self.get_layout_engine(), self.dpi
        try:
            with _ignoring_missing_glyphs(), rc_context(_NO_DEFAULT_LAYOUT):
                self.set(layout_engine=None, dpi=_DPI)
                if engine:
                    engine.execute(self)
                return {kind: self.as_bytes(kind) for kind in ("png", "pdf")}
        finally:
            self.set(layout_engine=engine, dpi=dpi)

    def _repr_png_(self) -> bytes:
        return self.as_bytes("png", dpi=110)


@dataclass(frozen=True)
class Plate:
    """A figure with its title and its caption, which are plain text.

    Args:
        name: A suggestion for the name of its files.
        title: Its heading in the report.
        caption: The text below it.
        figure: The figure.
    """

    name: str
    title: str
    caption: str
    figure: Sheet


def sheet(count: int, columns: int = 0, height: float = 0) -> tuple[Sheet, list[Axes]]:
    """Make a figure of `count` empty panels. Two side by side are as wide as a journal's page.

    `columns` and a panel's `height` in inches are chosen automatically if they are 0.
    """
    columns = columns or (2 if count == 4 else min(count, 3))
    rows = math.ceil(count / columns)
    width, usual_height = _PANEL_INCHES
    scale = 1.3 if count == 1 else 1
    size = (scale * width * columns, scale * (height or usual_height) * rows + 0.3)
    figure = Sheet(figsize=size, layout="constrained", facecolor="white")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for ax in axes:
        ax.tick_params(which="both", direction="in", top=True, right=True, labelsize=10, pad=6)
    return figure, axes


def finish(figure: Sheet, heading: str = "") -> Sheet:
    """Put a heading on top of a figure, and set all its text in one typeface."""
    if heading:
        figure.suptitle(heading, fontsize=10, color=GREY)
    for ax in figure.axes:
        for text in (ax.title, ax.xaxis.label, ax.yaxis.label):
            text.set_fontsize(11)
    for text in figure.findobj(Text):
        text.set(fontfamily=_FONTS, math_fontfamily="stix", usetex=False, parse_math=True)
    return figure


def fix_layout(figure: Sheet) -> None:
    """Run the layout now, which gives the panels their final size."""
    with _ignoring_missing_glyphs():
        figure.draw_without_rendering()


def legend(figure: Sheet, entries: Iterable[tuple[str, Any]] = ()) -> None:
    """Put a legend below the panels, where it hides no point.

    Each entry is a label with a `Style` or a Matplotlib handle. If the figure marks a jump, an
    entry for that is added.
    """
    jumps = [("jump", line) for ax in figure.axes for line in ax.lines if line.get_gid() == JUMP]
    if not (entries := [*entries, *jumps[:1]]):
        return
    names = [name for name, _ in entries]
    fit = max(int(figure.get_figwidth() / (0.55 + 0.06 * max(map(labels.letters, names)))), 1)
    rows = math.ceil(len(names) / fit)
    tallest = 1 + max(name.count("\n") for name in names)
    figure.set_figheight(figure.get_figheight() + 0.22 * rows * tallest)
    box = figure.legend(
        [_handle(each) if isinstance(each, dict) else each for _, each in entries],
        ["line"] * len(names),  # Matplotlib would drop a name that starts with an underscore.
        loc="outside lower center",
        ncols=math.ceil(len(names) / rows),
        frameon=False,
        fontsize=10,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def _handle(style: Style) -> Line2D | Patch:
    return Patch(linewidth=0, **style) if "facecolor" in style else Line2D([], [], **style)


def spans_decades(values: NDArray[Any], ratio: float) -> bool:
    """Whether all finite values are positive, and the largest is over `ratio` times the least."""
    present = values[np.isfinite(values)]
    return bool(present.size and present.min() > 0 and present.max() / ratio > present.min())


def suits_log_axis(values: NDArray[Any]) -> bool:
    """Whether the ascending values of a swept axis are best drawn on a logarithmic scale."""
    return is_logarithmic(values) and spans_decades(values, 15)


def set_log_y(ax: Axes) -> None:
    """Make a panel's y axis logarithmic. Over few decades it gets plain numbers at 1, 2 and 5.

    Args:
        ax: The panel, which must have its data or its limits already.
    """
    ax.set_yscale("log")
    if not spans_decades(np.array(ax.get_ylim()), 300):
        plain_log_ticks(ax.yaxis)


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with plain numbers at 1, 2 and 5 times each power of ten."""
    axis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter="{x:g}",
        minor_formatter=NullFormatter(),
    )


def round_values(low: float, high: float, most: int) -> list[float]:
    """Evenly spaced round numbers that cover a range in at most `most` steps."""
    ticks = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [float(f"{tick:.12g}") for tick in ticks]


def positions(ds: xr.Dataset, dim: str) -> NDArray[np.float64]:
    """Where the values of a dimension are drawn: at themselves, or for names at 0, 1, 2, …."""
    return (
        ds[dim].values.astype(float) if is_continuous(ds[dim]) else np.arange(ds.sizes[dim] * 1.0)
    )


def lay_out(ax: Axes, side: str, ds: xr.Dataset, dim: str) -> None:
    """Give the `side` ("x" or "y") of a panel the scale, ticks and label of a dimension."""
    axis, values = getattr(ax, f"{side}axis"), positions(ds, dim)
    set_scale = getattr(ax, f"set_{side}scale")
    axis.set_label_text(labels.axis_label(ds[dim]))
    if not is_continuous(ds[dim]):
        _name_ticks(ax, side, ds, dim)
    elif suits_log_axis(values):
        set_scale("log")
        if values.size <= 8:
            axis.set_ticks(values, labels.places(ds, dim, named=False))
            axis.set_minor_locator(NullLocator())
    elif values[0] == 0 and is_logarithmic(values[1:]) and spans_decades(values[1:], 50):
        set_scale("symlog", linthresh=10 ** math.floor(math.log10(values[1])), linscale=0.5)
    else:
        whole = ds[dim].dtype.kind in "iu"
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))


def _name_ticks(ax: Axes, side: str, ds: xr.Dataset, dim: str) -> None:
    """Label an axis of names, leaving some out if there are too many to read."""
    size = ds.sizes[dim]
    rows = np.arange(0, size, math.ceil(size / _MOST_NAMED_TICKS))
    names = labels.places(ds.isel({dim: rows}), dim, named=False)
    if any("\n" in name for name in names):  # Cases with many columns go by their numbers.
        names = [labels.literal(value) for value in ds[dim].values[rows]]
    style: dict[str, Any] = {"fontsize": 9 if len(names) < 12 else 7}
    if side == "x" and sum(map(labels.letters, names)) > 32:
        style |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    getattr(ax, f"set_{side}ticks")(rows, names, **style)
    ax.set(**{f"{side}lim": (-0.5, size - 0.5)})
