"""The device paths and whole runs, on a GPU where there is one. Otherwise on the CPU, with Triton's interpreter."""

import math
import os
import signal
import subprocess
import sys
from functools import partial

import pytest
import torch
from test_kernel import CROWDED, SPREAD, assert_accurate, loss_and_grad, reference, trained
from torch.utils._python_dispatch import TorchDispatchMode

import benford_research as br
from benford_research.datasets.load import load_data
from benford_research.datasets.splits import split
from benford_research.methods.catalog import Method
from benford_research.models.catalog import choose_model
from benford_research.regularizers import sweep
from benford_research.regularizers.binning import BINNED, DECAY, EXACT, GRADIENT, UNIFORM_DECAY, Task
from benford_research.regularizers.device import device_sweep
from benford_research.training.recipe import Recipe
from benford_research.training.train import Plan, Runtime, train

fused = pytest.importorskip("benford_research.regularizers.fused", exc_type=ImportError)
PLACE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
needs_gpu = pytest.mark.skipif(PLACE.type == "cpu", reason="needs a GPU")


def placed(path, weights, targets, task):
    there = [w.to(PLACE) for w in weights]
    sinks = there if targets is weights else [target.to(PLACE) for target in targets]
    total = path(there, sinks, task).cpu()
    torch._foreach_copy_(targets, [sink.cpu() for sink in sinks])
    return total


kernel, plain = partial(placed, fused.fused_sweep), partial(placed, device_sweep)
paths = pytest.mark.parametrize("path", [kernel, plain], ids=["triton", "torch"])


@paths
@pytest.mark.parametrize("kind", SPREAD | CROWDED)
def test_auto_is_accurate(path, kind):
    trained()
    torch.manual_seed(0)
    large = 16_384 if PLACE.type == "cuda" else 200  # the interpreter takes minutes to rank that many
    for n, scale in [(3, 1.0), (130, 0.37), (20_001 if kind in SPREAD else large, 1e-6)]:
        assert_accurate(path, (SPREAD | CROWDED)[kind](n) * scale)


def model_like():
    torch.manual_seed(0)
    pruned = torch.randn(17_000) * (torch.arange(17_000) % 3 > 0)
    filters = torch.randn(20, 30, 3, 3).contiguous(memory_format=torch.channels_last)
    return [
        pruned,
        torch.ones(70),
        torch.zeros(9),
        1 + 1e-4 * torch.randn(100),
        torch.empty(0),
        filters,
        torch.randn(()),
    ]


@paths
@pytest.mark.parametrize(
    "task",
    [
        Task(GRADIENT, 0.1),
        Task(GRADIENT, torch.tensor(512.0, device=PLACE), overwrite=True),
        Task(GRADIENT, tolerance=0.03),
        Task(DECAY, 0.1),
        Task(UNIFORM_DECAY, 0.1),
    ],
    ids=["gradient", "overwrite", "gated", "decay", "uniform"],
)
def test_a_model_gets_what_exact_gives(path, task):
    def changes(path, task):
        weights = model_like()
        targets = weights if task.action != GRADIENT else [torch.full_like(w, 1e-9) for w in weights]
        before, total = [target.clone() for target in targets], path(weights, targets, task)
        # As the change in each weight's logarithm, which is its residual times a constant.
        power = 1 if task.action == GRADIENT else -1
        return total, [((t - b) * w**power).nan_to_num() for t, b, w in zip(targets, before, model_like(), strict=True)]

    (total, found), (exact_total, exact) = changes(path, task), changes(sweep.sweep, task._replace(method=EXACT))
    assert total.item() == pytest.approx(exact_total.item(), rel=1e-3)
    assert all((a - b).norm() <= 0.02 * b.norm() for a, b in zip(found, exact, strict=True))
    assert all(map(torch.equal, found, changes(path, task)[1])), "not repeatable"


@paths
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_weight_that_is_not_finite_gives_nan_and_no_decay(path, bad):
    w = torch.randn(70)
    w[3] = bad
    loss, grad = loss_and_grad(path, w)
    assert math.isnan(loss) and grad.isnan().all()
    path(decayed := [w.clone()], decayed, Task(DECAY, 0.1))
    torch.testing.assert_close(decayed[0], w, rtol=0, atol=0, equal_nan=True)


@paths
def test_extremes_saturate_and_powers_of_ten_keep_their_decade(path):
    info = torch.finfo(torch.float32)
    w = torch.tensor([info.max, -info.max, info.tiny, info.tiny * info.eps, 0, -0.0, 1, 3])
    grad = torch.tensor([0, 0, info.max, -info.max, 0, 0, 0, math.inf])
    assert float(path([w], [grad], Task(GRADIENT, 1e30))) == pytest.approx(reference(w)[0], rel=1e-3)
    assert grad[:-1].isfinite().all() and grad[3].abs() == info.max and grad[-1] == math.inf
    powers = torch.tensor([float(f"1e{k}") for k in range(-30, 31)], dtype=torch.float64)
    w = torch.cat([powers * (1 + step) for step in (0, 1e-7, -1e-7)]).float()
    assert float(path([w], [w], Task(method=BINNED))) == pytest.approx(reference(w)[0], rel=1e-3)


def test_the_kernel_takes_seven_launches(monkeypatch):
    "On the `meta` device, which would also refuse to give a value to the host."
    launched = []

    class Kernel:
        def __getitem__(self, grid):
            return lambda *_, **__: launched.append("kernel")

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **kwargs or {})
            launched.extend([op] if result.is_meta and "empty" not in str(op) else [])
            return result

    for name in ("count", "respond", "rank", "write", "add_up"):
        monkeypatch.setattr(fused, name, Kernel())
    weights = list(br.make_model("densenet121", (3, 32, 32), 10).to("meta").parameters())
    fused.fused_sweep(weights, weights, Task(GRADIENT))
    launched.clear()
    with Operations():
        fused.fused_sweep(weights, weights, Task(GRADIENT))
    assert len(launched) == 7, launched


def test_the_kernel_is_trusted_only_if_it_agrees(monkeypatch):
    check = partial(sweep.trusted_kernel.__wrapped__, PLACE)
    assert check() is fused.fused_sweep
    for wrong in (lambda weights, targets, task: device_sweep(weights, targets, task._replace(factor=2)), None):
        monkeypatch.setattr(fused, "fused_sweep", wrong)
        with pytest.warns(UserWarning, match="plain torch"):
            assert check() is None


def test_only_what_the_kernel_can_read_reaches_it(monkeypatch):
    w, reached = torch.randn(4, 6, device=PLACE), []
    monkeypatch.setattr(sweep, "trusted_kernel", lambda device: lambda *arguments: reached.append(arguments))
    others = [(w.half(), w.half(), Task()), (w[:, ::2], w[:, ::2], Task()), (w.T, w.T.contiguous(), Task())]
    for source, target, task in [*others, (w, w, Task(method=EXACT)), (w, w, Task(seed=1)), (w.T, w.T, Task())]:
        assert not reached
        sweep.cuda_sweep([source], [target], task)
    assert reached


COMPILE = """
import sys, triton
from triton.backends.compiler import GPUTarget
from benford_research.regularizers import fused

types = {"kept": "*fp64", "total": "*fp32", "n": "i32", "tolerance": "fp32", "factor": "fp32"}
writes = [{"action": action, "overwrite": action == 1, "is_pointer": action == 1} for action in (1, 2, 3)]
cases = [(fused.count, {}), (fused.add_up, {}), (fused.add_up, {"n": 1}), *((fused.write, fixed) for fixed in writes)]
cases += [(kernel, {"action": action}) for kernel in (fused.respond, fused.rank) for action in (1, 3)]
for kernel, fixed in cases:
    known = types | {"factor": "*fp32"} if fixed.get("is_pointer") else types
    signature = {name: "constexpr" if name in fixed else known.get(name, "*i64") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, fixed)
    built = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32), {"num_warps": 8})
    assert built.asm["cubin"] and ".ftz.f64.f32" not in built.asm["ptx"]
    assert kernel is not fused.count or "2.302585092994" in built.asm["ttir"], "a constant was rounded to float32"
"""


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernel_compiles(capability, tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE, str(capability)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_of_16_bits(dtype):
    torch.manual_seed(0)
    w = torch.randn(3000).to(PLACE, dtype).requires_grad_()
    value = br.BenfordPenalty([w], scale=1).add_grad_()
    assert value.item() == pytest.approx(reference(w.cpu())[0], rel=2e-3) and w.grad.isfinite().all() and w.grad.any()


@needs_gpu
def test_the_host_never_waits():
    model = br.make_model("convnet", (3, 32, 32), 10).to(PLACE)
    penalty, decay, mix = br.BenfordPenalty(model), br.BenfordDecay(model), br.PatchMix(4, num_classes=10)
    x, y = torch.rand(8, 3, 32, 32, device=PLACE), torch.arange(8, device=PLACE)
    assert sweep.trusted_kernel(PLACE)
    torch.cuda.set_sync_debug_mode("error")
    try:
        penalty.add_grad_(), penalty().backward(), decay.step(), mix(x, y)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("precision", ["float32", "bfloat16", pytest.param("float16", marks=needs_gpu)])
@pytest.mark.parametrize("model", ["convnet:width=0.25", "vit:depth=1:width=24"])
def test_a_run_repeats_and_resumes(model, precision, tmp_path, monkeypatch):
    if precision == "float16":
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    data, method = load_data("digits"), Method.of("benford:only=weights+benford-decay+patchmix:patch=2")
    recipe = Recipe(epochs=2, batch_size=8, augment="crop-flip", checks=1, eval_limit=8, amp=precision != "float32")

    def run(**options):
        with (runtime := Runtime(PLACE, **options)).entered():
            done = train(data, split(data, 0, 0.02), Plan(choose_model(model), method, recipe), runtime)
        assert done.history.finite
        return list(done.model.state_dict().values())

    with pytest.raises(KeyboardInterrupt):
        run(state=tmp_path / "state.pt", report=lambda share: share > 0.6 and signal.raise_signal(signal.SIGTERM))
    assert all(map(torch.equal, run(state=tmp_path / "state.pt"), run()))
