"""A user's own code gives one result under one id, and the user hears when its records are reused."""

import importlib
import os
import sys

import pandas as pd
import pytest
from torch import nn

import benford_research as br

pytestmark = pytest.mark.usefixtures("no_report")

SCRIPT = """
from fastai.callback.core import Callback
from torch import nn

SHRINK = 1.0

class Net(nn.Linear):
    pass

class Shrink(Callback):
    def after_step(self):
        assert isinstance(self.model, Net)
        self.model.weight.data *= SHRINK

def net(shape, n_classes):
    return Net(shape[0], n_classes)

def shrink(model):
    return Shrink()
"""
MODULE = """
import threading
import numpy as np

STRENGTH, CALLS, LOCK, OPTIONS, LOG = 0.0, 0, threading.Lock(), {"power": 1}, []
RNG = np.random.default_rng(0)

class Settings:
    factor = 1

def penalty(model):
    global CALLS
    import own_neighbour
    with LOCK:
        CALLS += 1
    strength = (STRENGTH * Settings.factor + own_neighbour.EXTRA) * RNG.random() * min(1, CALLS / 10)
    return strength * model.weight.abs().pow(OPTIONS["power"]).sum()

def logged(model):
    LOG.append(1)
    return 0.5 * model.weight.abs().sum()
"""


def linear(shape, n_classes):
    return nn.Linear(shape[0], n_classes)


def compare(method, out, model=linear, **options):
    "The runs of `method` alone."
    options = {"seeds": 1, "epochs": 3, "lr": 0.1} | options
    return br.compare("iris", model, baseline=method, methods=[], out=out, **options).runs


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text(MODULE)
    (tmp_path / "own_neighbour.py").write_text("EXTRA = 0")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("own_neighbour")
    yield importlib.import_module("own_module")
    del sys.modules["own_module"], sys.modules["own_neighbour"]


def test_a_callback_class_follows_its_global(tmp_path):
    script = {"__name__": "__main__"}
    exec(SCRIPT, script)
    before = compare(script["shrink"], tmp_path, script["net"])
    script["SHRINK"] = 0.1
    after = compare(script["shrink"], tmp_path, script["net"])
    assert after.run_id[0] != before.run_id[0] and after.max_abs_weight[0] < before.max_abs_weight[0] / 5


def test_a_model_and_a_method_from_one_file_share_its_classes(tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT)
    assert compare(f"{tmp_path}/mine.py:shrink", tmp_path, f"{tmp_path}/mine.py:net").status[0] == "ok"


@pytest.mark.slow
def test_values_set_at_run_time_reach_the_workers(module, tmp_path):
    module.STRENGTH, module.Settings.factor, module.OPTIONS["power"] = 0.1, 2, 2
    sys.modules["own_neighbour"].EXTRA = 0.1
    found = []
    for jobs in (1, 2):
        module.RNG, module.CALLS = module.np.random.default_rng(1), 0
        found.append(compare(module.penalty, tmp_path / str(jobs), seeds=3, jobs=jobs).drop(columns="seconds"))
    assert (found[0].status == "ok").all() and found[0].test_log_loss.equals(found[1].test_log_loss)
    assert found[0].equals(found[1])


@pytest.mark.slow
def test_a_module_edited_after_its_import(module, tmp_path):
    (tmp_path / "own_module.py").write_text(MODULE.replace("0.5 *", "0.001 *"))
    outdated = compare(module.logged, tmp_path / "1")
    refused = br.compare("iris", linear, baseline=module.logged, methods=[], seeds=2, epochs=1, jobs=2, out=tmp_path)
    assert (refused.runs.status == "failed").all() and "edited or replaced after it was imported" in str(refused)
    assert compare(importlib.reload(module).logged, tmp_path / "1").max_abs_weight[0] > outdated.max_abs_weight[0]


def test_a_change_to_a_shared_list_is_told(module, tmp_path):
    with pytest.warns(UserWarning, match="changed own_module.LOG"):
        compare(module.logged, tmp_path)
    assert len(module.LOG) > 3


def test_a_row_of_a_data_frame_counts(tmp_path):
    table = pd.DataFrame({"strength": [0.0] * 1000})

    def penalty(model):
        return table.strength[500] * model.weight.abs().sum()

    before = compare(penalty, tmp_path)
    table.loc[500] = 1.0
    assert compare(penalty, tmp_path).max_abs_weight[0] < before.max_abs_weight[0]


def test_reuse_is_told(tmp_path, capsys):
    def penalty(model):
        return float(os.environ.get("STRENGTH", 0)) * sum(p.abs().sum() for p in model.parameters())

    def said(seeds, **options):
        br.compare("iris", methods=[penalty], seeds=seeds, epochs=1, out=tmp_path, **options)
        return " ".join(capsys.readouterr().err.split())

    assert "0 of 1 records of your own code are reused" in said(1)
    again = said(2)
    assert "1 of 2 records of your own code are reused" in again and "--rerun" in again
    with pytest.warns(UserWarning, match="2 of 2 records"):
        assert not said(2, verbose=False)
