"""Gives each notebook of `nbdev-test` a process of its own, as `make test` does."""

import multiprocessing
import os
from functools import partial

from fastcore.parallel import parallel

# Nothing of ours is among them, and nothing here starts threads, which a fork would break.
PRELOADED = [
    "torch",
    "torchvision",
    "fastai.learner",
    "numba.np.arraymath",
    "pandas",
    "scipy.stats",
    "sklearn.datasets",
    "sklearn.ensemble",
    "matplotlib.pyplot",
    "seaborn",
    "pytest",
    "ipykernel.kernelapp",
]


def afresh(test, notebook, **options):
    # As in a new kernel. Otherwise each worker of a data loader would inherit `forkserver`, and import torch again.
    multiprocessing.set_start_method(None, force=True)
    return test(notebook, **options)


def one_process_each(test, notebooks, **options):
    return parallel(partial(afresh, test), notebooks, max_tasks_per_child=1, **options)


def isolate(cells):
    "nbdev's `test_setup`. Its workers would run one notebook after another, each with the catalogs that the last left."
    import nbdev.test

    os.environ.update(BENFORD_OFFLINE="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", LOKY_MAX_CPU_COUNT="1")
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it once, when torchvision imports it
    multiprocessing.set_forkserver_preload([*PRELOADED, "nbdev.test"])
    nbdev.test.parallel = one_process_each
