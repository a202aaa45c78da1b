"""Every study runs, lists the paper's grid, and has models that can learn from real data."""

import json
import os
from collections import Counter
from itertools import product

import pandas as pd
import pytest
from typer.testing import CliRunner

from benford_research.cli import app
from benford_research.datasets.known.catalog import write_synthetic
from benford_research.experiments.compare import make_setup, read_source
from benford_research.experiments.runner import Options, run_study
from benford_research.experiments.study import Study
from benford_research.papers.studies import STUDIES
from benford_research.training.recipe import Recipe, Timetable

CIFAR_MODELS = {"swin-t", "vit-sd", "densenet121", "resnext29"}
PENALTY = {"l2", "benford"}
DECAYS = {f"l2:decay={decay}{added}" for decay in (1e-4, 1e-3, 1e-2) for added in ("", "+benford")} | {
    "l2:decay=0.0+benford"
}
RIVALS = {
    "l2",
    "label-smoothing",
    "cutout",
    "mixup",
    "cutmix",
    "dropdim",
    "patchmix:rounded=False",
    "dropout:p=0.0",
    "dropout",
}
SUBSETS = {1, 0.8, 0.6, 0.4, 0.1}

# From the papers: data sets, models at full size, methods, fractions and the number of seeds.
GRIDS = {
    "mnist": ({"mnist"}, {"lenet"}, PENALTY, {1, 0.1, 0.01}, 5),
    "cifar10": ({"cifar10"}, CIFAR_MODELS, PENALTY, SUBSETS, 15),
    "cifar100": ({"cifar100"}, CIFAR_MODELS, PENALTY, SUBSETS, 15),
    "imagenet": ({"imagenet"}, {"mobilenetv3-small", "mobilenetv3-large"}, {"l2", "benford:scale=1e-06"}, {1}, 3),
    "speech": ({"speech-commands"}, {"m5"}, PENALTY, {1, 0.5}, 15),
    "iris": ({"iris"}, {"mlp"}, {"l2", "benford:scale=0.001"}, {1, 0.5}, 15),
    "weight-decay": ({"cifar100"}, {"vit-sd"}, DECAYS, {0.8, 0.4, 0.1}, 15),
    "patchmix": ({"medical-mnist", "isic2019"}, {"vit:patch=8", "vit:patch=16", "vit:patch=32"}, RIVALS, {1}, 5),
}
OUR_STUDIES = (
    "mechanism",
    "cause",
    "rate",
    "strong-baseline",
    "patchmix-true-size",
    "generalization",
    "recipe-search",
    "best-recipe",
)


def run(*args, status=0):
    "The `benford` command in this process, which saves importing torch for each test."
    done = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def dry_run(*args):
    return json.loads(run("reproduce", *args, "--dry-run", "--json", "--data-dir", "nowhere").stdout)


def smoke(study, data, out, *options):
    "The runs of a smoke test, all of which must have trained and been scored."
    run("reproduce", study, "--budget", "smoke", "--data-dir", data, "--out", out, "--jobs", 1, *options)
    runs = pd.read_csv(out / "results.csv")
    assert set(runs.status) <= {"ok", "diverged"} and (runs.steps > 0).all() and runs.test_error.between(0, 100).all()
    assert (runs.status == "ok")[runs.method.str.fullmatch("l2[^+]*")].all()
    assert "ok" in set(runs.status)
    assert "smoke test" in (out / "report.html").read_text()
    return runs


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    "With cores to spare the runner starts loader processes, which would take longer than these runs."
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    "A data folder with a few generated files in each official layout."
    root = tmp_path_factory.mktemp("data")
    for name, per_class in {
        "mnist": 16,
        "cifar10": 5,
        "cifar100": 3,
        "imagenet": 4,
        "speech-commands": 2,
        "medical-mnist": 5,
        "isic2019": 5,
    }.items():
        write_synthetic(name, root, per_class)
    return root


def test_every_study_is_checked():
    assert {*GRIDS, *OUR_STUDIES} == set(STUDIES)


def test_the_list_keeps_each_name_apart_from_its_summary():
    assert [line.split()[0] for line in run("reproduce").stdout.splitlines()] == list(STUDIES)


@pytest.mark.parametrize("study", GRIDS)
def test_the_paper_budget_lists_the_papers_grid(study):
    *axes, seeds = GRIDS[study]
    rows = dry_run(study, "--budget", "paper")
    listed = Counter((row["dataset"], row["model"], row["method"], row["fraction"], row["seed"]) for row in rows)
    assert listed == Counter(product(*axes, range(seeds)))


CIFAR_CNN = {"optimizer": "sgd", "lr": 1e-3, "momentum": 0.9, "milestones": [60, 120], "gamma": 0.2, "schedule": "step"}
CIFAR_TRANSFORMER = {"optimizer": "adam", "lr": 1e-4, "schedule": "cosine"}
CIFAR = {"epochs": 200, "weight_decay": 5e-4, "augment": "crop-flip"}


@pytest.mark.parametrize(
    ("study", "models", "published"),
    [
        ("cifar10", "densenet121,resnext29", CIFAR | CIFAR_CNN),
        ("cifar100", "swin-t,vit-sd", CIFAR | CIFAR_TRANSFORMER),
        ("weight-decay", "vit-sd", {"epochs": 200} | CIFAR_TRANSFORMER),
        (
            "imagenet",
            "mobilenetv3-small,mobilenetv3-large",
            {"lr": 0.1, "epochs": 90, "milestones": [30, 60], "gamma": 0.1, "batch_size": 256, "report": "best"},
        ),
        (
            "speech",
            "m5",
            {"optimizer": "adam", "lr": 0.1, "weight_decay": 0.01, "epochs": 100, "milestones": [20], "gamma": 0.1},
        ),
    ],
)
def test_the_paper_budget_has_the_published_recipe(study, models, published):
    rows = dry_run(study, "--budget", "paper", "--model", models, "--seeds", 1)
    assert {row["model"] for row in rows} == set(models.split(","))
    for row in rows:
        assert row["recipe"] == row["recipe"] | published | {"max_steps": None, "eval_limit": None}


def test_methods_adds_the_other_readings_at_the_studys_scale():
    rows = dry_run("imagenet", "--budget", "paper", "--methods", "benford,benford-sum,benford-gated")
    assert {row["method"] for row in rows} == {
        "l2",
        *(f"benford{reading}:scale=1e-06" for reading in ("", "-sum", "-gated")),
    }


@pytest.mark.parametrize("study", [study for study in GRIDS if study != "patchmix"])
def test_the_cpu_budget_has_all_three_readings(study):
    rows = dry_run(study)
    assert {row["method"].split("+")[-1].split(":")[0] for row in rows} == {*PENALTY, "benford-sum", "benford-gated"}
    assert len({row["seed"] for row in rows}) >= 5


@pytest.mark.parametrize(
    "study",
    [pytest.param(s, marks=[pytest.mark.slow] * (s in ("cifar100", "weight-decay"))) for s in GRIDS if s != "patchmix"],
)
def test_smoke_runs_the_true_architectures(study, synthetic, tmp_path):
    datasets, models, methods, _, _ = GRIDS[study]
    runs = smoke(study, synthetic, tmp_path)
    labelled = {name if name == "iris" else f"{name}-synthetic" for name in datasets}
    found = zip(runs.dataset.str.split(":").str[0], runs.model, runs.method, strict=True)
    assert set(found) == set(product(labelled, models, methods))


def test_mechanism_has_every_control_at_two_rates():
    rows = dry_run("mechanism")
    methods = {*PENALTY, "benford-sum", "benford-gated", "benford-sham", "benford-decay", "uniform-decay"}
    rates = {row["recipe"]["lr"] for row in rows}
    assert len(rates) == 2 and CIFAR_CNN["lr"] in rates and {row["fraction"] for row in rows} == {0.1}
    assert Counter((row["method"], row["recipe"]["lr"]) for row in rows) == dict.fromkeys(product(methods, rates), 5)
    assert len({row["model"] for row in rows}) == 2


def test_generalization_holds_the_steps_fixed():
    recipes = [Recipe(**row["recipe"]) for row in dry_run("generalization")]
    assert {Timetable(recipe, batches).steps for recipe in recipes for batches in (2, 7, 172, 5000)} == {1500}


@pytest.mark.parametrize(
    "study", [pytest.param(s, marks=[pytest.mark.slow] * (s != "generalization")) for s in OUR_STUDIES]
)
def test_smoke_of_our_own_studies(study, synthetic, tmp_path):
    assert set(smoke(study, synthetic, tmp_path).method) == {row["method"] for row in dry_run(study)}


@pytest.mark.slow
def test_patchmix_smoke(request, tmp_path):
    "On the real data where it is at hand, and otherwise on generated files."
    is_real = bool(os.environ.get("BENFORD_DATA"))
    runs = smoke("patchmix", request.getfixturevalue("data_dir" if is_real else "synthetic"), tmp_path)
    datasets, models, methods, _, _ = GRIDS["patchmix"]
    labelled = datasets if is_real else {f"{name}-synthetic" for name in datasets}
    names = runs.dataset.str.split(":").str[0].str.removesuffix("-sample")
    assert Counter(zip(names, runs.model, runs.method, strict=True)) == Counter(product(labelled, models, methods))
    assert runs[["test_top5_error", "test_balanced_error", "test_calibration_error", "gap"]].notna().all(axis=None)


def test_a_missing_data_set_is_refused_before_training(tmp_path):
    done = run(
        "reproduce", "imagenet", "--budget", "smoke", "--data-dir", tmp_path, "--out", tmp_path / "out", status=2
    )
    assert "imagenet is not in" in done.stderr and not (tmp_path / "out").exists()


# Both data sets have ten classes of equal size, so a guess is wrong 90% of the time.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "model", "fraction", "epochs", "most"),
    [
        ("cifar10", "densenet121:width=0.125:depth=0.17", 0.05, 6, 75),
        ("cifar10", "resnext29:width=0.0625:depth=0.33", 0.05, 4, 75),
        ("cifar10", "swin-t:width=0.125:depth=0.33", 0.1, 6, 75),
        ("cifar10", "vit-sd:width=64:depth=2:heads=2:head_size=32:hidden=128:patch=8", 0.1, 4, 75),
        ("fsdd", "m5", 1.0, 5, 30),
    ],
)
def test_a_narrow_model_learns_from_real_data(data, model, fraction, epochs, most, data_dir, tmp_path):
    source, loaded = read_source(data, data_dir)
    setup = make_setup(source, loaded, model, fraction, epochs=epochs, batch_size=32, checks=1, eval_limit=2000)
    study = Study(data, (setup,), (), seeds=[0])
    (record,) = run_study(study, Options(tmp_path, verbose=False, drawn=0), {source: loaded}).runs.itertuples()
    print(f"{model}: {record.test_error:.1f}% test error after {record.seconds:.0f} s")
    assert record.status == "ok" and record.test_error < most


@pytest.mark.parametrize("flag, amp", [([], True), (["--amp"], True), (["--no-amp"], False)])
def test_mixed_precision_of_a_protocol_can_be_turned_off(flag, amp, monkeypatch):
    studies = []
    monkeypatch.setattr("benford_research.experiments.runner.run_study", lambda study, options: studies.append(study))
    CliRunner().invoke(app, ["reproduce", "strong-baseline", *flag])
    assert [setup.recipe.amp for setup in studies[0].setups] == [amp]
