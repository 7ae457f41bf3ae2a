"""One fit of each estimator, the same in every process and thread."""

import hashlib
from functools import cache

import numpy as np
from sklearn.pipeline import make_pipeline

import sessionmix as sm
from sessionmix.datasets import make_site_sessions

CLUSTERERS = ("mixture", "kmeans")
NAMES = (*CLUSTERERS, "vectorizer", "pipeline", "held_out", "stability")


@cache
def generated():
    """Return sessions enough for a clusterer to use several threads, and their site."""
    return make_site_sessions(20_000, groups=3, tasks_per_group=2, random_state=0)[:2]


def make_job(name, seed=0):
    """Return an estimator and its input."""
    sessions, site = generated()
    mixture = sm.MarkovMixture(3, n_init=1, random_state=seed, n_threads=2)
    kmeans = sm.MultiModalBisectingKMeans(3, site=site, random_state=seed, n_threads=2)
    validator = sm.ChiSquareClusterValidator(mixture, random_state=seed, n_threads=2)
    estimator = {
        "mixture": mixture,
        "kmeans": kmeans,
        "vectorizer": sm.ProfileVectorizer(site, n_threads=2),
        "pipeline": make_pipeline(
            sm.PageCategorizer(depth=9), validator, sm.CorrespondenceAnalysis()
        ),
        "held_out": sm.HeldOutKSelector(mixture, k_range=[2, 3]),
        "stability": sm.StabilityKSelector(
            kmeans, k_range=[2, 3], n_subsamples=4, random_state=seed
        ),
    }[name]
    return estimator, sessions if name in CLUSTERERS else sessions[:400]


def run_job(name, seed=0):
    """Fit and transform, and return a digest of the result's bits."""
    estimator, X = make_job(name, seed)
    return digest(estimator.fit(X).transform(X))


def digest(result):
    dense = result.toarray() if hasattr(result, "toarray") else result
    return hashlib.sha256(np.ascontiguousarray(dense)).hexdigest()
