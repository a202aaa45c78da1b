"""The penalty and the decay act on the tensors that a model has at the time of the call."""

from copy import deepcopy

import pytest
import torch
from torch import nn

import benford_research as br


def assign(model):
    model.load_state_dict({name: 3 * value for name, value in model.state_dict().items()}, assign=True)


def new_head(model):
    model[2] = nn.Linear(30, 7)


def new_layer(model):
    model.append(nn.Linear(3, 40))


def materialise(model):
    weights = deepcopy(model.state_dict())
    model.to("meta").to_empty(device="cpu").load_state_dict(weights)


@pytest.mark.parametrize("given", [lambda model: model, nn.Module.parameters], ids=["module", "parameters"])
@pytest.mark.parametrize("change", [assign, new_head, new_layer, materialise, nn.Module.double])
def test_regularizers_act_as_new_ones_would(change, given):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(20, 30), nn.ReLU(), nn.Linear(30, 3))
    penalty, decay = br.BenfordPenalty(given(model)), br.BenfordDecay(given(model))
    penalty()
    change(model)
    twin = deepcopy(model)
    assert penalty() == penalty.add_grad_() == br.BenfordPenalty(twin).add_grad_()
    decay.step()
    br.BenfordDecay(twin).step()
    for mine, expected in zip(model.parameters(), twin.parameters(), strict=True):
        assert torch.equal(mine, expected) and torch.equal(mine.grad, expected.grad)


def test_some_of_a_models_parameters_stay_those():
    model = nn.Sequential(nn.Linear(20, 30), nn.Linear(30, 3))
    model.gain = nn.Parameter(torch.rand(9))
    rest = model.parameters()
    next(rest)
    assert br.BenfordPenalty(rest)() == br.BenfordPenalty(list(model.parameters())[1:])()
    assert br.BenfordPenalty(model.parameters(recurse=False))() == br.BenfordPenalty([model.gain])()
