"""A user's own code gives one result under one id, and the user hears when its records are reused."""

import copy
import importlib
import os
import sys
import threading
import warnings
from collections import defaultdict
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, partialmethod, singledispatch, wraps
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from fastai.optimizer import OptimWrapper
from one_run import record_of
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from torch import nn

import benford_research as br
from benford_research.core.own_code import UserFunction, _snapshot, as_frozen, source_hash
from benford_research.experiments.records import Store
from benford_research.training.isolation import patched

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


SET_LATER = """
import functools, importlib, threading, torch, types
def make(peak):
    return lambda: peak
schedule, ARGS = make(1), types.SimpleNamespace(scale=1, lock=threading.Lock())
def attribute(): return attribute.scale
attribute.scale = 1
def closure(): return schedule()
def relative():
    from .config import SCALE
    return SCALE
def member():
    from later import config
    return config.SCALE
def by_name(): return importlib.import_module("later.config").SCALE
def locked(): return ARGS.scale
GAIN = 1
class Gain(torch.autograd.Function):
    forward = staticmethod(lambda ctx: GAIN)
gain = Gain.apply
def aliased(): return gain()
class Lazy:
    value = functools.cached_property(lambda self: GAIN)
def cached(): return Lazy().value
def looked_up(): return globals()["GAIN"]
def computed(): return globals()["gain".upper()]
LOCAL = threading.local()
def of_thread(): return getattr(LOCAL, "scale", 1)
"""


@pytest.mark.parametrize(
    "name",
    [
        "attribute",
        "closure",
        "relative",
        "member",
        "by_name",
        "locked",
        "aliased",
        "cached",
        "looked_up",
        "of_thread",
        "computed",
    ],
)
def test_a_worker_sees_a_value_that_was_set_later_or_refuses(name, tmp_path, monkeypatch):
    (tmp_path / "later").mkdir()
    (tmp_path / "later/__init__.py").write_text(SET_LATER)
    (tmp_path / "later/config.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)

    def imported_afresh():
        for module in ("later", "later.config"):
            sys.modules.pop(module, None)
        return importlib.import_module("later.config"), importlib.import_module("later")

    config, later = imported_afresh()
    config.SCALE, later.attribute.scale, later.ARGS.scale, later.schedule = 5, 5, 1 + (name == "locked"), later.make(5)
    later.GAIN = later.LOCAL.scale = 5
    sent = replace(UserFunction.of(getattr(later, name)), process=None)
    imported_afresh()
    with pytest.raises(br.InputError, match="jobs=1") if name == "locked" else nullcontext(), as_frozen([sent]):
        assert sent.thaw()() == 5
    (tmp_path / "later/config.py").write_text("SCALE = 20")
    assert name not in ("relative", "member") or source_hash(getattr(later, name)) != sent.digest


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


BACKBONES = """
from functools import cache
import torch
from torch import nn

LAYER, WEIGHTS = nn.Linear(4, 4), torch.eye(4)

@cache
def backbone(frozen, norm=False):
    layer = nn.BatchNorm1d(4) if norm else nn.Linear(4, 4)
    layer.load_state_dict({name: torch.ones_like(value) for name, value in layer.state_dict().items()})
    return layer.requires_grad_(not frozen)

def on(body):
    return nn.Sequential(body, nn.Linear(4, 3))

def assigned():
    layer = nn.Linear(4, 4, bias=False)
    layer.load_state_dict({"weight": WEIGHTS}, assign=True)
    return layer

def cached(shape, n_classes): return on(backbone(False))
def a_global(shape, n_classes): return on(LAYER)
def same_memory(shape, n_classes): return on(assigned())
def statistics(shape, n_classes): return on(backbone(True, norm=True))
def frozen(shape, n_classes): return on(backbone(True))
"""


@pytest.fixture
def backbones(tmp_path, monkeypatch):
    (tmp_path / "own_backbones.py").write_text(BACKBONES)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("own_backbones")
    del sys.modules["own_backbones"]


@pytest.mark.parametrize("name", ["cached", "a_global", "same_memory", "statistics"])
def test_runs_may_not_share_what_they_train(backbones, name, tmp_path):
    with pytest.raises(br.InputError, match=r"shares 0\.\w+ .* copy.deepcopy"):
        compare("l2", tmp_path, getattr(backbones, name))


def test_a_frozen_backbone_may_be_cached(backbones):
    cold, warm = (record_of("iris", backbones.frozen, epochs=1)["curves"] for _ in range(2))
    assert cold == warm


def test_a_method_that_does_nothing_is_told(tmp_path):
    def idle(model):
        return 0 * model.weight.sum()

    def faint(model):
        return 1e-3 * model.weight.square().sum()

    with pytest.warns(UserWarning, match="exactly the baseline's") as caught:
        br.compare("iris", linear, methods=[idle, faint], seeds=2, epochs=2, out=tmp_path, verbose=False)
    told = Store(tmp_path).studies()[0]["warnings"][-1]
    assert "idle" in told and not any("faint" in str(warning.message) for warning in caught)


def halved(function):
    @wraps(function)
    def wrapper(model):
        return function(model) / 2

    return wrapper


def doubled(function):
    @wraps(function)
    def wrapper(model):
        return function(model) * 2

    return wrapper


def with_attribute(value):
    def function():
        pass

    function.strength = value
    return function


def teacher(kind):
    return lambda n: kind(random_state=0).fit(np.arange(8.0)[:, None], np.arange(8) > n)


HASHED = {
    "decorator": lambda n: (halved, doubled)[n](linear),
    "decorated library function": lambda n: (halved, doubled)[n](copy.deepcopy),
    "function attribute": with_attribute,
    "linear teacher": teacher(LogisticRegression),
    "forest": teacher(partial(RandomForestClassifier, 3)),
    "sparse matrix": lambda n: sparse.csr_matrix(np.eye(3) * (n + 1)),
    "sparse tensor": lambda n: (torch.eye(3) * (n + 1)).to_sparse(),
    "namespace": lambda n: SimpleNamespace(weights=np.arange(2000) * (np.arange(2000) != 1000 + n)),
}


@pytest.mark.parametrize("make", HASHED.values(), ids=HASHED)
def test_what_the_hash_covers(make):
    first, again, other = (source_hash(partial(print, make(n))) for n in (0, 0, 1))
    assert first == again != other


SHARING = {
    "shared_conf": "from dataclasses import dataclass\n@dataclass\nclass Conf:\n    gain: float = 1.0\nconf = Conf()",
    "shared_net": """
import torch
from shared_conf import conf
SEEN = {}
class Net(torch.nn.Linear):
    def forward(self, x):
        SEEN["out"] = self.out = super().forward(conf.gain * x)
        return self.out
def net(shape, n_classes):
    return Net(shape[0], n_classes)
def by_global(model):
    return model.bias.sum() + sum(value.square().mean() for value in SEEN.values())
def by_attribute(model):
    return model.bias.sum() + (model.out.square().mean() if hasattr(model, "out") else 0)
""",
    "shared_method": """
from fastai.callback.core import Callback
from shared_conf import conf
class Mute(Callback):
    def before_train(self):
        conf.gain = 0.0
def mute(model):
    return Mute()
STEPS = (step for step in range(10**6))
def counted(model):
    return next(STEPS) / 1e4 * next(model.parameters()).sum()
def anchored(model, starts=[]):
    starts += [p.detach().clone() for p in model.parameters()][len(starts) :]
    anchored.seen = True
    return sum((p - start).square().sum() for p, start in zip(model.parameters(), starts))
""",
}


@pytest.fixture
def sharing(tmp_path, monkeypatch):
    for name, source in SHARING.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in SHARING:
        sys.modules.pop(name, None)


def losses_by_method(model, methods, out):
    options = {"seeds": 3, "epochs": 2, "lr": 0.02, "references": False, "verbose": False}
    runs = br.compare("iris", model, methods=methods, out=out / "runs", **options).runs
    return runs.pivot(index="method", columns="seed", values="test_log_loss")


def test_settings_that_two_modules_import_stay_shared_in_every_run(sharing):
    conf, net, method = map(importlib.import_module, SHARING)
    with pytest.warns(UserWarning, match="shared_net.SEEN"):
        losses = losses_by_method(net.net, [method.mute], sharing)
    assert (losses.loc["mute"] != losses.loc["l2"]).all() and conf.conf.gain == 1


@pytest.mark.parametrize("from_file", [False, True])
def test_a_model_and_a_method_share_their_globals(sharing, from_file):
    names = {"__name__": "script"}
    exec(SHARING["shared_net"], names)
    model, *methods = (
        f"{sharing}/shared_net.py:{name}" if from_file else names[name] for name in ("net", "by_global", "by_attribute")
    )
    losses = losses_by_method(model, methods, sharing)
    assert (losses.loc["by_global"] == losses.loc["by_attribute"]).all() and not names["SEEN"]


def test_a_neighbour_is_not_taken_from_another_folder(sharing):
    (sharing / "copy").mkdir()
    for name, source in SHARING.items():
        (sharing / "copy" / f"{name}.py").write_text(source)
    with pytest.raises(br.InputError, match="importing shared_conf would give .* Rename one"):
        losses_by_method("mlp", [f"{sharing}/copy/shared_method.py:mute"], sharing)


def test_each_run_saves_its_models_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def best(model):
        from fastai.callback.tracker import SaveModelCallback

        return SaveModelCallback()

    assert losses_by_method("mlp", [best], tmp_path).notna().all(axis=None) and not (tmp_path / "models").exists()


def test_a_function_of_a_module_remembers_nothing_of_earlier_runs(sharing):
    anchored = importlib.import_module("shared_method").anchored
    ways = anchored, f"{sharing}/shared_method.py:anchored"
    imported, from_file = (losses_by_method("mlp", [way], sharing / str(i)) for i, way in enumerate(ways))
    assert imported.equals(from_file) and not vars(anchored) and anchored.__defaults__ == ([],)


def test_a_generator_of_a_module_gets_a_warning(sharing):
    with pytest.warns(UserWarning, match="shared_method.STEPS is a generator"):
        losses_by_method("mlp", [importlib.import_module("shared_method").counted], sharing)


def both_norms(model):
    return [norm(model.weight) for norm in (absolute, squared)]


def absolute(weights):
    return weights.abs().sum()


def squared(weights):
    return weights.square().sum()


def with_helper(model, helper):
    return both_norms(model)[0]


def test_a_function_that_was_met_before_still_counts():
    methods = [partial(with_helper, helper=norm) for norm in (absolute, squared)]
    assert source_hash(methods[0]) != source_hash(methods[1])
    assert UserFunction.of(methods[0]).name == "with_helper:helper=absolute"


def test_a_librarys_closure_counts_by_its_values():
    from fastai.callback.schedule import combined_cos

    first, again, other = (partial(with_helper, helper=combined_cos(0.3, 0, top, 0)) for top in (1, 1, 10))
    assert source_hash(first) == source_hash(again) != source_hash(other)


def test_methods_that_would_share_their_runs_are_refused(tmp_path):
    from scipy.stats import norm

    methods = [partial(with_helper, helper=norm(0, width)) for width in (1, 5)]
    with pytest.raises(br.InputError, match="cannot see"):
        br.compare("iris", linear, methods=methods, out=tmp_path)


def test_a_model_that_looks_at_its_batch_earns_a_warning(tmp_path):
    def looking(shape, n_classes):
        return nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False), nn.Linear(4, n_classes))

    with pytest.warns(UserWarning, match="depends on the rest of the batch"):
        br.fit("iris", looking, epochs=1, out=tmp_path, verbose=False)


def test_a_distribution_counts_by_its_parameters():
    first, again, other = (partial(with_helper, helper=torch.distributions.Beta(a, 1.0)) for a in (0.2, 0.2, 20.0))
    assert source_hash(first) == source_hash(again) != source_hash(other)


def test_a_recurrent_layer_that_runs_along_the_batch_earns_a_warning(tmp_path):
    class Along(nn.LSTM):
        def forward(self, x):
            return super().forward(x[:, None])[0][:, -1]

    with pytest.warns(UserWarning, match="batch_first=True"):
        br.fit(
            "iris", lambda shape, n: nn.Sequential(Along(4, 8), nn.Linear(8, n)), epochs=1, out=tmp_path, verbose=False
        )


@pytest.mark.parametrize("last", [nn.Sigmoid, nn.Tanh, nn.ReLU])
def test_a_model_that_bounds_its_logits_earns_a_warning(last, tmp_path):
    with pytest.warns(UserWarning, match="unbounded logits"):
        br.fit("iris", lambda shape, n: nn.Sequential(nn.Linear(4, n), last()), epochs=1, out=tmp_path, verbose=False)


def test_fit_runs_own_code_as_compare_does(sharing):
    def weights(method, out):
        options = {"epochs": 2, "lr": 0.02, "verbose": False, "out": sharing / out}
        return br.fit("iris", f"{sharing}/shared_net.py:net", method=method, **options).module.weight

    shared, plain = (weights(f"{sharing}/shared_net.py:{name}", name) for name in ("by_global", "by_attribute"))
    anchored = importlib.import_module("shared_method").anchored
    assert shared.equal(plain) and weights(anchored, "first").equal(weights(anchored, "second"))
    assert anchored.__defaults__ == ([],)


@pytest.mark.parametrize("store, warns", [({}, True), ({"h": None}, True), ({"width": 3}, False)])
def test_a_store_that_two_closures_share_gets_a_warning(store, warns, recwarn):
    with as_frozen([UserFunction.of(lambda: store.update(h=1)), UserFunction.of(lambda: store["h"])]):
        assert any("each gets a copy" in str(warning.message) for warning in recwarn) == warns


def test_a_module_that_was_edited_after_its_import_gets_a_warning_and_an_id_of_its_own(tmp_path, monkeypatch):
    def penalty(model):
        import edited_helper

        return edited_helper.STRENGTH

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_helper.py").write_text("STRENGTH = 1")
    first = UserFunction.of(penalty).digest
    (tmp_path / "edited_helper.py").write_text("STRENGTH = 20")
    with pytest.warns(UserWarning, match="its old code runs"):
        stale = UserFunction.of(penalty).digest
    importlib.reload(sys.modules["edited_helper"])
    assert len({first, stale, UserFunction.of(penalty).digest}) == 3


def test_a_network_in_a_module_that_a_run_changes_gets_a_warning(tmp_path, monkeypatch):
    (tmp_path / "has_teacher.py").write_text(
        "import torch\nT = torch.nn.Linear(1, 1)\ndef step():\n    T.bias.data += 1"
    )
    monkeypatch.syspath_prepend(tmp_path)
    function = UserFunction.of(importlib.import_module("has_teacher").step)
    with pytest.warns(UserWarning, match="changed has_teacher.T"), as_frozen([function]):
        function.thaw()()


REMEMBERS = """
from fastai.callback.core import Callback
from torch import nn
SCALE = 1.0
class Config:
    class Penalty:
        strength = 0.001
class Base(Callback):
    steps = 0
class Ramp(Base):
    def after_step(self):
        type(self).steps += 1
        next(self.model.parameters()).data *= 1 - self.steps / 1000
class Scaled(nn.Linear):
    def forward(self, x):
        return super().forward(SCALE * x)
def anneal(self):
    global SCALE
    SCALE = 0.2
def net(shape, n):
    return Scaled(shape[0], n)
def ramp(model):
    return Ramp()
def annealed(model):
    return Callback(before_fit=anneal)
def strength():
    return Config.Penalty.strength
"""


@pytest.fixture
def remembers(tmp_path, monkeypatch):
    (tmp_path / "has_memory.py").write_text(REMEMBERS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "has_memory", raising=False)
    return importlib.import_module("has_memory")


@pytest.mark.parametrize("in_script", [False, True])
def test_an_attribute_that_a_run_adds_to_a_class_ends_with_it(remembers, tmp_path, in_script):
    method = f"{remembers.__file__}:ramp" if in_script else remembers.ramp
    options = {"methods": [method], "epochs": 3, "jobs": 1, "verbose": False}
    both = br.compare("iris", seeds=2, out=tmp_path / "a", **options).runs
    alone = br.compare("iris", seeds=1, first_seed=1, out=tmp_path / "b", **options).runs
    assert both[both.seed == 1].test_log_loss.tolist() == alone.test_log_loss.tolist()


def test_a_value_in_a_nested_class_is_frozen(remembers):
    remembers.Config.Penalty.strength = 5
    function = UserFunction.of(remembers.strength)
    remembers.Config.Penalty.strength = 0.001
    with as_frozen([function]):
        assert function.thaw()() == 5


def test_fit_warns_where_the_model_reads_a_global_that_training_changed(remembers, tmp_path):
    with pytest.warns(UserWarning, match="does not build it as training left it"):
        br.fit("iris", remembers.net, method=remembers.annealed, epochs=2, out=tmp_path / "m", verbose=False)


def test_a_methods_patch_of_torch_does_not_reach_the_baseline(tmp_path):
    def patches(model):
        nn.ReLU.forward = lambda self, x: x.tanh()
        return 0 * next(model.parameters()).sum()

    options = {"seeds": 2, "epochs": 2, "jobs": 1, "verbose": False}
    clean = br.compare("iris", methods=["dropout"], out=tmp_path / "a", **options).runs
    runs = br.compare("iris", methods=[patches], out=tmp_path / "b", **options).runs
    baseline, other = (runs[runs.method == name].test_log_loss.tolist() for name in ("l2", "patches"))
    assert clean[clean.method == "l2"].test_log_loss.tolist() == baseline != other


def test_a_swap_for_another_of_torchs_functions_ends_with_the_run():
    relu, function = nn.functional.relu, UserFunction.of(lambda: setattr(nn.functional, "relu", nn.functional.silu))
    with as_frozen([function]):
        function.thaw()()
        assert patched() == ["torch.nn.functional.relu"]
    assert nn.functional.relu is relu and not patched()


@pytest.mark.parametrize(
    "owner, name, value",
    [(nn.Dropout, "forward", partialmethod(nn.Dropout.forward)), (torch, "relu", torch.tanh)]
    + [(torch.Tensor, "backward", lambda self: None), (OptimWrapper, "step", lambda self: None)],
)
def test_a_patch_of_any_kind_ends_with_the_run(owner, name, value):
    before = vars(owner).get(name)
    with as_frozen([UserFunction.of(lambda: None)]):
        setattr(owner, name, value)
        assert len(patched()) == 1
    assert vars(owner).get(name) is before


def test_slots_factories_and_handlers_are_hashed():
    class Slotted:
        __slots__ = ("strength",)

    def holders(strength):
        (slotted := Slotted()).strength = strength
        cost = singledispatch(lambda layer: 0)
        cost.register(nn.Linear, lambda layer: strength)
        return slotted, defaultdict(lambda: strength), cost

    for weak, again, strong in zip(holders(1), holders(1), holders(2), strict=True):
        assert source_hash(partial(print, weak)) == source_hash(partial(print, again))
        assert source_hash(partial(print, weak)) != source_hash(partial(print, strong))


CACHED = """
import functools
STRENGTH = 1
@functools.cache
def strength(depth): return strength(depth - 1) if depth else STRENGTH
def use(): return strength(2)
"""


def test_a_cache_in_a_script_is_empty_in_each_run():
    script = {"__name__": "__main__"}
    exec(CACHED, script)
    assert script["use"]() == 1
    script["STRENGTH"] = 5
    assert UserFunction.of(script["use"]).thaw()() == 5


@pytest.mark.parametrize("base", [dict, list, tuple])
def test_a_method_of_a_container_of_your_own_is_hashed(base):
    weak, strong = (type("Config", (base,), {"strength": method})() for method in (lambda _: 1, lambda _: 10))
    assert source_hash(partial(print, weak)) != source_hash(partial(print, strong))


def test_a_model_that_ignores_the_seed_gets_a_warning(tmp_path):
    ready = linear((4,), 3)
    with pytest.warns(UserWarning, match="same weights with every seed"):
        compare("l2", tmp_path, lambda shape, n_classes: ready)


def test_hashing_calls_no_method_of_yours():
    class Log:
        def to_csv(self):
            raise AssertionError

        tolist = to_csv

    first, second = Log(), Log()
    second.strength = 2
    assert source_hash(partial(print, first)) != source_hash(partial(print, second))


def test_a_worker_refuses_a_nested_setting_that_it_cannot_be_sent(module):
    module.OPTIONS["lock"], module.OPTIONS["inner"] = module.LOCK, {"scale": [1]}
    sent = replace(UserFunction.of(module.penalty), process=None)
    module.OPTIONS["inner"]["scale"][0] = 2
    with pytest.raises(br.InputError, match="jobs=1"), as_frozen([sent]):
        pass


def test_a_function_on_an_object_that_cannot_be_copied_is_among_its_settings():
    config, variable = SimpleNamespace(lock=threading.Lock(), norm=torch.abs), ContextVar("scale")
    before = _snapshot(config), _snapshot(variable)
    config.norm = torch.square
    variable.set(2)
    assert _snapshot(config) != before[0] and _snapshot(variable) != before[1]


def test_records_made_under_a_patch_are_not_reused_in_silence(tmp_path, monkeypatch):
    options = {"methods": ["l1"], "seeds": 1, "epochs": 1, "jobs": 1, "out": tmp_path, "verbose": False}
    with monkeypatch.context() as patching, pytest.warns(UserWarning, match="acts on the baseline too"):
        patching.setattr(nn.functional, "relu", lambda x, inplace=False: x)
        br.compare("iris", **options)
    with pytest.warns(UserWarning, match="differ from this process in a patch of torch.nn.functional.relu"):
        br.compare("iris", **options)


def test_a_file_that_filters_warnings_does_not_hide_ours(tmp_path):
    (tmp_path / "quiet.py").write_text("import warnings\nwarnings.filterwarnings('ignore')\ndef idea(model): ...\n")
    before = list(warnings.filters)
    UserFunction.of(f"{tmp_path}/quiet.py:idea")
    assert warnings.filters == before


def test_settings_in_a_cache_get_a_warning(tmp_path):
    (tmp_path / "cached.py").write_text(
        "from functools import cache\n@cache\ndef config(): return {}\nconfig()['k'] = 1\ndef idea(model): config()\n"
    )
    with pytest.warns(UserWarning, match="cache of config is emptied"):
        UserFunction.of(f"{tmp_path}/cached.py:idea")


def test_a_fitted_model_that_follows_a_global_says_so(tmp_path, monkeypatch):
    (tmp_path / "gained.py").write_text(
        "from torch import nn\nGAIN = 1\nclass Net(nn.Linear):\n"
        "    def forward(self, x): return GAIN * super().forward(x)\ndef net(shape, n): return Net(shape[0], n)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import gained

    model = br.fit("iris", gained.net, epochs=2, out=tmp_path / "model", verbose=False)
    gained.GAIN = -1
    with pytest.warns(UserWarning, match="other outputs than when it was trained"):
        model.predict([5.0, 3.0, 1.5, 0.2])


class Registered: ...


class Member(Registered):
    strength = 1


def test_classes_that_are_found_as_subclasses_are_hashed(monkeypatch):
    def method(model):
        return Registered.__subclasses__()[0].strength

    before = UserFunction.of(method).digest
    monkeypatch.setattr(Member, "strength", 2)
    assert UserFunction.of(method).digest != before


@pytest.mark.parametrize(
    "old, new", [(Path("a"), Path("b")), (partial(max, 1), partial(max, 2)), (nn.Dropout(0.1), nn.Dropout(0.2))]
)
def test_paths_partials_and_layers_beside_a_lock_are_settings(old, new):
    first, again, other = (_snapshot(SimpleNamespace(lock=threading.Lock(), value=v)) for v in (old, old, new))
    assert first == again != other


def test_lambdas_that_all_see_the_last_value_get_a_warning(tmp_path):
    methods = [lambda model: scale * next(model.parameters()).abs().sum() for scale in (0.1, 0.2)]  # noqa: B023
    with pytest.warns(UserWarning, match="the same lambda, which runs once"):
        br.compare("iris", methods=methods, seeds=1, epochs=1, out=tmp_path, verbose=False)


WRAPPED = """
import functools, os, torch
os.environ["WRAPPED_SCALE"] = "0"
CONFIG = {"scale": 0.0}

def logged(function):
    return lambda: function()

def ramp(config=CONFIG, state=[0]):
    state[0] += 1
    return config["scale"] * min(1, state[0] / 50)

def made():
    step = 0
    def ramp(config=CONFIG):
        nonlocal step
        step += 1
        return config["scale"] * min(1, step / 50)
    return ramp

without_gradients, with_log = torch.no_grad()(made()), logged(made())

class Schedule:
    @staticmethod
    def ramp(config=CONFIG, state=[0]):
        state[0] += 1
        return config["scale"] * min(1, state[0] / 50)

def size(model): return sum(p.abs().sum() for p in model.parameters())
def plain(model): return ramp() * size(model)
def decorated(model): return without_gradients() * size(model)
def enclosed(model): return with_log() * size(model)
def static(model): return Schedule.ramp() * size(model)
def by_variable(model): return ramp() * float(os.environ["WRAPPED_SCALE"]) * size(model)
"""


@pytest.mark.parametrize("jobs", [1, 2])
def test_wrapped_functions_start_each_run_as_the_caller_left_them(jobs, tmp_path, monkeypatch):
    (tmp_path / f"wrapped{jobs}.py").write_text(WRAPPED)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WRAPPED_SCALE", "")  # so that it is removed afterwards
    module = importlib.import_module(f"wrapped{jobs}")
    module.CONFIG["scale"], os.environ["WRAPPED_SCALE"] = 0.05, "1"
    methods = [module.by_variable, module.plain, module.decorated, module.enclosed, module.static]
    runs = br.compare("iris", methods=methods, seeds=2, epochs=5, jobs=jobs, out=tmp_path / "runs", verbose=False).runs
    losses = runs.pivot(index="seed", columns="method", values="test_log_loss")
    assert (losses["plain"] != losses["l2"]).all()
    for method in methods:
        assert losses[method.__name__].tolist() == pytest.approx(losses["plain"].tolist(), rel=1e-5)


@pytest.mark.parametrize("decorator", ["cache", "lru_cache"])
@pytest.mark.parametrize("result, warns", [("{'k': 1}", True), ("1", False)])
def test_settings_in_a_cache_with_arguments_get_a_warning(decorator, result, warns, tmp_path, monkeypatch):
    text = (
        f"import functools\n@functools.{decorator}\ndef config(name): return {result}\ndef pen(m): return config('a')"
    )
    (tmp_path / "configured.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "configured", raising=False)
    (module := importlib.import_module("configured")).config("a")
    with warnings.catch_warnings(record=True, action="always") as said:
        UserFunction.of(module.pen)
    assert any("is emptied for each run" in str(one.message) for one in said) == warns


def test_a_frozen_network_in_a_global_is_no_change(tmp_path, monkeypatch):
    (tmp_path / "bodied.py").write_text(
        "from torch import nn\nBODY = nn.Linear(4, 8).requires_grad_(False)\n"
        "def net(shape, n): return nn.Sequential(BODY, nn.Linear(8, n))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("bodied")
    with warnings.catch_warnings(record=True, action="always") as said:
        br.compare("iris", module.net, methods=[], seeds=1, epochs=1, jobs=1, out=tmp_path / "runs", verbose=False)
    assert module.BODY.training and not any("Your code changed" in str(one.message) for one in said)


def test_a_doubt_about_the_model_is_kept_with_the_study(tmp_path):
    def looking(shape, n_classes):
        return nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False), nn.Linear(4, n_classes))

    br.compare("iris", looking, methods=[], seeds=1, epochs=1, out=tmp_path, verbose=False)
    assert "depends on the rest of the batch" in repr(br.load_results(tmp_path)[0])
