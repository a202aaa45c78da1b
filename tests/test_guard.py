"""Recorded runs stay valid: their ids are rebuilt, each reader gives the same data, and each method the same run.

If a change is meant to alter one of these, raise the part's revision. The failure shows the value to pin.
"""

import json
import wave
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from benford_research.datasets.known.catalog import write_synthetic
from benford_research.datasets.load import DATASETS, load_data
from benford_research.experiments.execute import execute
from benford_research.experiments.records import Store
from benford_research.experiments.study import Setup, Source, Study, list_runs
from benford_research.methods.catalog import METHODS
from benford_research.papers.studies import load_study
from benford_research.training.recipe import Recipe

RESULTS = Path(__file__).parents[1] / "results"
FOLDERS = sorted(path.parent.relative_to(RESULTS).as_posix() for path in RESULTS.rglob("runs.jsonl"))
PINNED = json.loads((Path(__file__).with_name("samples") / "guard.json").read_text())
OLDER_REVISION = {"mechanism/pilots": 5}  # DenseNet's revision has risen since these


def id_from_settings(spec):
    recipe = Recipe(**spec["recipe"] | {"milestones": tuple(spec["recipe"]["milestones"])})
    setup = Setup(Source(spec["dataset"]), spec["model"], recipe, (spec["fraction"],))
    study = Study("", (setup,), (), [spec["seed"]], spec["method"], spec["metric"], spec["threads"])
    return replace(list_runs(study)[0], data=spec["parts"]["data"], folds=spec.get("folds", False)).id


@pytest.mark.parametrize("folder", FOLDERS)
def test_every_id_follows_from_the_recorded_settings(folder):
    records = Store(RESULTS / folder).runs()
    changed = [run_id for run_id, record in records.items() if id_from_settings(record["spec"]) != run_id]
    assert records and len(changed) == OLDER_REVISION.get(folder, 0)


@pytest.mark.parametrize("name", [folder for folder in FOLDERS if "/" not in folder])
def test_every_recorded_run_is_a_run_of_its_study(name):
    store = Store(RESULTS / name)
    records = store.runs()
    data = {
        record["spec"]["parts"]["data"]["fingerprint"]: record["spec"]["parts"]["data"] for record in records.values()
    }
    runs = [
        run for budget in {study["budget"] for study in store.studies()} for run in list_runs(load_study(name, budget))
    ]
    # A study's folds do not apply to data with an official test set.
    ways = [replace(run, folds=folds) for run in runs for folds in {run.folds, False}]
    assert set(records) <= {replace(run, data=read).id for run in ways for read in data.values()}


def pattern(*shape, shift=0):
    return ((np.arange(np.prod(shape)) * 37 + shift * 11) % 251).reshape(shape).astype(np.uint8)


@pytest.mark.parametrize("name", DATASETS)
def test_known_readers_keep_their_fingerprints(name, tmp_path):
    if DATASETS[name].write:
        folder = write_synthetic(name, tmp_path, 4)
        # A fingerprint covers a file's bytes, and those of a JPEG depend on the encoder's version.
        for number, path in enumerate(sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))):
            pixels = pattern(64, 64, 3, shift=number)
            pixels[:8, :8] = number // 251
            Image.fromarray(pixels).save(path, "PPM")
    assert load_data(name, data_dir=tmp_path).fingerprint == PINNED["generated"][name]


@pytest.mark.slow
@pytest.mark.parametrize("name", PINNED["real"])
def test_real_data_keep_their_fingerprints(name, data_dir):
    data = load_data(name, data_dir=data_dir)
    if data.name != PINNED["real"][name][0]:
        pytest.skip(f"this copy is {data.name}, and not the one that our runs used")
    assert data.fingerprint == PINNED["real"][name][1]


def own_data(root):
    "The arguments of `load_data` for each kind of data that a user can bring."
    labels = np.arange(24) % 2
    for number, label in enumerate(labels):
        for kind in ("images", "clips"):
            (root / kind / f"class{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pattern(12, 12, 3, shift=number)).save(root / f"images/class{label}/{number}.ppm")
        with wave.open(str(root / f"clips/class{label}/{number}.wav"), "wb") as clip:
            clip.setparams((1, 2, 8000, 0, "NONE", ""))
            clip.writeframes((pattern(4000, shift=number).astype("<i2") * 100).tobytes())
    table = pd.DataFrame({"size": pattern(24) / 4, "colour": ["red", "green", "blue"] * 8, "label": labels})
    table.to_csv(root / "table.csv", index=False)
    files = [f"images/class{label}/{number}.ppm" for number, label in enumerate(labels)]
    pd.DataFrame({"file": files, "label": labels}).to_csv(root / "files.csv", index=False)
    images = pattern(24, 3, 8, 8)
    return {
        "image folder": (root / "images", {}),
        "resized images": (root / "images", {"image_size": 8}),
        "audio folder": (root / "clips", {}),
        "table file": (root / "table.csv", {}),
        "table of files": (root / "files.csv", {}),
        "data frame": (table, {"target": "label"}),
        "arrays": ((images, labels), {}),
        "groups": ((images, labels), {"group": np.arange(24) // 2}),
        "torch dataset": (torch.utils.data.TensorDataset(torch.tensor(images), torch.tensor(labels)), {}),
    }


def test_readers_of_own_data_keep_their_fingerprints(tmp_path):
    found = {kind: load_data(data, **options).fingerprint for kind, (data, options) in own_data(tmp_path).items()}
    assert found == PINNED["own"]


@cache
def short_run(method):
    "The weights and the validation loss after six steps."
    data = load_data("digits")
    recipe = Recipe(lr=0.05, weight_decay=1e-3, batch_size=32, max_steps=6, checks=1, eval_limit=50, report="last")
    setup = Setup(Source(data), "vit:patch=4:depth=1:width=16:heads=2", recipe, (0.2,))
    (run,) = list_runs(Study("", (setup,), (), [0], method))
    record, trained = execute(run.on(data), data)
    return torch.nn.utils.parameters_to_vector(trained.model.parameters()).detach(), record["curves"]["valid_log_loss"][
        -1
    ]


def outcome(name):
    weights, loss = short_run("benford-stopping:every=1:patience=1" if name == "benford-stopping" else name)
    # The median ignores the few weights that a penalty throws far, by an amount that depends on rounding.
    moved = (weights - short_run("l2")[0]).abs().median().item()
    return {"validation loss": loss, "moved from l2": moved}


@pytest.mark.parametrize("name", METHODS)
def test_a_short_run_of_each_method_stays_the_same(name):
    found, pinned = outcome(name), PINNED["runs"][name]
    assert found["validation loss"] == pytest.approx(pinned["validation loss"], rel=2e-3)
    assert found["moved from l2"] == pytest.approx(pinned["moved from l2"], rel=0.02)
