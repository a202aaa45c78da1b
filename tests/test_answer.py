"""A comparison tests every sample, adds seeds only where they are needed, and ends in advice that can be followed."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from torch import nn
from typer.testing import CliRunner

import benford_research as br
from benford_research.cli import app
from benford_research.experiments.records import Outcomes, Store

QUICK = {"epochs": 3, "lr": 0.03, "verbose": False}


def command(*args):
    done = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


@pytest.fixture(scope="module")
def blobs():
    "Two classes that overlap, in 40 groups of five."
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    return rng.normal(size=(200, 4)) + y[:, None], y, np.arange(200) // 5


def test_five_seeds_test_each_sample_once_and_paired_test_agrees(blobs, tmp_path):
    x, y, groups = blobs
    result = br.compare((x, y), methods="dropout", group=groups, seeds=5, out=tmp_path, references=False, **QUICK)
    losses = {method: np.full((5, 200), np.nan) for method in ("l2", "dropout")}
    for record in Store(tmp_path).runs().values():
        outcomes, spec = Outcomes.unpack(record["outcomes"]), record["spec"]
        assert (y[outcomes.samples] == outcomes.labels).all()
        losses[spec["method"]][spec["seed"], outcomes.samples] = outcomes.scores
    tested = np.isfinite(losses["l2"])
    assert (tested.sum(0) == 1).all() and set(tested.reshape(5, 40, 5).sum(2).flat) == {0, 5}
    row, theirs = result.summary.iloc[1], br.paired_test(losses["l2"], losses["dropout"], groups=groups)
    assert (row.difference, row.low, row.high, row.p) == pytest.approx(tuple(vars(theirs).values()))
    assert result.references.empty


def test_rounds_add_seeds_for_the_undecided_alone(blobs, tmp_path):
    ask = {"methods": ["l2:decay=100", "dropout:p=0.01"], "seeds": 5, "max_seeds": 8, "margin": 0, "out": tmp_path}
    result = br.compare(blobs[:2], references=False, **ask, **QUICK)
    assert result.summary.n.tolist() == [8, 5, 8] and not result.summary.missing.any()
    assert result.summary.decision.tolist()[1:] == ["skip", "undecided"]
    assert len(Store(tmp_path).studies()) == 1
    assert br.compare(blobs[:2], references=False, **ask, **QUICK).runs.equals(result.runs)
    unplanned = br.compare(blobs[:2], references=False, **ask | {"max_seeds": None}, **QUICK)
    assert result.summary.low[1] < unplanned.summary.low[1], "the first look pays for the second"


def test_the_released_splits_are_an_option(tmp_path):
    "These are the ids that the first release gave."
    args = "compare", "iris", "--methods", "benford", "--seeds", 1, "--dry-run", "--json"
    ids = [[row["run_id"] for row in json.loads(command(*args, *more).stdout)] for more in (["--splits", "random"], [])]
    assert ids[0] == ["19971d83440b8110", "856904d8280b5eb6"] and not set(ids[0]) & set(ids[1])


def test_the_answer_comes_first_and_its_command_runs(blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(blobs[0], columns=list("abcd")).assign(**{"the kind": blobs[1], "leak": blobs[1]})
    table.to_csv("my data.csv", index=False)
    reading = "my data.csv", "--target", "the kind", "--ignore", "leak"
    methods = "--baseline", "l2:decay=100", "--methods", "l2,l2:decay=200"
    shown = command("compare", *reading, *methods, "--seeds", 5, "--epochs", 3, "--lr", 0.03, "--jobs", 1).stdout
    lines = shown.split("\n\n")[0].splitlines()
    assert lines[0].startswith("A simpler model beats this network") and "more --epochs" in lines[1]
    assert lines[2].startswith("Use l2: it lowers") and lines[2] in command("report", "runs").stdout
    assert "gradient boosting" in shown and lines[2] in (tmp_path / "runs/report.html").read_text()
    command(*shlex.split(lines[-1].removeprefix("To train the winner: benford")))
    info = br.load_model("model").info
    assert info["shape"] == [4] and info["training"]["spec"]["method"] == "l2"


def test_rerun_trains_afresh(tmp_path):
    args = "compare", "iris", "--methods", "", "--seeds", 1, "--epochs", 1, "--out", tmp_path
    command(*args)
    assert "0 of 1 runs" in command(*args).stderr and "1 of 1 runs" in command(*args, "--rerun").stderr


def quietly(data, model, out, **options):
    return br.compare(data, model, **{"methods": (), "seeds": 1, "epochs": 1} | options, out=out, verbose=False)


def test_the_reference_models_take_empty_cells(tmp_path, no_report):
    x, y = load_iris(return_X_y=True)
    x[::10, 1] = np.nan
    errors = quietly((x, y), "mlp", tmp_path).references.set_index("name").test_error
    assert errors["support vector machine"] < 15 and errors["gradient boosting"] < 15


def test_warnings_on_the_data_reach_a_quiet_caller(tmp_path, no_report):
    x, y = load_iris(return_X_y=True)
    doubled = np.tile(x, (2, 1)), np.tile(y, 2)
    with pytest.warns(UserWarning) as caught:
        result = quietly(doubled, "mlp", tmp_path / "out", references=False)
    (line,) = (line.removeprefix("Warning: ") for line in result._study["warnings"])
    assert line in [str(warning.message) for warning in caught] and line[:30] in repr(result)
    with pytest.warns(UserWarning, match="copies|identical"):
        br.fit(doubled, "mlp", epochs=1, out=tmp_path / "model", verbose=False)


class AlwaysDrops(nn.Linear):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x))


@pytest.mark.parametrize(
    ("layers", "method", "message"),
    [
        (lambda: [nn.Linear(4, 3), nn.Softmax(1)], "l2", "returns probabilities"),
        (lambda: [nn.Linear(4, 32), AlwaysDrops(32, 32), nn.Linear(32, 3)], "l2", "even when it predicts"),
        (lambda: [nn.Dropout(0.3), nn.Linear(4, 3)], "dropout", "dropout gave exactly the baseline's result"),
    ],
)
def test_common_slips_in_a_model_are_told(layers, method, message, tmp_path, no_report):
    with pytest.warns(UserWarning, match=message):
        quietly("iris", lambda shape, n_classes: nn.Sequential(*layers()), tmp_path, methods=method, references=False)
