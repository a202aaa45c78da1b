"""What can be checked about the site without building it."""

import re
from pathlib import Path

import nbformat
import pytest
import yaml
from fastcore.nbio import read_nb
from nbdev.processors import FilterDefaults

import benford_research as br
from tools import pages, timings

ROOT = Path(__file__).parents[1]
NBS = ROOT / "nbs"


@pytest.fixture(scope="module")
def cells():
    "Every cell, with its notebook's name."
    return [(name, cell) for name in pages.notebooks() for cell in nbformat.read(NBS / name, 4).cells]


def listed(contents):
    for item in contents:
        yield from listed(item["contents"]) if isinstance(item, dict) else [item]


def test_sidebar_has_each_notebook_once():
    sidebar = yaml.safe_load((NBS / "sidebar.yml").read_text())["website"]["sidebar"]
    assert sorted(listed(sidebar["contents"])) == pages.notebooks(), "edit nbs/sidebar.yml"


def test_pages_open_with_a_title_and_a_summary():
    openings = {name: nbformat.read(NBS / name, 4).cells[0].source for name in pages.notebooks()}
    assert not [name for name, source in openings.items() if not re.match(r"# .+\n\n> .+", source)]


def test_links_between_notebooks_lead_somewhere(cells):
    prose = [(name, cell.source) for name, cell in cells if cell.cell_type == "markdown"]
    links = [(name, link) for name, source in prose for link in re.findall(r"\]\(([\w./-]+\.ipynb)", source)]
    assert links and not [(name, link) for name, link in links if not ((NBS / name).parent / link).exists()]


def is_example(cell):
    "Does the site show this cell's code and its output, and do the tests run it?"
    unseen_or_unrun = r"^#\| *(export[is]?|hide|(echo|eval|include|output): *false)\b"
    return bool(cell.get("outputs")) and not re.search(unseen_or_unrun, cell.source, re.M)


def test_every_exporting_notebook_shows_an_example_and_its_output(cells):
    exporting = {name for name, cell in cells if re.search(r"^#\| *default_exp ", cell.source, re.M)}
    assert exporting and not sorted(exporting - {name for name, cell in cells if is_example(cell)})


def test_figures_have_alternative_text(cells):
    figures = [
        (name, cell) for name, cell in cells if any("image/png" in o.get("data", {}) for o in cell.get("outputs", []))
    ]
    assert figures and not [
        name for name, cell in figures if not re.search(r"^#\| (fig-alt: \S|hide$)", cell.source, re.M)
    ]


def test_outputs_hold_no_warning_error_colour_code_or_local_path(cells):
    faults = set()
    for name, cell in cells:
        for output in cell.get("outputs", []):
            text = output.get("text", "") + "".join(
                v for k, v in output.get("data", {}).items() if k.startswith("text/")
            )
            is_noise = output.output_type == "error" or output.get("name") == "stderr" or "<progress" in text
            if is_noise or re.search(r"(?<![\w.])/(home|Users|root|tmp|work)/|site-packages|\x1b", text):
                faults.add(name)
    assert not faults


@pytest.mark.parametrize("name", br.__all__)
def test_every_parameter_is_explained(name):
    text = pages.documentation(name)
    assert text.split("\n\n")[1], "a public name needs a docstring"
    assert not re.findall(r"^\| `(\w+)` \|.*\|  \|$", text, re.M), "each needs a comment after it"


def test_parameter_table():
    assert '| `reduction` | `"mean"` | The `"mean"` or `"sum"` of' in pages.documentation("BenfordPenalty")


def page(name):
    "The text that nbdev hands to Quarto, by the settings in pyproject.toml."
    notebook = read_nb(NBS / name)
    FilterDefaults()(notebook)
    return "\n".join(cell.source for cell in notebook.cells)


def test_page_shows_exported_cells_and_its_running_time_and_no_hidden_cell():
    text = page("api.ipynb")
    assert text.startswith("---\ndescription: ") and "`nbs/api.ipynb`" in text and "#| classes: exported" in text
    assert "Submodule paths" in text and "#| hide" not in text and "default_exp" not in text


def test_links_to_the_reference_climb_out_of_nested_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "NBS", tmp_path)
    path = tmp_path / "outer/inner/page.ipynb"
    path.parent.mkdir(parents=True)
    cell = nbformat.v4.new_markdown_cell("# Title\n\n> Summary.\n\nSee `br.bl_kl`.")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)
    assert "(../../reference.ipynb#bl_kl)" in page(path)


def test_page_keeps_the_text_after_its_summary_and_links_only_public_names():
    text = page("guides/torch.ipynb")
    assert "[`br.bl_kl`](../reference.ipynb#bl_kl)" in text and "[`DistributedDataParallel`]" not in text
    assert pages.opening("# Title\n\n> One\n> sentence.\n\nMore.") == ("# Title\n\n> One sentence.", "More.")


def test_only_long_lines_of_output_are_folded():
    table, sentence = "a    b\n" + "-" * 120, "word " * 30
    assert pages.wrapped(f"{table}\n{sentence}\n") == f"{table}\n{'word ' * 23}word\n    {'word ' * 5}word\n"


def test_running_time(tmp_path, monkeypatch):
    monkeypatch.setattr(timings, "TIMINGS", tmp_path / "timings.json")
    monkeypatch.setattr(timings, "ROOT", tmp_path)
    monkeypatch.setattr(timings, "timings", timings.timings.__wrapped__)
    timings.TIMINGS.write_text('{"a": {"quick": 9}, "b": {"quick": 9}}')
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/tests-slow.xml").write_text(
        '<testsuite><testcase name="test_whole_notebook[b]" time="170.2"/>'
        '<testcase name="test_notebook[c]" time="1"><failure/></testcase></testsuite>'
    )
    assert timings.running_time("a") == "Runs in under half a minute on one core."
    assert re.search("about 3 minutes.*or under half a minute without", timings.running_time("b"))
    assert "not been recorded" in timings.running_time("c")


def test_citation_names_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))["version"] == br.__version__
