"""Call a model on points, so that what goes wrong at one point stays with that point."""

import math
from collections.abc import Callable, Iterator, Mapping
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ucmdist.errors import InputError, RunError, did_you_mean
from ucmdist.modelling.arguments import ask, lengths, point_by_point, resolve
from ucmdist.modelling.outputs import Invalid, Outcome
from ucmdist.modelling.parameters import Columns, Value
from ucmdist.modelling.record import STREAMS, Model
from ucmdist.modelling.results import Cause, Results, Status
from ucmdist.modelling.returns import by_name, real_array
from ucmdist.modelling.streams import Seeding, generators


def compute(
    model: Model,
    points: Mapping[str, ArrayLike],
    *,
    seed: int | Seeding = 0,
    seconds: float = math.inf,
    memory: float = math.inf,
    catch: bool = True,
) -> Results:
    """The results at `points`: a scalar or a 1-D array per parameter, and perhaps `sample`.

    Points that would start after `seconds` stay pending, and those that the model expects to need
    more than `memory` bytes fail unstarted. Without `catch`, the model's exceptions propagate.
    """
    columns = _with_defaults(model, points)
    (count,) = np.broadcast_shapes((1,), *(column.shape for column in columns.values()))
    seeding = seed if isinstance(seed, Seeding) else Seeding(seed)
    batch = _Batch(model, columns, count, seeding, perf_counter() + seconds, catch)
    too_large = np.zeros(count, bool)
    if model.memory and memory < math.inf:
        needs = ask(model.memory, model, columns, count)
        too_large = needs > memory
        for row in np.flatnonzero(too_large).tolist():
            message = f"needs {needs[row] / 1e9:.3g} GB, but a worker has {memory / 1e9:.3g} GB"
            batch.results.reject(row, Status.FAILED, Cause("too large for a worker", message))
    for start, stop in np.flatnonzero(np.diff(too_large, prepend=True, append=True)).reshape(-1, 2):
        (batch.in_one_call if model.vectorized else batch.one_by_one)(int(start), int(stop))
    return batch.results


def compute_point(
    model: Model, point: Mapping[str, Value], *, seed: int | Seeding = 0
) -> dict[str, Any]:
    """The outputs at one point, exactly as a sweep computes them. Exceptions propagate."""
    results = compute(model, point, seed=seed, catch=False)
    if results.status[0] != Status.DONE:
        error = Invalid if results.status[0] == Status.INVALID else RunError
        raise error(results.causes[results.cause[0]].message)
    return {name: column[0] for name, column in results.values.items()}


def _with_defaults(model: Model, points: Mapping[str, ArrayLike]) -> Columns:
    defaults = {p.name: p.default for p in model.parameters.values() if p.default is not None}
    columns = {}
    for name, values in {"sample": 0, **defaults, **points}.items():
        parameter = model.parameter(name)
        if parameter is None and name != "sample":
            hint = did_you_mean(name, model.parameters)
            raise InputError(f"{model.name} has no parameter {name!r}. {hint}")
        columns[name] = np.asarray(values, parameter.kind if parameter else int)
    return columns


class _Batch:
    """The points of one `compute`, and their results so far."""

    def __init__(
        self, model: Model, columns: Columns, count: int, seed: Seeding, stop_at: float, catch: bool
    ) -> None:
        self.model, self.columns, self.seed, self.stop_at = model, columns, seed, stop_at
        self.caught = (Exception, SystemExit) if catch else ()
        self.call = _positional(model)
        self.lengths = lengths(model, columns, count)
        longest = {name: int(each.max(initial=0)) for name, each in self.lengths.items()}
        self.results = Results.pending(model, count, longest)

    def one_by_one(self, start: int, stop: int) -> None:
        model, results, call, stop_at = self.model, self.results, self.call, self.stop_at
        outputs = [(name, column, column.ndim == 1) for name, column in results.values.items()]
        names = model.outputs.keys()
        for row, *arguments in zip(range(start, stop), *self._rows(start, stop), strict=False):
            try:
                returned = call(*arguments)
                if type(returned) is not dict or not returned.keys() >= names:
                    returned = by_name(model, returned)
                for name, column, scalar in outputs:
                    value = returned[name]
                    if scalar and isinstance(value, (float, int)):
                        column[row] = value
                    else:
                        shape = self._shape(name, slice(row, row + 1))
                        column[(row, *map(slice, shape))] = real_array(name, value, shape)
            except self.caught as error:
                results.blame(row, error)
            if perf_counter() > stop_at:
                stop = row + 1
                break
        reached = results.status[start:stop]
        reached[reached == Status.PENDING] = Status.DONE

    def in_one_call(self, start: int, stop: int) -> None:
        """Call a vectorised function, and halve the rows until an exception has one point."""
        try:
            self._keep(slice(start, stop), self.call(*self._arrays(start, stop)))
            return
        except self.caught as error:
            if stop - start == 1:
                self.results.blame(start, error)
                return
        middle = (start + stop) // 2
        self.in_one_call(start, middle)
        if perf_counter() < self.stop_at:
            self.in_one_call(middle, stop)

    def _keep(self, rows: slice, returned: Any) -> None:
        outcome = returned if isinstance(returned, Outcome) else Outcome(returned)
        named = by_name(self.model, outcome.values)
        count = rows.stop - rows.start
        arrays = {
            name: real_array(name, named[name], (count, *self._shape(name, rows)))
            for name in self.model.outputs
        }
        rejected = [
            (status, reason, rows.start + np.flatnonzero(real_array(reason, mask, (count,))))
            for status, masks in (
                (Status.FAILED, outcome.failed),
                (Status.INVALID, outcome.invalid),
            )
            for reason, mask in masks.items()
        ]
        for name, array in arrays.items():
            self.results.values[name][(rows, *map(slice, array.shape[1:]))] = array
        self.results.status[rows] = Status.DONE
        for status, reason, which in rejected:
            if which.size:
                self.results.reject(which, status, Cause(reason, reason))

    def _shape(self, name: str, rows: slice) -> tuple[int, ...]:
        dims = self.model.outputs[name].dims
        return tuple(int(self.lengths[dim.name][rows].max()) for dim in dims)

    def _part(self, start: int, stop: int) -> Columns:
        return {n: c[start:stop] if c.size > 1 else c for n, c in self.columns.items()}

    def _rows(self, start: int, stop: int) -> Iterator[Iterator[Any]]:
        columns, count = self._part(start, stop), stop - start
        arguments = resolve(self.model, columns, count)
        for name in self.model.signature.parameters:
            if name in STREAMS:
                yield generators(name, self.model, columns, count, self.seed)
            else:
                yield point_by_point(self.model, arguments, name)

    def _arrays(self, start: int, stop: int) -> Iterator[NDArray[Any] | list[Any]]:
        columns, count = self._part(start, stop), stop - start
        arguments = resolve(self.model, columns, count)
        for name, argument in self.model.signature.parameters.items():
            if name in STREAMS:
                yield list(generators(name, self.model, columns, count, self.seed))
            else:
                yield arguments.get(name, argument.default)


def _positional(model: Model) -> Callable[..., Any]:
    """The function, taking all its arguments by position, which is several times cheaper."""
    arguments = model.signature.parameters
    keywords = [name for name, each in arguments.items() if each.kind == each.KEYWORD_ONLY]
    split = len(arguments) - len(keywords)
    if not keywords:
        return model.function
    return lambda *row: model.function(
        *row[:split], **dict(zip(keywords, row[split:], strict=True))
    )
