"""AccessLog.to_site."""

import pytest

from tests.logs.lines import line


def links(log, **options):
    found = log.to_site(**options).links
    return None if found is None else sorted(map(tuple, found.tolist()))


def test_links_come_from_the_sites_own_referrers(read):
    log = read(
        [
            *[line("/b", referrer="https://search.example/")] * 5,
            line("/"),
            line("/a?from=x", referrer="https://shop.example/index.html"),
            line("/b", referrer="http://www.shop.example/a?page=2"),
            line("/b", referrer="https://shop.example/b"),
            line("/b", referrer="https://shop.example/never-viewed"),
            line("/logo.png", referrer="https://shop.example/a"),
        ]
    )
    assert log.to_site().pages.tolist() == ["/", "/a", "/b"]
    assert links(log) == [("/", "/a"), ("/a", "/b")]
    assert links(log, hosts="search.example") == [("/", "/b")]


def test_a_search_engine_is_not_taken_for_the_site(read):
    assert links(read([line("/"), line("/a", referrer="https://search.example/")])) is None


def test_links_cross_virtual_hosts_and_keep_parameters(read):
    shop, blog = "shop.example 192.0.2.1", "blog.example 192.0.2.1"
    lines = [
        line("/?id=1", client=shop),
        line("/", client=blog, referrer="https://shop.example/?id=1&x=2"),
        line("/a", client=shop, referrer="https://blog.example/"),
    ]
    expected = [("/?id=1", "blog.example/"), ("blog.example/", "/a")]
    assert links(read(lines, keep_parameters=["id"])) == expected


def test_a_log_without_page_views_has_no_site(read):
    with pytest.raises(ValueError, match="no page views"):
        read([line("/logo.png")]).to_site()
