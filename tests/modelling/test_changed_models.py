"""An edited model must never be answered with old numbers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools import snapshot
from ucmdist import InputError

MODEL = """
import ucmdist
from {helper} import scale

OFFSET = 0

@ucmdist.model(outputs=["y"])
def f(a: float):
    "Says little."
    return {{"y": scale(a) + OFFSET}}
"""
HELPER = "def scale(a):\n    return 2 * a\n"


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.fixture(params=["file", "module"])
def project(request, folder):
    """The model's name, its file and its helper's file."""
    if request.param == "file":
        name, paths, helper = "my modèl.py:f", ("my modèl.py", "helper.py"), "helper"
    else:
        name, paths, helper = "lab.physics:f", ("lab/physics.py", "lab/helper.py"), ".helper"
        Path("lab").mkdir()
    Path(paths[0]).write_text(MODEL.format(helper=helper))
    Path(paths[1]).write_text(HELPER)
    return name, *paths


def sweep(name, values):
    return {"model": name, "parameters": {"a": values}}


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [(1, "scale(a) +", "scale(a) -", "f of"), (1, "= 0", "= 1", "top"), (2, "2 *", "3 *", "scale")],
)
def test_an_edit_is_refused(run, project, file, old, new, named):
    run(sweep(project[0], [1]))
    before = snapshot("store.zarr")
    edit(project[file], old, new)
    with pytest.raises(InputError, match=f"source .* changed \\({named}.*--accept-changed-source"):
        run(sweep(project[0], [1]))
    assert snapshot("store.zarr") == before


def test_comments_docstrings_and_layout_are_no_edit(run, project):
    run(sweep(project[0], [1]))
    edit(project[1], '"Says little."', '"Says more."  # and more\n')
    assert run(sweep(project[0], [1, 2])).y.values.tolist() == [2, 4]


def test_an_accepted_edit_is_recorded_and_may_add_a_parameter(run, project):
    run(sweep(project[0], [1]))
    edit(project[1], "a: float)", "a: float, b: int = 0)")
    edit(project[1], "+ OFFSET", "+ b")
    grown = {"model": project[0], "parameters": {"a": [1], "b": [0, 5]}}
    found = run(grown, accept_changed_source=True)
    assert found.y.values.tolist() == [[2, 7]]
    last = json.loads(found.attrs["runs"])[-1]
    assert last["accepted_changed_source"][0].startswith("f of")
    assert any("+ OFFSET" in text for text in last["replaced_source"].values())
    assert run(grown).y.values.tolist() == [[2, 7]]


def test_a_second_store_gets_the_edited_code(run, project):
    run(sweep(project[0], [1]))
    edit(project[2], "2 *", "3 *")
    assert run(sweep(project[0], [1]), "other.zarr").y.values.tolist() == [3]


@pytest.mark.parametrize(
    ("text", "message"), [("def f(:", "line 1"), ("\nimport absent", "line 2: ModuleNotFound")]
)
def test_a_file_that_cannot_be_imported_is_bad_input(run, text, message):
    Path("broken.py").write_text(text)
    with pytest.raises(InputError, match=message):
        run(sweep("broken.py:f", [1]))


NOTEBOOK = """
import numba, numpy as np, ucmdist, helper
TABLE, NAMES = np.array([1.0, 2.0]), {"x", "y", "z"}

@numba.njit
def inner(a):
    return a + 1

@ucmdist.model(outputs=["y"])
def f(a: float):
    return helper.scale(inner(a)) + TABLE[1] + len(NAMES)

print(ucmdist.run({"model": f, "parameters": {"a": np.arange(2)}}, "s.zarr", workers=1).y.values)
"""


def test_a_model_from_a_notebook_runs_on_processes_and_is_compared_by_what_it_uses(folder):
    def cell(code):
        done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
        return done.stdout + done.stderr

    Path("helper.py").write_text(HELPER)
    assert "[7. 9.]" in cell(NOTEBOOK)
    assert "[7. 9.]" in cell("# another session\n\n" + NOTEBOOK)
    assert "has changed (inner)" in cell(NOTEBOOK.replace("a + 1", "a + 2"))
    assert "has changed (TABLE)" in cell(NOTEBOOK.replace("2.0]", "3.0]"))
    edit("helper.py", "2 *", "3 *")
    assert "has changed (scale)" in cell(NOTEBOOK)
