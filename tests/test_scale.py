"""However a study is run, split, killed or hindered, it gives the numbers of a plain serial run."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import torch

STUDY = ["compare", "digits", "--model", "mlp:width=32", "--fractions", "0.1", "--epochs", "60", "--seeds", "3"]
STUDY += ["--methods", "benford-sham+dropout,benford-decay+mixup"]
RUNS = 9
TROUBLE = """
import os, signal
from pathlib import Path
from fastai.callback.core import Callback

class Trouble(Callback):
    def after_step(self):
        if self.learn.train_iter == 100 and os.environ.get("TROUBLE"):
            {action}

def trouble(model):
    return Trouble()
"""


def numbers(out):
    "All that the finished runs recorded, but for their durations."
    records = [json.loads(path.read_text()) for path in (out / "runs").glob("[!.]*.json")]
    for record in records:
        record.get("metrics", {}).pop("seconds", None)
    return {record["id"]: record for record in records}


def finished(out):
    return {path.name: path.read_bytes() for path in (out / "runs").glob("[!.]*.json")}


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


@contextmanager
def started(*args, **options):
    "A process in a group of its own, all of which is gone afterwards."
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = subprocess.Popen(list(map(str, args)), start_new_session=True, **restore | quiet | options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children() if "LokyProcess" in " ".join(child.cmdline())]


def troubled(folder, action):
    (folder / "trouble.py").write_text(TROUBLE.format(action=action))
    return [*STUDY[:-1], f"{folder / 'trouble.py'}:trouble", "--seeds", 1]


@pytest.fixture(scope="module")
def serial_out(benford, tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    benford(*STUDY, "--jobs", 1, "--out", out)
    return out


@pytest.fixture(scope="module")
def serial(serial_out):
    assert len(numbers(serial_out)) == RUNS
    return numbers(serial_out)


def test_ctrl_c_keeps_finished_runs_and_the_same_command_does_the_rest(benford, command, serial, tmp_path):
    with started(command, *STUDY, "--jobs", 1, "--out", tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: len(finished(tmp_path)) >= 2)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "does the rest" in said and "Traceback" not in said
    kept = finished(tmp_path)
    assert f"{RUNS - len(kept)} of {RUNS} runs" in benford(*STUDY, "--jobs", 1, "--out", tmp_path).stderr
    assert kept.items() < finished(tmp_path).items() and numbers(tmp_path) == serial


@pytest.mark.slow
def test_two_jobs(benford, serial, tmp_path):
    benford(*STUDY, "--jobs", 2, "--out", tmp_path)
    assert numbers(tmp_path) == serial and not (tmp_path / "state").exists()


@pytest.mark.slow
def test_two_merged_shards(benford, serial, serial_out, tmp_path):
    for shard in (1, 2):
        benford(*STUDY, "--jobs", 1, "--shard", f"{shard}/2", "--out", tmp_path / str(shard))
    assert not numbers(tmp_path / "1").keys() & numbers(tmp_path / "2").keys()
    merged = benford("report", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "all", "--json")
    assert numbers(tmp_path / "all") == serial
    assert merged.stdout == benford("report", serial_out, "--json").stdout


@pytest.mark.slow
def test_dask_cluster_that_loses_a_worker(command, serial, tmp_path):
    dask, file, out = Path(command).with_name("dask"), tmp_path / "scheduler.json", tmp_path / "out"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with started(dask, "scheduler", "--port", 0, *local):
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        worker = [dask, "worker", "--nthreads", 2, *local]
        with (
            started(*worker, env=env, cwd=tmp_path) as first,
            started(*worker, env=env, cwd=tmp_path),
            started(command, *STUDY, "--cluster", json.loads(file.read_text())["address"], "--out", out) as study,
        ):
            wait_for(lambda: len(finished(out)) >= 2)
            os.killpg(first.pid, signal.SIGKILL)
            assert len(finished(out)) < RUNS and study.wait(300) == 0
    assert numbers(out) == serial


@pytest.mark.slow
def test_killed_worker(command, serial, tmp_path):
    with started(command, *STUDY, "--jobs", 2, "--out", tmp_path) as process:
        wait_for(lambda: finished(tmp_path))
        workers_of(process)[0].kill()
        assert process.wait(300) == 0
    assert numbers(tmp_path) == serial


@pytest.mark.slow
def test_kill_9_at_random_moments(benford, command, serial, tmp_path):
    rng, kept = random.Random(0), {}
    for jobs in (1, 2, 1):
        with started(command, *STUDY, "--jobs", jobs, "--out", tmp_path) as process:
            wait_for(lambda before=kept: len(finished(tmp_path)) > len(before) or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.5))
            workers = workers_of(process) if process.poll() is None else []
            process.kill()
            wait_for(lambda left=workers: all(not w.is_running() or w.status() == "zombie" for w in left), 30)
        assert kept.items() <= finished(tmp_path).items()
        kept = finished(tmp_path)
    benford(*STUDY, "--jobs", 1, "--out", tmp_path)
    assert kept.items() <= finished(tmp_path).items() and numbers(tmp_path) == serial


@pytest.mark.slow
@pytest.mark.parametrize(("jobs", "target"), [(1, "os.getpid()"), (2, "os.getppid()")])
def test_sigterm_saves_the_run_and_it_resumes_in_the_middle(benford, tmp_path, jobs, target):
    # The sleep keeps the run going until the signal has come back from its parent.
    stop = f"os.kill({target}, signal.SIGTERM); import time; time.sleep(3)"
    study = [*troubled(tmp_path, stop), "--jobs", jobs]
    benford(*study, "--jobs", 1, "--out", tmp_path / "whole")
    benford(*study, "--out", tmp_path / "out", status=143, env=os.environ | {"TROUBLE": "1"})
    assert list((tmp_path / "out/state").glob("*.pt"))
    steps = [torch.load(path)["history"]["step"] for path in (tmp_path / "out/state").glob("*.pt")]
    assert 101 in steps
    benford(*study, "--out", tmp_path / "out")
    assert numbers(tmp_path / "out") == numbers(tmp_path / "whole") and not (tmp_path / "out/state").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("jobs", "action"), [(1, "raise RuntimeError('boom')"), (2, "os.abort()")])
def test_a_crashing_run_stops_no_other_and_is_tried_again(benford, tmp_path, jobs, action):
    study = [*troubled(tmp_path, action), "--seeds", 2 if jobs == 1 else 1, "--jobs", jobs, "--out", tmp_path]
    done = benford(*study, status=1, env=os.environ | {"TROUBLE": "1"})
    statuses = {(record["spec"]["method"], record["status"]) for record in numbers(tmp_path).values()}
    assert statuses == {("l2", "ok"), ("trouble", "failed")} and "Failed: trouble" in done.stdout
    benford(*study)
    assert {record["status"] for record in numbers(tmp_path).values()} == {"ok"}


@pytest.mark.slow
def test_two_commands_on_one_folder(command, serial, tmp_path):
    both = [command, *STUDY, "--jobs", 1, "--out", tmp_path]
    with started(*both) as first, started(*both) as second:
        assert first.wait(300) == second.wait(300) == 0
    assert numbers(tmp_path) == serial and len((tmp_path / "results.csv").read_text().splitlines()) == RUNS + 1


@pytest.mark.slow
def test_full_disk_and_damaged_file(benford, serial, serial_out, tmp_path):
    out = shutil.copytree(serial_out, tmp_path / "out")
    damaged, absent, *_ = sorted((out / "runs").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:500])
    absent.unlink()
    rest = {name: text for name, text in finished(out).items() if name != damaged.name}

    # A limit on file size fails a write halfway, as a full disk does, and needs no root. The study's file just fits.
    room = max(path.stat().st_size for path in (out / "studies").iterdir()) + 50
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))}
    done = benford(*STUDY, "--jobs", 1, "--out", out, status=1, **limit)
    assert "is damaged" in done.stderr and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert rest.items() <= finished(out).items() and not absent.exists() and not list(out.rglob("*.tmp"))

    assert f"2 of {RUNS} runs" in benford(*STUDY, "--jobs", 1, "--out", out).stderr
    assert numbers(out) == serial and len(list((out / "runs").glob("*.damaged"))) == 1
