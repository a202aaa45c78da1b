"""The Benford callbacks on fastai's own vision and tabular learners, and across data-parallel ranks."""

import sys

import pandas as pd
import pytest
import torch
import torch.distributed as dist
from fastai.callback.fp16 import MixedPrecision
from fastai.callback.mixup import MixUp
from fastai.callback.progress import CSVLogger
from fastai.callback.training import GradientAccumulation, GradientClip
from fastai.data.core import DataLoaders
from fastai.data.load import DataLoader
from fastai.learner import Learner, load_learner
from fastai.metrics import accuracy
from fastai.tabular.all import CategoryBlock, Normalize, TabularDataLoaders, tabular_learner
from fastai.torch_core import set_seed
from fastai.vision.all import ImageDataLoaders, PILImage, vision_learner
from PIL import Image
from sklearn.datasets import load_digits, load_iris
from torch import nn

import benford_research as br
from benford_research.methods import benford as benford_methods
from benford_research.methods.catalog import Setting


def tabular(folder):
    table = load_iris(as_frame=True).frame
    loaders = TabularDataLoaders.from_df(
        table,
        folder,
        procs=[Normalize],
        cont_names=list(table.columns[:4]),
        y_names="target",
        y_block=CategoryBlock(),
        valid_idx=list(range(0, 150, 5)),
        bs=16,
        device="cpu",
    )
    return tabular_learner(loaders, layers=[32], metrics=accuracy), table.iloc[0]


def small_network(**_):
    blocks = [nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in [(3, 8), (8, 8)]]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1))


def vision(folder):
    digits = load_digits(n_class=3)
    files = [folder / f"{i}.png" for i in range(80)]
    for file, image in zip(files, digits.images, strict=False):
        Image.fromarray((image * 15).astype("uint8")).save(file)
    labels = [str(label) for label in digits.target[:80]]
    loaders = ImageDataLoaders.from_lists(folder, files, labels, seed=0, bs=16, num_workers=0, device="cpu")
    return vision_learner(loaders, small_network, pretrained=False, metrics=accuracy), PILImage.create(files[0])


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach()


@pytest.mark.filterwarnings("ignore:load_learner")
@pytest.mark.parametrize("make", [vision, tabular])
def test_a_learners_whole_life(make, tmp_path):
    torch.manual_seed(0)
    learn, item = make(tmp_path)
    learn.add_cbs([br.BenfordCallback(), br.BenfordDecayCallback(rate=0.2), br.BenfordMonitor()])
    before, kl = weights(learn.model), br.bl_kl(learn.model)
    learn.lr_find(num_it=12, show_plot=False, suggest_funcs=None)
    assert torch.equal(weights(learn.model), before)

    learn.fine_tune(4, 1e-3, cbs=CSVLogger())
    log = pd.read_csv(tmp_path / "history.csv")
    assert list(log) == ["epoch", "train_loss", "valid_loss", "accuracy", "bl_kl", "time"]
    assert log.bl_kl.iloc[-1] == pytest.approx(br.bl_kl(learn.model)) and br.bl_kl(learn.model) < kl / 2

    after = weights(learn.model)
    probabilities, targets = learn.get_preds()
    loss, _ = learn.validate()
    assert loss == pytest.approx(float(nn.functional.nll_loss(probabilities.log(), targets.flatten().long())), rel=1e-4)
    learn.export()
    loaded = load_learner(tmp_path / "export.pkl")
    loaded.model.requires_grad_(False)
    assert torch.allclose(loaded.predict(item)[2], learn.predict(item)[2])
    assert torch.equal(weights(learn.model), after)


@pytest.mark.filterwarnings("ignore:.*CUDA")
def test_beside_fastais_callbacks(tmp_path):
    def fitted(*callbacks):
        set_seed(0)
        learn, _ = vision(tmp_path)
        learn.fit_one_cycle(1, cbs=[MixUp(), MixedPrecision(), GradientAccumulation(32), GradientClip(), *callbacks])
        return weights(learn.model)

    baseline = fitted()
    assert torch.equal(
        fitted(br.BenfordCallback(scale=0), br.BenfordDecayCallback(rate=0), br.BenfordMonitor()), baseline
    )
    for callback in (br.BenfordCallback(), br.BenfordDecayCallback()):
        changed = fitted(callback)
        assert changed.isfinite().all() and not torch.equal(changed, baseline)


def test_frozen_layers_stay_as_they_are(tmp_path):
    learn, _ = vision(tmp_path)
    learn.splitter = lambda model: [list(part.parameters()) for part in model]
    learn.create_opt()
    learn.freeze()
    first = learn.model[0][0][0].weight
    before = first.detach().clone()
    learn.fit(1, cbs=[br.BenfordCallback(), br.BenfordDecayCallback()])
    assert torch.equal(first, before)


METHODS = ("benford", "benford_sham", "benford_decay")


def train_a_rank(rank, folder):
    torch.set_num_threads(rank + 1)
    dist.init_process_group("gloo", init_method=(folder / "meeting").as_uri(), rank=rank, world_size=2)
    torch.manual_seed(rank)
    batches = DataLoader(list(zip(torch.randn(32, 600), torch.randint(2, (32,)), strict=True)), bs=8)
    for name in (*METHODS, "none"):
        torch.manual_seed(0)
        model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(600, 500), nn.ReLU(), nn.Linear(500, 2)))
        method = getattr(benford_methods, name, lambda setting: [])
        learn = Learner(DataLoaders(batches, batches, device="cpu"), model, nn.CrossEntropyLoss())
        learn.fit(1, cbs=method(Setting(model, (600,), 2, torch.Generator().manual_seed(0))))
        torch.save(weights(model), folder / f"{name}-{rank}.pt")
    dist.destroy_process_group()


@pytest.mark.slow
def test_data_parallel_ranks_stay_identical(tmp_path, monkeypatch):
    "Even with different batches and different numbers of threads."
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.multiprocessing.spawn(train_a_rank, (tmp_path,), nprocs=2)
    for name in METHODS:
        first, second, plain = (torch.load(tmp_path / f"{file}.pt") for file in (f"{name}-0", f"{name}-1", "none-0"))
        assert torch.equal(first, second) and not torch.equal(first, plain)
