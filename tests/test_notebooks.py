"""Every notebook runs from top to bottom in a Jupyter kernel of its own, from its own folder."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NBS = Path(__file__).parents[1] / "nbs"
NOTEBOOKS = sorted(p.relative_to(NBS).as_posix() for p in NBS.rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts)
SLOW = re.compile(r"^#\| slow$", re.MULTILINE)
LARGE_DATA = re.compile(r"BENFORD_DATA|example_data\(")


def read(name):
    return nbformat.read(NBS / name, as_version=4)


def has_more_to_run(name):
    code = [cell.source for cell in read(name).cells if cell.cell_type == "code"]
    return any(SLOW.search(source) or LARGE_DATA.search(source) for source in code)


def execute(notebook, name, env):
    client = NotebookClient(notebook, timeout=900, resources={"metadata": {"path": (NBS / name).parent}})
    client.execute(env=env)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook(name):
    "Without the slow cells, and as on a machine that has none of the large data sets."
    notebook = read(name)
    notebook.cells = [cell for cell in notebook.cells if not SLOW.search(cell.source)]
    execute(notebook, name, {key: value for key, value in os.environ.items() if key != "BENFORD_DATA"})


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if has_more_to_run(name)])
def test_whole_notebook(name):
    execute(read(name), name, dict(os.environ))
