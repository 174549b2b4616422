"""Find a model by its name, and load it in any process."""

import importlib
import importlib.util
import pickle
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os.path import relpath
from pathlib import Path
from typing import Any

from ucmdist.errors import InputError, did_you_mean
from ucmdist.modelling import Model, live
from ucmdist.modelling.imports import find_module
from ucmdist.modelling.registry import installed_model, installed_names
from ucmdist.modelling.sources import SourceFile, definitions, importable, snapshot

# A model file's own name may be that of a library, or no name that Python can import.
_FILE_MODULE = "ucmdist_model_file"


@dataclass(frozen=True)
class Origin:
    """A built-in model has only a name. A user's has `sources`, or else it is `pickled`.

    `fingerprint` has a digest for each part of a user's code, and `listing` the code to read.
    """

    name: str
    module: str = ""
    folder: str = ""
    sources: dict[str, SourceFile] = field(default_factory=dict)
    pickled: bytes | None = None
    fingerprint: dict[str, str] = field(default_factory=dict)
    listing: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def loaded(self) -> Iterator[Model]:
        if self.pickled:
            yield pickle.loads(self.pickled)
        elif self.module:
            with importable(self.sources, self.folder):
                yield self._imported()
        else:
            yield installed_model(self.name)

    def _imported(self) -> Model:
        place, _, attribute = self.name.rpartition(":")
        try:
            names = vars(importlib.import_module(self.module))
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            paths = {file.path for file in self.sources.values()}
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
            where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else place
            raise InputError(f"model: {where}: {type(error).__name__}: {error}") from error
        if attribute not in names:
            models = [name for name, value in names.items() if isinstance(value, Model)]
            hint = did_you_mean(attribute, models)
            raise InputError(f"model: {place} has no model {attribute!r}. {hint}")
        return _declared(names[attribute], attribute)


def find_origin(model: Any, folder: Path) -> Origin:
    """`model` is the text of a sweep file's `model` key, or a model itself."""
    if not isinstance(model, str):
        return _of_object(_declared(model, getattr(model, "__name__", repr(model))))
    place, colon, _ = model.rpartition(":")
    if not colon:
        if model.endswith(".py"):
            raise InputError(f'name the function too, as in "{model}:simulate".')
        installed_model(model)
        return Origin(model)
    importlib.invalidate_caches()
    if place.endswith(".py"):
        path = (folder / Path(place).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"there is no file {path}.")
        module, folder = _FILE_MODULE, path.parent
        spec = importlib.util.spec_from_file_location(module, path)
    else:
        module = place
        named = all(part.isidentifier() for part in place.split("."))
        spec = find_module(module, [str(folder)]) if named else None
    if spec is None:
        raise InputError(f"there is no module {place!r}. For a file, end its name with .py.")
    return _of_sources(model, module, folder, spec)


def _of_sources(name: str, module: str, folder: Path, spec: Any) -> Origin:
    try:
        sources = snapshot(module, spec, folder)
    except SyntaxError as error:
        line = f" in line {error.lineno}, {(error.text or '').strip()!r}" if error.lineno else ""
        raise InputError(
            f"{name}, or a file that it imports, has an error{line}: {error.msg}."
        ) from None
    except (OSError, UnicodeDecodeError, ImportError) as error:
        raise InputError(f"{name}, or a file that it imports, cannot be read: {error}.") from None
    fingerprint = {
        f"{part} of {'the model file' if each == _FILE_MODULE else each}": digest
        for each, file in sources.items()
        for part, digest in definitions(file.text).items()
    }
    listing = {relpath(file.path, folder): file.text for file in sources.values() if file.path}
    return Origin(name, module, str(folder), sources, fingerprint=fingerprint, listing=listing)


def _of_object(model: Model) -> Origin:
    if model.name in installed_names() and installed_model(model.name) is model:
        return Origin(model.name)
    try:
        pickled, fingerprint = live.by_value(model), live.fingerprint(model)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{model.name} uses something that cannot be sent to a worker ({error}). "
            'Put the model in a file, and name it as "file.py:function".'
        ) from None
    name = f"{model.function.__module__}:{model.name}"
    listing = {name: live.readable_source(model)}
    return Origin(name, pickled=pickled, fingerprint=fingerprint, listing=listing)


def _declared(model: Any, name: str) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"{name} is not a model. Put @ucmdist.model(outputs=[...]) above it.")
    return model
