"""What a call that names no model trains on a user's own images and recordings."""

import shutil

import numpy as np
import pytest
from PIL import Image

import benford_research as br
from benford_research.datasets.load import load_data
from benford_research.experiments.compare import make_study

SMALL_BACKBONE = "dinov2:size=28:pretrained=false"


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("BENFORD_CACHE", str(tmp_path / "cache"))
    rng = np.random.default_rng(0)
    for number in range(40):
        pixels = rng.integers(0, 100, (32, 32, 3), np.uint8)
        pixels[..., number % 2] += 150
        path = tmp_path / "photos" / ("red", "green")[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return tmp_path / "photos"


@pytest.fixture
def online(monkeypatch):
    monkeypatch.delenv("BENFORD_OFFLINE")


@pytest.fixture
def no_hub(online, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("no route to the hub")

    monkeypatch.setattr("timm.create_model", refuse)


def test_without_weights_the_answer_says_so_first(photos, no_hub, no_report, tmp_path):
    with pytest.warns(UserWarning, match="from scratch.*no route to the hub"):
        result = br.compare(photos, methods=(), seeds=1, epochs=1, out=tmp_path / "out", verbose=False)
    assert result.answer.startswith("This trains from scratch") and "--model convnet" in result.answer
    assert set(result.runs.model) == {"convnet"}


def test_a_named_model_without_weights_is_an_error(photos, no_hub):
    with pytest.raises(br.InputError, match="could not be fetched"):
        make_study(photos, "dinov2", freeze=True)


def test_a_method_that_needs_pixels_fine_tunes_the_whole_study(photos, monkeypatch):
    monkeypatch.setattr("benford_research.experiments.defaults.obstacle", lambda model, data: None)
    study, known = make_study(photos, methods="benford,patchmix")
    (setup,) = study.setups
    assert known[setup.source].kind == "image" and "fine-tunes" in study.scope.text and "patchmix" in study.scope.text
    assert all(f"--model {setup.model} " in command for _, command in study.fit)


def test_a_study_of_features_names_its_scope_and_its_model_reads_images(photos, no_report, tmp_path):
    options = {"model": SMALL_BACKBONE, "freeze": True, "epochs": 20, "verbose": False}
    result = br.compare(photos, methods="mixup", seeds=2, out=tmp_path / "out", **options)
    assert "no finding on the backbone" in result.answer and set(result.runs.model) == {"head"}
    assert make_study(photos, SMALL_BACKBONE, freeze=True)[0].rounds == [5, 10, 20, 40, 80]
    br.fit(photos, out=tmp_path / "model", **options)
    assert (br.load_model(tmp_path / "model").predict(photos / "red").red > 0.5).all()


def test_the_command_for_a_frozen_backbone_on_pixels_keeps_to_pixels(photos):
    study, _ = make_study(photos, SMALL_BACKBONE, freeze=True, methods="cutout")
    assert f"--augment {study.setups[0].recipe.augment} " in dict(study.fit)["l2"]


@pytest.mark.slow
def test_ten_photographs_a_class_teach_the_default_model(data_dir, online, tmp_path):
    cifar = load_data("cifar10")
    chosen = np.concatenate([np.flatnonzero(cifar.labels == label)[:16] for label in (1, 5, 8)])
    data = cifar.inputs[chosen], cifar.labels[chosen]
    model = br.fit(data, out=tmp_path, verbose=False)
    assert model.info["architecture"]["name"] == "dinov2" and model.info["training"]["metrics"]["test_error"] <= 12


@pytest.mark.slow
def test_the_default_model_knows_a_new_speaker(data_dir, online, tmp_path):
    for clip in (data_dir / "fsdd/recordings").glob("[017]_*_[0-3].wav"):
        (tmp_path / "clips" / clip.name[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, tmp_path / "clips" / clip.name[0])
    model = br.fit(tmp_path / "clips", group="_([a-z]+)_", out=tmp_path / "model", verbose=False)
    assert model.info["architecture"]["name"] == "wav2vec2" and model.info["training"]["metrics"]["test_error"] <= 10
