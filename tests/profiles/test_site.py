import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from sessionmix import MultiModalBisectingKMeans, ProfileVectorizer, Site
from tests.profiles import naive

PAGES = ["/", "/shop/laser%20printers?id=7&sort=price", "/jobs"]
TEXTS = ["Welcome home", "Laser printers, laser toner", "Jobs at home"]
LINKS = [(PAGES[0], PAGES[1]), (PAGES[0], PAGES[2]), (PAGES[2], PAGES[1])]


def words_of(site, modality, page):
    row = site.vectors(modality)[[page]]
    return dict(zip(site.vocabulary(modality)[row.indices], row.data, strict=True))


def assert_equal_sites(left, right):
    assert left.modalities == right.modalities
    for name in left.modalities:
        assert_array_equal(left.vectors(name).toarray(), right.vectors(name).toarray())
        assert_array_equal(left.vocabulary(name), right.vocabulary(name))


@given(st.lists(st.lists(st.sampled_from("abcde"), max_size=6), min_size=1, max_size=6))
def test_content_is_tfidf(documents):
    documents = [*documents, ["only", "here"]]
    site = Site(range(len(documents)), content=[", ".join(words).upper() for words in documents])
    for page, expected in enumerate(naive.tfidf(documents)):
        positive = {word: weight for word, weight in expected.items() if weight}
        assert words_of(site, "content", page) == pytest.approx(positive)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Straße STRASSE", ["strasse"]),
        ("cafe\u0301 Café", ["café"]),
        ("Привет, мир!", ["привет", "мир"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("مَرْحَبًا بالعالم", ["مَرْحَبًا", "بالعالم"]),
        ("激光打印。猫", ["激光", "光打", "打印", "猫"]),
        ("USBケーブル", ["usb", "ケー", "ーブ", "ブル"]),
        ("แมวดี", ["แม", "มว", "วด", "ดี"]),
        ("Dru\u00adcker snake_case a\u2028b", ["drucker", "snake", "case", "a", "b"]),
    ],
)
def test_words_in_any_script(text, words):
    assert set(words_of(Site([0, 1], content=[text, ""]), "content", 0)) == set(words)


def test_url_words_are_decoded_and_split():
    expected = {"shop", "laser", "printers", "id", "7", "sort", "price"}
    assert set(words_of(Site(PAGES), "url", 1)) == expected


def test_outlinks_are_rows_and_inlinks_columns_of_the_adjacency_matrix():
    site = Site(PAGES, links=[*LINKS, LINKS[0], ("/", "https://elsewhere.example/")])
    adjacency = np.array([[0, 1, 1], [0, 0, 0], [0, 1, 0]])
    assert_array_equal(site.vectors("outlink").toarray(), adjacency)
    assert_array_equal(site.vectors("inlink").toarray(), adjacency.T)
    assert list(map(tuple, site.links)) == LINKS


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_and_tables_equal_lists(make_table):
    pages = make_table({"page": PAGES, "text": [*TEXTS[:2], None]})
    links = make_table(dict(zip("ab", map(list, zip(*LINKS, strict=True)), strict=True)))
    site = Site(pages["page"], content=pages["text"], links=links)
    texts = dict(zip(PAGES[:2], TEXTS[:2], strict=True))
    assert_equal_sites(site, Site(PAGES, content=texts, links=iter(LINKS)))


def test_dense_and_sparse_features_agree_and_are_copied():
    embedding = np.array([[1.0, -2], [0, 0], [3, 4]])
    as_sparse = sparse.csr_array(embedding)
    sites = [Site(PAGES, features={"e": matrix}) for matrix in (embedding, as_sparse)]
    embedding *= 2
    as_sparse.data *= 2
    assert_equal_sites(*sites)
    assert_allclose(sites[1].features["e"].toarray(), embedding / 2)


def test_a_site_is_immutable_and_shared():
    site = Site(PAGES, content=TEXTS, links=LINKS)
    assert clone(MultiModalBisectingKMeans(site=site)).site is site
    assert copy.deepcopy(site) is site
    with pytest.raises(AttributeError):
        site.pages = []
    for array in (site.pages, site.vectors("content").data, site.vocabulary("content")):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_site_survives_plain_data_and_pickle_and_use_leaves_no_trace():
    site = Site(PAGES, content=TEXTS, links=LINKS, features={"e": np.eye(3)})
    before = joblib.hash(site)
    assert_equal_sites(site, Site(**site.to_dict()))
    assert_equal_sites(site, pickle.loads(pickle.dumps(site)))
    assert joblib.hash(site) == before


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        (None, ["page"]),
        (Site([1, 2]), ["page"]),
        (Site(PAGES), ["url"]),
        (Site(PAGES, content=TEXTS), ["content"]),
        (Site(PAGES, content=TEXTS, links=[]), ["content"]),
        (Site(PAGES, content=[None] * 3, links=LINKS), ["url", "inlink", "outlink"]),
        (Site(PAGES, content=TEXTS, features={"e": np.eye(3)}), ["content", "e"]),
    ],
)
def test_default_modalities_share_equally(site, expected):
    sessions = [PAGES if site is None else site.pages.tolist()]
    weights = ProfileVectorizer(site).fit(sessions).modality_weights_
    assert weights == dict.fromkeys(expected, 1 / len(expected))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pages": []}, "pages is empty"),
        ({"pages": "abc"}, "not a sequence"),
        ({"pages": {"a"}}, "no order"),
        ({"pages": ["a", "b", "a"]}, "'a' more than once"),
        ({"pages": ["a", 1]}, "mix strings"),
        ({"content": ["one"]}, "1 texts, but there are 3 pages"),
        ({"content": ["a", b"b", "c"]}, "Pass a str or None"),
        ({"content": {"home": "text"}}, "'home'.*'/'"),
        ({"links": ["ab"]}, r"\(source, target\) pairs"),
        ({"links": [(0, 1)]}, r"No link joins.*\(0, 1\).*'/'"),
        ({"features": np.eye(3)}, "Pass a mapping"),
        ({"features": {"url": np.eye(3)}}, "other than content"),
        ({"features": {"e": np.eye(2)}}, "2 rows, but there are 3 pages"),
        ({"features": {"e": np.full((3, 1), np.nan)}}, "NaN"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Site(**{"pages": PAGES} | arguments)
