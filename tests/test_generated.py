"""The exported package and the README are what the notebooks say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # as with the environment active


def nbdev(command, folder, *arguments):
    env = os.environ | {"PATH": PATH, "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
    subprocess.run([f"nbdev-{command}", *arguments], cwd=folder, env=env, check=True, timeout=600)


@pytest.fixture
def copy(tmp_path):
    "A project with our notebooks and settings, and nothing that is made from them."
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def modules(root):
    return {p.relative_to(root).as_posix(): p.read_text() for p in (root / "benford_research").rglob("*.py")}


def test_package_matches_notebooks(copy):
    nbdev("export", copy)
    fresh, committed = modules(copy), modules(ROOT)
    stale = sorted(name for name in fresh.keys() | committed.keys() if fresh.get(name) != committed.get(name))
    assert not stale, "run `make export`"


def words(markdown):
    "The letters and digits that a reader sees, so that wrapping and markup do not matter."
    hidden = r"(?s:<style.*?</style>|<!--.*?-->)|<[a-z/][^>]*>|!\[[^\]]*\]|(?<=\])\([^)]*\)|^#\|.*|^```.*"
    return re.findall(r"[^\W_]+", re.sub(hidden, " ", markdown, flags=re.MULTILINE))


def shown(cell):
    if cell.cell_type == "markdown":
        yield cell.source
    elif not re.search(r"^#\| hide$", cell.source, re.MULTILINE):
        if "#| echo: false" not in cell.source:
            yield cell.source
        for output in cell.outputs:
            data = output.get("data", {})
            if "image/png" not in data:
                yield output.get("text") or data.get("text/markdown") or data.get("text/html") or data["text/plain"]


def test_readme_matches_front_page():
    "Checked without Quarto, which only `make readme` needs."
    cells = nbformat.read(ROOT / "nbs/index.ipynb", as_version=4).cells
    title, summary, rest = cells[0].source.split("\n\n", 2)
    cells[0].source = f"{title}\n\n{rest}"  # the summary is the site's subtitle
    expected = words("\n".join(text for cell in cells for text in shown(cell)))
    assert words((ROOT / "README.md").read_text()) == expected, "run `make readme`"


def readme_files(root):
    return {path.relative_to(root): path.read_bytes() for path in [root / "README.md", *root.glob("index_files/*/*")]}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("quarto", path=PATH), reason="Quarto is missing: run `make dev`")
def test_nbdev_writes_our_readme(copy):
    for folder in ("tools", "benford_research"):  # the tools read the project that they are in
        shutil.copytree(ROOT / folder, copy / folder)
    (copy / "results").mkdir()
    shutil.copy(ROOT / "results/timings.json", copy / "results")
    nbdev("readme", copy)
    assert readme_files(copy) == readme_files(ROOT), "run `make readme`"
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", (copy / "README.md").read_text())
    assert targets and not [target for target in targets if not (ROOT / target).exists()]


@pytest.mark.slow
def test_nbdev_test_gives_each_notebook_a_process(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "nbs").mkdir()
    cell = nbformat.v4.new_code_cell(
        "import multiprocessing, sys\n"
        "assert not hasattr(sys, 'used') and multiprocessing.get_start_method(allow_none=True) is None\n"
        "sys.used = True"
    )
    for name in "abcde":
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / f"nbs/{name}.ipynb")
    nbdev("test", tmp_path, "--n-workers", "2")
