"""A study replaces no file that it did not write, and `rerun` replaces its own results."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import benford_research as br
from benford_research.cli import app
from benford_research.experiments.records import Store, set_aside
from benford_research.experiments.result import merge_into, read_folders

SAMPLES = Path(__file__).with_name("samples")
STUDY = ["compare", "iris", "--methods", "l2", "--seeds", 1, "--epochs", 1, "--jobs", 1]


def run(*args, status=0):
    done = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    out = shutil.copytree(SAMPLES / "out-format-1", tmp_path_factory.mktemp("reported") / "out")
    run("report", out)
    return out


@pytest.fixture
def out(reported, tmp_path):
    return shutil.copytree(reported, tmp_path / "out")


def test_the_table_that_is_compared_stays(tmp_path):
    table = tmp_path / "results.csv"
    table.write_text("weight,label\n" + "".join(f"{n * 37 % 41 / 7:.2f},{'ab'[n % 2]}\n" for n in range(40)))
    before = contents(tmp_path)
    assert str(table) in run("compare", table, *STUDY[2:], "--out", tmp_path, status=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
@pytest.mark.parametrize("command", [STUDY, ["reproduce", "iris", "--budget", "smoke", "--jobs", 1], ["report"]])
def test_a_foreign_file_is_refused_before_any_work(command, name, out, reported):
    for record in sorted((out / "runs").iterdir())[:2]:
        record.unlink()  # so that `report` has something to merge
    (out / name).write_bytes(b"mine \xe9\n")
    before = contents(out)
    sources = [reported] if command == ["report"] else []
    assert name in run(*command, *sources, "--out", out, status=2).stderr
    assert contents(out) == before


def test_our_table_with_a_column_of_notes_stays(out):
    pd.read_csv(out / "results.csv").assign(notes="look again").to_csv(out / "results.csv", index=False)
    run("report", out, status=2)
    assert "look again" in (out / "results.csv").read_text()


NOTES = {
    "a last line": ("results.csv", lambda text: text + "# look again\n"),
    "a cell past the header": ("results.csv", lambda text: text.rstrip() + ",look again\n"),
    "a changed cell": ("results.csv", lambda text: text.replace(",ok,", ",look again,", 1)),
    "a paragraph": ("report.html", lambda text: text.replace("</h1>", "</h1><p>look again</p>")),
}


def annotate(out, note):
    name, edit = NOTES[note]
    (out / name).write_text(edit((out / name).read_text("utf-8")), "utf-8")
    return name


@pytest.mark.parametrize("note", NOTES)
def test_an_annotated_file_stays(note, out):
    name = annotate(out, note)
    min((out / "runs").iterdir()).unlink()  # the table can no longer be told from the records
    before = contents(out)
    for command in ["report", out], [*STUDY, "--out", out]:
        assert name in run(*command, status=2).stderr and contents(out) == before


@pytest.mark.parametrize("note", ["a last line", "a paragraph"])
def test_notes_in_a_folder_of_the_first_release_are_kept(note, out, recwarn):
    shutil.rmtree(out / ".written", ignore_errors=True)
    name = annotate(out, note)
    annotated = (out / name).read_bytes()
    said = run("report", out).stderr + " ".join(str(warning.message) for warning in recwarn)
    (copy,) = out.glob("replaced/*")
    assert copy.read_bytes() == annotated and copy.name in said


def test_a_recorded_folder_takes_more_runs(tmp_path):
    out = shutil.copytree(SAMPLES.parents[1] / "results/speech/pilots", tmp_path / "out")
    before = len(pd.read_csv(out / "results.csv"))
    run(*STUDY, "--out", out)
    assert len(pd.read_csv(out / "results.csv")) > before
    for name in "results.csv", "report.html":  # as Git checks them out on Windows
        (out / name).write_bytes((out / name).read_bytes().replace(b"\n", b"\r\n"))
    run("report", out)
    assert not list(out.glob("replaced/*.html"))


@pytest.mark.parametrize("command", ["audit", "spectrum"])
def test_a_plot_replaces_only_our_own(command, tmp_path, monkeypatch):
    import torch

    monkeypatch.setenv("BENFORD_CACHE", str(tmp_path / "cache"))
    torch.save({"weight": torch.rand(9, 9)}, tmp_path / "model.pt")
    plot = tmp_path / "plot.svg"
    line = [command, tmp_path / "model.pt" if command == "audit" else "digits", "--plot", plot]
    run(*line)
    run(*line)
    for mine in plot.read_bytes() + b"<!-- look again -->", b"<svg/>":
        plot.write_bytes(mine)
        assert "plot.svg" in run(*line, status=2).stderr and plot.read_bytes() == mine


def test_packing_leaves_a_foreign_file_alone(out):
    (out / "runs.jsonl").write_bytes(b'{"caf\xe9": 1}\n')
    assert "holds no runs of ours" in run("report", out, "--pack", status=2).stderr
    assert (out / "runs.jsonl").read_bytes() == b'{"caf\xe9": 1}\n' and len(list((out / "runs").iterdir())) == 9


def test_recorded_tables_count_as_ours():
    from benford_research.experiments.records import Store
    from benford_research.experiments.report import check_replaceable

    tables = list((SAMPLES.parents[1] / "results").rglob("results.csv"))
    assert tables
    for table in tables:
        check_replaceable(table.parent, Store(table.parent).runs())


@pytest.mark.parametrize("packed", [False, True])
def test_rerun_replaces_the_results_of_its_study_alone(packed, tmp_path, recwarn):
    from benford_research.experiments.compare import make_study
    from benford_research.experiments.records import Store, pack_runs
    from benford_research.experiments.runner import Options, run_study

    def compare(seeds, **options):
        study, known = make_study("iris", methods=[], seeds=seeds, epochs=1)
        return run_study(study, Options(tmp_path, drawn=0, **options), known).runs

    store, (first, second) = Store(tmp_path), compare(2).run_id
    for path in (tmp_path / "runs").glob("*.json"):
        record = json.loads(path.read_text())
        record["metrics"]["test_error"] = -1
        path.write_text(json.dumps(record))
    if packed:
        pack_runs(store)
    store.state_path(first).parent.mkdir()
    store.state_path(first).write_text("stale")
    assert compare(1, rerun=True).test_error[0] >= 0
    errors = pd.read_csv(tmp_path / "results.csv", dtype={"run_id": str}).set_index("run_id").test_error
    assert errors[first] >= 0 and errors[second] == -1
    (old,) = tmp_path.glob("replaced/*")
    assert json.loads(old.read_text())["metrics"]["test_error"] == -1
    assert not any("cannot be read" in str(warning.message) for warning in recwarn)  # the state went too
    assert any("other seeds are not rerun (1)" in str(warning.message) for warning in recwarn)


@pytest.mark.parametrize("sources", [["part"], ["whole", "part"]])
def test_a_merge_takes_a_rerun_over_its_outdated_copy(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    part = Store(shutil.copytree(Path(__file__).with_name("samples") / "out-format-1", tmp_path / "part"))
    whole = Store(shutil.copytree(part.folder, tmp_path / "whole"))
    run_id, old = next(iter(part.runs().items()))
    new = old | {"metrics": old["metrics"] | {"test_error": 1.25}}
    set_aside(part, {run_id})
    part.save(new)
    studies, runs, _ = read_folders(sources)
    assert merge_into(whole, studies, runs, sources)[1][run_id] == new


def test_a_rerun_of_one_method_leaves_no_earlier_study_with_old_and_new_results(tmp_path):
    def model(shape, n_classes):
        return torch.nn.Linear(shape[0], n_classes)

    def compare(methods, **options):
        return br.compare("iris", model, methods=methods, seeds=2, epochs=2, out=tmp_path, verbose=False, **options)

    compare(["l1", "mixup"])
    with pytest.warns(UserWarning, match="2 other results of the same code"):
        compare(["l1"], rerun=True)
    earlier = br.load_results(tmp_path)[0]
    assert set(earlier.runs.method[earlier.runs.status == "ok"]) == {"l2", "l1"}
    assert "Skip mixup" not in earlier.answer and "Use mixup" not in earlier.answer


def test_two_results_under_one_id_get_a_warning(tmp_path):
    sample = Path(__file__).with_name("samples") / "out-format-1"
    other = Store(shutil.copytree(sample, tmp_path / "other"))
    run_id, old = next(iter(other.runs().items()))
    set_aside(other, {run_id})
    shutil.rmtree(other.folder / "replaced")
    other.save(old | {"metrics": old["metrics"] | {"test_log_loss": 7.0}})
    with pytest.warns(UserWarning, match="1 of the runs have other results"):
        br.load_results([sample, other.folder])


def test_a_users_copy_of_a_saved_state_is_kept(tmp_path):
    options = {"methods": [], "seeds": 1, "epochs": 1, "out": tmp_path, "verbose": False}
    run_id = br.compare("iris", **options).runs.run_id[0]
    (copy := tmp_path / "state" / f"{run_id}.backup.pt").parent.mkdir(exist_ok=True)
    copy.touch()
    br.compare("iris", rerun=True, **options)
    assert copy.exists()
