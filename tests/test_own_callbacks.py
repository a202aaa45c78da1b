"""A user's callback acts in a run as it does in fastai, or the run fails and says why."""

import os
import signal
import sys
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import pytest
import torch
from fastai.callback.core import (
    Callback,
    CancelBatchException,
    CancelEpochException,
    CancelFitException,
    CancelTrainException,
    CancelValidException,
)
from fastai.callback.mixup import MixUp
from fastai.callback.tracker import EarlyStoppingCallback, ReduceLROnPlateau
from fastai.callback.training import GradientAccumulation
from fastai.optimizer import Adam, OptimWrapper
from torch import nn
from torch.optim.swa_utils import AveragedModel

import benford_research as br
from benford_research.core.own_code import as_frozen
from benford_research.datasets.load import load_data
from benford_research.experiments.execute import execute
from benford_research.experiments.prepare import own_functions
from benford_research.experiments.study import Setup, Source, Study, list_runs
from benford_research.training.recipe import Recipe
from benford_research.training.train import Runtime

IRIS, MLP = load_data("iris"), "mlp:depth=1:width=16"
RECIPE = Recipe(lr=0.1, epochs=6, batch_size=32, schedule="cosine", checks=3)


def run(method, state=None, report_to=lambda share: None, model=MLP, metric="error", seed=0, **changes):
    "The record, and the model that `fit` would save."
    setup = Setup(Source("iris"), model, replace(RECIPE, **changes))
    (one,) = list_runs(Study("", (setup,), (), [seed], method, metric))
    with as_frozen(own_functions(one.plan)):
        record, trained = execute(one.on(IRIS), IRIS, Runtime(state=state, report=report_to))
    del record["metrics"]["seconds"]
    return record, trained.model


def zero(model):
    model.load_state_dict({name: 0 * value for name, value in model.state_dict().items()})


class SwapsWeights(Callback):
    def before_validate(self):
        self.kept = deepcopy(self.model.state_dict())
        zero(self.model)

    def after_validate(self):
        self.model.load_state_dict(self.kept)


class SwapsBackLate(SwapsWeights):
    def after_validate(self):
        pass

    def before_train(self):
        if hasattr(self, "kept"):
            SwapsWeights.after_validate(self)

    after_fit = before_train


class SwapsModel(Callback):
    def before_validate(self):
        self.kept, self.learn.model = self.model, AveragedModel(self.model).eval()
        zero(self.model)

    def after_validate(self):
        self.learn.model = self.kept


class SwapsAndStops(SwapsWeights):
    def after_step(self):
        if self.train_iter == 7:
            raise CancelFitException


class EndsOnZeros(Callback):
    def after_fit(self):
        zero(self.model)


@pytest.mark.parametrize("report", ["best", "last"])
@pytest.mark.parametrize("kind", [SwapsWeights, SwapsBackLate, SwapsModel, SwapsAndStops, EndsOnZeros])
def test_the_weights_that_a_callback_chooses_are_scored_and_kept(kind, report):
    record, model = run(lambda model: kind(), report=report)
    assert record["status"] == "ok" and not any(parameter.any() for parameter in model.parameters())
    metrics, curves = record["metrics"], record["curves"]
    assert metrics["test_log_loss"] == pytest.approx(np.log(3)) and metrics["max_abs_weight"] == 0
    assert min(metrics[name] for name in ("valid_score", "train_error", "test_error_best", "test_error_last")) > 60
    assert curves["valid_log_loss"][-1] == pytest.approx(np.log(3), rel=1e-5)
    assert curves["train_loss"][0] == run("l2")[0]["curves"]["train_loss"][0], "training goes on from its own weights"


def test_a_callback_that_only_watches_sees_validation_and_changes_nothing():
    class Watches(Callback):
        def after_batch(self):
            if not self.training:
                self.model.seen = getattr(self.model, "seen", 0) + len(self.y)

    (record, model), (baseline, _) = run(lambda model: Watches()), run("l2")
    assert (record["metrics"], record["curves"]) == (baseline["metrics"], baseline["curves"])
    assert model.seen == RECIPE.epochs * record["data"]["sizes"]["valid"]


def test_fastais_early_stopping():
    record, _ = run(lambda model: EarlyStoppingCallback(min_delta=10, patience=2))
    assert record["curves"]["epoch"] == [2, 3]


@pytest.mark.parametrize("lr", [0.03, RECIPE.lr])
@pytest.mark.parametrize("event", ["before_fit", "before_epoch", "before_batch"])
def test_a_learning_rate_holds(event, lr):
    record, _ = run(lambda model: Callback(**{event: lambda self: self.opt.set_hyper("lr", lr)}))
    assert record["curves"] == run("l2", lr=lr, schedule="constant")[0]["curves"]


def fading(model):
    model.calls = getattr(model, "calls", 0) + 1
    return sum(parameter.square().sum() for parameter in model.parameters()) / model.calls


class Fades(Callback):
    run_valid = False

    def after_loss(self):
        self.calls = getattr(self, "calls", 0) + 1
        self.learn.loss_grad = self.loss_grad / self.calls


CALLS = 0


def counts_in_its_module(model):
    global CALLS
    CALLS = CALLS + 1 if hasattr(model, "is_counted") else 1
    model.is_counted = True
    return lasso(model) / CALLS


def lasso(model):
    return 0.01 * sum(parameter.abs().sum() for parameter in model.parameters())


def at_step_3(action):
    return lambda model: Callback(after_step=lambda self: self.train_iter == 3 and action(self))


def by_the_clock(self):
    self.learn.loss_grad = self.loss_grad / (1 + self.iter + self.epoch / self.n_epoch + self.train_iter / 9)


INTERRUPTED = {  # each method, and whether it resumes
    "counting penalty": (fading, False),
    "counting module": (counts_in_its_module, False),
    "counting callback": (lambda model: Fades(), False),
    "each epoch": (
        lambda model: Callback(before_epoch=lambda self: next(self.model.parameters()).data.mul_(0.9)),
        False,
    ),
    "new rate": (at_step_3(lambda self: self.opt.set_hyper("lr", 0.01)), False),
    "frozen layer": (at_step_3(lambda self: next(self.model.parameters()).requires_grad_(False)), False),
    "new loss": (at_step_3(lambda self: setattr(self.learn, "loss_func", nn.MultiMarginLoss())), False),
    "on the optimizer": (at_step_3(lambda self: setattr(self.opt, "seen", 1)), False),
    "on torch's optimizer": (at_step_3(lambda self: setattr(self.opt.opt, "seen", 1)), False),
    "in fastai's state": (at_step_3(lambda self: self.opt.state[next(self.model.parameters())].update(a=1)), False),
    "plain penalty": (lasso, True),
    "fastai's counts": (lambda model: Callback(after_loss=by_the_clock), True),
}


@pytest.mark.parametrize("method, resumes", INTERRUPTED.values(), ids=INTERRUPTED)
def test_an_interruption_does_not_change_the_result(method, resumes, tmp_path, model=MLP):
    with pytest.raises(KeyboardInterrupt):
        run(method, tmp_path / "state.pt", lambda share: share > 0.5 and os.kill(os.getpid(), signal.SIGTERM), model)
    shares = []
    again, whole = run(method, tmp_path / "state.pt", shares.append, model)[0], run(method, model=model)[0]
    assert (again["metrics"], again["curves"]) == (whole["metrics"], whole["curves"])
    assert (shares[0] > 0.5) == resumes


MEMORIES = {  # what a module holds, and how a penalty draws its strength from that
    "object": ("class Ramp:\n    t = 0\nramp = Ramp()", "ramp.t += 1; t = ramp.t"),
    "attribute": ("", "t = penalty.t = getattr(penalty, 't', 0) + 1"),
    "iterator": ("import itertools\nsteps = itertools.count()", "t = next(steps)"),
    "random": ("import numpy\nrandom = numpy.random.default_rng(0)", "t = random.random()"),
    "closure": (
        "def make(t=0):\n    def up():\n        nonlocal t\n        return (t := t + 1)\n    return up\nup = make()",
        "t = up()",
    ),
    "cache": ("import functools\nfirst = functools.cache(lambda: [])", "first().append(1); t = len(first())"),
}


@pytest.mark.parametrize("held, drawn", MEMORIES.values(), ids=MEMORIES)
def test_no_memory_in_a_module_outlasts_a_run_or_is_lost_on_resuming(held, drawn, tmp_path, monkeypatch):
    size = "sum(p.abs().sum() for p in model.parameters())"
    (tmp_path / "remembers.py").write_text(f"{held}\ndef penalty(model):\n    {drawn}\n    return t / 500 * {size}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "remembers", raising=False)
    test_an_interruption_does_not_change_the_result(import_module("remembers").penalty, False, tmp_path)


def test_a_cancelled_batch_adds_no_loss():
    class SkipsMost(Callback):
        run_valid = False

        def before_batch(self):
            if self.train_iter not in (0, 1):
                raise CancelBatchException
            self.learn.loss_func = lambda logits, y: 0 * logits.sum() + 1 + self.train_iter

    assert run(lambda model: SkipsMost())[0]["curves"]["train_loss"] == [1.5]
    assert len(run(lambda model: GradientAccumulation(64))[0]["curves"]["train_loss"]) == 3


@pytest.mark.parametrize("cancel", [CancelTrainException, CancelEpochException])
def test_an_epoch_that_is_cut_short_leaves_the_next_as_it_was(cancel):
    class FirstBatches(Callback):
        run_valid = False

        def __init__(self, cuts):
            self.cuts = cuts

        def before_batch(self):
            if self.iter == 0:
                self.model.labels = [*getattr(self.model, "labels", []), self.y.tolist()]
            elif self.cuts:
                raise cancel

    assert run(lambda model: FirstBatches(True))[1].labels == run(lambda model: FirstBatches(False))[1].labels


@pytest.mark.parametrize("reloads", [False, True])
def test_the_last_epoch_is_scored_if_a_callback_loads_it_after_the_fit(reloads):
    class EndsBadly(Callback):
        def after_step(self):
            if self.epoch == self.n_epoch - 1:
                zero(self.model)

        def after_fit(self):
            if reloads:
                self.model.load_state_dict(deepcopy(self.model.state_dict()))

    assert (run(lambda model: EndsBadly(), report="best")[0]["metrics"]["test_log_loss"] > 1) == reloads


def test_a_callback_that_asks_for_the_last_loss_by_name_starts_again(tmp_path):
    class Scales(Callback):
        run_valid = False

        def before_batch(self):
            self.learn.xb = (self.x * (1 + float(getattr(self.learn, "loss", 0))),)

    test_an_interruption_does_not_change_the_result(lambda model: Scales(), False, tmp_path)


def cancel_fit(self):
    raise CancelFitException


def replace_a_weight(self):
    name, weight = next(self.model.named_parameters())
    self.model.load_state_dict({name: weight.detach().clone()}, strict=False, assign=True)


REFUSED = {
    "inputs": ({"before_batch": lambda self: self.x.mul_(2)}, "run_valid = False"),
    "predictions": ({"after_pred": lambda self: setattr(self.learn, "pred", self.pred / 2)}, "run_valid = False"),
    "model": ({"before_validate": lambda self: setattr(self.learn, "model", torch.nn.Linear(4, 3))}, "another kind"),
    "tensors": (
        {"before_fit": lambda self: self.model.load_state_dict(deepcopy(self.model.state_dict()), assign=True)},
        "optimiser cannot train",
    ),
    "get_preds": ({"after_fit": lambda self: self.learn.get_preds()}, "cannot call learn.get_preds"),
    "validate": ({"after_epoch": lambda self: self.learn.validate()}, "cannot call learn.get_preds"),
    "rate": ({"before_epoch": lambda self: setattr(self.learn, "lr", 1e-5)}, "sets learn.lr"),
    "decay": ({"before_fit": lambda self: setattr(self.learn, "wd", 0.5)}, "sets learn.wd"),
    "optimiser": ({"before_fit": lambda self: setattr(self.learn, "opt_func", print)}, "learn.create_opt"),
    "batch size": ({"before_epoch": lambda self: setattr(self.dls.train, "bs", 8)}, "sets dls.train.bs"),
    "do_wd": ({"before_fit": lambda self: self.opt.state[next(self.model.parameters())].update(do_wd=False)}, "do_wd"),
    "more epochs": ({"before_fit": lambda self: setattr(self.learn, "n_epoch", 9)}, "raised learn.n_epoch"),
    "rate of the optimiser": (
        {"before_fit": lambda self: setattr(self.opt, "lr", 1e-5)},
        "^A callback sets learn.opt.lr",
    ),
    "decay of biases": ({"before_fit": lambda self: setattr(self.learn, "wd_bn_bias", False)}, "learn.create_opt"),
    "one tensor at each step": ({"after_step": replace_a_weight}, "replaced by a new Parameter"),
    "no step": ({"before_train": cancel_fit}, "nothing was trained"),
}


@pytest.mark.parametrize("events, message", REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_honoured_is_refused(events, message):
    with pytest.raises(br.InputError, match=message):
        run(lambda model: Callback(**events))


@pytest.mark.parametrize("view", ["hypers", "param_groups"])
def test_a_rate_that_is_written_into_the_optimiser_holds(view):
    def write(self):
        for group in getattr(self.opt, view):
            group["lr"] = 0.03

    assert (
        run(lambda model: Callback(before_fit=write))[0]["curves"]
        == run("l2", lr=0.03, schedule="constant")[0]["curves"]
    )


def test_fastais_reduce_on_plateau():
    def divide(self):
        self.opt.set_hyper("lr", self.opt.hypers[0]["lr"] / (10 if self.epoch else 1))

    reduced = run(lambda model: ReduceLROnPlateau(min_delta=10), schedule="constant")[0]
    assert reduced["curves"] == run(lambda model: Callback(after_epoch=divide), schedule="constant")[0]["curves"]


def test_fastais_mixup():
    record = run(lambda model: MixUp())[0]
    assert record["status"] == "ok" and record["curves"]["train_loss"] != run("l2")[0]["curves"]["train_loss"]


class Tempered(nn.Linear):
    "Its temperature is `kept` in one of three places, and rises by `rise` with each step."

    def __init__(self, kept, rise):
        super().__init__(4, 3)
        self.kept, self.rise, self.attribute, self.listed = kept, rise, 1.0, [1.0]
        self.register_buffer("buffer", torch.ones(()), persistent=False)

    def warm(self, by):
        if self.kept == "listed":
            self.listed[0] += by
        elif self.kept == "buffer":
            self.buffer += by
        else:
            self.attribute += by

    def forward(self, x):
        if self.training and self.rise:
            self.warm(self.rise)
        return super().forward(x) / (self.attribute * self.buffer.item() * self.listed[0])


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x[None])[0][0]


MODELS = {  # each model, its method, and whether it resumes
    "counter": (lambda shape, n: Tempered("attribute", 0.1), "l2", False),
    "buffer": (lambda shape, n: Tempered("buffer", 0.1), "l2", False),
    "buffer and penalty": (lambda shape, n: Tempered("buffer", 0.1), lasso, False),
    "constant": (lambda shape, n: Tempered("buffer", 0), "dropout", True),
    "scripted": (lambda shape, n: torch.jit.script(nn.Sequential(nn.Dropout(), nn.Linear(4, n))), "l2", False),
    "batch norm": (lambda shape, n: nn.Sequential(nn.BatchNorm1d(4), Recurrent(4, n)), "l2", True),
}


@pytest.mark.parametrize("model, method, resumes", MODELS.values(), ids=MODELS)
def test_an_interruption_does_not_change_a_model_with_a_memory(model, method, resumes, tmp_path):
    test_an_interruption_does_not_change_the_result(method, resumes, tmp_path, model)


def anneals(model):
    return Callback(before_epoch=lambda self: self.epoch == 2 and model.warm(50))


@pytest.mark.parametrize("kept", ["attribute", "buffer"])
def test_the_best_epoch_is_scored_with_its_own_attributes(kept):
    options = {"model": lambda shape, n: Tempered(kept, 0), "metric": "log-loss", "schedule": "constant"}
    (record, model), (short, _) = run(anneals, **options), run("l2", epochs=2, checks=1, **options)
    assert record["metrics"]["epoch"] == 2 and getattr(model, kept) == 1
    assert record["metrics"]["test_log_loss"] == short["metrics"]["test_log_loss"]
    assert getattr(run(anneals, report="last", **options)[1], kept) == 51


def test_a_best_epoch_that_cannot_be_restored_is_refused():
    with pytest.raises(br.InputError, match="no longer give"):
        run(anneals, model=lambda shape, n: Tempered("listed", 0), metric="log-loss")


def test_a_model_that_draws_when_it_predicts_is_not_refused():
    class Noisy(Tempered):
        def forward(self, x):
            return super().forward(x + 0.1 * torch.randn_like(x))

    assert run(anneals, model=lambda shape, n: Noisy("attribute", 0), metric="log-loss")[0]["metrics"]["epoch"] == 2


@pytest.mark.parametrize("event", ["before_fit", "before_epoch"])
@pytest.mark.parametrize(
    "change", [lambda net: net.__setitem__(2, nn.Linear(4, 3)), nn.Module.requires_grad_], ids=["head", "thawed"]
)
def test_a_layer_that_the_optimiser_lacks_is_refused(change, event):
    def model(shape, n):
        return nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4), nn.Linear(4, n))

    with pytest.raises(br.InputError, match=r"optimiser cannot train [02]\.weight"):
        run(lambda net: Callback(**{event: lambda self: change(net)}), model=model)


def test_a_scheduler_of_torch_starts_from_the_rate_and_not_from_the_warm_up():
    class Halving(Callback):
        def before_fit(self):
            self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.opt.opt, 0.5)

        def before_step(self):
            assert self.opt.hypers[0]["lr"] == pytest.approx(0.1 * 0.5**self.train_iter)

        def after_step(self):
            self.scheduler.step()

    assert run(lambda model: Halving(), warmup=0.5)[0]["status"] == "ok"


def test_a_switch_for_validation_alone_is_refused():
    class Switch(Callback):
        def before_validate(self):
            self.model[1].negative_slope = 1.0

        def after_validate(self):
            self.model[1].negative_slope = 0.0

    def leaky(shape, n_classes):
        return nn.Sequential(nn.Linear(4, 8), nn.LeakyReLU(0.0), nn.Linear(8, n_classes))

    with pytest.raises(br.InputError, match="sets negative_slope for validation only"):
        run(lambda model: Switch(), model=leaky)


@pytest.mark.parametrize("event", ["after_loss", "before_backward"])
@pytest.mark.parametrize("in_place", [True, False])
def test_a_term_that_is_only_reported_is_refused(event, in_place):
    def adding_to(*names):
        def add(self):
            for name in names if self.training else ():
                loss, term = getattr(self.learn, name), self.pred.square().mean()
                setattr(self.learn, name, loss.add_(term) if in_place else loss + term)

        return lambda model: type("Adds", (Callback,), {event: add})()

    with pytest.raises(br.InputError, match="learn.loss_grad"):
        run(adding_to("loss"))
    assert run(adding_to("loss", "loss_grad"))[0]["outcomes"] == run(adding_to("loss_grad"))[0]["outcomes"]


def test_methods_that_could_never_act_are_refused():
    class Old(Callback):
        def on_batch_begin(self):
            zero(self.model)

    def detached(model):
        return torch.tensor([p.norm().item() for p in model.parameters()], requires_grad=True).sum()

    with pytest.raises(br.InputError, match="none of fastai's events"):
        run(lambda model: Old())
    with pytest.raises(br.InputError, match="reaches none of the model's parameters"):
        run(detached)


@pytest.mark.parametrize("last, refused", [(nn.Tanh, True), (nn.Identity, False)])
def test_a_wrapper_after_the_fit_must_compute_the_same(last, refused):
    class Wrap(Callback):
        def after_fit(self):
            self.learn.model = nn.Sequential(self.model, last())

    if refused:
        with pytest.raises(br.InputError, match="computes something else"):
            run(lambda model: Wrap())
    else:
        assert run(lambda model: Wrap())[0]["outcomes"] == run("l2")[0]["outcomes"]


def test_a_check_comes_after_callbacks_of_any_order():
    def pruning(place):
        class Prune(Callback):
            order = place

            def after_epoch(self):
                next(self.model.parameters()).data[:12] = 0

        return run(lambda model: Prune())

    (early, _), (late, model) = pruning(0), pruning(1000)
    assert early["curves"] == late["curves"] and not next(model.parameters())[:12].any()


def test_a_misspelt_event_gets_a_warning_and_a_helper_does_not(tmp_path):
    class Ported(Callback):
        def before_batch(self):
            self.after_all()

        def after_all(self):
            pass

        def after_backwards(self):
            zero(self.model)

    with pytest.warns(UserWarning, match="never calls Ported.after_backwards"):
        br.compare("iris", methods=[lambda model: Ported()], seeds=1, epochs=1, out=tmp_path, verbose=False)


def test_weights_that_are_swapped_around_each_validation_batch_are_scored():
    class EachBatch(Callback):
        run_train = False
        before_batch, after_batch = SwapsWeights.before_validate, SwapsWeights.after_validate

    record, model = run(lambda model: EachBatch())
    assert record["outcomes"] == run(lambda model: SwapsWeights())[0]["outcomes"]
    assert not any(p.any() for p in model.parameters())


@pytest.mark.parametrize("kept", ["attribute", "buffer"])
def test_a_temperature_that_is_set_after_the_fit_is_reported(kept):
    def calibrated(model):
        return [anneals(model), Callback(after_fit=lambda self: self.model.warm(-48))]

    options = {"model": lambda shape, n: Tempered(kept, 0), "metric": "log-loss", "schedule": "constant"}
    record, model = run(calibrated, **options)
    assert record["metrics"]["epoch"] == RECIPE.epochs and getattr(model, kept) == 3


def test_a_memory_on_a_parameter_does_not_change_an_interrupted_run(tmp_path):
    def anchored(self):
        weight = next(self.model.parameters())
        weight.anchor = getattr(weight, "anchor", weight.detach().clone())
        self.learn.loss_grad = self.learn.loss_grad + (weight - weight.anchor).square().sum()

    test_an_interruption_does_not_change_the_result(lambda model: Callback(after_loss=anchored), False, tmp_path)


@pytest.mark.parametrize("counter", ["Ramp", "STATE"])
def test_a_count_in_an_imported_class_or_namespace_starts_afresh(counter, tmp_path, monkeypatch):
    (tmp_path / f"ramp_in_{counter}.py").write_text(
        "from types import SimpleNamespace\nfrom fastai.callback.core import Callback\n"
        "STATE = SimpleNamespace(n=0)\n"
        "class Ramp(Callback):\n    n, run_valid = 0, False\n    def after_loss(self):\n"
        f"        {counter}.n += 1\n        self.learn.loss_grad = self.learn.loss_grad * {counter}.n / 10\n"
        "def ramp(model):\n    return Ramp()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    test_an_interruption_does_not_change_the_result(import_module(f"ramp_in_{counter}").ramp, False, tmp_path)


def test_a_group_that_is_added_follows_the_schedule():
    class Adds(Callback):
        def before_fit(self):
            self.learn.opt.opt.add_param_group({"params": [nn.Parameter(torch.zeros(1))]})

        def after_fit(self):
            first, added = (group["lr"] for group in self.learn.opt.opt.param_groups)
            assert first == added < RECIPE.lr / 10

    assert run(lambda model: Adds())[0]["status"] == "ok"


def test_an_own_optimiser_at_the_recipes_rate_follows_the_schedule():
    def swap(self):
        self.learn.opt = OptimWrapper(opt=torch.optim.SGD(self.model.parameters(), self.learn.lr, RECIPE.momentum))

    assert run(lambda model: Callback(before_fit=swap))[0]["curves"] == run("l2")[0]["curves"]


@pytest.mark.parametrize("rate, follows", [(RECIPE.lr, True), (0.003, False)])
def test_one_of_fastais_optimisers_keeps_any_other_rate(rate, follows):
    class Swap(Callback):
        def before_fit(self):
            self.learn.opt = Adam(self.model.parameters(), rate)

        def after_fit(self):
            last = self.opt.hypers[0]["lr"]
            assert last < rate / 10 if follows else last == rate

    assert run(lambda model: Swap())[0]["status"] == "ok"


def test_the_smoothed_loss_survives_an_interruption(tmp_path):
    def scaled(self):
        if self.train_iter:
            self.learn.loss_grad = self.learn.loss_grad * float(self.learn.smooth_loss + self.recorder.losses[0])

    test_an_interruption_does_not_change_the_result(lambda model: Callback(before_backward=scaled), True, tmp_path)


@pytest.mark.parametrize("event", ["before_epoch", "after_validate", "after_epoch"])
def test_a_callback_draws_other_numbers_in_each_epoch_and_seed(event, capsys):
    events = {"after_epoch": lambda self: None, event: lambda self: print(torch.rand(1).item(), np.random.rand())}
    for seed in (0, 1, 0):
        run(lambda model: Callback(**events), seed=seed)
    first, other, again = np.array(capsys.readouterr().out.split()).reshape(3, -1)
    assert len({*first, *other}) == 4 * RECIPE.epochs and list(again) == list(first)


def test_a_new_optimiser_is_the_recipes():
    restarted = run(lambda model: Callback(before_fit=lambda self: self.learn.create_opt()), weight_decay=0.1)
    assert restarted[0]["curves"] == run("l2", weight_decay=0.1)[0]["curves"]


@pytest.mark.parametrize("opt_func, decay", [(Adam, 0.1), (partial(Adam, wd=0.3), 0.3)])
def test_another_optimiser_keeps_the_decay_unless_it_has_its_own(opt_func, decay):
    class Swap(Callback):
        def before_fit(self):
            self.learn.opt_func = opt_func
            self.learn.create_opt()

        def after_fit(self):
            assert self.opt.hypers[0]["wd"] == decay and "sqr_mom" in self.opt.hypers[0]

    assert run(lambda model: Swap(), weight_decay=0.1)[0]["status"] == "ok"


@pytest.mark.parametrize(
    "change",
    [lambda model: model[0].weight.register_hook(torch.zeros_like), lambda model: model[1].eval()],
    ids=["hook", "mode"],
)
def test_a_hook_or_a_layers_mode_does_not_change_an_interrupted_run(change, tmp_path):
    def net(shape, n):
        return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, n))

    def method(model):
        return Callback(after_step=lambda self: self.train_iter == 0 and change(self.model))

    with pytest.raises(KeyboardInterrupt):
        run(method, tmp_path / "state.pt", lambda share: os.kill(os.getpid(), signal.SIGTERM), net)
    assert run(method, tmp_path / "state.pt", model=net)[0] == run(method, model=net)[0]


def test_an_optimiser_that_is_chosen_in_after_create_is_not_ignored():
    with pytest.raises(br.InputError, match="sets learn.opt_func"):
        run(lambda model: Callback(after_create=lambda self: setattr(self.learn, "opt_func", Adam)))


def test_layers_that_are_put_in_training_mode_for_validation_are_refused():
    with pytest.raises(br.InputError, match="training mode for validation"):
        run(lambda model: Callback(before_validate=lambda self: self.model[-1].train()))


def test_a_hook_that_acts_only_in_validation_is_refused():
    class Hooks(Callback):
        def before_validate(self):
            self.hook = self.model.register_forward_hook(lambda module, inputs, output: 0 * output)

        def after_validate(self):
            self.hook.remove()

    with pytest.raises(br.InputError, match="for validation only, as a hook can"):
        run(lambda model: Hooks())


def halve(self):
    next(self.model.parameters()).data *= 0.5


def with_next_batch(self):
    self.learn.loss_grad = self.learn.loss_grad + self.model(next(iter(self.dls.train))[0]).square().mean()


def by_epochs_done(self):
    self.learn.loss_grad = self.learn.loss_grad * (1 + len(self.recorder.values))


def smooths_gradients(model):
    past = []
    next(model.parameters()).register_hook(lambda gradient: past.append(gradient.clone()) or sum(past) / len(past))
    return Callback(after_step=lambda self: None)


@pytest.mark.parametrize(
    "method",
    [lambda model: Callback(after_create=halve), lambda model: Callback(after_train=halve), smooths_gradients]
    + [lambda model: Callback(before_backward=with_next_batch), lambda model: Callback(before_backward=by_epochs_done)],
    ids=["after_create", "after_train", "hook", "loader", "recorder"],
)
def test_a_callback_that_looks_beyond_its_step_starts_again(method, tmp_path):
    test_an_interruption_does_not_change_the_result(method, False, tmp_path)


def test_a_splitter_gives_the_optimiser_its_groups():
    def freeze(self):
        self.learn.splitter = lambda model: [list(model.parameters())[:2], list(model.parameters())[2:]]
        self.learn.create_opt()
        self.learn.freeze()
        self.learn.start = next(self.model.parameters()).clone()

    def check(self):
        assert torch.equal(self.learn.start, next(self.model.parameters()))

    assert run(lambda model: Callback(before_fit=freeze, after_fit=check))[0]["status"] == "ok"


@pytest.mark.parametrize(
    "events, error, message",
    [
        ({"before_train": lambda self: setattr(self.learn, "dl", 2 * [*self.dl])}, br.InputError, "learn.dl longer"),
        ({"before_fit": lambda self: setattr(self.learn, "splitter", list)}, br.InputError, "sets learn.splitter"),
        ({"after_step": lambda self: self.opt.set_hyper("beta", 1)}, br.InputError, "no setting 'beta'"),
        ({"after_step": lambda self: sys.exit()}, br.InputError, "sys.exit"),
        ({"after_step": lambda self: next(iter(()))}, StopIteration, "in <lambda>, at line"),
    ],
)
def test_what_a_callback_cannot_do_is_named(events, error, message):
    with pytest.raises(error, match=message):
        run(lambda model: Callback(**events))


def test_a_skipped_step_with_no_finite_loss_is_no_divergence():
    class Skips(Callback):
        def before_backward(self):
            if self.train_iter == 2:
                self.learn.loss = self.learn.loss_grad = self.learn.loss * np.nan

        def before_step(self):
            if not self.learn.loss.isfinite():
                self.opt.zero_grad()
                raise CancelBatchException

    assert run(lambda model: Skips())[0]["status"] == "ok"


def test_a_layer_that_is_made_in_the_first_pass_is_refused():
    class Late(nn.Linear):
        def forward(self, x):
            self.head = getattr(self, "head", None) or nn.Linear(3, 3)
            return self.head(super().forward(x))

    with pytest.raises(br.InputError, match="head.weight was made or unfrozen after the optimiser"):
        run("l2", model=lambda shape, n: Late(4, n))


@pytest.mark.parametrize("event", ["before_fit", "after_step", "after_fit"])
def test_every_callback_sees_the_validation_data(event, capsys):
    run(lambda model: Callback(**{event: lambda self: print(sum(len(y) for _, y in self.dls.valid), self.dls.valid.n)}))
    (count,) = set(capsys.readouterr().out.split())
    assert int(count) > 20


def test_a_callback_draws_new_batches_and_leaves_those_that_train(capsys):
    record = run(lambda model: Callback(after_step=lambda self: print(self.dls.one_batch()[0].sum().item())))[0]
    assert len(set(drawn := capsys.readouterr().out.split())) == len(drawn) == record["metrics"]["steps"]
    assert record["metrics"] == run("l2")[0]["metrics"]


def test_a_term_that_is_only_reported_is_refused_beside_accumulation():
    mistaken = Callback(after_loss=lambda self: setattr(self.learn, "loss", self.learn.loss + lasso(self.model)))
    with pytest.raises(br.InputError, match="only reported"):
        run(lambda model: [deepcopy(mistaken), GradientAccumulation(64)])


def test_an_optimiser_that_is_set_in_after_create_holds():
    def method(event):
        def swap(self):
            self.learn.opt = OptimWrapper(opt=torch.optim.SGD(self.model.parameters(), lr=0.1))

        return lambda model: Callback(**{event: swap})

    assert (
        run(method("after_create"))[0]["metrics"] == run(method("before_fit"))[0]["metrics"] != run("l2")[0]["metrics"]
    )


def by_last_loss(self):
    if self.training and self.train_iter:
        self.learn.xb = (self.x * (1 + self.learn.loss.item()),)


@pytest.mark.parametrize(
    "events",
    [{"before_batch": by_last_loss}, {"after_step": lambda self: self.model.eval()}]
    + [{"after_step": lambda self: torch.set_flush_denormal(True)}],
    ids=["last loss", "mode", "setting"],
)
def test_what_a_step_leaves_to_the_next_is_not_lost_in_an_interruption(events, tmp_path):
    test_an_interruption_does_not_change_the_result(lambda model: Callback(**events), False, tmp_path)


def test_a_penalty_that_is_also_reported_is_no_part_of_the_training_loss():
    def reports(self):
        self.learn.loss, self.learn.loss_grad = self.learn.loss + 100, self.learn.loss_grad + 100

    assert run(lambda model: Callback(after_loss=reports))[0]["curves"] == run("l2")[0]["curves"]


def test_the_memory_of_a_callback_within_another_is_not_lost(tmp_path):
    class Inner(Callback):
        steps = 0

    class Outer(Callback):
        def __init__(self):
            self.inner = Inner()

        def before_backward(self):
            self.inner.steps += 1
            self.learn.loss_grad = self.learn.loss_grad / self.inner.steps

    test_an_interruption_does_not_change_the_result(lambda model: Outer(), False, tmp_path)


def test_rates_by_layer_keep_their_ratio():
    def swap(self):
        first, *others = self.model.parameters()
        groups = [{"params": [first], "lr": 0.01}, {"params": others}]
        self.learn.opt = OptimWrapper(opt=torch.optim.SGD(groups, lr=self.learn.lr))

    def check(self):
        assert [hypers["lr"] for hypers in self.opt.hypers] == [0.01, 0.1]

    assert run(lambda model: Callback(before_fit=swap, after_fit=check))[0]["status"] == "ok"


def test_a_loss_function_that_changes_is_no_divergence():
    def ramp(self):
        self.learn.loss_func = nn.CrossEntropyLoss(reduction="sum" if self.epoch > 2 else "mean")

    assert run(lambda model: Callback(before_epoch=ramp), lr=1e-9, seed=1)[0]["status"] == "ok"


@pytest.mark.parametrize("is_added", [False, True])
def test_a_head_that_nothing_trains_gets_a_warning(is_added, recwarn):
    def with_head(model):
        head = nn.Linear(3, 1)
        model.register_parameter("extra", head.weight if is_added else None)
        head.bias.requires_grad_(False)
        return Callback(
            after_loss=lambda self: setattr(self.learn, "loss_grad", self.loss_grad + head(self.pred).mean())
        )

    run(with_head)
    assert any("that nothing trains" in str(found.message) for found in recwarn) != is_added


def test_a_rate_that_is_set_in_after_create_holds():
    def method(event):
        return lambda model: Callback(**{event: lambda self: self.opt.set_hyper("lr", 0.3)})

    assert run(method("after_create"))[0]["metrics"] == run(method("before_fit"))[0]["metrics"]


@pytest.mark.parametrize(
    "act",
    [
        lambda self: self.train_iter or self.opt.opt.register_step_post_hook(lambda *arguments: halve(self)),
        lambda self: self.train_iter or nn.modules.module.register_module_forward_hook(lambda m, x, y: y / 2),
        lambda self: self.epoch and self.learn.final_record[-1] > 0 and halve(self),
    ],
    ids=["optimiser's hook", "global hook", "last record"],
)
def test_hooks_and_the_last_record_are_not_lost_in_an_interruption(act, tmp_path):
    test_an_interruption_does_not_change_the_result(lambda model: Callback(after_step=act), False, tmp_path)


def test_a_callback_may_take_the_step_itself():
    def step(self):
        if self.training:
            self.learn.loss_grad.backward()
            self.opt.step()
            self.opt.zero_grad()
            raise CancelBatchException

    assert run(lambda model: Callback(after_loss=step))[0]["curves"] == run("l2")[0]["curves"]


def test_swapped_weights_of_an_earlier_epoch_are_not_scored():
    def skip(self):
        if self.epoch:
            raise CancelValidException

    with pytest.raises(br.InputError, match="skips validation"):
        run(lambda model: [SwapsWeights(), Callback(before_validate=skip)])


def test_a_reset_at_the_end_of_an_epoch_gets_a_warning():
    with pytest.warns(UserWarning, match="the changed ones are scored"):
        run(lambda model: Callback(after_epoch=halve))


class Renormed(nn.Linear):
    def forward(self, x):
        self.weight = nn.Parameter(self.weight.renorm(2, 0, 100))
        return super().forward(x)


def test_a_model_that_replaces_its_own_parameter_is_refused():
    with pytest.raises(br.InputError, match="weight, which was replaced"):
        run("l2", model=lambda shape, n_classes: Renormed(shape[0], n_classes))


class AlwaysDrops(nn.Linear):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x, 0.5))


def test_a_model_that_draws_when_it_predicts_resumes_at_the_end_of_an_epoch(tmp_path):
    def model(shape, n_classes):
        return AlwaysDrops(shape[0], n_classes)

    with pytest.raises(KeyboardInterrupt):
        run("l2", tmp_path / "state.pt", lambda share: share > 0.66 and os.kill(os.getpid(), signal.SIGTERM), model)
    shares = []
    assert run("l2", tmp_path / "state.pt", shares.append, model)[0] == run("l2", model=model)[0] and shares[0] > 0.66


def test_a_method_sees_the_weights_of_a_lazy_layer():
    def model(shape, n_classes):
        return nn.Sequential(nn.Linear(shape[0], 8), nn.ReLU(), nn.LazyLinear(n_classes))

    plain, unmoved = (run(method, model=model)[0]["metrics"]["test_log_loss"] for method in ("l2", "sam:rho=1e-9"))
    assert unmoved == pytest.approx(plain, rel=1e-3)


def test_a_layer_that_was_swapped_is_not_forgotten_on_resuming(tmp_path):
    def model(shape, n_classes):
        return nn.Sequential(nn.Linear(shape[0], 8), nn.Tanh(), nn.Linear(8, n_classes))

    def swap(self):
        if self.train_iter == 1:
            self.model[1] = nn.Sigmoid()

    test_an_interruption_does_not_change_the_result(lambda _: Callback(after_step=swap), False, tmp_path, model)


@pytest.mark.parametrize("event", ["after_loss", "before_backward"])
def test_a_callback_cannot_drop_the_penalty_of_another_part(event, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from fastai.callback.core import Callback\n"
        "def replace(self): self.learn.loss_grad = self.learn.loss.clone()\n"
        f"def copy(model): return Callback({event}=replace)\n"
    )
    assert run(f"{tmp_path}/mine.py:copy")[0]["status"] == "ok"
    with pytest.raises(br.InputError, match="drops what another part"):
        run(f"l1+{tmp_path}/mine.py:copy")


JOINED = """
import torch
from fastai.callback.core import Callback
from fastai.optimizer import OptimWrapper

def halve(self): next(self.model.parameters()).data.mul_(0.5)
def early(model): return Callback(after_backward=halve)
def late(model): return Callback(after_step=halve)
def replace(self): self.learn.opt = OptimWrapper(opt=torch.optim.RMSprop(self.model.parameters(), self.learn.lr))
def rms(model): return Callback(before_fit=replace)
"""


def test_a_part_that_another_would_undo_acts_or_is_refused(tmp_path):
    (mine := tmp_path / "mine.py").write_text(JOINED)

    def loss(method):
        return run(method)[0]["metrics"]["test_log_loss"]

    assert loss(f"l2:decay=0.1+{mine}:rms") == loss(f"{mine}:rms+l2:decay=0.1") != loss(f"{mine}:rms")
    assert loss(f"sam+{mine}:late") != loss("sam")
    with pytest.raises(br.InputError, match="sam would undo"):
        loss(f"sam+{mine}:early")


REFREEZES = """
from fastai.callback.core import Callback

def refreeze(self):
    first, *_, last = self.model.parameters()
    first.requires_grad_(self.epoch < 3)
    last.requires_grad_(self.epoch >= 3)
def method(model): return Callback(before_epoch=refreeze)
"""


def test_a_moving_average_follows_layers_that_are_frozen_and_thawed(tmp_path):
    (mine := tmp_path / "mine.py").write_text(REFREEZES)
    assert run(f"ema:decay=0+{mine}:method")[0]["curves"] == run(f"{mine}:method")[0]["curves"]


class Masked(nn.Linear):
    def __init__(self, shape, n_classes):
        super().__init__(shape[0], n_classes)
        self.register_buffer("mask", torch.ones_like(self.weight), persistent=False)
        self.temperature = 1.0

    def forward(self, x):
        return nn.functional.linear(x, self.weight * self.mask, self.bias) / self.temperature


class MasksForValidation(Callback):
    def before_validate(self):
        self.model.mask[0] = 0

    def after_validate(self):
        self.model.mask.fill_(1)


class HeatsUntilTheEpochEnds(Callback):
    def before_validate(self):
        self.model.temperature = 3.0

    def after_epoch(self):
        self.model.temperature = 1.0


class ShowsAnotherCopy(Callback):
    def before_validate(self):
        self.kept, self.learn.model = self.model, deepcopy(self.model).eval()
        self.model.weight.data.mul_(0.9)
        self.model.temperature = 3.0

    def after_validate(self):
        self.learn.model = self.kept


@pytest.mark.parametrize("callback", [MasksForValidation, HeatsUntilTheEpochEnds, ShowsAnotherCopy])
def test_what_only_validation_sees_is_not_dropped_from_the_score(callback):
    with pytest.raises(br.InputError, match="more than the weights for validation only"):
        run(lambda model: callback(), model=Masked)


def test_text_in_the_state_of_the_optimiser_is_not_garbled_on_resuming(tmp_path):
    def shrink(self):
        weight = next(self.model.parameters())
        if self.opt.opt.state[weight].setdefault("mode", "shrink") == "shrink":
            weight.data.mul_(0.9)

    test_an_interruption_does_not_change_the_result(lambda _: Callback(after_step=shrink), False, tmp_path)


def test_a_patch_by_a_decorator_of_torch_is_undone():
    def patch(model):
        nn.Linear.forward = torch.autocast("cpu", torch.bfloat16)(nn.Linear.forward)
        return Callback(after_pred=lambda self: setattr(self.learn, "pred", self.pred.float()))

    forward = nn.Linear.forward
    run(patch)
    assert nn.Linear.forward is forward


def test_an_import_that_patches_torch_is_refused(tmp_path, monkeypatch):
    (tmp_path / "patching.py").write_text("import torch.nn.functional as F\nF.relu = lambda x, inplace=False: x\n")
    monkeypatch.syspath_prepend(tmp_path)

    def method(model):
        import patching  # noqa: F401

        return Callback()

    relu = nn.functional.relu
    for _ in range(2):
        with pytest.raises(br.InputError, match="Importing patching replaces torch.nn.functional.relu"):
            run(method)
        assert nn.functional.relu is relu


LOSES = """
from fastai.callback.core import Callback, CancelBackwardException, CancelBatchException
from torch import nn

def size(self): return next(self.model.parameters()).square().sum()
def add(self): self.learn.loss_grad = self.learn.loss_grad + size(self)
def replace(self): self.learn.loss_grad = self.learn.loss + size(self)
def add_detached(self): self.learn.loss_grad = self.learn.loss_grad + size(self).detach()
def own_backward(self): self.loss.backward(); raise CancelBackwardException
def own_step(self): self.opt.step(); self.opt.zero_grad(); raise CancelBatchException
def shrink_decay(self): self.opt.set_hyper("wd", 0.9 * self.opt.hypers[0]["wd"])

def add_to_both(self): self.learn.loss = self.loss + size(self); add(self)
def start_afresh(self): self.learn.loss_grad = self.loss_func(self.pred, self.y)
def flood(self): self.learn.loss_grad = (self.loss_grad - 0.1).abs() + 0.1
def flip(self): self.learn.pred = self.pred if self.training else -self.pred
def thaw(self): next(self.model.parameters()).requires_grad_(self.epoch > 1)

def both(model): return Callback(after_loss=add_to_both)
def afresh(model): return Callback(after_loss=start_afresh)
def floods(model): return Callback(after_loss=flood)
def teacher(model): return Callback(after_loss=flip)
def thaws(model):
    next(model.parameters()).requires_grad_(False)
    return Callback(before_epoch=thaw, after_step=lambda self: self.model.zero_grad())
def centres(model):
    centre = next(model.parameters()).new_zeros(3).requires_grad_()
    return Callback(after_loss=lambda self: setattr(self.learn, "loss_grad", self.loss + (self.pred - centre).mean()))
def adds(model): return Callback(after_loss=add)
def replaces(model): return Callback(after_loss=replace)
def late(model): return Callback(after_backward=add)
def detached(model): return Callback(after_loss=add_detached)
def backward(model): return Callback(before_backward=own_backward)
def step(model): return Callback(before_step=own_step)
def decays(model): return Callback(after_step=shrink_decay)
def rate(model): return Callback(after_create=lambda self: setattr(self.learn, "lr", 0.5))
def batch(model): return Callback(before_fit=lambda self: setattr(self.dls, "bs", 8))
def head(model):
    name, last = list(model.named_modules())[-1]
    model.set_submodule(name, nn.Linear(last.in_features, 3))
    return []
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(LOSES)
    return lambda method: method.replace("@", f"{tmp_path}/mine.py:")


@pytest.mark.parametrize(
    "method, said",
    [
        ("@late", "after the backward pass"),
        ("@detached", "a term with no gradient"),
        ("l1+@backward", "cancels the backward pass"),
        ("ema+@step", "cancels every step"),
        ("dropout+@head", "Put it first"),
        ("@teacher", "changes learn.pred in validation"),
        ("@thaws", "that nothing trains"),
        ("@centres", "that nothing trains"),
    ],
)
def test_an_effect_that_is_lost_gets_a_warning(mine, method, said):
    with pytest.warns(UserWarning, match=said):
        run(mine(method))


@pytest.mark.parametrize(
    "method, said",
    [
        ("@adds+@replaces", "drops what another"),
        ("@both+@afresh", "drops what another"),
        ("@rate", "learn.lr"),
        ("@batch", "dls.bs"),
    ],
)
def test_an_effect_that_is_lost_is_refused(mine, method, said):
    with pytest.raises(br.InputError, match=said):
        run(mine(method))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("method", ["@replaces+@adds", "@head+dropout", "@backward", "@both+@replaces", "@floods"])
def test_parts_that_lose_nothing_get_no_warning(mine, method):
    assert run(mine(method))[0]["status"] == "ok"


def test_a_decay_that_a_callback_changed_is_kept_on_resuming(mine, tmp_path):
    test_an_interruption_does_not_change_the_result(mine("l2:decay=0.1+@decays"), True, tmp_path)


class Reloads(Callback):
    def before_epoch(self):
        if self.epoch == 1:
            self.learn.save("here")
            self.learn.load("here")


def test_saving_and_loading_does_not_end_the_schedule():
    assert run(lambda model: Reloads())[0]["curves"] == run("l2")[0]["curves"]


class CountsRows(Callback):
    def before_fit(self):
        self.model.register_forward_hook(self.count)

    def before_train(self):
        self.rows = 0

    def count(self, layer, inputs, output):
        self.rows += len(output) * self.training
        self.last = len(output)

    def after_train(self):
        assert (self.rows, self.last) == (self.dls.train.n, len(self.x))


def test_a_hook_sees_only_training_rows_in_training():
    assert run(lambda model: CountsRows())[0]["status"] == "ok"


def test_a_callback_that_ramps_the_logits_is_not_judged_by_its_rising_loss():
    def bury(self):
        if self.training:
            self.learn.pred = self.pred - 3 * self.epoch * nn.functional.one_hot(self.y, 3)

    record = run(lambda model: Callback(after_pred=bury), lr=1e-6, seed=1)[0]
    assert record["status"] == "ok" and record["curves"]["train_loss"][-1] > 10
    assert record["metrics"]["train_error"] > 60


class TidiesUp(Callback):
    def before_fit(self):
        self.hook = self.model.register_forward_hook(lambda layer, inputs, output: output.tanh())

    def after_fit(self):
        self.hook.remove()


@pytest.mark.parametrize("report", ["best", "last"])
def test_a_model_that_is_changed_back_after_the_fit_is_not_scored(report):
    with pytest.raises(br.InputError, match="no longer give its validation loss"):
        run(lambda model: TidiesUp(), metric="log-loss", report=report)


def test_a_count_on_the_recorder_is_not_lost_on_resuming(tmp_path):
    def ramp(self):
        self.recorder.seen = vars(self.recorder).get("seen", 0) + 1
        next(self.model.parameters()).data.mul_(1 - self.recorder.seen / 100)

    test_an_interruption_does_not_change_the_result(lambda _: Callback(after_step=ramp), False, tmp_path)


def test_fewer_epochs_get_a_warning():
    with pytest.warns(UserWarning, match="lowered n_epoch"):
        run(lambda _: Callback(before_fit=lambda self: setattr(self.learn, "n_epoch", 2)))


def test_a_rate_that_is_loaded_and_was_never_the_schedules_holds():
    def load(self):
        state = self.opt.opt.state_dict()
        state["param_groups"][0]["lr"] = 0.2
        self.opt.opt.load_state_dict(state)

    direct = run(lambda _: Callback(before_fit=lambda self: self.opt.set_hyper("lr", 0.2)))[0]
    assert run(lambda _: Callback(before_epoch=load))[0]["curves"] == direct["curves"]


def test_an_inner_optimiser_that_was_replaced_follows_the_schedule():
    def adam(self):
        return torch.optim.Adam(self.model.parameters(), lr=self.lr)

    inner = run(lambda _: Callback(before_fit=lambda self: setattr(self.learn.opt, "opt", adam(self))))[0]
    outer = run(lambda _: Callback(before_fit=lambda self: setattr(self.learn, "opt", OptimWrapper(opt=adam(self)))))[0]
    assert inner["curves"] == outer["curves"]


def test_the_count_of_a_hook_without_a_callback_is_not_lost_on_resuming(tmp_path):
    def fades(model):
        steps = []

        def fade(gradient):
            steps.append(1)
            return gradient / len(steps)

        next(model.parameters()).register_hook(fade)
        return []

    test_an_interruption_does_not_change_the_result(fades, False, tmp_path)


def test_a_patch_that_a_callback_makes_on_the_way_is_not_lost_on_resuming(tmp_path):
    class Smooths(Callback):
        def after_step(self):
            if self.train_iter == 1:
                torch.nn.functional.relu = lambda x, inplace=False: x.tanh()

    test_an_interruption_does_not_change_the_result(lambda model: Smooths(), False, tmp_path)


@pytest.mark.parametrize("name", ["scales", "scaler"])
def test_what_a_callback_keeps_under_the_names_of_float16_is_not_lost_on_resuming(name, tmp_path):
    class Shrinks(Callback):
        def after_step(self):
            setattr(self.learn, name, vars(self.learn).get(name, 1) * 0.99)
            next(self.model.parameters()).data *= getattr(self.learn, name)

    test_an_interruption_does_not_change_the_result(lambda model: Shrinks(), False, tmp_path)


def test_a_hook_collects_nothing_from_our_own_checks():
    def method(model):
        seen = []
        next(m for m in model.modules() if isinstance(m, nn.Linear)).register_forward_hook(lambda *a: seen.append(a[2]))

        def penalty():
            (activations,) = seen
            seen.clear()
            return 0.1 * activations.abs().mean()

        def after_loss(self):
            self.learn.loss_grad = self.learn.loss_grad + penalty()

        return Callback(after_loss=after_loss)

    record = run(method)[0]
    assert record["status"] == "ok" and record["curves"] != run("l2")[0]["curves"]


def test_a_rate_that_is_merged_into_the_hypers_holds():
    def by_operator(self):
        for hypers in self.opt.hypers:
            hypers |= {"lr": 0.001}

    def by_method(self):
        self.opt.set_hyper("lr", 0.001)

    first, second = (run(lambda model, f=f: Callback(before_batch=f))[0] for f in (by_operator, by_method))
    assert first["curves"] == second["curves"]


def test_a_penalty_sees_only_the_activations_of_its_own_batch():
    def net(shape, n_classes):
        layer = nn.Linear(shape[0], n_classes)
        layer.seen, layer.counts = [], []
        layer.register_forward_hook(lambda layer, inputs, output: layer.seen.append(output))
        return layer

    def penalty(model):
        model.counts.append(len(seen := model.seen[:]))
        model.seen.clear()
        return 0.1 * sum(output.abs().mean() for output in seen) + 0 * model.weight.sum()

    assert max(run(penalty, model=net)[1].counts) == 1


def test_fastais_unfreeze_gets_a_warning():
    with pytest.warns(UserWarning, match="what was frozen at the start stays so"):
        run(lambda model: Callback(before_epoch=lambda self: self.learn.unfreeze()))
