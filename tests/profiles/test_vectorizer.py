import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sessionmix import ProfileVectorizer, Sessions, Site
from sessionmix.sessions import partitioned
from tests.profiles import naive

LETTERS = Site(list("ABCDE"))
NAN = math.nan


def path_weights(sessions, path_weighting, site=LETTERS):
    vectorizer = ProfileVectorizer(site, path_weighting=path_weighting).fit(sessions)
    return vectorizer.path_weights(sessions).toarray()


@pytest.mark.parametrize(
    ("path_weighting", "expected"),
    [
        ("uniform", [1, 1, 0, 1, 0]),
        ("position", [1, 2, 0, 3, 0]),
        ("view_time", [10, 20, 0, 15, 0]),
        ("auto", [10, 20, 0, 15, 0]),
        (("position", "view_time"), [10, 40, 0, 45, 0]),
        ("tfidf", [0, math.log(2) ** 2, 0, math.log(2) ** 2, 0]),
    ],
)
def test_the_papers_worked_path_weights(path_weighting, expected):
    sessions = Sessions([list("ABD"), ["A"]], view_times=[[10, 20, 15], [5]])
    assert_allclose(path_weights(sessions, path_weighting)[0], expected)


views = st.tuples(st.sampled_from("ABCDEX"), st.sampled_from([0, 0.1, 2, 7.3, 1800, NAN]))


@given(
    st.lists(st.lists(views, min_size=1, max_size=7), max_size=8),
    st.sets(st.sampled_from(["uniform", "tfidf", "position", "view_time"]), min_size=1),
)
def test_path_weights_equal_the_plain_restatement(timed_sessions, factors):
    timed_sessions = [*timed_sessions, [("A", 3.0)] * 60]  # so that most views match the site
    pages = [[page for page, _ in session] for session in timed_sessions]
    times = [[time for _, time in session] for session in timed_sessions]
    actual = path_weights(Sessions(pages, view_times=times), tuple(sorted(factors)))
    assert_allclose(actual, naive.path_weights(pages, times, list("ABCDE"), factors), rtol=1e-12)


def test_unknown_times_take_the_training_median():
    train = Sessions([list("AAAB"), list("BC")], view_times=[[1, 2, 90, NAN], [8, NAN]])
    vectorizer = ProfileVectorizer(LETTERS).fit(train)
    timed = Sessions([list("ABE")], view_times=[[50, NAN, NAN]])
    assert_allclose(vectorizer.path_weights(timed).toarray(), [[50, 8, 0, 0, 2]])
    assert_allclose(vectorizer.path_weights([list("AB")]).toarray(), [[2, 8, 0, 0, 0]])


def test_partitions_combine_their_medians_by_weight(monkeypatch):
    monkeypatch.setattr(partitioned, "VIEWS_PER_PARTITION", 4)
    times = [[1, 2, 3, NAN], [9, 5, NAN, NAN]]
    sessions = Sessions([list("AAAB"), list("ABBB")], view_times=times)
    vectorizer = ProfileVectorizer(LETTERS).fit(sessions)
    assert_allclose(vectorizer.path_weights([list("AB")]).toarray(), [[2, 5, 0, 0, 0]])


@pytest.mark.parametrize("times", [None, [[NAN, NAN]], [[0, NAN]]])
def test_auto_is_uniform_without_usable_times(times):
    vectorizer = ProfileVectorizer().fit(Sessions([list("AB")], view_times=times))
    assert vectorizer.path_weighting_ == ("uniform",)


@pytest.mark.parametrize("n_sessions", [50, 1500, 12_000])  # from no tabulated hubs to many
def test_dot_products_are_weighted_cosines(noisy_study, n_sessions):
    sessions, plain_site, _ = noisy_study
    embedding = np.random.default_rng(0).normal(size=(len(plain_site), 5))
    site = Site(**plain_site.to_dict() | {"features": {"embedding": embedding}})
    weights = dict(zip(site.modalities, range(1, 7), strict=True))
    vectorizer = ProfileVectorizer(site, weights).fit(sessions)
    actual = vectorizer.transform(sessions[:n_sessions])[:50]
    expected = naive.profiles(vectorizer.path_weights(sessions[:50]).toarray(), site, weights)
    similarity = naive.similarity(expected, expected, weights) / sum(weights.values())
    assert_allclose((actual @ actual.T).toarray(), similarity, atol=1e-12)
    assert actual.shape[1] == len(vectorizer.get_feature_names_out())


def test_a_modality_without_weight_adds_nothing():
    site = Site(list("ABC"), content=["one", "", "two"], links=[("A", "B")])
    profiles = ProfileVectorizer(site).fit_transform([["A"], ["B"], ["A", "B", "X"], ["X"]])
    assert_allclose((profiles @ profiles.T).diagonal(), [0.75, 0.25, 1, 0])


def test_a_matrix_is_taken_as_path_weights(study):
    sessions, site, _ = study
    vectorizer = ProfileVectorizer(site).fit(sessions)
    paths = vectorizer.path_weights(sessions)
    for matrix in (paths, paths.toarray(), sparse.coo_matrix(paths)):
        profiles = ProfileVectorizer(site).fit_transform(matrix)
        assert_allclose(profiles.toarray(), vectorizer.transform(sessions).toarray())


def test_unvisited_states_make_no_columns():
    sessions = Sessions([["a", "c"], ["b"]])[:1]
    assert_array_equal(
        ProfileVectorizer().fit(sessions).get_feature_names_out(), ["page:a", "page:c"]
    )


def test_profiles_feed_another_clusterer(study):
    sessions, site, groups = study
    pipeline = make_pipeline(ProfileVectorizer(site), KMeans(5, n_init=3, random_state=0))
    assert adjusted_rand_score(groups, pipeline.fit_predict(sessions)) > 0.95


def test_pages_spelled_another_way_are_refused_with_an_example_of_each(study):
    sessions, site, _ = study
    as_urls = [[f"https://example.org{page}" for page in session] for session in sessions]
    with pytest.raises(ValueError, match=r"0\.0%.*'https://example\.org/'.*has '/\w+/\w+/7'"):
        ProfileVectorizer(site).fit(as_urls)
    with pytest.raises(ValueError, match="Spell them alike"):
        ProfileVectorizer(site).fit(sessions).transform(as_urls)
    only_home = [[page if page == "/" else f"{page}.html" for page in pages] for pages in sessions]
    with pytest.raises(ValueError, match=r"on 1 of.*\.html"):
        ProfileVectorizer(site).fit(only_home)


def test_a_long_tail_of_unknown_pages_is_accepted():
    sessions = [["A", f"junk{index}", f"more{index}"] for index in range(100)]
    assert_array_equal(path_weights(sessions, "auto"), [[1, 0, 0, 0, 0]] * 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"site": "mirror/"}, "not a Site"),
        ({"modality_weights": [1]}, "not a mapping"),
        ({"modality_weights": {"content": 1}}, "With no site there is only 'page'"),
        ({"site": LETTERS, "modality_weights": {"inlink": 1}}, "The site has 'url', 'page'"),
        ({"modality_weights": {"page": -1}}, "out of range"),
        ({"modality_weights": {"page": 0}}, "positive weight"),
        ({"path_weighting": "time"}, "'view_time'"),
        ({"path_weighting": ()}, "each factor once"),
        ({"path_weighting": "view_time"}, "no view times"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ProfileVectorizer(**arguments).fit([["A"]])


@parametrize_with_checks([ProfileVectorizer()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
