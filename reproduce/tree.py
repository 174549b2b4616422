"""A drawing of a committee tree, beside the overlaps of its first-layer units."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import FancyBboxPatch
from numpy.typing import NDArray

from ucmdist.figures import Sheet, canvas
from ucmdist.physics.ucm.tree import Teacher

_INPUTS = 9
_MARKED = canvas.PALETTE[1]


def drawing(branching: tuple[int, ...], path: tuple[int, ...]) -> Sheet:
    """`path` leads from the output to the marked unit: the child taken at each step, from 1."""
    teacher = Teacher(branching, [0] * len(branching))
    unit = int(np.ravel_multi_index(np.subtract(path, 1).tolist(), branching[::-1]))
    figure = Sheet(figsize=(9.5, 3.8), layout="constrained", facecolor="white")
    left, right = figure.subplots(1, 2, width_ratios=[1.9, 1])
    _network(left, teacher, unit, ",".join(map(str, path)))
    _overlaps(right, teacher)
    return canvas.finish(figure)


def _places(count: int) -> NDArray[np.float64]:
    return (np.arange(count) + 0.5) / count


def _network(ax: Axes, teacher: Teacher, unit: int, index: str) -> None:
    layers = [_places(teacher.width // size) for size in teacher.block_sizes]
    inputs, bottom = _places(_INPUTS), -1.3
    for number, x in enumerate(layers[0]):
        colour, width, order = (_MARKED, 1.0, 2) if number == unit else ("#cccccc", 0.3, 1)
        ends = [inputs, np.full(_INPUTS, x)], [bottom, 0]
        ax.plot(*ends, color=colour, linewidth=width, zorder=order)
    ax.scatter(inputs, np.full(_INPUTS, bottom), 30, "black", marker="s", zorder=3)
    for level, places in enumerate(layers):
        ancestor = unit // teacher.block_sizes[level]
        fills = [_MARKED if number == ancestor else "white" for number in range(places.size)]
        heights = np.full(places.size, level)
        ax.scatter(places, heights, 45 + 25 * level, fills, edgecolors="black", zorder=3)
        if level < teacher.depth:
            children = teacher.branching[level]
            for number, x in enumerate(places):
                colour, width = (_MARKED, 1.6) if number == ancestor else ("black", 0.6)
                parent = layers[level + 1][number // children]
                ax.plot([x, parent], [level, level + 1], color=colour, linewidth=width)
            _box(ax, places[0], places[children - 1], level)
    ax.text(
        layers[0][unit] + 0.06,
        -0.62,
        rf"$\mathbf{{w}}_{{{index}}}$",
        color=_MARKED,
        size=13,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
    )
    ax.text(0.53, teacher.depth, "output", va="center", size=11)
    ax.text(0.5, bottom - 0.2, "$N$ inputs", ha="center", va="top", size=11)
    ax.set(xlim=(-0.07, 1.01), ylim=(bottom - 0.5, teacher.depth + 0.2))
    ax.set_axis_off()


def _box(ax: Axes, first: float, last: float, level: int) -> None:
    """Around the children of one unit."""
    colour, corner = canvas.PALETTE[0], (first - 0.017, level - 0.15)
    size = (last - first + 0.034, 0.3)
    ax.add_patch(FancyBboxPatch(corner, *size, "square,pad=0", fill=False, ec=colour, ls="--"))
    ax.text(
        corner[0] - 0.01, level, f"$K_{level + 1}$", color=colour, ha="right", va="center", size=12
    )


def _overlaps(ax: Axes, teacher: Teacher) -> None:
    count = teacher.depth + 1
    shades = ListedColormap(colormaps["Blues"](np.linspace(1, 0.08, count)))
    image = ax.imshow(teacher.ancestor_levels(), cmap=shades, vmin=-0.5, vmax=count - 0.5)
    ax.set(xticks=[], yticks=[], xlabel="first-layer unit", title="overlaps of the teacher's units")
    widths = ["".join(f"K_{m}" for m in range(1, j + 1)) for j in range(1, count)]
    names = ["1", *(rf"$\zeta_{j}\,/\,{width}$" for j, width in enumerate(widths, 1))]
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6)
    bar.set_ticks(range(count), labels=names)
    bar.ax.invert_yaxis()
