"""A run leaves the process as it found it, whatever its method does and however it ends."""

import os
import random
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from operator import attrgetter

import numpy as np
import pytest
import torch
from fastai.callback.core import Callback
from one_run import record_of

import benford_research as br
from benford_research.experiments.answer import fitted_scores
from benford_research.training.isolation import settings_kept


def meddle():
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.float64)
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.set_float32_matmul_precision("medium")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.mkldnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.autograd.set_detect_anomaly(True)
    torch.set_flush_denormal(True)
    torch.autocast("cpu", torch.float16).__enter__()
    torch.nn.modules.module.register_module_forward_hook(lambda module, inputs, output: output * (not module.training))
    torch.autograd.graph.saved_tensors_hooks(torch.zeros_like, torch.zeros_like).__enter__()
    torch.manual_seed(5), np.random.seed(5), random.seed(5)
    np.seterr(all="ignore")
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    os.environ["MEDDLED"] = "1"
    os.chdir("..")
    torch.set_default_device("meta")


def state():
    depth = (torch.autocast_increment_nesting(), torch.autocast_decrement_nesting())[1]
    flags = attrgetter("cudnn.benchmark", "cudnn.allow_tf32", "cudnn.deterministic", "mkldnn.enabled")
    return {
        "modes": (torch.is_grad_enabled(), torch.is_anomaly_enabled(), torch.are_deterministic_algorithms_enabled()),
        "new tensors": (torch.ones(1).dtype, torch.ones(1).device),
        "precision": (torch.get_float32_matmul_precision(), sys.float_info.min / 2),
        "backends": (flags(torch.backends), torch.backends.cuda.flash_sdp_enabled()),
        "autocast": (torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu"), depth),
        "hooks": torch.nn.Identity()(1),
        "random": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        "complaints": (np.geterr(), list(warnings.filters)),
        "process": (signal.getsignal(signal.SIGUSR1), os.environ.get("MEDDLED"), os.getcwd()),
    }


def loss(method="l2"):
    return record_of("iris", method=method, epochs=3)["metrics"]["test_log_loss"]


@pytest.mark.parametrize("ending", [None, MemoryError, KeyboardInterrupt])
def test_a_meddling_method_changes_nothing_after_its_run(ending):
    class Meddler(Callback):
        def after_fit(self):
            meddle()
            if ending:
                raise ending("stop")
            torch.set_default_device(None)  # so that the run can be scored
            torch.set_default_dtype(torch.float32)

    plain, before = loss(), state()
    with pytest.raises(ending) if ending else nullcontext():
        loss(lambda model: Meddler())
    assert state() == before and loss() == plain


def test_a_run_trains_where_the_caller_has_gradients_off():
    plain = loss()
    with torch.no_grad():
        assert loss() == plain and not torch.is_grad_enabled()


@pytest.mark.parametrize("amp", [False, True])
def test_a_run_ignores_the_callers_autocast(amp):
    plain = record_of("iris", epochs=3, amp=amp)["curves"]
    with torch.autocast("cpu"):
        before = state()
        assert record_of("iris", epochs=3, amp=amp)["curves"] == plain and state() == before


def test_a_run_ignores_the_callers_matmul_precision():
    def spy(model):
        raise RuntimeError(torch.get_float32_matmul_precision())

    torch.set_float32_matmul_precision("medium")
    try:
        with pytest.raises(br.InputError, match="RuntimeError: highest"):
            br.compare("iris", methods=[spy])
    finally:
        torch.set_float32_matmul_precision("highest")


def test_settings_at_the_top_of_a_users_file_do_not_last(tmp_path):
    settings = "torch.set_default_dtype(torch.float64); torch.set_grad_enabled(False); torch.manual_seed(5)"
    (tmp_path / "mine.py").write_text(f"import torch\n{settings}\ndef nothing(model): return []")
    plain, before = loss(), state()
    assert loss(f"{tmp_path}/mine.py:nothing") == plain and state() == before


def test_the_reference_models_draw_from_no_global_generator():
    x, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    before = np.random.get_state()
    assert len(list(fitted_scores(x, y, x, boosting=True, balanced=False))) == 3
    np.testing.assert_equal(np.random.get_state(), before)


def test_a_run_ignores_the_callers_default_dtype():
    plain = loss()
    torch.set_default_dtype(torch.float64)
    try:
        assert loss() == plain and torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_studies_in_threads_give_the_serial_numbers(tmp_path, no_report):
    def losses(name):
        options = {"seeds": 2, "epochs": 10, "jobs": 1, "verbose": False}
        return br.compare("iris", methods=["dropout"], out=tmp_path / name, **options).runs.test_log_loss.tolist()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(losses, "ab")) == [losses("c")] * 2


@pytest.mark.slow
def test_workers_get_the_callers_settings_and_a_patch_gets_a_warning(tmp_path, no_report, monkeypatch):
    def strict(model):
        assert torch.are_deterministic_algorithms_enabled()
        return next(model.parameters()).square().sum()

    monkeypatch.setattr(torch.nn.Bilinear, "reset_parameters", lambda self: None)
    with settings_kept(), pytest.warns(UserWarning, match="patch of Bilinear.reset_parameters"):
        torch.use_deterministic_algorithms(True)
        runs = br.compare("iris", methods=[strict], seeds=1, epochs=1, jobs=2, out=tmp_path, verbose=False).runs
    assert runs.status.tolist() == ["ok", "ok"]


def test_a_mode_that_was_never_left_ends_with_the_run():
    class Doubles(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            return 2 * function(*arguments) if function is torch.ones else function(*arguments, **options or {})

    with settings_kept():
        Doubles().__enter__()
        assert torch.ones(1) == 2
    assert torch.ones(1) == 1
