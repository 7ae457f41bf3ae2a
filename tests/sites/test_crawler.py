import gzip
import time
from functools import partial

import numpy as np
import pytest

import sessionmix as sm
from tests.sites.loopback import serving

crawl = partial(sm.crawl_site, delay=0)
HTML = {"Content-Type": "text/html"}


def links(*hrefs):
    return "".join(f'<a href="{href}">to</a>' for href in hrefs)


def moved(location):
    return 302, {"Location": location}, b""


def robots(text):
    return 200, {"Content-Type": "text/plain"}, text.encode()


def chain(n_pages):
    return {"/": links("/1")} | {f"/{n}": links(f"/{n + 1}") for n in range(1, n_pages)}


def test_text_links_and_each_page_once():
    routes = {
        "/": "<h1>Home</h1>" + links("a", "/a?utm=1", "/a#top", "docs", "x.png", "data", "gone"),
        "/a": "<p>Café</p>" + links("/index.html", "mailto:a@example.org", "http://[bad"),
        "/docs": moved("/docs/"),
        "/docs/": (200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(links("../a").encode())),
        "/data": (200, {"Content-Type": "application/json"}, b"{}"),
    }
    with serving(routes) as server:
        site = crawl(server.url)
    assert site.pages.tolist() == ["/", "/a", "/docs/"]
    assert site.content[1] == "Café to to to"
    assert site.links.tolist() == [["/", "/a"], ["/", "/docs/"], ["/a", "/"], ["/docs/", "/a"]]
    assert server.requests == ["/robots.txt", "/", "/a", "/docs", "/docs/", "/data", "/gone"]
    assert server.user_agents == {"sessionmix-crawler"}


def test_kept_parameters_make_pages():
    routes = {"/": links("p?id=1&x=1", "p?x=2&id=1", "p?id=2"), "/p?id=1&x=1": "1", "/p?id=2": "2"}
    with serving(routes) as server:
        site = crawl(server.url, keep_parameters=["id"])
    assert site.pages.tolist() == ["/", "/p?id=1", "/p?id=2"]


def test_the_charset_of_the_header_counts():
    page = 200, {"Content-Type": "text/html; charset=koi8-r"}, "Привет".encode("koi8-r")
    with serving({"/": page}) as server:
        assert crawl(server.url).content == ("Привет",)


def test_robots_rules_hold_for_links_redirects_and_other_spellings():
    routes = {
        "/robots.txt": robots("User-agent: *\nDisallow: /private\nDisallow: /*?print"),
        "/": links("/private/a", "/%70rivate/b", "/x/%2e%2e/private", "/hop", "/ok?print", "/ok"),
        "/hop": moved("/private/c"),
        "/ok": "fine",
    }
    with serving(routes) as server:
        assert crawl(server.url).pages.tolist() == ["/", "/ok"]
    assert server.requests == ["/robots.txt", "/", "/hop", "/ok"]


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        (robots("User-agent: sessionmix-crawler\nDisallow: /"), ValueError, "forbids /"),
        ((500, {}, b""), ConnectionError, "robots.txt answered 500"),
        (robots("User-agent: *\nCrawl-delay: 9999"), ConnectionError, "max_seconds"),
    ],
)
def test_nothing_is_fetched_without_leave(rules, error, message):
    with (
        serving({"/robots.txt": rules, "/": "home"}) as server,
        pytest.raises(error, match=message),
    ):
        crawl(server.url)
    assert server.requests == ["/robots.txt"]


def test_nofollow_links_are_recorded_but_not_followed():
    routes = {
        "/": '<a rel="nofollow" href="/no">x</a>' + links("/meta", "/header"),
        "/meta": '<meta name="ROBOTS" content="noindex, nofollow">' + links("/no", "/"),
        "/header": (200, HTML | {"X-Robots-Tag": "nofollow"}, links("/no").encode()),
    }
    with serving(routes) as server:
        assert ["/meta", "/"] in crawl(server.url).links.tolist()
    assert "/no" not in server.requests


def test_stays_on_its_origin():
    with serving({"/": "elsewhere"}) as other:
        routes = {
            "/": links(other.url, other.url.removeprefix("http:"), "/out", "/loop"),
            "/out": moved(other.url),
            "/loop": moved("/loop"),
        }
        with serving(routes) as server:
            assert crawl(server.url).pages.tolist() == ["/"]
            with pytest.raises(ValueError, match="redirects to another origin"):
                crawl(f"{server.url}/out")
            routes["/robots.txt"] = moved(f"{other.url}/robots.txt")
            with pytest.raises(ValueError, match="redirects to another origin"):
                crawl(server.url)
    assert other.requests == []


@pytest.mark.parametrize(("delay", "rules"), [(0.05, ""), (0, "User-agent: *\nCrawl-delay: 0.05")])
def test_waits_between_requests(delay, rules):
    with serving(chain(3) | {"/robots.txt": robots(rules)}) as server:
        crawl(server.url, delay=delay)
    assert np.diff(server.times).min() >= 0.05


def test_a_busy_server_is_asked_once_more_then_left_alone():
    routes = {"/": links("/busy", "/next"), "/busy": (429, {"Retry-After": "0"}, b"")}
    with serving(routes) as server, pytest.warns(UserWarning, match="429"):
        crawl(server.url)
    assert server.requests[2:] == ["/busy", "/busy"]


@pytest.mark.parametrize(("limit", "n_pages"), [({"max_pages": 3}, 3), ({"max_bytes": 70}, 4)])
def test_a_limit_ends_the_crawl_with_a_warning(limit, n_pages):
    with serving(chain(50)) as server, pytest.warns(UserWarning, match=next(iter(limit))):
        assert len(crawl(server.url, **limit)) == n_pages
    assert len(server.requests) == n_pages + 1


def test_a_large_or_tightly_packed_page_is_cut():
    body = b"word " * 10**6
    routes = {
        "/": (200, HTML, links("/packed").encode() + body),
        "/packed": (200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(body)),
    }
    with serving(routes) as server, pytest.warns(UserWarning, match="start of 2 pages"):
        site = crawl(server.url, max_page_bytes=10_000)
    assert all(9000 < len(text) <= 10_000 for text in site.content)


@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Type: text/html\r\n\r\n"])
def test_a_trickling_answer_is_given_up(start):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n" + start)
        for _ in range(1000):
            handler.wfile.write(b"x")
            time.sleep(0.02)

    routes = {"/": links("/slow", "/ok"), "/slow": trickle, "/ok": "fine"}
    with serving(routes) as server, pytest.warns(UserWarning, match="'/slow': no whole answer"):
        assert crawl(server.url, request_seconds=1).pages.tolist() == ["/", "/ok"]


def test_a_bad_start_names_its_cause():
    with serving({"/data": (200, {"Content-Type": "text/csv"}, b"a,b")}) as server:
        with pytest.raises(ValueError, match="answered 404"):
            crawl(server.url)
        with pytest.raises(ValueError, match="not an HTML page"):
            crawl(f"{server.url}/data")
        with pytest.raises(ValueError, match="delay=-1"):
            crawl(server.url, delay=-1)
    with pytest.raises(ValueError, match="no web address"):
        crawl("mirror/index.html")
