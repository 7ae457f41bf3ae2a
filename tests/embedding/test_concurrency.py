"""Fits and predictions that run at once give what they give alone."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV

import sessionmix as sm
from tests.embedding.children import PATIENCE
from tests.embedding.jobs import CLUSTERERS, NAMES, digest, make_job, run_job


def at_once(calls):
    """Start every call at one moment, and switch between them far more often than usual."""
    barrier, interval = Barrier(len(calls)), sys.getswitchinterval()

    def run(call):
        barrier.wait(PATIENCE)
        return call()

    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(run, calls))
    finally:
        sys.setswitchinterval(interval)


def test_fits_on_several_threads():
    calls = [partial(run_job, name, seed) for name in NAMES for seed in (0, 1)]
    expected, filters = [call() for call in calls], list(warnings.filters)
    assert at_once(calls) == expected
    assert warnings.filters == filters


@pytest.mark.parametrize("name", CLUSTERERS)
def test_threads_share_one_loaded_model(name, tmp_path):
    estimator, X = make_job(name)
    sm.save(estimator.fit(X), tmp_path / "model.smix")
    shared = sm.load(tmp_path / "model.smix")  # with nothing derived from it yet

    def serve(model, batch):
        return digest(model.transform(batch)), [model.predict([path])[0] for path in batch[:40]]

    batches = [X[start::4] for start in range(4)]
    served = at_once([partial(serve, shared, batch) for batch in batches])
    assert served == [serve(estimator, batch) for batch in batches]


@pytest.fixture(scope="module")
def _worker_processes():
    yield
    get_reusable_executor(reuse=True).shutdown()


@pytest.mark.usefixtures("_worker_processes")
@pytest.mark.parametrize(
    ("name", "parameter"), [("mixture", "n_components"), ("kmeans", "n_clusters")]
)
def test_a_grid_search_on_two_processes(name, parameter):
    estimator, X = make_job(name)
    assert X.view_times.nbytes > 2**20, "joblib would not map it into the workers' memory"

    def scores(n_jobs):
        options = {"cv": 2, "n_jobs": n_jobs, "error_score": "raise", "refit": False}
        search = GridSearchCV(estimator.set_params(n_threads=None), {parameter: [2, 3]}, **options)
        return search.fit(X).cv_results_["mean_test_score"]

    np.testing.assert_array_equal(scores(2), scores(None))
