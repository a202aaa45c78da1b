"""A run as `compare` would do it, without the seconds that a report takes."""

from benford_research.experiments.compare import make_study
from benford_research.experiments.execute import execute
from benford_research.experiments.study import list_runs


def record_of(data, model=None, method="l2", **options):
    study, known = make_study(data, model, baseline=method, methods=[], seeds=1, **options)
    (run,), (loaded,) = list_runs(study), known.values()
    return execute(run.on(loaded), loaded)[0]
