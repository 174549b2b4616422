"""A model that is loaded in this process, and what it has been seen to use there."""

import importlib
import os
import pickle
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ucmdist.cache import cache_folder
from ucmdist.errors import InputError, did_you_mean
from ucmdist.modelling.loading import turns
from ucmdist.modelling.loading.namespace import Namespace
from ucmdist.modelling.loading.undecorated import declared
from ucmdist.modelling.observing import audit
from ucmdist.modelling.observing.contents import PRESENT, file_state
from ucmdist.modelling.observing.paths import absolute
from ucmdist.modelling.observing.recorder import LISTING, UPDATED, WRITTEN, WRITTEN_MANY, Recorder
from ucmdist.modelling.randomness.isolation import seeded_import
from ucmdist.modelling.record import Model
from ucmdist.modelling.registry import installed_model

if TYPE_CHECKING:
    from ucmdist.modelling.loading.origin import Origin

_WITHOUT_DIGEST = (PRESENT, UPDATED, WRITTEN, WRITTEN_MANY)


class LoadedModel:
    """Imports the model. Call it only inside `running`, and `close` it in the end.

    Raises:
        InputError: The model cannot be imported.
    """

    def __init__(self, origin: "Origin") -> None:
        self._origin = origin
        self._closing = ExitStack()
        self._started_in = origin.working_folder
        self.recorder = Recorder()
        self.recorder.code.update(file.path or "" for file in origin.sources.values())
        self.namespace = self._namespace() if origin.module or origin.pickled else None
        try:
            with self.running(alone=True):
                self.model = self._import()
                self.declared = self._declare_files()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def running(self, alone: bool = False) -> Iterator[turns.Turn | None]:
        """Give the model its modules and its folder, and observe what it does."""
        with (
            turns.turn(self.namespace, alone) if self.namespace else nullcontext() as turn,
            audit.observing(self.recorder),
        ):
            yield turn

    def return_to_folder(self) -> bool:
        """Undo a point's `os.chdir`. Returns whether there was anything to undo."""
        home = self.namespace and self.namespace.working_folder
        if not (home and self.recorder.changes_folder) or os.path.realpath(os.curdir) == home:
            return False
        os.chdir(home)
        return True

    def inputs(self) -> dict[str, str]:
        """The recorder's report, with the driver's paths if this process lacks its folder."""
        with self.recorder.lock:
            report = self.recorder.report()
        here, there = f"{self._started_in}/", f"{self._origin.working_folder}/"
        if here == there:
            return report
        return {
            there + name.removeprefix(here) if name.startswith(here) else name: state
            for name, state in report.items()
        }

    def close(self) -> None:
        self.recorder.closed = True
        if self.namespace:
            turns.withdraw(self.namespace)
        self._closing.close()

    def _namespace(self) -> Namespace:
        origin = self._origin
        folders = [origin.folder, *origin.search_path]
        namespace = Namespace(origin.sources, folders, origin.working_folder)
        namespace.growing = not origin.complete
        if key := origin.numba_key():
            kept = self._has_drivers_data() and cache_folder(key)
            namespace.numba_folder = kept or Path(self._closing.enter_context(TemporaryDirectory()))
        return namespace

    def _has_drivers_data(self) -> bool:
        """Code that is compiled from other data must not be cached under the driver's key."""
        return all(
            state in _WITHOUT_DIGEST or LISTING in path or file_state(path) == state
            for path, state in self._origin.inputs.items()
        )

    def _import(self) -> Model:
        if (namespace := self.namespace) is None:
            return installed_model(self._origin.name)
        self._started_in = str(Path.cwd())
        with seeded_import():
            model = self._load()
        namespace.working_folder, namespace.growing = str(Path.cwd()), False
        self.recorder.changes_folder = False
        return model

    def _load(self) -> Model:
        origin = self._origin
        if origin.pickled:
            return pickle.loads(origin.pickled)
        place, _, attribute = origin.name.rpartition(":")
        try:
            importlib.invalidate_caches()
            module = importlib.import_module(origin.module)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"model: {self._explain(error)}") from error
        if not place:
            return installed_model(origin.name)
        try:
            found = attrgetter(attribute)(module)
        except AttributeError:
            wanted = callable if origin.outputs else lambda value: isinstance(value, Model)
            models = [name for name, value in vars(module).items() if wanted(value)]
            hint = did_you_mean(attribute, models)
            raise InputError(
                f"model: {place} has no model {attribute!r}. {hint}".rstrip()
            ) from None
        return declared(found, attribute, origin.outputs)

    def _explain(self, error: BaseException) -> str:
        place, _, attribute = self._origin.name.rpartition(":")
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename in self.recorder.code]
        where = f"{own[-1].filename}, line {own[-1].lineno}" if own else place
        text = f"{where}: {type(error).__name__}: {error}"
        if not (place.endswith(".py") and "attempted relative import" in str(error)):
            return text
        file = Path(self._origin.sources[self._origin.module].path or place)
        above = takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents[1:])
        root = [file.parent, *above][-1].parent
        module = ".".join(file.with_suffix("").relative_to(root).parts)
        return (
            f'{text}. Name a module of a package by its dotted name: "{module}:{attribute}", '
            f"with {root} as the sweep's folder or on Python's path."
        )

    def _declare_files(self) -> list[str]:
        """Record what `files` lists. Only the driver insists on it: a worker may have no copy."""
        origin, found = self._origin, []
        folder = origin.folder
        if origin.pickled or not origin.module:
            folder = self._started_in
        elif (file := origin.sources.get(origin.module)) and file.path:
            folder = str(Path(file.path).parent)
        with audit.unobserved(), self.recorder.lock:
            for name in self.model.files:
                if Path(path := absolute(Path(folder, Path(name).expanduser()))).exists():
                    self.recorder.declare(path)
                    found.append(path)
                elif not origin.complete:
                    raise InputError(f"model: `files` lists {name}, but there is no {path}.")
        return found
