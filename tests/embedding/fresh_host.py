"""Use the library as a new process without extras would, and print what happened as JSON."""

import json
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import warnings
from pathlib import Path

EXTRAS = {"polars", "crawleruseragents", "httpx", "protego", "selectolax", "jinja2", "matplotlib"}
EXTRAS |= {"rich", "dask", "distributed"}


class Uninstalled:
    """Makes the extras fail to import, as if they were not there."""

    def __init__(self):
        self.asked = []

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in EXTRAS:
            self.asked.append(name)
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def global_state():
    import numba
    import numpy as np
    import sklearn
    from threadpoolctl import threadpool_info

    state = {
        "NumPy's generator": np.random.get_state(),  # noqa: NPY002
        "NumPy's settings": (np.geterr(), np.get_printoptions()),
        "Python's generator": random.getstate(),
        "warnings": (warnings.filters, warnings.showwarning),
        "environment": (dict(os.environ), os.getcwd(), sys.path, sys.getrecursionlimit()),
        "thread pools": sorted(
            (pool["filepath"], pool["num_threads"]) for pool in threadpool_info()
        ),
        "scikit-learn's settings": sklearn.get_config(),
        "numba's settings": {
            key: value for key, value in vars(numba.config).items() if key.isupper()
        },
        "logging": (logging.root.level, logging.root.handlers),
        "interrupts": signal.getsignal(signal.SIGINT),
        "start method": multiprocessing.get_start_method(allow_none=True),
    }
    return {name: repr(value) for name, value in state.items()}


def changed_since(before):
    return [name for name, value in global_state().items() if value != before[name]]


def import_everything(finder):
    before = global_state()
    finder.asked.clear()
    import numba

    import sessionmix as sm

    public = [getattr(sm, name) for name in sm.__all__]
    modules = [module for name, module in sys.modules.items() if name.startswith("sessionmix.")]
    values = [value for module in modules for value in vars(module).values()]
    kernels = [value for value in values if numba.extending.is_jitted(value)]
    return {
        "n_public": len(public),
        "n_kernels": len(kernels),
        "compiled": [kernel.__name__ for kernel in kernels if kernel.signatures],
        "extras": list(finder.asked),
        "n_threads": threading.active_count(),
        "changed": changed_since(before),
    }


def fit_everything():
    from sklearn.exceptions import ConvergenceWarning

    from tests.embedding.jobs import NAMES, run_job

    warnings.simplefilter("ignore", ConvergenceWarning)  # fits without a seed may be poor ones
    before = global_state()
    for name in NAMES:
        run_job(name, seed=None)
    return {"digests": {name: run_job(name) for name in NAMES}, "changed": changed_since(before)}


def fit_after_fork():
    from tests.embedding.jobs import NAMES, run_job

    if not hasattr(os, "fork"):
        return None
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    n_threads = threading.active_count()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        digests = pool.map_async(run_job, NAMES).get(timeout=300)
        n_threads_in_child = pool.apply(threading.active_count)
    return {
        "n_threads": [n_threads, n_threads_in_child],
        "digests": dict(zip(NAMES, digests, strict=True)),
    }


def ask_for_extras(folder):
    import sessionmix as sm

    sessions = [["a", "b"], ["c"]] * 10
    (folder / "index.html").write_text("<p>Welcome</p>")
    (folder / "access.log").write_text(
        '10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 5\n'
    )
    sm.save(sm.MarkovMixture(2, random_state=0).fit(sessions), folder / "model.smix")
    model = sm.load(folder / "model.smix")
    calls = {
        "read_log": lambda: sm.read_log(folder / "access.log"),
        "analyze": lambda: sm.analyze(folder / "access.log"),
        "read_site": lambda: sm.read_site(folder),
        "display": lambda: sm.TransitionDisplay.from_estimator(model, sessions),
        "to_html": lambda: sm.ClusterReport(model, sessions).to_html(folder / "report.html"),
        "scatter": lambda: sm.distributed.scatter(sessions),
    }
    errors = {}
    for name, call in calls.items():
        try:
            call()
        except ImportError as error:
            errors[name] = str(error)
    return errors


def main():
    sys.meta_path.insert(0, finder := Uninstalled())
    import numba  # noqa: F401
    import sklearn.cluster  # noqa: F401  (what these two do to a process is their own affair)

    report = {
        "import": import_everything(finder),
        "fit": fit_everything(),
        "fork": fit_after_fork(),
    }
    with tempfile.TemporaryDirectory() as folder:
        report["missing"] = ask_for_extras(Path(folder))
    print(json.dumps(report))


if __name__ == "__main__":
    main()
