"""A sweep as it was written, with every file that it names read once."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ucmdist.errors import InputError
from ucmdist.files import Whole, located, read_text, read_toml, validated
from ucmdist.modelling.origin import Origin, find_origin
from ucmdist.modelling.sources import SourceFile

LONGEST_AXIS = 10**7
_NO_FILE = "the sweep"
SweepLike = str | os.PathLike[str] | Mapping[str, Any]


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Any
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    samples: Annotated[Whole, Field(ge=1, le=LONGEST_AXIS)] = 1
    cases: str | list[dict[str, Any]] | None = None
    parameters: dict[str, Any] = {}


@dataclass(frozen=True)
class SweepSpec:
    """`label` names the sweep in messages. Later edits of the files do not reach a spec."""

    label: str
    document: Document
    origin: Origin
    case_text: str = ""

    @classmethod
    def read(cls, sweep: SweepLike) -> "SweepSpec":
        path = None if isinstance(sweep, Mapping) else Path(sweep).expanduser()
        label, folder = (str(path), path.absolute().parent) if path else (_NO_FILE, Path.cwd())
        with located(label):
            document = _document(read_toml(path) if path else _plain(sweep))
            with located("model"):
                origin = find_origin(document.model, folder)
            case_text = ""
            if isinstance(document.cases, str):
                with located(document.cases):
                    case_text = read_text(folder / Path(document.cases).expanduser())
        return cls(label, document.model_copy(update={"model": origin.name}), origin, case_text)

    @property
    def default_store(self) -> Path:
        unnamed = self.label == _NO_FILE
        name = self.origin.name.rpartition(":")[2] if unnamed else Path(self.label).stem
        return Path("results") / f"{name}.zarr"

    def freeze(self) -> dict[str, Any]:
        """As plain data, for a driver that starts later."""
        return asdict(self) | {"document": self.document.model_dump()}

    @classmethod
    def thaw(cls, parts: Mapping[str, Any]) -> "SweepSpec":
        sources = {name: SourceFile(**file) for name, file in parts["origin"]["sources"].items()}
        origin = Origin(**parts["origin"] | {"sources": sources})
        return cls(parts["label"], Document(**parts["document"]), origin, parts["case_text"])


def check_axis_length(length: int) -> None:
    if length > LONGEST_AXIS:
        raise InputError(f"{length:,} values on one axis are over the limit of {LONGEST_AXIS:,}.")


def _document(table: Mapping[str, Any]) -> Document:
    parameters = table.get("parameters")
    if "model" not in table and isinstance(parameters, dict) and "model" in parameters:
        raise InputError("move `model` above the line [parameters].")
    return validated(Document, table)


def _plain(value: Any) -> Any:
    """What a dict holds, in the types that a file would give."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        check_axis_length(len(value))
        return [each if type(each) in (int, float) else _plain(each) for each in value]
    if hasattr(value, "__array__"):
        check_axis_length(np.size(value))
        return np.asarray(value).tolist()
    return value
