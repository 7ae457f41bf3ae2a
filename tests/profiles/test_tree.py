import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sessionmix import MultiModalBisectingKMeans


@pytest.fixture(scope="module")
def sessions(noisy_study):
    return noisy_study[0][:1200]


@pytest.fixture(scope="module")
def model(sessions, noisy_study):
    return MultiModalBisectingKMeans(12, site=noisy_study[1], random_state=0).fit(sessions)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("strategy", ["clearest_split", "largest_gain", "largest_cluster"])
def test_cut_equals_a_fresh_fit(sessions, noisy_study, strategy, refine):
    def fit(k):
        arguments = {"site": noisy_study[1], "bisecting_strategy": strategy, "refine": refine}
        return MultiModalBisectingKMeans(k, **arguments, random_state=3).fit(sessions)

    full = fit(10)
    for k in (1, 2, 7, 10):
        cut, fresh = full.cut(k, sessions if refine else None), fit(k)
        assert cut.get_params() == fresh.get_params()
        assert_array_equal(cut.labels_, fresh.labels_)
        assert_array_equal(cut.predict(sessions), fresh.labels_)
        assert_array_equal(cut.transform(sessions), fresh.transform(sessions))
        for ours, theirs in zip(cut.tree_, fresh.tree_, strict=True):
            assert_array_equal(ours, theirs)
    assert full.n_clusters == full.n_clusters_ == len(set(full.labels_)) == 10


def test_the_tree_agrees_with_itself_and_the_labels(model, sessions):
    tree = model.tree_
    inner = np.flatnonzero(tree.label < 0)
    assert_array_equal(tree.children[inner], 2 * tree.split_order[inner, None] + [1, 2])
    assert_array_equal(tree.parent[tree.children[inner]].T, [inner, inner])
    assert_array_equal(tree.depth[1:], tree.depth[tree.parent[1:]] + 1)
    assert_array_equal(tree.label[tree.leaves], np.arange(12))
    assert_array_equal(tree.gain > 0, tree.label < 0)
    paths = model.decision_path(sessions).toarray()
    assert_array_equal(paths.sum(axis=0), tree.size)
    for node, is_under in enumerate(paths.T):
        assert_array_equal(is_under, np.isin(model.labels_, tree.labels_under(node)))


@pytest.mark.parametrize("seed", range(5))
def test_prune_merges_exactly_the_clusters_under_its_nodes(model, sessions, seed):
    tree, rng = model.tree_, np.random.default_rng(seed)
    nodes = rng.choice(np.flatnonzero(tree.depth == 2), 2, replace=False)
    merged = np.arange(12)
    for node in nodes:
        merged[tree.labels_under(node)] = 100 + node
    pruned = model.prune(nodes)
    pairs = set(zip(merged[model.labels_], pruned.labels_, strict=True))
    assert len(pairs) == len(set(merged)) == pruned.n_clusters_ == pruned.n_clusters
    assert_array_equal(pruned.predict(sessions), pruned.labels_)
    assert_array_equal(pruned.tree_.size[pruned.tree_.leaves], np.bincount(pruned.labels_))
    assert model.top_features(nodes=nodes)[0] in pruned.top_features()
    assert_array_equal(pruned.cut(2).labels_, model.cut(2).labels_)


def test_bad_cuts_are_refused(model, sessions):
    with pytest.raises(ValueError, match=r"k=13 is out of range\. Pass 1 to 12"):
        model.cut(13)
    with pytest.raises(ValueError, match="nodes=23 is out of range"):
        model.prune([23])
    with pytest.raises(ValueError, match="both 3 and its ancestor 0"):
        model.prune([3, 0])
    with pytest.raises(ValueError, match=r"cut\(k, X\)"):
        MultiModalBisectingKMeans(3, refine=True).fit(sessions).cut(2)
