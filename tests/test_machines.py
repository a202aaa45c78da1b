"""The main job on machines with more cores and devices than ours, and under a scheduler's signals."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from test_scale import numbers, started, wait_for

import benford_research as br

# Resized images are streamed, and these runs are long enough to get loaders.
STUDY = ["compare", "digits", "--image-size", 16, "--model", "mlp:width=8", "--epochs", 5]
STUDY += ["--baseline", "mine.py:witness", "--methods", "mine.py:witness"]
WITNESS = """
import multiprocessing, os, time
from pathlib import Path
from fastai.callback.core import Callback

class Witness(Callback):
    def after_step(self):
        if self.learn.train_iter == 10:
            Path(f"{os.getpid()}.loaders").write_text(str(len(multiprocessing.active_children())))
            while "PAUSE" in os.environ and not Path("go").exists():
                time.sleep(0.05)

def witness(model):
    return Witness()
"""
TROUBLE = """
import os, signal
from fastai.callback.core import Callback

class Trouble(Callback):
    def after_step(self):
        if os.environ["TROUBLE"] == "stop" and self.learn.train_iter == 2:
            signal.raise_signal(signal.SIGTERM)
        if os.environ["TROUBLE"] == "memory":
            raise MemoryError("out of memory")

def trouble(model):
    return Trouble()
"""


def as_on(cores):
    "A command line's start, for a program that believes in this many cores."
    return [
        sys.executable,
        "-c",
        f"import loky; loky.cpu_count = lambda: {cores}; from benford_research.cli import main; main()",
    ]


def finish(folder, *args, **options):
    "The exit status and the messages of a command, which has a process group of its own."
    with (folder / "said").open("w") as said, started(*args, cwd=folder, stderr=said, **options) as process:
        process.wait(400)
    return process.returncode, (folder / "said").read_text()


def loaders(folder):
    return {int(path.read_text()) for path in folder.glob("*.loaders")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(WITNESS)
    return tmp_path


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    (folder / "mine.py").write_text(WITNESS)
    status, said = finish(folder, *as_on(1), *STUDY, "--seeds", 2, "--jobs", 1)
    assert status == 0 and loaders(folder) == {0}, said
    return numbers(folder / "runs")


@pytest.mark.slow
@pytest.mark.parametrize(("cores", "each"), [(4, 1), (16, 7)])
def test_two_jobs_with_loaders(cores, each, serial, folder):
    status, said = finish(folder, *as_on(cores), *STUDY, "--seeds", 2, "--jobs", 2)
    assert status == 0 and "Traceback" not in said, said
    assert loaders(folder) == {each} and numbers(folder / "runs") == serial


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cores", "jobs", "number"), [(2, 1, signal.SIGTERM), (2, 1, signal.SIGINT), (4, 2, signal.SIGTERM)]
)
def test_a_signal_to_the_whole_group_saves_and_stops(cores, jobs, number, serial, folder):
    study = [*as_on(cores), *STUDY, "--seeds", 2, "--jobs", jobs]
    with started(*study, cwd=folder, env=os.environ | {"PAUSE": "1"}, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: len(list(folder.glob("*.loaders"))) == jobs, 400)
        os.killpg(process.pid, number)  # from outside, for a loader obeys its parent
        time.sleep(2)  # for the signal to do its harm
        (folder / "go").touch()
        said = process.communicate(timeout=400)[1]
    assert process.returncode == 128 + number and "Traceback" not in said, said
    assert loaders(folder) == {1} and not numbers(folder / "runs")
    assert 11 in [torch.load(path)["history"]["step"] for path in folder.glob("runs/state/*.pt")]
    status, said = finish(folder, *as_on(1), *STUDY, "--seeds", 2, "--jobs", 1)
    assert "will go on from a saved state" in said and numbers(folder / "runs") == serial


@pytest.mark.slow
def test_dask_workers_get_loaders_and_pass_on_what_they_fail(serial, folder):
    dask, file = Path(sys.executable).with_name("dask"), folder / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    env = os.environ | {"BENFORD_CACHE": str(folder / "cache")}
    worker = [dask, "worker", "--nthreads", 1, *local, "--preload"]
    (folder / "good.py").write_text("import loky; loky.cpu_count = lambda: 4")
    (folder / "bad.py").write_text("import torch; torch.nn.functional.cross_entropy = None")
    with started(dask, "scheduler", "--port", 0, *local):
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with (
            started(*worker, "good.py", env=env, cwd=folder),
            started(*worker, "bad.py", env=env, cwd=folder),
            pytest.importorskip("distributed").Client(address, set_as_default=False) as client,
        ):
            client.wait_for_workers(2, timeout=180)
            status, said = finish(folder, *as_on(1), *STUDY, "--seeds", 2, "--cluster", address)
    assert status == 0 and "were done on another worker" in said, said
    assert loaders(folder) == {1} and numbers(folder / "runs") == serial


def test_a_failure_keeps_the_saved_state(tmp_path, monkeypatch, no_report):
    (tmp_path / "mine.py").write_text(TROUBLE)

    def compare(trouble):
        monkeypatch.setenv("TROUBLE", trouble)
        return br.compare(
            "iris", baseline=f"{tmp_path}/mine.py:trouble", methods=[], seeds=1, epochs=3, out=tmp_path
        ).runs

    with pytest.raises(KeyboardInterrupt):
        compare("stop")
    (state,) = tmp_path.glob("state/*.pt")
    assert compare("memory").status[0] == "failed" and state.exists()
    assert compare("none").status[0] == "ok" and not state.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("devices", "status", "told"),
    [
        (["cpu", "cuda:99"], "ok", "cuda:99 is retired"),
        (["cpu", "cpu:1"], "ok", "failed on cpu:1"),
        (["cuda:98", "cuda:99"], "failed", "is retired"),
    ],
)
def test_a_bad_device_gives_up_its_runs(devices, status, told, tmp_path, monkeypatch, recwarn, no_report):
    "`cpu:1` stands for a GPU that answers, but is full."

    def full(model):
        frame = sys._getframe()
        while frame and "task" not in frame.f_locals:
            frame = frame.f_back
        if frame and getattr(frame.f_locals["task"], "device", None) == "cpu:1":
            raise torch.OutOfMemoryError
        return []

    monkeypatch.setattr("benford_research.experiments.runner.worker_devices", lambda *_: devices)
    runs = br.compare("iris", baseline=full, methods=[], seeds=6, epochs=1, jobs=2, out=tmp_path).runs
    assert runs.status.tolist() == [status] * 6
    assert any(told in str(warning.message) for warning in recwarn)
