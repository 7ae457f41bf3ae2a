"""Common and Combined lines, as servers really write them."""

from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.logs.lines import FIREFOX, STAMP, TIME, column, line


def test_every_field(read):
    log = read([line("/a?b=1", client="Shop.example:443 192.0.2.1", referrer="https://x.example/")])
    assert log.requests.to_dicts() == [
        {
            "client": "192.0.2.1",
            "time": TIME,
            "method": "GET",
            "url": "/a?b=1",
            "status": 200,
            "bytes": 512,
            "referrer": "https://x.example/",
            "user_agent": FIREFOX,
            "host": "shop.example",
            "dropped": None,
        }
    ]
    assert log.page_views.to_dicts() == [
        {"user": f"192.0.2.1 {FIREFOX}", "time": TIME, "page": "/a"}
    ]


@pytest.mark.parametrize(
    ("written", "hop", "client"),
    [
        ("2001:db8::1", None, "2001:db8::1"),
        ("::1", None, "::1"),
        ("[2001:db8::1]:5000", None, "2001:db8::1"),
        ("192.0.2.1:5000", None, "192.0.2.1"),
        ("::ffff:192.0.2.1", None, "192.0.2.1"),
        ("host.example", None, "host.example"),
        ("10.0.0.1, 192.0.2.1, 192.0.2.2", None, "192.0.2.1"),
        ("10.0.0.1,172.16.0.1", None, "10.0.0.1"),
        ("unknown, 192.0.2.1", 0, "192.0.2.1"),
        ("10.0.0.1, 192.0.2.1, 192.0.2.2", 0, "10.0.0.1"),
        ("10.0.0.1, 192.0.2.1, 192.0.2.2", -1, "192.0.2.2"),
        ("10.0.0.1, 192.0.2.1", -5, "10.0.0.1"),
        ("10.0.0.1, 192.0.2.1", 5, "192.0.2.1"),
        ("192.0.2.1 10.0.0.1", None, "192.0.2.1"),
        ('"-" 192.0.2.1', None, "192.0.2.1"),
        ("- 192.0.2.1", None, "192.0.2.1"),
        ("shop.example 192.0.2.1, 10.0.0.1", None, "192.0.2.1"),
        ("10.0.0.5:80 192.0.2.1", 0, "192.0.2.1"),
        ("-", None, None),
    ],
)
def test_client(read, written, hop, client):
    assert column(read([line(client=written)], hop=hop), "client") == [client]


@pytest.mark.parametrize(
    ("extra", "client"),
    [
        ('"192.0.2.9, 10.0.0.2"', "192.0.2.9"),
        ('"-"', "10.0.0.1"),
        ('"192.0.2.9:8080"', "10.0.0.1"),
        ('0.003 "backend" 17', "10.0.0.1"),
    ],
)
def test_fields_behind_the_user_agent(read, extra, client):
    log = read([f"{line(client='10.0.0.1')} {extra}"])
    assert log.requests.select("client", "user_agent").rows() == [(client, FIREFOX)]


def test_numbers_behind_a_common_line_are_not_a_user_agent(read):
    log = read([f'192.0.2.1 - - [{STAMP}] "GET / HTTP/1.0" 200 - 1234 0.02'])
    assert log.requests.select("bytes", "referrer", "user_agent").rows() == [(None, None, None)]


@pytest.mark.parametrize(
    ("written", "method", "url"),
    [
        ("GET /my file.html HTTP/1.1", "GET", "/my file.html"),
        ("GET /old", "GET", "/old"),
        (r"GET /say\"hi\" now HTTP/1.1", "GET", '/say"hi" now'),
        (r"GET /say\x22hi\x22 HTTP/1.1", "GET", '/say"hi"'),
        ('GET /a.html"> HTTP/1.0', "GET", '/a.html">'),
        (r"GET /caf\xc3\xa9 HTTP/1.1", "GET", "/café"),
        (r"GET /caf\xe9 HTTP/1.1", "GET", "/caf%e9"),
        ("GET http://shop.example:80?a HTTP/1.1", "GET", "/?a"),
        ("-", None, None),
        ("", None, None),
        (r"\x16\x03\x01 \x02", None, None),
    ],
)
def test_request_line(read, written, method, url):
    log = read([f'192.0.2.1 - - [{STAMP}] "{written}" 200 1 "-" "{FIREFOX}"'])
    assert log.requests.select("method", "url", "user_agent").rows() == [(method, url, FIREFOX)]
    assert column(log, "dropped") == [None if url else "no_request"]


def test_the_offset_may_change(read):
    times = ["27/Oct/2024:02:59:00 +0200", "27/Oct/2024:02:01:00 +0100"]
    first, second = column(read([line(time=time) for time in times]), "time")
    assert second - first == timedelta(minutes=2)


@pytest.mark.parametrize(
    "bad",
    [
        line(time="30/Feb/2024:00:00:00 +0000"),
        line(time="10/Okt/2024:00:00:00 +0000"),
        line(time="10/Oct/2024:24:00:00 +0000"),
        line(status="OK"),
        line(status=70000),
        line(client="Oct 10 13:55:36 web1 nginx: 192.0.2.1"),
        line()[:-1],
        line()[:30],
        line()[:-9] + line(),
        "\x01junk\x00junk",
    ],
)
def test_a_bad_line_is_listed_and_spoils_no_other(read, bad):
    log = read([line("/a"), "", bad, line("/b")])
    assert column(log, "page") == ["/a", "/b"]
    assert log.malformed.select("line", "text").rows() == [(3, bad.lstrip("\x01"))]


def test_a_file_saved_on_windows_reads_as_the_clean_one(read):
    lines = [line("/a"), line("/b")]
    saved = "\ufeff" + "\r\n \r\n\ufeff".join(lines)
    assert read(saved.encode()).requests.equals(read(lines).requests)


def test_stray_bytes_keep_pages_apart(read):
    text = "\n".join([line("/caf\xe9"), line("/caf\xe8", agent="Fire\xff")]).encode("latin-1")
    assert column(read(text), "page") == ["/caf%E9", "/caf%E8"]


def test_a_last_line_cut_anywhere_never_gives_a_wrong_page_view(read):
    whole = read([line("/a"), line("/b")])
    for length in range(1, len(line("/b"))):
        log = read(f"{line('/a')}\n{line('/b')[:length]}".encode())
        assert log.page_views.rows() == whole.page_views.rows()[:1], length
        assert log.counts["malformed"] == 1


def _escape_as_apache(text):
    special = {ord('"'): '\\"', ord("\\"): "\\\\", 9: "\\t", 10: "\\n"}
    return "".join(
        special.get(byte, chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}")
        for byte in text.encode()
    )


def _escape_as_nginx(text):
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02X}"
        for byte in text.encode()
    )


_TEXT = st.text(st.sampled_from('"\\ []-,#\t\n') | st.characters(codec="utf-8"), max_size=30)
_ZONES = st.integers(-14 * 4, 14 * 4).map(lambda n: timezone(timedelta(minutes=15 * n)))
_REQUESTS = st.fixed_dictionaries(
    {
        "client": st.ip_addresses().map(str).filter(lambda text: "ffff" not in text),
        "time": st.datetimes(datetime(1900, 1, 1), datetime(2400, 12, 31), timezones=_ZONES).map(
            lambda time: time.replace(microsecond=0)
        ),
        "method": st.sampled_from(["GET", "POST", "VERSION-CONTROL"]),
        "url": _TEXT.map("/{}.".format),
        "status": st.integers(100, 599),
        "user_agent": _TEXT.map("a{}".format),
    }
)


@pytest.mark.parametrize(
    "format", ["auto", '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"']
)
@given(
    requests=st.lists(_REQUESTS, min_size=1, max_size=5),
    escape=st.sampled_from([_escape_as_apache, _escape_as_nginx]),
)
def test_written_requests_are_read_back(read, format, requests, escape):
    lines = [
        line(
            escape(request["url"]),
            client=request["client"],
            time=request["time"].strftime("%d/%b/%Y:%H:%M:%S %z"),
            method=request["method"],
            status=request["status"],
            agent=escape(request["user_agent"]),
        )
        for request in requests
    ]
    assert read(lines, format=format).requests.select(*requests[0]).to_dicts() == requests


@given(st.integers(0, len(line())), st.integers(0, 9), st.binary(max_size=6))
def test_a_damaged_line_is_accounted_for(read, start, length, damage):
    good = line("/good").encode() + b"\n"
    damaged = line().encode()[:start] + damage + line().encode()[start + length :]
    assert column(read(good * 4 + damaged + b"\n" + good * 4), "url").count("/good") == 8
