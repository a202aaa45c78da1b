"""The CPU kernel and the device path, held to a literal Algorithm 1 and to ranks from scipy."""

import math
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import rankdata
from torch import nn

import benford_research as br
from benford_research.regularizers import device, kernels
from benford_research.regularizers.binning import BINNED, DECAY, GRADIENT, UNIFORM_DECAY, Task
from benford_research.regularizers.quantile import METHODS
from benford_research.regularizers.sweep import FLOATS, sweep

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
paths = pytest.mark.parametrize("path", [sweep, device.device_sweep], ids=["cpu", "device"])
methods = pytest.mark.parametrize("method", METHODS)


def reference(w):
    "The loss, and the residuals of the non-zero weights, in float64."
    x = w.detach().double().numpy().ravel()
    u = np.log10(np.abs(x[x != 0])) % 1
    if len(u) < 2:
        return 0.0, np.zeros(len(u))
    loss = np.mean((np.sort(u) - np.linspace(0, 1, len(u))) ** 2)
    return loss, u - (rankdata(np.rint(u * 2**32)) - 1) / (len(u) - 1)


def loss_and_grad(path, w, method="auto"):
    grad = torch.zeros_like(w)
    return float(path([w], [grad], Task(GRADIENT, method=METHODS[method]))), grad


def residuals(w, grad):
    kept = w != 0
    return (grad.double()[kept] * w.double()[kept] * (kept.sum().item() * math.log(10) / 2)).numpy()


def assert_accurate(path, w):
    "What `auto` promises."
    (loss, grad), (true_loss, r) = loss_and_grad(path, w), reference(w)
    assert abs(loss - true_loss) <= 1e-3 * true_loss + 1e-7
    assert np.linalg.norm(residuals(w, grad) - r) <= 0.01 * np.linalg.norm(r) + 5e-4 * math.sqrt(len(r))
    assert not grad[w == 0].any()


@cache
def trained():
    from sklearn.datasets import load_digits

    x, y = map(torch.tensor, load_digits(return_X_y=True))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 10))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, weight_decay=1e-4)
    for batch in torch.randint(len(y), (200, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[batch].float() / 16), y[batch]).backward()
        optimizer.step()
    return model[0].weight.detach().flatten()


SPREAD = {
    "normal": torch.randn,
    "uniform": lambda n: 2 * torch.rand(n) - 1,
    "trained": lambda n: trained()[:n],
    "benford": lambda n: 10 ** (-3 * torch.rand(n)),
    "evenly benford": lambda n: 10 ** ((torch.arange(n) + 0.5) / n),
    "pruned": lambda n: torch.randn(n) * (torch.rand(n) < 0.2),
}
CROWDED = {
    "gains": lambda n: 1 + 10 ** (-6 * torch.rand(())) * torch.randn(n),
    "fresh gains": torch.ones,
    "from bfloat16": lambda n: torch.randn(n).bfloat16().float(),
    "quantised": lambda n: (20 * torch.randn(n)).round(),
    "half crowded": lambda n: torch.where(torch.rand(n) < 0.5, torch.randn(n), 0.3 + 1e-5 * torch.randn(n)),
}
sizes = st.floats(0, 5.3).map(lambda power: int(10**power))
scales = st.sampled_from([1.0, 0.02, 0.37, 1e-6, 1e4])


@pytest.mark.parametrize("kind", SPREAD | CROWDED)
@settings(seeded, max_examples=25)
@given(sizes, scales, st.integers(0, 2**31))
def test_auto_is_accurate(kind, n, scale, seed):
    trained()
    torch.manual_seed(seed)
    w = (SPREAD | CROWDED)[kind](n) * scale
    assert_accurate(sweep, w)
    assert_accurate(device.device_sweep, w if kind in SPREAD else w[: device.SORTED_UP_TO])


@paths
@seeded
@given(arrays(np.float32, st.integers(0, 400), elements=st.floats(-(2.0**100), 2.0**100, width=32)))
def test_exact_on_any_floats(path, x):
    w = torch.from_numpy(x).double()
    (loss, grad), (true_loss, r) = loss_and_grad(path, w, "exact"), reference(w)
    assert loss == pytest.approx(true_loss, abs=1e-9)
    np.testing.assert_allclose(residuals(w, grad), r, atol=1e-9)
    assert_accurate(path, w)


@paths
@methods
@pytest.mark.parametrize("dtype", FLOATS)
def test_finite_weights_give_finite_gradients(path, method, dtype):
    info = torch.finfo(dtype)
    w = torch.tensor([info.max, -info.max, info.tiny, info.tiny * info.eps, 0, -0.0, 1, 3], dtype=dtype)
    grad = torch.tensor([0, 0, info.max, -info.max, 0, 0, 0, math.inf], dtype=dtype)
    loss = path([w], [grad], Task(GRADIENT, 1e30, METHODS[method]))
    assert loss.dtype == torch.promote_types(dtype, torch.float32)
    assert float(loss) == pytest.approx(reference(w)[0], abs=1 / (6 * kernels.BINS) if method == "binned" else 1e-7)
    assert grad[:-1].isfinite().all() and grad[3].abs() == info.max
    assert grad[-1] == math.inf, "a gradient scaler must still see an overflow in the backward pass"


@paths
@methods
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("n", [1, 7, 20_000])
def test_a_weight_that_is_not_finite_gives_nan(path, method, bad, n):
    w = torch.randn(n)
    w[n // 2] = bad
    loss, grad = loss_and_grad(path, w, method)
    assert math.isnan(loss) and grad.isnan().all()
    before = w.clone()
    path([w], [w], Task(DECAY, 0.1, METHODS[method]))
    torch.testing.assert_close(w, before, rtol=0, atol=0, equal_nan=True)


@paths
@methods
@pytest.mark.parametrize("values", [[], [0.0] * 300, [0.0, 3.0]])
def test_fewer_than_two_digits_give_zero(path, method, values):
    loss, grad = loss_and_grad(path, torch.tensor(values), method)
    assert loss == 0 and not grad.any()


@paths
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_neighbours_of_powers_of_ten_fall_on_their_own_side(path, dtype):
    powers = torch.tensor([float(f"1e{k}") for k in range(-30, 31)], dtype=torch.float64)
    w = torch.cat([powers * (1 + step) for step in (0, 1e-12, -1e-12, 1e-7, -1e-7, 3e-6, -3e-6)]).to(dtype)
    loss, grad = loss_and_grad(path, w, "binned")
    assert loss == pytest.approx(reference(w)[0], rel=1e-3)
    assert np.array_equal(residuals(w, grad) > 0, np.log10(w.double().numpy()) % 1 > 0.5)


@paths
@methods
def test_layout_does_not_matter(path, method):
    base = torch.randn(6, 8, 10, 40)
    last = base.contiguous(memory_format=torch.channels_last)
    for w in (last, base.permute(3, 0, 2, 1), base[:, ::2, 1:], base[:1].expand(3, -1, -1, -1)):
        loss, grad = loss_and_grad(path, w.contiguous(), method)
        for target in (torch.zeros(w.shape), torch.zeros_like(w)):
            assert float(path([w], [target], Task(GRADIENT, method=METHODS[method]))) == loss
            assert torch.equal(target, grad)


@paths
@pytest.mark.parametrize("action", [DECAY, UNIFORM_DECAY])
@pytest.mark.parametrize("n", [100, 50_000])
def test_decay_follows_its_definition(path, action, n):
    torch.manual_seed(0)
    w = torch.randn(n, dtype=torch.float64) * (torch.arange(n) % 10 > 0)
    x = w.numpy().copy()
    u = np.log10(np.abs(x[x != 0])) % 1
    level = (rankdata(u) - 0.5) / len(u)
    r = u - (np.log10(1 + 9 * level) if action == UNIFORM_DECAY else level)
    path([w], [w], Task(action, 0.1))
    taken = -np.log10(w.numpy()[x != 0] / x[x != 0]) / 0.1
    assert np.sqrt(np.mean((taken - (r - r.mean())) ** 2)) < (1e-9 if n == 100 else 5e-4)
    assert abs(taken.mean()) < 1e-9 and not w[x == 0].any()


@pytest.mark.parametrize("n", [840, 2_400, 48_000])
def test_no_sorting_on_the_way_to_the_law(n):
    torch.manual_seed(0)
    w = torch.empty(n).uniform_(-0.05, 0.05)
    twin = w.clone()
    for _ in range(1500):
        sweep([w], [w], Task(DECAY, 0.01))
        sweep([twin], [twin], Task(DECAY, 0.01, BINNED))
    assert torch.equal(w, twin) and reference(w)[0] < 1e-5
    assert_accurate(sweep, w)


@pytest.fixture
def restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@paths
@pytest.mark.parametrize("task", [Task(GRADIENT), Task(GRADIENT, seed=5), Task(DECAY, 0.1)])
def test_threads_do_not_change_a_bit(path, task, restore_threads):
    results = []
    for threads in (1, 2, 3):
        torch.manual_seed(0)
        weights = [torch.randn(n) for n in (5, 2**19 + 77, 300, 0, 70_001)] + [1 + 1e-4 * torch.rand(2**18)]
        targets = weights if task.action == DECAY else [torch.zeros_like(w) for w in weights]
        torch.set_num_threads(threads)
        results.append(torch.cat([path(weights, targets, task).view(1), *targets]))
        assert torch.get_num_threads() == threads
    assert torch.equal(results[0], results[1]) and torch.equal(results[0], results[2])


def test_buckets_do_not_change_a_bit(monkeypatch):
    torch.manual_seed(0)
    weights = [torch.randn(shape) for shape in [(2, 3, 40_000), (9,), (20_000,), (), (300, 7), (0, 3), (17_000,)]]
    alone = [loss_and_grad(device.device_sweep, w) for w in weights]
    for bucket in (device.BUCKET, 38_000):
        monkeypatch.setattr(device, "BUCKET", bucket)
        grads = [torch.zeros_like(w) for w in weights]
        total = device.device_sweep(weights, grads, Task(GRADIENT))
        assert float(total) == pytest.approx(sum(loss for loss, _ in alone))
        assert all(torch.equal(grad, expected) for grad, (_, expected) in zip(grads, alone, strict=True))


@pytest.mark.slow
@paths
def test_more_values_than_float32_can_count(path):
    torch.manual_seed(0)
    w = torch.randn(2**24 + 1001)
    w[:1000] = 0
    assert_accurate(path, w)


@pytest.mark.slow
def test_processes_compile_at_once_from_a_read_only_install(tmp_path):
    package = shutil.copytree(
        Path(br.__file__).parent, tmp_path / "benford_research", ignore=lambda *_: ["__pycache__"]
    )
    # A file in the cache folder's place stops even the superuser from writing there.
    (package / "regularizers" / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    script = (
        "import torch, benford_research as br; loss = br.benford_loss(torch.ones(3));"
        "print(round(float(loss), 4), len(br.regularizers.kernels.run.stats.cache_hits))"
    )

    def start(home):
        env = {key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "BENFORD_CACHE")}
        env |= {"HOME": str(tmp_path / home), "XDG_CACHE_HOME": str(tmp_path / home)}
        return subprocess.Popen(
            [sys.executable, "-c", script], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
        )

    outputs = [process.communicate()[0].split() for process in [start("home"), start("home"), start("blocked")]]
    assert [loss for loss, _ in outputs] == ["0.4167"] * 3  # (0 + 1/4 + 1) / 3
    (package / "regularizers" / "__pycache__").unlink()  # a writable install uses the user's cache too
    assert start("home").communicate()[0].split() == ["0.4167", "1"] and not list(package.rglob("*.nbi"))


@pytest.mark.parametrize("threads", [1, 2])
def test_autograd_and_add_grad_give_the_same_bits(threads, restore_threads):
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    weights = [torch.randn(300_000), torch.randn(50_000).bfloat16(), torch.randn(50_000), torch.ones(20_000)]
    penalty = br.BenfordPenalty([w.requires_grad_() for w in weights], scale=1, tolerance=1e-4)
    value = penalty()
    assert penalty.add_grad_(0.5) == value
    for _ in range(2):
        grads = torch.autograd.grad(value / 2, weights, retain_graph=True)
        assert all(torch.equal(grad, w.grad) and grad.any() for grad, w in zip(grads, weights, strict=True))


@paths
@pytest.mark.parametrize("n", [100, 20_000])
def test_the_gate_removes_both_the_loss_and_the_gradient(path, n):
    torch.manual_seed(0)
    weights = [torch.randn(n), torch.ones(50)]
    grads = [torch.zeros_like(w) for w in weights]
    assert float(path(weights, grads, Task(GRADIENT, tolerance=0.03))) == pytest.approx(reference(weights[1])[0])
    assert not grads[0].any() and grads[1].all()


@pytest.mark.parametrize("eps", [1e-6, 1e-8, 1e-9, 1e-12])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_zeros_plus_a_power_of_ten_have_the_mantissa_zero(eps, dtype):
    w = torch.tensor([0.0] * 30 + [7.0] * 10, dtype=dtype, requires_grad=True)
    expected = br.benford_loss(torch.tensor([1.0] * 30 + [7.0] * 10, dtype=dtype))
    assert br.BenfordPenalty([w], scale=1, eps=eps)().item() == pytest.approx(expected.item(), rel=1e-4)
