"""Real logs, and vendors' samples."""

import json
from datetime import datetime

import pytest

from sessionmix import read_log


@pytest.mark.parametrize(
    "name",
    [
        *("apache-darwin-2.4.23", "apache-test", "apache-test-vhost"),
        *("iis-test", "nginx-test", "traefik-test"),
    ],
)
def test_fields_agree_with_filebeat(data_dir, name):
    path = data_dir / "logs" / "formats" / f"{name}.log"
    entries = json.loads(path.with_suffix(".log-expected.json").read_text())
    requests = read_log(path).requests.to_dicts()
    assert len(requests) == len(entries)
    for request, entry in zip(requests, entries, strict=True):
        entry = {key: value for key, value in entry.items() if value != "-"}
        parts = [entry[key] for key in ("url.original", "url.path", "url.query") if key in entry]
        del request["bytes"], request["dropped"]
        assert request == {
            "client": entry.get("source.address") or entry["source.ip"],
            "time": datetime.fromisoformat(entry["@timestamp"]),
            "method": entry.get("http.request.method", "").upper() or None,
            "url": "?".join(parts) or None,
            "status": entry["http.response.status_code"],
            "referrer": entry.get("http.request.referrer"),
            "user_agent": entry.get("user_agent.original"),
            "host": entry.get("destination.domain"),
        }


@pytest.mark.parametrize(
    ("name", "time", "url", "size", "host", "agent"),
    [
        ("alb", "2020-01-01 00:55:04.127531", "/path/index.html", 24950, "www.example.com", "X11"),
        ("elb", "2015-05-13 23:39:43.945958", "/path/index.html", 57, "www.example.com", "X11"),
        ("amazon_cloudfront_web", "2014-05-23 01:13:11", "/view/", 182, "example.com", "; U; Win"),
        ("caddy_json", "2023-12-23 23:17:54.815561", "/beta/", 3609, "example.com", "Mac OS X"),
        ("traefik_json", "2023-08-11 11:39:21.773360", "/my/app/auth?id", 15, "localhost", "Prom"),
        ("iis", "2012-04-01 00:00:13", "/foo/bar?topCat1=", 27028, "example.com", "X11; U; Linux"),
        ("common_encoding_big5", "2012-02-10 21:42:07", "/%ac%b0", 368, "www.example.com", "X11"),
    ],
)
def test_vendor_samples(data_dir, name, time, url, size, host, agent):
    log = read_log(data_dir / "logs" / "formats" / f"matomo-{name}.log")
    first = log.requests.row(0, named=True)
    assert first["client"] == ("192.0.2.10" if "cloudfront" in name else "1.2.3.4")
    assert first["time"] == datetime.fromisoformat(time + "Z")
    assert (first["method"], first["bytes"], first["host"]) == ("GET", size, host)
    assert first["url"].startswith(url)
    assert agent in first["user_agent"]
    assert log.counts["malformed"] == 0


@pytest.mark.parametrize(
    ("name", "n_lines", "n_clients", "bad_lines"),
    [("semicomplete", 10_000, 1_753, [8899]), ("nasa-july", 7_084, 857, [])],
)
def test_known_counts(data_dir, name, n_lines, n_clients, bad_lines):
    log = read_log(data_dir / "logs" / f"{name}.log.gz")
    assert log.counts["lines"] == n_lines == sum(log.counts.values()) - n_lines
    assert log.requests["client"].n_unique() == n_clients
    assert log.malformed["line"].to_list() == bad_lines


def test_files_of_different_formats_read_together_as_they_do_apart(data_dir):
    paths = list((data_dir / "logs" / "formats").glob("*.log"))
    apart = [row for path in paths for row in read_log(path).requests.rows()]
    assert sorted(read_log(paths).requests.rows(), key=str) == sorted(apart, key=str)
