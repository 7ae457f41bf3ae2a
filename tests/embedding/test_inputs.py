"""No estimator changes what it is given, so all of them work on read-only memory maps."""

import copy

import joblib
import numpy as np
import pytest
from scipy import sparse

import sessionmix as sm
from tests.embedding.jobs import CLUSTERERS, NAMES, digest, make_job, run_job


@pytest.fixture
def mapped(tmp_path):
    """Put every array of a value in a file, mapped read-only as joblib's workers get it."""

    def dump_and_map(value):
        joblib.dump(value, tmp_path / "mapped")
        return joblib.load(tmp_path / "mapped", mmap_mode="r")

    return dump_and_map


def untidy_matrix():
    """Rows with unsorted and repeated columns, which SciPy tidies in place when it can."""
    rng = np.random.default_rng(0)
    parts = rng.uniform(1, 2, 240), rng.integers(6, size=240, dtype=np.int32)
    return sparse.csr_array((*parts, np.arange(0, 241, 4, dtype=np.int32)), shape=(60, 6))


@pytest.mark.parametrize("name", NAMES)
def test_mapped_sessions_and_parameters(name, mapped):
    estimator, X = mapped(make_job(name))
    assert digest(estimator.fit(X).transform(X)) == run_job(name)


@pytest.mark.parametrize("name", NAMES)
def test_a_mapped_model_is_used_and_saved(name, mapped, tmp_path):
    estimator, X = make_job(name)
    sm.save(model := mapped(estimator.fit(X)), tmp_path / "model.smix")
    loaded = sm.load(tmp_path / "model.smix")
    assert digest(model.transform(X)) == digest(loaded.transform(X)) == run_job(name)


def test_mapped_models_go_on_learning(mapped):
    (mixture, X), (kmeans, _) = map(make_job, CLUSTERERS)
    mapped_mixture, mapped_kmeans = mapped([mixture.fit(X), kmeans.fit(X)])
    assert not mapped_mixture.weights_.flags.writeable
    assert mapped_mixture.partial_fit(X[:500]).score(X) == mixture.partial_fit(X[:500]).score(X)
    assert mapped_kmeans.cut(2).score(X) == kmeans.cut(2).score(X)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_sessions_built_on_mapped_arrays_are_not_copied(name, mapped):
    estimator, X = make_job(name)
    codes, offsets, times, weights = mapped([X.codes, X.offsets, X.view_times, np.ones(len(X))])
    on_disk = sm.Sessions.from_codes(codes, offsets, X.states, view_times=times)
    assert np.shares_memory(on_disk.codes, codes)
    score = estimator.fit(on_disk, sample_weight=weights).score(on_disk)
    assert score == estimator.fit(X, sample_weight=np.ones(len(X))).score(X)


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (sm.MarkovMixture(2, random_state=0), np.repeat([[0, 1, 1], [2, 3, 2]], 20, axis=0)),
        *(
            (estimator, X)
            for X in (untidy_matrix(), untidy_matrix().toarray())
            for estimator in (
                sm.MultiModalBisectingKMeans(3, refine=True, random_state=0),
                sm.ProfileVectorizer(),
                sm.CorrespondenceAnalysis(),
            )
        ),
    ],
)
def test_matrices_stay_as_they_were(estimator, X, mapped):
    def fingerprint(matrix):
        return joblib.hash([matrix.data, matrix.indices] if sparse.issparse(matrix) else matrix)

    before, on_disk = fingerprint(X), mapped(X)
    expected = digest(estimator.fit(X).transform(X))
    assert fingerprint(X) == before
    assert digest(estimator.fit(on_disk).transform(on_disk)) == expected


@pytest.mark.parametrize("name", NAMES)
def test_lists_weights_and_parameters_stay_as_they_were(name):
    estimator, X = make_job(name)
    paths, weights = list(X[:400]), np.linspace(0.1, 0.9, 400)
    parameters = estimator[1].get_params() if name == "pipeline" else estimator.get_params()
    before = copy.deepcopy(paths), weights.tolist(), joblib.hash(parameters)
    estimator.fit(paths, **{"sample_weight": weights} if name in CLUSTERERS else {})
    estimator.transform(paths)
    assert (paths, weights.tolist(), joblib.hash(parameters)) == before
