"""The exported package and the README are what the notebooks say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]


def modules(root):
    return {p.relative_to(root).as_posix(): p.read_text() for p in (root / "benford_research").rglob("*.py")}


def test_package_matches_notebooks(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, committed = modules(tmp_path), modules(ROOT)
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
