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
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_ranks_keep_identical_weights(command, tmp_path):
    (tmp_path / "mine.py").write_text(WITNESS)
    methods = [f"{method}+mine.py:witness" for method in ("l2", "benford", "benford-decay", "benford-sham+dropout")]
    launch = [Path(command).with_name("torchrun"), "--nproc-per-node", 2, "--no-python"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    study = ["compare", "digits", "--model", "resnext29:depth=0.33:width=0.125", "--fractions", 0.2, "--epochs", 20]
    study += ["--seeds", 1, "--baseline", methods[0], "--methods", ",".join(methods), "--out", "out", "--json"]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    env = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    arguments = list(map(str, [*launch, command, *study, "--device", "cpu"]))
    done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr

    rows = json.loads(done.stdout)  # only the first rank prints
    assert len(rows) == 4 and rows[0]["test_error"] < 70
    baseline = torch.load(tmp_path / "0-0.pt")["weights"]
    for run in range(4):
        first, second = (torch.load(tmp_path / f"{rank}-{run}.pt") for rank in (0, 1))
        assert len(first["labels"]) == 32 and not torch.equal(first["labels"], second["labels"])
        assert all(map(torch.equal, first["weights"], second["weights"]))
        assert all(map(torch.equal, first["weights"], baseline)) == (run == 0)
