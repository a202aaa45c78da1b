"""A run diverges only when its training broke down."""

import numpy as np
import pytest
from one_run import record_of


@pytest.mark.parametrize("shift, batch_size, epochs", [(0.286, 32, 6), (0.286, 4, 1), (0, 32, 6)])
def test_a_weak_signal_or_none_is_no_divergence(shift, batch_size, epochs):
    "A shift of 0.286 deviations is an AUROC of 58%. In batches of 4, some losses are large by luck."
    rng = np.random.default_rng(0)
    y = (rng.random(5000) < 0.1).astype(int)
    x = rng.normal(size=(5000, 2)) + shift * np.outer(y, [1, 0])
    run = record_of((x, y), metric="auroc", batch_size=batch_size, epochs=epochs)
    assert run["status"] == "ok" and run["metrics"]["steps"] > 500 and run["metrics"]["test_auroc"] != 50


@pytest.mark.parametrize("lr", [1, 20, 1e30])
def test_a_wrecked_network_has_diverged(lr):
    assert record_of("digits", "mlp:width=32", lr=lr, epochs=15, splits="random")["status"] == "diverged"
