"""What we promise to keep: names, signatures, flags and stored formats. Add to these lists; never take away."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import benford_research as br
from benford_research.cli import app
from benford_research.datasets.load import DATASETS
from benford_research.experiments.prepare import prepare
from benford_research.experiments.study import Setup, Source, Study
from benford_research.methods.catalog import METHODS
from benford_research.models.catalog import MODELS
from benford_research.papers.studies import STUDIES
from benford_research.training.metrics import METRICS
from benford_research.training.recipe import Recipe

SAMPLES = Path(__file__).with_name("samples")


def signature(function):
    "Names, order and defaults, without annotations."
    whole = inspect.signature(function)
    plain = [parameter.replace(annotation=parameter.empty) for parameter in whole.parameters.values()]
    return str(whole.replace(parameters=plain, return_annotation=whole.empty))


def surface():
    registries = {"methods": METHODS, "models": MODELS, "data sets": DATASETS}
    commands = get_command(app).commands
    return {
        "library": {name: signature(getattr(br, name)) for name in br.__all__ if name != "InputError"},
        "commands": {name: " ".join(p.opts[0] for p in command.params) for name, command in commands.items()},
        **{kind: {name: names.choose(name).resolved for name in names} for kind, names in registries.items()},
        "metrics": list(METRICS),
        "studies": list(STUDIES),
    }


def test_public_surface():
    assert surface() == json.loads((SAMPLES / "public.json").read_text())
    assert issubclass(br.InputError, ValueError)


def test_import_and_help_load_nothing_heavy():
    code = "import sys, benford_research.cli; print(*{'torch', 'numba', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_regularizers_and_analysis_load_no_fastai():
    code = (
        "import sys, benford_research as br; br.BenfordPenalty, br.PatchMix, br.audit; print('fastai' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("pack", [[], ["--pack"]])
def test_format_1_results_open(benford, tmp_path, pack):
    out = shutil.copytree(SAMPLES / "out-format-1", tmp_path / "out")
    records = [json.loads(path.read_text()) for path in (out / "runs").iterdir()]
    if pack:
        benford("report", out, *pack)
        assert not list((out / "runs").iterdir())
    rows = {row["method"]: row for row in json.loads(benford("report", out, "--json").stdout)}
    for method, row in rows.items():
        errors = [record["metrics"]["test_error"] for record in records if record["spec"]["method"] == method]
        assert row["n"] == 3 and row["test_error"] == pytest.approx(sum(errors) / 3)
        if method != "l2":  # the difference comes from the packed outcomes, and the errors from the metrics
            assert row["difference"] == pytest.approx(row["test_error"] - rows["l2"]["test_error"], abs=1e-6)
    assert len(rows) == 3 and set(pd.read_csv(out / "results.csv").run_id) == {record["id"] for record in records}


def test_format_1_runs_still_count_as_finished():
    "Ids change only when a revision is raised. Then this test pins the new ones, and the sample stays as it is."
    recipe = Recipe("adam", 3e-3, weight_decay=1e-4, batch_size=32, epochs=100, schedule="cosine", warmup=0.05)
    setup = Setup(Source("digits"), "mlp:width=32", recipe, (0.1,))
    runs = prepare(Study("digits", (setup,), ("benford", "benford-decay"), range(3))).runs
    assert {run.id for run in runs} == {path.stem for path in (SAMPLES / "out-format-1/runs").iterdir()}


def test_format_1_model_opens():
    model = br.load_model(SAMPLES / "model-format-1")
    probabilities = model.predict(SAMPLES / "flowers.csv")
    assert list(probabilities) == model.classes == ["setosa", "versicolor", "virginica"]
    assert probabilities.to_numpy().diagonal() == pytest.approx([0.99913418, 0.96327199, 0.99107350], abs=1e-6)


def test_format_1_callbacks_and_regularizers_unpickle():
    "An exported learner stores its callbacks by module path. A fresh process, since that is where a path goes missing."
    code = """
import pickle, sys, torch
found = pickle.load(open(sys.argv[1], "rb"))
import benford_research as br
from fastai.data.core import DataLoaders
from fastai.data.load import DataLoader
from fastai.learner import Learner
model, callbacks = found["model"], found["callbacks"]
for item in [*callbacks, found["mix"], found["penalty"], found["decay"]]:
    assert type(item) is getattr(br, type(item).__name__)
assert len(callbacks) == 5 and (callbacks[0].scale, callbacks[0].reduction) == (0.05, "sum")
assert abs(found["penalty"]().item() - 0.0077) < 1e-4
x, y = torch.linspace(-1, 1, 128).view(8, 1, 4, 4), torch.arange(8) % 2
assert found["mix"](x, y)[1].shape == (8, 2)
found["decay"].step()
batches = DataLoader(list(zip(x, y)), bs=4)
Learner(DataLoaders(batches, batches, device="cpu"), model, torch.nn.CrossEntropyLoss(), cbs=callbacks).fit(1)
assert callbacks[0].value > 0
"""
    subprocess.run([sys.executable, "-c", code, SAMPLES / "objects-format-1.pkl"], check=True)
