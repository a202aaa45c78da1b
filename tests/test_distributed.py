"""Two processes under `torchrun` train one model."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
import torch

# A method that leaves each rank's weights, and the labels of its first batch, where the test can find them.
WITNESS = """
import os, torch
from fastai.callback.core import Callback

class Witness(Callback):
    def before_batch(self):
        self.first_labels = getattr(self, "first_labels", self.y)

    def after_fit(self):
        seen = {"weights": [p.detach() for p in self.model.parameters()], "labels": self.first_labels}
        rank = os.environ["RANK"]
        torch.save(seen, f"{rank}-{sum(name.startswith(rank + '-') for name in os.listdir())}.pt")

def witness(model):
    model.register_parameter("unused", torch.nn.Parameter(torch.ones(3)))
    return Witness()

def shake(self):
    for p in self.model.parameters():
        p.data += 0.01 * torch.randn_like(p)

def follow(self):
    next(self.model.parameters()).data += 0.01 * self.x.mean()

def noise(model):
    return Callback(after_step=shake)

def by_slice(model):
    return Callback(after_step=follow)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def on_two_ranks(command, folder, *study):
    (folder / "mine.py").write_text(WITNESS)
    launch = [Path(command).with_name("torchrun"), "--nproc-per-node", 2, "--no-python"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    env = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    arguments = [*launch, command, "compare", "digits", *study, "--seeds", 1, "--out", "out", "--device", "cpu"]
    return subprocess.run(list(map(str, arguments)), cwd=folder, env=env, capture_output=True, text=True, timeout=600)


@pytest.mark.slow
def test_a_callback_that_parts_the_ranks_is_refused(command, tmp_path):
    done = on_two_ranks(command, tmp_path, "--model", "mlp", "--epochs", 1, "--methods", "mine.py:by_slice")
    assert done.returncode and "gives each process other weights" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_ranks_keep_identical_weights(command, tmp_path):
    alike = ("l2", "benford", "benford-decay", "benford-sham+dropout", "mine.py:noise")
    methods = [f"{method}+mine.py:witness" for method in alike]
    study = ["--model", "resnext29:depth=0.33:width=0.125", "--fractions", 0.2, "--epochs", 20, "--json"]
    done = on_two_ranks(command, tmp_path, *study, "--baseline", methods[0], "--methods", ",".join(methods))
    assert done.returncode == 0, done.stderr

    rows = json.loads(done.stdout)  # only the first rank prints
    assert len(rows) == 5 and rows[0]["test_error"] < 70
    baseline = torch.load(tmp_path / "0-0.pt")["weights"]
    for run in range(5):
        first, second = (torch.load(tmp_path / f"{rank}-{run}.pt") for rank in (0, 1))
        assert len(first["labels"]) == 32 and not torch.equal(first["labels"], second["labels"])
        assert all(map(torch.equal, first["weights"], second["weights"]))
        assert all(map(torch.equal, first["weights"], baseline)) == (run == 0)
