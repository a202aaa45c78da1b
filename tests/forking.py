"""Jupyter kernels and commands that start in a blink: each is forked from a process that has the heavy libraries."""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from jupyter_client import BlockingKernelClient, write_connection_file

from tools.testing import PRELOADED

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload([*PRELOADED, "ipykernel.debugger"])


def settle(folder, env):
    gc.freeze()  # a collection would touch, and so copy, every page of the libraries
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # or `TMPDIR` is not read again
    multiprocessing.set_start_method(None, force=True)  # as in a process that was started afresh


def serve(connection_file, folder, env):
    import matplotlib
    from ipykernel.kernelapp import IPKernelApp

    settle(folder, env)
    app = IPKernelApp.instance()
    app.initialize(["-f", connection_file, "--HistoryManager.enabled=False"])
    matplotlib.use("module://matplotlib_inline.backend_inline")
    sys.argv = sys.argv[:1]
    app.start()


@contextmanager
def forked_kernel(folder, env):
    "A client of a new kernel that works in `folder`."
    with tempfile.TemporaryDirectory() as scratch:
        file, _ = write_connection_file(f"{scratch}/kernel.json", transport="ipc", ip=f"{scratch}/socket", key=b"test")
        process = context.Process(target=serve, args=(file, folder, env | {"TMPDIR": scratch}))
        process.start()
        client = BlockingKernelClient(connection_file=file)
        client.load_connection_file()
        client.start_channels(hb=False)  # a busy machine misses heartbeats
        try:
            client.wait_for_ready(timeout=120)
            yield client
        finally:
            process.kill()  # asked to stop, it would wait ten seconds for loky's tracker, which ends after it
            process.join()
            client.stop_channels()


def run_command(arguments, folder, env, scratch):
    for stream in (1, 2):
        os.dup2(os.open(f"{scratch}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    settle(folder, env)
    sys.argv = ["benford", *arguments]
    from benford_research.cli import main

    main()


def forked_command(arguments, timeout):
    "Run `benford` as `subprocess.run` would, in a process that has none of the package imported."
    with tempfile.TemporaryDirectory() as scratch:
        process = context.Process(target=run_command, args=(arguments, os.getcwd(), dict(os.environ), scratch))
        process.start()
        process.join(timeout)
        process.kill()
        printed = (Path(scratch, stream).read_text() for stream in "12")
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)
