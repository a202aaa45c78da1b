"""What mocks and torch's `meta` device can show of a run on a GPU. The tests on a real one are in test_gpu.py."""

import signal
import threading
import time
import warnings
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from fastai.callback import fp16
from torch.overrides import TorchFunctionMode

import benford_research as br
from benford_research.core.io import memory_limit
from benford_research.datasets import batches
from benford_research.datasets.load import load_data
from benford_research.datasets.own import files
from benford_research.datasets.splits import split
from benford_research.experiments import runner
from benford_research.experiments.parallel import choose_device
from benford_research.methods.catalog import Method
from benford_research.models.catalog import choose_model
from benford_research.training import loop, train
from benford_research.training.isolation import isolated
from benford_research.training.recipe import Recipe


def test_a_run_makes_its_gpu_current_and_its_kernels_deterministic(monkeypatch):
    current = [0]

    def exchange(index):
        before, current[0] = current[0], index
        return before

    monkeypatch.setattr(torch.cuda, "_exchange_device", exchange)
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", exchange)
    monkeypatch.setattr(train, "isolated", lambda device: isolated())
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    fused = torch.backends.cuda.flash_sdp_enabled, torch.backends.cuda.mem_efficient_sdp_enabled
    with train.Runtime(torch.device("cuda:1")).entered():
        assert current == [1] and not torch.backends.cudnn.benchmark and not any(is_on() for is_on in fused)
    assert current == [0] and torch.backends.cudnn.benchmark and all(is_on() for is_on in fused)


class Apple(torch.Tensor):
    "A tensor that says it is on an Apple GPU."

    device, is_cpu, is_mps = torch.device("mps"), False, True
    __torch_function__ = torch._C._disabled_torch_function_impl


class OnlyCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if any(isinstance(argument, Apple) for argument in args):
            assert function.__name__ in ("copy_", "numel", "__get__", "__set__", "zeros_like"), function
        args = [torch.device("cpu") if argument is Apple.device else argument for argument in args]
        return function(*args, **kwargs or {})


def test_an_apple_gpu_is_chosen_and_only_asked_for_copies(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert choose_device("auto").type == "mps"
    plain = [torch.randn(n, 10, requires_grad=True) for n in (5, 3000)]
    apple = [w.detach().clone().as_subclass(Apple).requires_grad_() for w in plain]
    value = br.BenfordPenalty(plain).add_grad_()
    br.BenfordDecay(plain).step()
    penalty, decay = br.BenfordPenalty(apple), br.BenfordDecay(apple)
    with OnlyCopies():
        assert penalty.add_grad_().item() == pytest.approx(value.item())
        decay.step()
    assert all(torch.equal(a, b) and torch.equal(a.grad, b.grad) for a, b in zip(plain, apple, strict=True))


def test_a_resumed_run_keeps_its_loss_scale(monkeypatch, tmp_path):
    scalers, choose = [], loop.mixed_precision

    def scaler(*_, **options):
        scalers.append(torch.amp.GradScaler("cpu", init_scale=4.0, growth_interval=3))
        return scalers[-1]

    def interrupt(share):
        if share == 0.5:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(fp16, "GradScaler", scaler)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(loop, "mixed_precision", lambda _, history: choose(torch.device("cuda"), history))
    data, recipe = load_data("iris"), Recipe(epochs=10, batch_size=200, amp=True)
    run = partial(train.train, data, split(data, 0, 1.0), train.Plan(choose_model("mlp"), Method.of("l2"), recipe))
    with warnings.catch_warnings(action="ignore"):  # that there is no CUDA
        with pytest.raises(KeyboardInterrupt):
            run(train.Runtime(state=tmp_path / "state.pt", report=interrupt))
        run(train.Runtime(state=tmp_path / "state.pt"))
    assert [one.get_scale() for one in scalers] == [4 * 2, 4 * 2**3]


@pytest.mark.parametrize("method", ["patchmix", "label-smoothing+patchmix", "mixup+cutout", "benford+benford-decay"])
def test_a_step_reads_nothing_back(method):
    "A tensor on the `meta` device has no values to read."
    data = load_data("digits")
    plan = train.Plan(choose_model("mlp"), Method.of(method), Recipe())
    model, callbacks, _ = plan.build(data.shape, 10, torch.device("cpu"))
    model.to("meta")
    options = {"shuffle": True, "augment": "zoom-crop-flip-vflip-jitter", "device": "meta"}
    loader = batches.Batches(data, torch.arange(16), batches.Normalizer([0.0], [1.0]), 8, **options)
    assert loader._reader.inputs.is_meta
    optimizer = train._Optimizer(opt=train.make_optimizer(model, plan.recipe))
    learn = train._learner(model, [loader, []], callbacks, plan.recipe, optimizer)
    learn.fit(1)
    assert learn.train_iter == 2 and all(p.is_meta for p in model.parameters())


def test_a_flip_on_a_device_is_the_hosts():
    x, u = torch.rand(8, 3, 4, 5), torch.linspace(0, 1, 8)[:, None]
    assert all(torch.equal(step(x.as_subclass(Apple), u), step(x, u)) for step in (batches.flip, batches.vflip))


def test_workers_keep_to_the_memory_of_a_job(monkeypatch, tmp_path):
    monkeypatch.setattr(runner.loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(runner.psutil, "virtual_memory", lambda: SimpleNamespace(available=2**40))
    monkeypatch.setattr(runner, "memory_limit", partial(memory_limit, tmp_path))
    workers = partial(runner.worker_devices, torch.device("cpu"), None, 1, 100)
    assert len(workers()) == 64
    container = {"proc/self/cgroup": "4:memory:/docker/a", "sys/fs/cgroup/memory/memory.limit_in_bytes": 2**34}
    for name, text in container.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(str(text))
    assert len(workers()) == 5
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1024")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "7")
    assert len(workers()) == 2


def test_ranks_decode_a_data_set_once(monkeypatch, tmp_path):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("BENFORD_CACHE", str(tmp_path))
    monkeypatch.setattr(files, "WORTH_SECONDS", 0)
    builds = []

    def build():
        builds.append(time.sleep(0.3))
        return torch.ones(1)

    ranks = [threading.Thread(target=files.cached, args=(build, [], "settings")) for _ in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    assert len(builds) == 1
