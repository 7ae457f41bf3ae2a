"""The fit gives one result however it is driven, and moves nothing per session."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sessionmix import MultiModalBisectingKMeans, ProfileVectorizer, Site
from sessionmix._compute.partitions import Partitions
from sessionmix.datasets import make_site_sessions
from sessionmix.sessions import partitioned
from sessionmix.sessions.partitioned import PartitionedSessions, cut_into_partitions


class RemotePartitions(Partitions):
    """Pickles all that would cross a network, and records the size of each reply."""

    def __init__(self, parts, replies):
        self.parts, self.replies = parts, replies

    def __len__(self):
        return len(self.parts)

    def alongside(self, values):
        return RemotePartitions(values, self.replies)

    def map(self, function, *args):
        function = pickle.loads(pickle.dumps(function))
        columns = [
            arg.parts
            if isinstance(arg, Partitions)
            else [pickle.loads(pickle.dumps(arg))] * len(self)
            for arg in args
        ]
        return self.alongside(list(map(function, self.parts, *columns)))

    def gather(self, function, *args):
        reply = pickle.dumps(self.map(function, *args).parts)
        self.replies.append(len(reply))
        return pickle.loads(reply)


def scatter(sessions):
    parts = cut_into_partitions(sessions)
    return PartitionedSessions(RemotePartitions(parts, []), tuple(map(len, parts)), sessions.states)


@pytest.mark.parametrize("refine", [False, True])
def test_a_remote_fit_equals_the_local_fit(noisy_study, monkeypatch, refine):
    monkeypatch.setattr(partitioned, "VIEWS_PER_PARTITION", 30_000)
    sessions, site, _ = noisy_study
    weights = np.random.default_rng(0).random(len(sessions))
    arguments = {"site": site, "path_weighting": ("tfidf", "view_time"), "refine": refine}
    remote_sessions = scatter(sessions)
    local, remote = (
        MultiModalBisectingKMeans(8, **arguments, random_state=0).fit(X, sample_weight=weights)
        for X in (sessions, remote_sessions)
    )
    assert len(remote_sessions.sizes) > 2
    assert max(remote_sessions.partitions.replies) < 8 * len(sessions)
    assert not hasattr(remote, "labels_")
    assert_array_equal(remote.cluster_centers_, local.cluster_centers_)
    assert_array_equal(remote.predict(remote_sessions), local.labels_)
    assert remote.score(remote_sessions) == local.score(sessions)


def test_partitions_that_hold_one_group_each_find_the_same_clusters(monkeypatch):
    sessions, site, groups = make_site_sessions(3000, groups=[5, 4, 3, 2], noise=0, random_state=0)
    sessions = sessions[groups.argsort()]
    model = MultiModalBisectingKMeans(4, site=site, path_weighting="tfidf", random_state=0)
    vectorizer = ProfileVectorizer(site, path_weighting="tfidf")
    centers, profiles = model.fit(sessions).cluster_centers_, vectorizer.fit_transform(sessions)
    monkeypatch.setattr(partitioned, "VIEWS_PER_PARTITION", 2000)
    assert_array_equal(model.fit(sessions).labels_, np.sort(groups))
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert abs(vectorizer.fit_transform(sessions) - profiles).max() < 1e-12


@pytest.mark.parametrize("with_site", [False, True])
def test_any_number_of_threads_and_concurrent_fits_give_the_same_bits(noisy_study, with_site):
    sessions = noisy_study[0][np.arange(36_000) % 12_000]

    def fit(n_threads):
        site = noisy_study[1] if with_site else None
        model = MultiModalBisectingKMeans(7, site=site, random_state=0, n_threads=n_threads)
        return model.fit(sessions).transform(sessions[:100])

    with ThreadPoolExecutor(3) as pool:
        one, *others = pool.map(fit, [1, 2, 5])
    for other in others:
        assert_array_equal(one, other)


def test_neither_profiles_nor_a_table_of_page_pairs_are_built():
    rng = np.random.default_rng(0)
    site = Site(range(3000), features={"embedding": rng.normal(size=(3000, 200))})
    sessions = rng.integers(3000, size=(30_000, 2)).tolist()
    model = MultiModalBisectingKMeans(2, site=site, max_iter=2, random_state=0).fit(sessions[:9])
    tracemalloc.start()
    try:
        model.fit(sessions)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * min(30_000 * 200, 3000**2) / 3
