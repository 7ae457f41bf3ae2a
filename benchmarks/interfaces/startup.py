"""The cost of importing sessionmix and of the first fit, each in a new process."""

import compileall
import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import sessionmix
from benchmarks.measure import print_header, print_row

_SCRIPT = """
import time
{}
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
_REFERENCE = "import numba, sklearn.cluster"
_IMPORT = "import sessionmix as sm"
_SESSIONS = """
import random
random.seed(0)
X = [[f"/{i % 3}/{random.randrange(6)}" for _ in range(random.randint(1, 9))] for i in range(300)]
"""
_CLUSTERERS = ("MarkovMixture", "MultiModalBisectingKMeans")


def _seconds(setup, statement, **variables):
    command = [sys.executable, "-c", _SCRIPT.format(setup, statement)]
    return float(subprocess.check_output(command, env=os.environ | variables))


def startup():
    compileall.compile_dir(sessionmix.__path__[0], quiet=1)  # as pip does for every package
    rounds = [[_seconds("", statement) for statement in (_REFERENCE, _IMPORT)] for _ in range(3)]
    reference, importing = map(min, zip(*rounds, strict=True))
    print_header("Starting up", "step", "seconds", "times the first row", "target")
    print_row(f"`{_REFERENCE}`", reference, 1.0, "")
    print_row("`import sessionmix`", importing, importing / reference, "at most 1.2")
    for name in _CLUSTERERS:
        with TemporaryDirectory() as folder:
            for cache, target in (("cold", 8), ("warm", 1)):
                fit = f"sm.{name}(3, random_state=0).fit(X)"
                seconds = _seconds(_IMPORT + _SESSIONS, fit, NUMBA_CACHE_DIR=folder)
                step = f"first `{name}.fit`, {cache} cache"
                print_row(step, seconds, seconds / reference, f"at most {target}")
