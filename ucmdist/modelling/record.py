"""The model record, and the decorator that makes one from a function."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ucmdist.errors import InputError
from ucmdist.modelling.outputs import Dimension, Output
from ucmdist.modelling.parameters import Parameter

STREAMS = ("rng", "disorder")
_STORE_NAMES = ("status", "sample", "case", "ucmdist")
_KINDS = {kind.__name__: kind for kind in (float, int, bool, str)}


@dataclass(frozen=True, eq=False)
class Model:
    """A function and its declarations. Calling it calls the function. See `model`."""

    function: Callable[..., Any]
    signature: inspect.Signature
    name: str
    description: str
    version: int
    parameters: Mapping[str, Parameter]
    outputs: Mapping[str, Output]
    vectorized: bool
    disorder: Sequence[str]
    cost: Callable[..., float] | None
    memory: Callable[..., float] | None
    files: Sequence[str]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def stochastic(self) -> bool:
        return any(stream in self.signature.parameters for stream in STREAMS)

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return {dim.name: dim for output in self.outputs.values() for dim in output.dims}

    @property
    def attrs(self) -> dict[str, str | int]:
        """What a store keeps of the declarations, among its own attributes."""
        return {"model_version": self.version}

    def family_of(self, name: str) -> tuple[Parameter, int] | None:
        """For a name such as `zeta_2`, the parameter that it overrides and its number."""
        prefix, _, number = name.rpartition("_")
        if number.isascii() and number.isdecimal() and not number.startswith("0"):
            for parameter in self.parameters.values():
                if parameter.family and parameter.family.prefix == prefix:
                    return parameter, int(number)
        return None

    def parameter(self, name: str) -> Parameter | None:
        """The parameter of that name, members of families included."""
        if member := self.family_of(name):
            return member[0].member(member[1])
        return self.parameters.get(name)


def model(
    *,
    outputs: Sequence[str | Output],
    parameters: Sequence[Parameter] = (),
    vectorized: bool = False,
    disorder: Sequence[str] = (),
    cost: Callable[..., float] | None = None,
    memory: Callable[..., float] | None = None,
    files: Sequence[str | os.PathLike[str]] = (),
    name: str = "",
    version: int = 1,
) -> Callable[[Callable[..., Any]], Model]:
    """Declare a function as a model that can be swept.

    The function's arguments are the parameters; `parameters` adds domains and descriptions. It
    returns a dict of the `outputs`, or a tuple of them, or the only one. An argument `rng` gets a
    NumPy Generator of the point's own, and an argument `disorder` one that depends only on the
    seed, the sample and the parameters listed in `disorder`.

    `cost` (rough CPU seconds) and `memory` (peak bytes) are functions of one point, and take the
    parameters that they name. A store accepts results of one `version` only. `files` lists the
    data files that compiled libraries open for the model, which ucmdist cannot observe.
    """

    def declare(function: Callable[..., Any]) -> Model:
        signature = inspect.signature(function)
        declared = {parameter.name: parameter for parameter in parameters}
        listed = [outputs] if isinstance(outputs, str) else outputs
        described = [Output(output) if isinstance(output, str) else output for output in listed]
        record = Model(
            function=function,
            signature=signature,
            name=name or _name_of(function),
            description=inspect.getdoc(function) or "",
            version=version,
            parameters={
                key: _completed(declared.get(key, Parameter(key)), argument)
                for key, argument in signature.parameters.items()
                if key not in STREAMS
            },
            outputs={output.name: output for output in described},
            vectorized=vectorized,
            disorder=tuple(disorder),
            cost=cost,
            memory=memory,
            files=tuple(map(str, [files] if isinstance(files, str | os.PathLike) else files)),
        )
        hints = (cost, memory, *(dim.values for dim in record.dimensions.values()))
        hinted = [key for hint in hints if callable(hint) for key in _arguments(hint)]
        deciding = [key for parameter in parameters for key in parameter.only_when]
        _check_names(record, [*declared, *disorder, *hinted, *deciding])
        return record

    return declare


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _arguments(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _completed(parameter: Parameter, argument: inspect.Parameter) -> Parameter:
    """The declaration, with the type and the default of the signature where it gives none."""
    if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
        raise InputError(f"A model names each of its parameters; replace {argument}.")
    annotation = getattr(argument.annotation, "__name__", str(argument.annotation))
    default = argument.default if isinstance(argument.default, float | int | str) else None
    return replace(
        parameter,
        kind=parameter.kind or _KINDS.get(annotation.removesuffix(" | None")),
        default=default if parameter.default is None else parameter.default,
    )


def _check_names(record: Model, mentioned: list[str]) -> None:
    def refuse(problem: str) -> InputError:
        return InputError(f"Model {record.name}: {problem}.")

    if not record.outputs:
        raise refuse("list at least one output")
    names = [*record.parameters, *record.outputs, *record.dimensions]
    for name in names:
        if not name.isidentifier() or name.startswith("__"):
            raise refuse(f"{name!r} must consist of letters, digits and underscores")
        if name in _STORE_NAMES:
            raise refuse(f"the store keeps the name {name!r} for itself; choose another")
        if names.count(name) > 1:
            raise refuse(f"{name!r} names more than one parameter, output or dimension")
    for name, output in record.outputs.items():
        if len({dim.name for dim in output.dims}) < len(output.dims):
            raise refuse(f"{name!r} has one dimension twice; give the second another name")
    for name in mentioned:
        if name not in record.parameters:
            raise refuse(f"{name!r} is declared, but the function has no such argument")
    if record.disorder and "disorder" not in record.signature.parameters:
        raise refuse("`disorder` is declared, but the function has no argument `disorder`")
