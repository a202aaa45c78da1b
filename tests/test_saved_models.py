"""`fit` replaces only a model of its own, and a model that loads is the one that was saved."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback
from torch import nn
from typer.testing import CliRunner

import benford_research as br
from benford_research.cli import app

SAMPLES = Path(__file__).with_name("samples")
MINE = """
from torch import nn

def net(shape, n_classes):
    return nn.Sequential(nn.Linear(shape[0], 16), nn.ReLU(), nn.Linear(16, n_classes))
"""


def fit(out, *options):
    return CliRunner().invoke(app, ["fit", "iris", "--epochs", "3", "--out", str(out), *options])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
@pytest.mark.parametrize("beside_ours", [False, True])
@pytest.mark.parametrize("name", ["weights.safetensors", "model.json"])
def test_fit_keeps_a_foreign_file(name, beside_ours, options, tmp_path):
    if beside_ours:
        shutil.copytree(SAMPLES / "model-format-1", tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text('{"format": "layers-model"}')
    before = contents(tmp_path)
    assert fit(tmp_path, *options).exit_code != 0
    assert contents(tmp_path) == before


def test_fit_replaces_its_own_model_when_asked(tmp_path):
    shutil.copytree(SAMPLES / "model-format-1", tmp_path, dirs_exist_ok=True)
    assert fit(tmp_path, "--overwrite").exit_code == 0
    assert br.load_model(tmp_path).info["training"]["spec"]["recipe"]["epochs"] == 3


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    (folder / "mine.py").write_text(MINE)
    assert fit(folder / "model", "--model", f"{folder}/mine.py:net").exit_code == 0
    return folder / "model"


def with_activation(activation):
    return lambda shape, n_classes: nn.Sequential(nn.Linear(shape[0], 16), activation(), nn.Linear(16, n_classes))


@pytest.mark.parametrize("activation", [nn.Sigmoid, nn.GELU, nn.LeakyReLU, nn.ReLU6])
def test_an_edited_function_is_refused(saved, activation):
    with pytest.raises(br.InputError, match="other outputs"):
        br.load_model(saved, with_activation(activation))


def test_the_same_model_in_other_words_loads_even_under_autocast(saved):
    with torch.autocast("cpu"):
        model = br.load_model(saved, with_activation(lambda: nn.Threshold(0, 0)))
    assert len(model.predict(SAMPLES / "flowers.csv")) == 3


def test_a_model_without_stored_answers_loads_with_a_warning(saved, tmp_path):
    info = json.loads((saved / "model.json").read_text())
    info.pop("probe", None)
    (tmp_path / "model.json").write_text(json.dumps(info))
    shutil.copy(saved / "weights.safetensors", tmp_path)
    with pytest.warns(UserWarning, match="whether net is unchanged"):
        br.load_model(tmp_path, with_activation(nn.ReLU))


def test_fit_says_when_its_model_will_not_load_as_it_was_built(tmp_path, recwarn):
    def steepens(model):
        return Callback(before_fit=lambda self: setattr(model[1], "negative_slope", 0.5))

    options = {"model": with_activation(nn.LeakyReLU), "epochs": 2, "verbose": False}
    br.fit("iris", out=tmp_path / "plain", **options)
    assert not any("load_model" in str(warning.message) for warning in recwarn)
    with pytest.warns(UserWarning, match=r"load_model will refuse.*1\.negative_slope = 0\.5"):
        br.fit("iris", method=steepens, out=tmp_path / "steep", **options)
    br.load_model(tmp_path / "steep", with_activation(lambda: nn.LeakyReLU(0.5)))


@pytest.mark.parametrize("length, remark", [(5800, "far from"), (0.0058, "far from"), (-999, "missing"), (7.9, None)])
def test_new_values_in_other_units_are_pointed_out(length, remark):
    model = br.load_model(SAMPLES / "model-format-1")
    rows = torch.tensor(model.info["normalizer"]["mean"]).repeat(3, 1)
    rows[:, 0] = length
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(rows)
    said = " ".join(str(warning.message) for warning in caught)
    assert remark in said if remark else not said


def test_layers_in_a_plain_list_are_pointed_out(tmp_path):
    class Listed(nn.Module):
        def __init__(self, shape, n_classes):
            super().__init__()
            self.hidden, self.head = [nn.Linear(4, 4)], nn.Linear(4, n_classes)

        def forward(self, x):
            return self.head(self.hidden[0](x))

    with pytest.warns(UserWarning, match="cannot see the layers in hidden"):
        br.compare("iris", Listed, methods=["mixup"], seeds=1, epochs=1, out=tmp_path, verbose=False)


def test_a_model_that_squeezes_its_output_predicts_one_row(tmp_path):
    class Squeezed(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    model = br.fit("iris", lambda shape, n: Squeezed(4, n), epochs=1, out=tmp_path, verbose=False)
    assert model.predict([[5.1, 3.5, 1.4, 0.2]]).shape == (1, 3)


def test_an_edit_that_touches_only_the_last_of_many_classes_is_refused(tmp_path):
    def favouring(by):
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x) + by * (torch.arange(20) == 19)

        return lambda shape, n_classes: Net(shape[0], n_classes)

    br.fit((torch.randn(200, 4), torch.arange(200) % 20), favouring(0), epochs=1, out=tmp_path, verbose=False)
    with pytest.raises(br.InputError, match="other outputs"):
        br.load_model(tmp_path, favouring(3))
    (path,) = tmp_path.glob("*.json")
    info = json.loads(path.read_text())
    path.write_text(json.dumps(info | {"probe": [row[:16] for row in info["probe"]]}))
    assert len(br.load_model(tmp_path, favouring(0)).classes) == 20


def test_a_masked_class_does_not_hide_an_edit(tmp_path):
    def masked(activation):
        def build(shape, n_classes):
            model = with_activation(activation)(shape, n_classes)
            model.register_forward_hook(lambda _, x, logits: logits.masked_fill(torch.arange(3) == 2, -1e9))
            return model

        return build

    br.fit("iris", masked(nn.ReLU), epochs=3, out=tmp_path, verbose=False)
    br.load_model(tmp_path, masked(nn.ReLU))
    with pytest.raises(br.InputError, match="other outputs"):
        br.load_model(tmp_path, masked(nn.Sigmoid))


def test_each_prediction_says_what_it_skipped(saved, tmp_path):
    model = br.load_model(saved, with_activation(nn.ReLU))
    (tmp_path / "new.csv").write_text(",".join(model.info["reading"]["features"]) + "\n5,3,1,0.2\n,,,\n6,3,5,2\n")
    with warnings.catch_warnings(record=True, action="default") as said:
        for _ in range(2):
            model.predict(tmp_path / "new.csv")
    assert sum("row 3" in str(one.message) for one in said) == 2


def test_one_row_in_a_far_smaller_unit_gets_a_warning(tmp_path):
    model = br.fit("iris", epochs=1, out=tmp_path / "model", verbose=False)
    with pytest.warns(UserWarning, match="far from their training values"):
        model.predict([0.058, 3.0, 4.0, 1.2])


@pytest.mark.parametrize("odd", [58, 1, -9])
def test_one_far_value_among_many_rows_is_named(odd, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(20, 1, (40, 2))
    model = br.fit((rows, np.arange(40) % 2), epochs=1, out=tmp_path / "model", verbose=False)
    with warnings.catch_warnings(action="error"):
        model.predict(rows)
    rows[7, 1] = odd
    with pytest.warns(UserWarning, match=f"far from their training values.*{odd} for about .* in sample 7"):
        model.predict(rows)


def with_tanh_for_relu(shape, n_classes):
    torch.nn.functional.relu = lambda x, inplace=False: x.tanh()
    return nn.Sequential(nn.Linear(shape[0], 8), nn.ReLU(), nn.Linear(8, n_classes))


def test_a_models_patch_holds_only_while_it_predicts(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.nn.functional, "relu", relu := torch.nn.functional.relu)
    with pytest.warns(UserWarning, match="That holds within predict"):
        fitted = br.fit("iris", with_tanh_for_relu, epochs=2, out=tmp_path / "model", verbose=False)
        loaded = br.load_model(tmp_path / "model", with_tanh_for_relu)
    x = torch.tensor([fitted.info["normalizer"]["mean"]])
    first, _, last = fitted.module
    right = last(first(torch.zeros(1, 4)).tanh()).softmax(1).detach().numpy()
    for model in fitted, loaded:
        assert model.predict(x).to_numpy() == pytest.approx(right, abs=1e-5)
        assert torch.nn.functional.relu is relu


def test_an_edit_to_a_narrow_branch_is_refused(tmp_path):
    def with_edge(edge):
        class Binned(nn.Linear):
            def forward(self, x):
                return super().forward((x > edge).float())

        return lambda shape, n_classes: Binned(shape[0], n_classes)

    br.fit("iris", with_edge(0.3), epochs=1, out=tmp_path / "model", verbose=False)
    with pytest.raises(br.InputError, match="other outputs"):
        br.load_model(tmp_path / "model", with_edge(0.8))
