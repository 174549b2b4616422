"""The claims of docs/architecture.md, and other rules of layout, that no linter can check."""

import ast
import re
from collections import Counter

import pytest

from tests.tools import ROOT

PACKAGE = ROOT / "ucmdist"
SOURCES = {str(file.relative_to(PACKAGE)): file.read_text() for file in PACKAGE.rglob("*.py")}
SLURM_COMMANDS = {"sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"}


def test_the_files_that_the_page_names_exist():
    page = (ROOT / "docs" / "architecture.md").read_text()
    named = re.findall(r"`(\w+/[\w/.]*|\w+\.(?:py|toml))`", page)
    missing = [name for name in named if not (PACKAGE / name).exists() | (ROOT / name).exists()]
    assert named and not missing


def test_no_folder_has_over_twenty_source_files():
    tops = ("ucmdist", "benchmarks", "reproduce")
    counts = Counter(file.parent for top in tops for file in (ROOT / top).rglob("*.py"))
    assert counts and not {folder: count for folder, count in counts.items() if count > 20}


def test_private_apis_are_imported_only_where_the_page_says():
    private = re.compile(
        r"^\s*(from|import) (numba\.(core|np|cpython)|zarr\.core"
        r"|(numba|dask|distributed|zarr)\b.*[ .]_[a-z])",
        re.MULTILINE,
    )
    found = {name for name, text in SOURCES.items() if private.search(text)}
    assert found - {"cluster/dask_internals.py"} == {
        "numba_internals.py",
        "physics/numba_internals.py",
    }


def test_only_one_package_runs_the_commands_of_slurm():
    found = {
        name.rpartition("/")[0]
        for name, text in SOURCES.items()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and node.value in SLURM_COMMANDS
    }
    assert found == {"cluster/slurm"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", sorted(str(each.relative_to(ROOT)) for each in (ROOT / "benchmarks").rglob("*.py"))
)
def test_a_benchmark_finds_what_it_imports_from_this_project(file):
    """A benchmark's baseline need not be installed, so the file itself is not imported."""
    missing = [
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse((ROOT / file).read_text()))
        if isinstance(node, ast.ImportFrom) and (ROOT / node.module.partition(".")[0]).is_dir()
        for alias in node.names
        if not hasattr(__import__(node.module, fromlist=[alias.name]), alias.name)
    ]
    assert not missing
