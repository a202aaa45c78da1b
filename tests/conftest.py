"""Fixtures shared by the checks of the whole program."""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from forking import forked_command

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it once, when torchvision imports it
os.environ["BENFORD_OFFLINE"] = "1"  # no test downloads a data set


@pytest.fixture(scope="session")
def data_dir():
    "The folder of real data sets. A test that asks for it is skipped where there is none."
    folder = os.environ.get("BENFORD_DATA")
    if not folder:
        pytest.skip("set BENFORD_DATA to run the checks on the large data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def command():
    "The installed `benford` program."
    return str(Path(sys.executable).with_name("benford"))


@pytest.fixture(scope="session")
def benford(command):
    "Run `benford` in a process of its own, and check its exit status."

    def run(*args, status=0, **options):
        args = list(map(str, args))
        is_serial = args[0] in ("audit", "fit", "predict", "report") or ("--jobs", "1") in pairwise(args)
        if is_serial and not options:  # this saves the imports; a command with workers starts as a user's does
            done = forked_command(args, timeout=900)
        else:
            done = subprocess.run([command, *args], capture_output=True, text=True, timeout=900, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def no_report(monkeypatch):
    "Studies in this process skip their report, whose figures take longer than a small study's runs."
    monkeypatch.setattr("benford_research.experiments.runner.write_report", lambda *arguments: None)


@pytest.fixture
def tmp_path(tmp_path):
    "One level down, since a table's files are sought in neighbouring folders, which would be those of other tests."
    (tmp_path / "work").mkdir()
    return tmp_path / "work"
