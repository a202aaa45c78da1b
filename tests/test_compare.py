"""`benford compare`, `fit` and `predict`, as a user runs them."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_digits
from typer.testing import CliRunner

import benford_research as br
from benford_research.cli import app
from benford_research.experiments.compare import make_study

QUICK = ["--seeds", 2, "--epochs", 3, "--jobs", 1]
MINE = """
from torch import nn

def linear(shape, n_classes):
    return nn.Linear(shape[0], n_classes)

def lasso(model):
    return 1e-2 * model.weight.abs().sum()
"""


def run(*args, status=0):
    "In this process, which saves the imports."
    done = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def results(out):
    return pd.read_csv(out / "results.csv").drop(columns="seconds")


def test_compare_prints_a_table_and_repeats_itself(benford, tmp_path):
    command = ["compare", "digits", "--fractions", "0.1", "--methods", "benford,benford-decay+mixup", *QUICK]
    done = benford(*command, "--out", tmp_path / "first")
    assert re.search(r"benford-decay\+mixup +\d+\.\d\d ± \d+\.\d\d +2 +[+-]\d+\.\d\d \[", done.stdout)
    assert done.stdout.splitlines()[-1] == f"Report: {tmp_path / 'first/report.html'}"
    assert "1,797 samples" in done.stderr and "[6/6]" in done.stderr and "left" in done.stderr
    run(*command, "--out", tmp_path / "second")
    assert results(tmp_path / "first").equals(results(tmp_path / "second"))
    again = run(*command, "--out", tmp_path / "first", "--json")
    assert "0 of 6 runs" in again.stderr and len(json.loads(again.stdout)) == 3
    for path in (tmp_path / "first").glob("*/*.json"):
        assert json.loads(path.read_text(), parse_constant=pytest.fail)["format"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare digit", "Did you mean 'digits'"),
        ("compare digits --methods benfrod", "Did you mean 'benford'"),
        ("compare digits --methods benford:scal=1", "Did you mean 'scale'"),
        ("compare digits --model lent", "Did you mean 'lenet'"),
        ("compare digits --model m5", "These do: convnet, densenet121, dinov2, lenet"),
        ("compare digits --fractions 0", "above 0 and at most 1"),
        ("compare digits --fractions 1,10", "above 0 and at most 1"),
        ("compare digits --fractions 0.001", "too small to hold all 10 classes"),
        ("compare digits --seeds 0", "from 1 up"),
        ("compare digits --seeds 1000000", "at most 100,000"),
        ("compare digits --epochs 0", "from 1 up"),
        ("compare digits --lr -1", "positive"),
        ("compare digits --jobs 0", "from 1 up"),
        ("compare digits --threads 0", "1 or more"),
        ("compare digits --device gpu", "cannot be used"),
        ("compare digits --shard 3/2", "I/N"),
        ("compare digits --augment crpo", "crop"),
        ("compare digits --freeze", "Only a pretrained model"),
        ("compare mnist --data-dir empty", "benford fetch mnist"),
        ("compare digits --out file", "it is a file"),
        ("compare digits --out file/below", "Cannot write"),
        ("reproduce mnist --budget gpu", "Unknown budget"),
        ("reproduce iris --dry-run --methods benford:scale=-1", "0 or more"),
        ("reproduce iris --dry-run --methods patchmix", "for image data"),
        ("reproduce cifar10 --dry-run --model m5", "These do"),
        ("reproduce iris --dry-run --jobs 0", "from 1 up"),
        ("report empty", "has no studies"),
        ("predict empty file", "holds no model.json"),
    ],
)
def test_bad_input_is_refused_before_training(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    done = run(*arguments.split(), status=2)
    assert message in done.stderr and not done.stdout
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "file"]


def test_dry_run_trains_and_writes_nothing(tmp_path):
    rows = json.loads(run("compare", "iris", "--fractions", "1,0.5", "--dry-run", "--json", "--out", tmp_path).stdout)
    assert len({row["run_id"] for row in rows}) == 2 * 3 * 5 and not list(tmp_path.iterdir())


def test_a_diverging_method_stays_in_the_table(tmp_path):
    methods = "l2:decay=1e30"
    done = run("compare", "digits", "--fractions", 0.1, "--methods", methods, *QUICK, "--out", tmp_path, "--json")
    row = json.loads(done.stdout)[1]
    assert (row["verdict"], row["n"], row["test_error"]) == ("unstable", 2, pytest.approx(90, abs=0.5))


def test_a_rare_class_that_never_wins_is_no_divergence(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 5))
    y = (rng.random(3000) < 1 / (1 + np.exp(3.5 - x[:, 0]))).astype(int)
    runs = br.compare((x, y), "mlp", methods=[], metric="auroc", seeds=1, epochs=10, out=tmp_path).runs
    assert (runs.status[0], runs.test_balanced_error[0]) == ("ok", 50) and runs.test_auroc[0] > 60


def test_own_model_and_method_from_a_file(tmp_path):
    mine = tmp_path / "mine.py"
    mine.write_text(MINE)
    command = ["compare", "iris", "--model", f"{mine}:linear", "--methods", f"{mine}:lasso", *QUICK, "--out", tmp_path]
    run(*command)
    weights = results(tmp_path).groupby("method").max_abs_weight.mean()
    assert weights["lasso"] != weights["l2"]
    mine.write_text(MINE.replace("1e-2", "1e-3"))
    assert "2 of 4 runs" in run(*command).stderr


def test_tuning_gives_every_method_the_same_budget(tmp_path):
    result = br.compare("iris", methods=["benford"], seeds=1, epochs=2, tune=True, metric="log-loss", out=tmp_path)
    runs = result.runs.assign(family=result.runs.method.str.split(":").str[0])
    assert runs.family.value_counts().to_dict() == {"l2": 9, "benford": 9}
    chosen = runs.loc[runs.groupby("family", sort=False).valid_score.idxmin()]
    assert result.summary.score.tolist() == chosen.test_log_loss.tolist()


def test_python_and_both_commands_ask_for_the_same_run(tmp_path):
    options = {"model": "mlp", "epochs": 2, "lr": 0.02, "weight_decay": 0.1, "batch_size": 16, "metric": "log-loss"}
    flags = [text for name, value in options.items() for text in (f"--{name.replace('_', '-')}", value)]
    one = {"methods": [], "baseline": "benford", "seeds": 1, "first_seed": 3, "splits": "random"}  # as `fit` splits
    br.compare("iris", out=tmp_path, verbose=False, **one, **options)
    (record,) = [json.loads(path.read_text()) for path in (tmp_path / "runs").iterdir()]
    alone = ["--methods", "benford", "--baseline", "benford", "--seeds", 1, "--first-seed", 3, "--splits", "random"]
    (row,) = json.loads(run("compare", "iris", *flags, *alone, "--dry-run", "--json").stdout)
    run("fit", "iris", *flags, "--method", "benford", "--seed", 3, "--out", tmp_path / "model")
    assert row["run_id"] == record["id"]
    assert br.load_model(tmp_path / "model").info["training"]["spec"] == record["spec"]


def test_a_named_encoding_reaches_every_reader(tmp_path):
    "Mac Roman has its Æ where the commoner code pages have ®."
    table, named = tmp_path / "table.csv", ["--encoding", "mac-roman"]
    table.write_text("\n".join(["Æ,label", *(f"{n**0.5:.2f},{'ab'[n % 2]}Æ" for n in range(40))]), encoding="mac-roman")
    study, _ = make_study(table, target="label", encoding="mac-roman")
    assert study.setups[0].source.load().classes == ("aÆ", "bÆ")  # as a worker reads it
    assert "aÆ (20)" in run("compare", table, "--target", "label", *named, "--dry-run").stdout
    run("fit", table, "--target", "label", *named, "--epochs", 1, "--out", tmp_path / "model")
    assert run("predict", tmp_path / "model", table, *named).stdout.startswith("sample,prediction,p_aÆ,p_bÆ")
    assert "no-such-code" in run("predict", tmp_path / "model", table, "--encoding", "no-such-code", status=2).stderr


def write_table(folder):
    table = load_breast_cancer(as_frame=True).frame.iloc[:, -8:]
    table = table.assign(target=np.where(table.target, "<b>benign</b>", "=MALIGNANT()"), clinic=np.arange(569) % 40)
    table.to_csv(folder / "data.csv", sep=";", decimal=",", index=False)
    return folder / "data.csv", ["--target", "target", "--group", "clinic"]


def write_images(folder):
    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images[:200], digits.target, strict=False)):
        (folder / f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * image).astype("uint8")).save(folder / f"data/{label}/{number}.png")
    return folder / "data", []


def write_audio(folder):
    rng = np.random.default_rng(0)
    for number in range(60):
        tone = np.sin(np.arange(8000) * (0.2 + 0.5 * (number % 2))) / 2 + rng.normal(0, 0.05, 8000)
        (folder / f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"data/{number % 2}/speaker{number // 6}_{number}.wav", tone, 8000)
    return folder / "data", ["--group", r"speaker\d+"]


@pytest.mark.parametrize("write", [write_table, write_images, write_audio])
def test_from_own_data_to_a_prediction_in_a_new_process(write, benford, tmp_path, monkeypatch):
    from benford_research.experiments import compare

    data, options = write(tmp_path)
    done = run("compare", data, *options, "--methods", "benford", *QUICK, "--out", tmp_path / "out")
    assert ("taken as independent" in " ".join(done.stderr.split())) == (not options)
    assert "<b>" not in (tmp_path / "out/report.html").read_text()

    before, save = [], compare.save_model
    monkeypatch.setattr(
        compare, "save_model", lambda model, out: (before.append(model.predict(data)), save(model, out))
    )
    run("fit", data, *options, "--method", "benford-decay", "--epochs", 10, "--out", tmp_path / "model")
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["model.json", "weights.safetensors"]
    after = pd.read_csv(io.StringIO(benford("predict", tmp_path / "model", data).stdout), dtype=str)
    assert (after.iloc[:, 2:].map(float).to_numpy() == before[0].to_numpy()).all()
    assert not after.prediction.str.startswith("=").any()


@pytest.mark.slow
def test_one_percent_of_mnist(benford, data_dir, tmp_path):
    methods = ["--methods", "l2,benford,benford-decay", "--seeds", 2]
    command = ["compare", "mnist", "--data-dir", data_dir, "--model", "lenet", "--fractions", 0.01, *methods]
    baseline, _, decay = json.loads(benford(*command, "--out", tmp_path, "--json").stdout)
    assert baseline["test_error"] < 10 and decay["bl_kl"] < 1e-4 < baseline["bl_kl"]
