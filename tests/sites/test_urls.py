import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessionmix.io.urls import normalize_url


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("/Shop/hats", "/Shop/hats"),
        ("HTTPS://user@example.org:8443", "/"),
        ("http://example.org?q=/x", "/"),
        ("/a/b/c/./../../g", "/a/g"),  # RFC 3986, 5.2.4
        ("/../a/..", "/"),
        ("//a///b/", "/a/b/"),
        ("/a/index.html?x=1#y", "/a/"),
        ("/myindex.html", "/myindex.html"),
        ("/.well-known/x", "/.well-known/x"),
        ("/%7euser/%2e%2E/a%2fb", "/a%2Fb"),
        ("/café au lait", "/caf%C3%A9%20au%20lait"),
        ("/100%", "/100%25"),
        ("/cart;jsessionid=AB12?x", "/cart"),
    ],
)
def test_labels(url, label):
    assert normalize_url(url) == label


def test_kept_parameters_are_sorted_and_spelt_one_way():
    assert normalize_url("/s?q=a+b&x=1&id=%37", ["id", "q"]) == "/s?id=7&q=a%20b"
    assert normalize_url("/s?q=a%26b%2bc", ["q"]) == "/s?q=a%26b%2Bc"
    assert normalize_url("/s?i=1", "id") == "/s"


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"/.%?#&=+ aé;", "%2e", "%2F", "index.html", "q=", "http://"])))
def test_a_label_is_its_own_label(pieces):
    label = normalize_url("".join(pieces), ["q"])
    assert label.startswith("/")
    assert normalize_url(label, ["q"]) == label
