"""Parameter sweeps for the statistical physics of learning.

Names are imported on first use, so that `ucmdist --help` and the workers load only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from ucmdist.errors import InputError, RunError
from ucmdist.version import __version__

if TYPE_CHECKING:
    from ucmdist.api import run
    from ucmdist.modelling import Dimension, Invalid, Outcome, Output, Parameter, model

__all__ = [
    "Dimension",
    "InputError",
    "Invalid",
    "Outcome",
    "Output",
    "Parameter",
    "RunError",
    "__version__",
    "model",
    "run",
]

# Registers `ds.ucm`: now if xarray is imported already, and otherwise as soon as it is.
register_post_import_hook(lambda _: import_module("ucmdist.accessor"), "xarray")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ucmdist' has no attribute {name!r}")
    return getattr(import_module("ucmdist.api" if name == "run" else "ucmdist.modelling"), name)
