"""A researcher's work from the public names alone: spectra, theory, models, studies, sweeps and tables."""

import inspect
import json
import math
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from PIL import Image
from scipy import fft, stats
from torch.utils.data import DataLoader, TensorDataset
from typer.main import get_command
from typer.testing import CliRunner

import benford_research as br
from benford_research.cli import app

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "tests/samples/out-format-1"
PIXELS = np.random.default_rng(0).integers(256, size=(6, 3, 17, 23), dtype=np.uint8)
WAVES = np.random.default_rng(1).integers(-9999, 9999, size=(5, 801)) / 2**15


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def digits_of(values):
    return np.bincount([int(f"{abs(value):.9e}"[0]) for value in values.ravel()], minlength=10)[1:].tolist()


def command(line):
    done = CliRunner().invoke(app, line, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_every_form_of_images_gives_the_digits_of_their_dct(tmp_path):
    last, tensor, labels = np.moveaxis(PIXELS, 1, -1), torch.from_numpy(PIXELS), torch.arange(6)
    pictures, files = [Image.fromarray(image) for image in last], [tmp_path / f"{i}.png" for i in range(6)]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file)
    dataset, coefficients = TensorDataset(tensor, labels), fft.dctn(PIXELS, axes=(2, 3), norm="ortho")
    batches = [
        PIXELS,
        last,
        PIXELS.reshape(18, 17, 23),
        tensor.float().requires_grad_(),
        PIXELS.tolist(),
        (last, labels),
    ]
    collections = [pictures, iter(pictures), list(dataset), dataset, DataLoader(dataset, 4), files, str(tmp_path)]
    for form in batches + collections:
        assert br.spectrum(form).counts.tolist() == digits_of(coefficients)
    for form in (PIXELS[0], last[0], pictures[0], files[0], dataset[0]):
        assert br.spectrum(form).counts.tolist() == digits_of(coefficients[0])
    for form in (PIXELS[0, 0], PIXELS[0, :1], last[0, ..., :1], Image.fromarray(PIXELS[0, 0])):
        assert br.spectrum(form, dc=False).counts.tolist() == digits_of(coefficients[0, 0].ravel()[1:])


def test_every_form_of_sounds_gives_the_digits_of_their_fft(tmp_path):
    coefficients = fft.rfft(WAVES, norm="ortho")
    soundfile.write(tmp_path / "a.wav", WAVES[0], 8000, subtype="FLOAT")
    for form in (WAVES[0], WAVES[:1], WAVES[:1].T, WAVES[0].tolist(), pd.Series(WAVES[0]), tmp_path / "a.wav"):
        assert br.spectrum(form).counts.tolist() == digits_of(coefficients[0])
    for form in (WAVES[:2], WAVES[:2].T, list(WAVES[:2])):
        assert br.spectrum(form).counts.tolist() == digits_of(coefficients[:2])
    for form, transform in [(WAVES[:, None], "auto"), (WAVES, "fft"), (WAVES[..., None], "fft")]:
        assert br.spectrum(form, transform=transform).counts.tolist() == digits_of(coefficients)


def test_spectrum_is_the_commands():
    (row,) = command("spectrum digits --block --no-dc --json")
    assert br.spectrum("digits", transform="block", dc=False).counts.tolist() == row["counts"]


def test_spectrum_warns_of_jpeg(tmp_path):
    Image.fromarray(PIXELS[0, 0]).save(tmp_path / "a.jpg")
    with pytest.warns(UserWarning, match="^1 of the 1 files"):
        br.spectrum(tmp_path)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: br.spectrum(WAVES), "ambiguous.*fft"),
        (lambda: br.spectrum(WAVES[..., None]), "ambiguous.*fft"),
        (lambda: br.spectrum(np.ones((3, 32, 3))), "ambiguous.*first or last"),
        (lambda: br.spectrum(np.ones((64, 64, 5))), "ambiguous.*first or last"),
        (lambda: br.spectrum(np.ones((2, 48, 64, 13))), "ambiguous.*first or last"),
        (lambda: br.spectrum(np.ones((20, 20, 50))), "ambiguous.*first or last"),
        (lambda: br.spectrum(WAVES[0], transform="dct"), "is no image"),
        (lambda: br.spectrum("digits", transform="fft"), "not for the images"),
        (lambda: br.spectrum(PIXELS, transform="dtc"), "Did you mean 'dct'"),
        (lambda: br.spectrum("digist"), "Did you mean 'digits'"),
        (lambda: br.spectrum([PIXELS[0], WAVES[0]]), "a mix"),
        (lambda: br.spectrum([]), "no samples"),
        (lambda: br.spectrum(None), "real numbers"),
        (lambda: br.spectrum({"image": PIXELS}), "real numbers"),
        (lambda: br.spectrum(pd.DataFrame(WAVES)), "is a table"),
        (lambda: br.spectrum(np.full(9, np.nan)), "NaN"),
        (lambda: br.spectrum(PIXELS).p_kuiper, "Use p_chi2"),
        (lambda: br.partition_digits(0), "whole number from 1"),
        (lambda: br.partition_digits(2.5), "whole number from 1"),
        (lambda: br.exponential_digits(0), "above 0"),
        (lambda: br.exponential_digits(math.nan), "above 0"),
        (lambda: br.make_model("lennet", (1, 28, 28), 10), "Did you mean 'lenet'"),
        (lambda: br.make_model("lenet", (28, 28), 10), r"\(channels, height, width\)"),
        (lambda: br.make_model("convnet", (32, 32, 3), 10), r"as \(3, 32, 32\)"),
        (lambda: br.make_model("mlp", 4, 3), r"\(features,\)"),
        (lambda: br.make_model("mlp", (4,), 0), "n_classes"),
        (lambda: br.make_model("vit:patch=4:patch_size=8", (3, 32, 32), 2), "given twice"),
        (lambda: br.PatchMix(4, n_classes=2, num_classes=3), "one thing"),
        (lambda: br.reproduce("irsi"), "Did you mean 'iris'"),
        (lambda: br.reproduce("iris", budget="smok"), "Did you mean 'smoke'"),
        (lambda: br.load_results(ROOT / "tests"), "has no studies"),
        (lambda: br.load_results([]), "no folder"),
        (lambda: br.paired_test(np.eye(4), np.eye(4), groups=["a", "a", "b", None]), "no group"),
        (lambda: br.paired_test(np.eye(4), np.eye(4), groups=[0, 0, 1, math.nan]), "no group"),
        (lambda: br.paired_test(pd.Series([1, 2, 3]), pd.Series([1, 2, 3])[::-1]), "labelled differently"),
        (lambda: br.paired_test(pd.DataFrame(np.eye(3)), pd.DataFrame(np.eye(3))[[2, 1, 0]]), "labelled differently"),
        (lambda: br.load_results(SAMPLE)[0].plot("scale"), "No option varies"),
        (lambda: br.compare((WAVES.T, WAVES[0])), "is regression"),
    ],
)
def test_wrong_input_is_explained(call, message):
    with pytest.raises(br.InputError, match=message):
        call()


def test_partitions_of_four():
    "4, 3+1, 2+2, 2+1+1 and 1+1+1+1."
    assert br.partition_counts(4) == [7, 3, 1, 1]
    assert br.partition_digits(np.int64(4)) == pytest.approx(np.array([7, 3, 1, 1, 0, 0, 0, 0, 0]) / 12)


@pytest.mark.parametrize("rate", [1e-200, 0.07, 1, 9.99, 3e40])
def test_exponential_digits_at_any_rate(rate):
    edges = np.arange(1, 11) * 10.0 ** (np.arange(-20, 5)[:, None] - round(math.log10(rate)))
    assert br.exponential_digits(rate) == pytest.approx(np.diff(stats.expon.cdf(edges * rate)).sum(0), abs=1e-12)


def test_make_model():
    assert sum(p.numel() for p in br.make_model("mlp:width=5", [4], 3).parameters()) == 5 * 5 + 6 * 3
    assert br.make_model("m5", (1, 8000), 7)(torch.zeros(2, 1, 8000)).shape == (2, 7)
    vit = br.make_model("vit:patch_size=4:depth=1:width=16:heads=2", torch.Size([3, 8, 8]), 2)
    assert vit.patch_size == 4 and vit(torch.zeros(5, 3, 8, 8)).shape == (5, 2)


def test_two_spellings_are_one_thing():
    plans = [
        br.compare("digits", methods=[f"patchmix:{key}=2"], seeds=1, epochs=1, dry_run=True, verbose=False)
        for key in ("patch", "patch_size")
    ]
    assert plans[0].runs.run_id.tolist() == plans[1].runs.run_id.tolist()
    assert br.PatchMix(4, n_classes=5)(torch.ones(2, 1, 8, 8), torch.arange(2))[1].shape == (2, 5)


@pytest.mark.parametrize("name", ["compare", "reproduce", "fit"])
def test_python_has_every_option_of_the_command(name):
    flags = {parameter.name for parameter in get_command(app).commands[name].params}
    assert flags - {"as_json"} == set(inspect.signature(getattr(br, name)).parameters) - {"verbose"}


def test_dry_runs_are_the_commands_and_write_nothing(tmp_path):
    plan = br.reproduce("iris", methods=["benford"], fractions=0.5, seeds=2, lr=0.5, out=tmp_path / "a", dry_run=True)
    rows = command("reproduce iris --methods benford --fractions 0.5 --seeds 2 --lr 0.5 --dry-run --json")
    assert plan.runs.method.tolist() == [row["method"] for row in rows] == ["l2", "benford:scale=0.001"] * 2
    assert repr(plan).count("learning rate 0.5") >= 4 and plan.summary.missing.tolist() == [2, 2]
    plan = br.compare("iris", seeds=2, epochs=1, out=tmp_path / "a", dry_run=True, verbose=False)
    rows = command("compare iris --seeds 2 --epochs 1 --dry-run --json")
    assert plan.runs.run_id.tolist() == [row["run_id"] for row in rows] and not list(tmp_path.iterdir())


def ridge(model, scale=0.5):
    return scale * sum(weights.square().sum() for weights in model.parameters())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    "A sweep, and after it a paper's study."
    out = tmp_path_factory.mktemp("library")
    methods = [partial(ridge, scale=0.1), partial(ridge, scale=1e-5), "l1", "dropout", "dropout:p=0.6"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("benford_research.experiments.runner.write_report", lambda *arguments: None)
        br.compare("iris", methods=methods, seeds=2, epochs=3, references=False, out=out, verbose=False)
        br.reproduce(
            "iris", budget="smoke", methods=[ridge], fractions=[1, 0.5], seeds=1, epochs=1, out=out, verbose=False
        )
    return out


def test_studies_reopen_with_the_newest_last(folder):
    sweep, paper = br.load_results(folder)
    assert len(sweep.runs) == 12 and set(paper.runs.method) == {"l2", "ridge"} and (paper.runs.status == "ok").all()
    assert paper.plot("fraction").axes[0].lines[1].get_xdata().tolist() == [0.5, 1]


def test_options_that_vary_are_columns(folder):
    sweep = br.load_results(folder)[0]
    assert list(sweep.summary)[-3:] == ["more_seeds", "scale", "dropout_p"]
    assert sweep.summary.scale.fillna(0).tolist() == [0, 0.1, 1e-5, 1e-4, 0, 0]
    for table in (sweep.runs, sweep.curves):
        assert dict(table.groupby("dropout_p").method.first()) == {0.3: "dropout", 0.6: "dropout:p=0.6"}
        assert set(table[table.scale == 1e-5].method) == {"ridge:scale=1e-05"}


def test_sweep_plot(folder, tmp_path):
    sweep = br.load_results(folder)[0]
    (ax,) = (figure := sweep.plot("scale")).axes
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names[:3] == ["l2", "ridge", "l1"] and len(set(names)) == 5 and ax.get_xscale() == "log"
    assert ax.lines[1].get_xydata().tolist() == [
        [1e-5, sweep.summary.difference[2]],
        [0.1, sweep.summary.difference[1]],
    ]
    figure.savefig(tmp_path / "sweep.pdf")
    with pytest.raises(br.InputError, match="Did you mean 'scale'"):
        sweep.plot("scael")


def test_a_sweep_from_zero_is_spread_out(tmp_path, no_report):
    methods = [partial(ridge, scale=scale) for scale in (0, 1e-4, 1e-2)]
    sweep = br.compare("iris", methods=methods, seeds=2, epochs=1, references=False, out=tmp_path, verbose=False)
    assert sweep.plot("scale").axes[0].get_xscale() == "symlog"


def test_a_smoke_test_says_so_wherever_it_is_shown(folder):
    sweep, paper = br.load_results(folder)
    assert all("smoke test" in text for text in (repr(paper)[:40], paper.to_latex(), paper._repr_html_()))
    assert "smoke" not in repr(sweep) + sweep.to_latex()


def test_the_learning_rate_is_a_column_where_it_varies():
    rates = br.load_results(ROOT / "results/mechanism")[0].summary
    assert rates.lr.nunique() > 1 and all(f"rate {row.lr:g}" in row.model for row in rates.itertuples())


def test_a_released_folder_opens_and_stays_as_it_is(tmp_path):
    out = shutil.copytree(SAMPLE, tmp_path / "out")
    records = [json.loads(path.read_text()) for path in (out / "runs").iterdir()]
    (out / "runs/broken.json").write_text("{")
    before = sorted(out.rglob("*"))
    with pytest.warns(UserWarning, match="broken.json is damaged"):
        (result,) = br.load_results(str(out))
    assert result.name == "digits" and sorted(out.rglob("*")) == before
    for record in records:
        assert (
            result.curves[result.curves.run_id == record["id"]][[*record["curves"]]].to_dict("list") == record["curves"]
        )


def test_a_study_with_no_finished_run_still_shows(tmp_path):
    shutil.copytree(SAMPLE / "studies", tmp_path / "studies")
    (result,) = br.load_results(tmp_path)
    assert result.curves.empty and "epoch" in result.curves and result.runs.empty
    assert "nan" not in result.to_latex() + result._repr_html_()


@pytest.fixture
def awkward(tmp_path):
    "The sample study, with names that are markup."
    out = shutil.copytree(SAMPLE, tmp_path / "out")
    (path,) = (out / "studies").iterdir()
    study = json.loads(path.read_text())
    names = {"l2": "l2", "benford": "[a]_b&c%#$", "benford-decay": '*<b>\\end{x}~^|"`'}
    study["runs"] = [row | {"method": names[row["method"]], "dataset": "café\n\nłß λ 猫 ą"} for row in study["runs"]]
    path.write_text(json.dumps(study))
    return br.load_results(out)[0]


def test_names_are_escaped(awkward):
    table, row = awkward.to_latex(), awkward.summary.iloc[1]
    assert rf"{{[}}a]\_b\&c\%\#\$ & ${row.test_error:.2f} \pm {row.test_error_sd:.2f}$ & $3$ & " in table
    assert rf"${row.difference:+.2f}\;[{row.low:+.2f}, {row.high:+.2f}]$ & {row.verdict} \\" in table
    assert table.isascii() and "<b>" not in awkward._repr_html_() and "&lt;b&gt;" in awkward._repr_html_()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_table_compiles(awkward, tmp_path):
    document = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{awkward.to_latex()}\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(document)
    line = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Missing character" not in done.stdout, done.stdout


def test_guides_use_public_names_only():
    "But for the one on changing the package."
    private = {
        path.stem
        for path in (ROOT / "nbs/guides").glob("*.ipynb")
        for cell in nbformat.read(path, 4).cells
        if re.search(r"(from|import) benford_research\.\w|\bbr\._[a-z]", cell.source)
    }
    assert private == {"contributing"}
