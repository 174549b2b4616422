"""Small projects of a user, and the checks that a store notices their changes and nothing else."""

import re
import textwrap
from pathlib import Path

import pytest

from tests.tools import snapshot
from ucmdist import InputError

HEADER = """
import functools, glob, gzip, importlib, json, os, runpy, subprocess, sys, threading
from pathlib import Path
import numpy as np
import ucmdist
HERE = Path(__file__).parent
"""


def write(files):
    """A value of None deletes the file, and a function gets its path."""
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif callable(content):
            content(path)
        else:
            path.write_text(textwrap.dedent(content))


def model_file(factor, top="", body="", options=""):
    """The text of a model that gives `factor` times x."""
    return (
        f"{HEADER}{textwrap.dedent(top)}\n@ucmdist.model(outputs=['y'], {options})\n"
        f"def f(x: float):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        f"    return x * float({factor})\n"
    )


def sweep(*xs, model="sim.py:f"):
    return {"model": model, "parameters": {"x": list(xs)}}


def assert_refused(run, spec, named, store="store.zarr"):
    before = snapshot(store)
    with pytest.raises(InputError, match=f"has changed \\(.*{re.escape(named)}"):
        run(spec, store)
    assert snapshot(store) == before
