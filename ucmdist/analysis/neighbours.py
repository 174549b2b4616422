"""The computed points along the grid lines through some nodes.

Nodes are indices [dimension, …, vertex]. Only the points that are asked for are read.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.grid import interpolation_scale, uncomputed

Indices = NDArray[np.intp]

NODE = "node of the line"
_WIDENING = 8


class GridLines:
    """The lines of a grid of `dims`, along those ascending `axes`."""

    def __init__(self, ds: xr.Dataset, dims: Sequence[str], axes: Iterable[str]) -> None:
        self.ds, self.dims = ds, list(dims)
        self.scales = {self.dims.index(dim): interpolation_scale(ds[dim].values) for dim in axes}
        gaps = uncomputed(ds).variable
        self._gaps = gaps.set_dims({dim: ds.sizes[dim] for dim in dims}) if gaps.any() else None

    def read(self, names: Iterable[str], nodes: Indices) -> xr.Dataset:
        """Those variables along NODE and `vertex`, for nodes [dimension, node, vertex]."""
        part = self.ds[list(names)]
        part = part.drop_vars(part.coords).isel(self._index(nodes), missing_dims="ignore")
        return part.compute()

    def beyond(self, nodes: Indices, axis: int, side: int, distance: NDArray[Any]) -> Indices:
        """The nearest computed nodes on that side (±1) that lie so far away, or at the axis' end.

        A node that has none stays where it is.
        """
        scale, here = self.scales[axis], nodes[axis]
        if side > 0:
            start = np.maximum(np.searchsorted(scale, scale[here] + distance), here + 1)
        else:
            start = np.minimum(np.searchsorted(scale, scale[here] - distance, "right"), here) - 1
        found, start = nodes.copy(), start.clip(0, scale.size - 1)
        if self._gaps is None:
            found[axis] = start
            return found
        rows, width = np.flatnonzero(start != here), 1
        while rows.size:
            tried = np.repeat(nodes[:, None, rows], width, axis=1)
            tried[axis] = (start[rows] + side * np.arange(width)[:, None]).clip(0, scale.size - 1)
            known = ~self._gaps.isel(self._index(tried)).transpose(NODE, "vertex").values
            hit = known.any(axis=0)
            found[axis, rows[hit]] = tried[axis, known.argmax(axis=0)[hit], hit]
            start[rows] += side * width
            rows = rows[~hit & (start[rows] >= 0) & (start[rows] < scale.size)]
            width = min(width * _WIDENING, scale.size)
        return found

    def _index(self, nodes: Indices) -> dict[str, xr.Variable]:
        pairs = zip(self.dims, nodes, strict=True)
        return {dim: xr.Variable((NODE, "vertex"), at) for dim, at in pairs}
