"""Every notebook runs from top to bottom in a Jupyter kernel of its own, from its own folder."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from forking import forked_kernel
from nbclient import NotebookClient
from rich.text import Text

NBS = Path(__file__).parents[1] / "nbs"
NOTEBOOKS = sorted(p.relative_to(NBS).as_posix() for p in NBS.rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts)
SLOW = re.compile(r"^#\| slow$", re.MULTILINE)
LARGE_DATA = re.compile(r"BENFORD_DATA|example_data\(")


def read(name):
    return nbformat.read(NBS / name, as_version=4)


def skip_without_triton(name):
    if any("import triton" in source for source in code_of(name)):
        pytest.importorskip("triton")  # it comes only with torch's CUDA build for Linux


def code_of(name):
    return [cell.source for cell in read(name).cells if cell.cell_type == "code"]


def has_more_to_run(name):
    return any(SLOW.search(source) or LARGE_DATA.search(source) for source in code_of(name))


def run_cells(name, sources, env, timeout):
    with forked_kernel((NBS / name).parent, env) as kernel:
        for source in sources:
            reply = kernel.execute_interactive(source, timeout=timeout, output_hook=lambda message: None)["content"]
            if reply["status"] != "ok":
                pytest.fail(Text.from_ansi("\n".join([source, *reply["traceback"]])).plain, pytrace=False)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook(name):
    "Without the slow cells, and as on a machine that has none of the large data sets."
    skip_without_triton(name)
    env = {key: value for key, value in os.environ.items() if key != "BENFORD_DATA"}
    run_cells(name, [source for source in code_of(name) if not SLOW.search(source)], env, timeout=300)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if has_more_to_run(name)])
def test_whole_notebook(name, monkeypatch):
    "With the large data sets if they are there. A guide gets a kernel that starts from nothing, as its reader does."
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # other tests have the other cores
    if name.startswith("guides/"):
        NotebookClient(read(name), timeout=900, resources={"metadata": {"path": (NBS / name).parent}}).execute()
    else:
        run_cells(name, code_of(name), dict(os.environ), timeout=900)


def test_an_example_that_signals_itself_is_flagged():
    "Or it would kill the workers of `nbdev-test`."
    examples = [source for name in NOTEBOOKS for source in code_of(name) if not source.startswith("#| export")]
    signalling = [source for source in examples if re.search(r"^ +os\.kill\(os\.getpid\(\)", source, re.MULTILINE)]
    assert signalling and [source for source in signalling if not source.startswith("#| signals")] == []
