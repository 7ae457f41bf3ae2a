"""A real nginx, on the loopback address, writes the log."""

import shutil
import socket
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from sessionmix import read_log, sessionize
from tests.logs.lines import FIREFOX, GOOGLEBOT

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
ODD_AGENT = 'Café "Browser" \\ 1.0'
VARIABLES = ("time_iso8601", "remote_addr", "http_x_forwarded_for", "http_user_agent")
FORMATS = {
    "main": "log_format main '$remote_addr - $remote_user [$time_local] \"$request\" $status '\n"
    '\'$body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for"\';',
    "own": "log_format own '$msec $http_x_forwarded_for $remote_addr:$remote_port $host ' "
    "'$request_method $request_uri $status \"$http_user_agent\" uid=$cookie_uid';",
    "json": "log_format json escape=json '{"
    + ",".join(f'"{name}":"${name}"' for name in (*VARIABLES, "request", "status"))
    + "}';",
}
REQUESTS = [
    ("192.0.2.1", FIREFOX, "GET /"),
    ("192.0.2.1", FIREFOX, "GET /logo.png"),
    ("10.0.0.9, 2001:db8::2", ODD_AGENT, "GET /café"),
    ("192.0.2.1", FIREFOX, "GET /missing"),
    ("192.0.2.1", FIREFOX, "POST /cart"),
    ("192.0.2.3", GOOGLEBOT, "GET /"),
    ("192.0.2.1", FIREFOX, "GET /shop?q=tent"),
    ("10.0.0.9, 2001:db8::2", ODD_AGENT, "GET /shop"),
]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    if NGINX is None:
        pytest.skip("nginx is not installed.")
    folder = tmp_path_factory.mktemp("nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    settings = [
        *(f"{name}_temp_path {name};" for name in temporary),
        *FORMATS.values(),
        *(f"access_log {name}.log {name};" for name in ("combined", *FORMATS)),
        f"server {{ listen 127.0.0.1:{address[1]};",
        "location / { return 200 ok; } location /missing { return 404; } }",
    ]
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http {"
        + "\n".join(settings)
        + "}"
    )
    command = [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command, env={"TZ": "XXX-5:30"}) as server:
        try:
            deadline = time.monotonic() + 20
            while not (folder / "nginx.pid").exists():  # written once the port is its own
                assert server.poll() is None, (folder / "error.log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            for forwarded, agent, request in REQUESTS:
                headers = (
                    f"Host: shop.example\r\nX-Forwarded-For: {forwarded}\r\nUser-Agent: {agent}"
                )
                _send(address, f"{request} HTTP/1.0\r\n{headers}\r\n\r\n".encode())
            _send(address, b"\x16\x03\x01\xff\r\n")
        finally:
            server.terminate()
    return folder


def _send(address, data):
    with socket.create_connection(address, timeout=20) as connection:
        connection.sendall(data)
        while connection.recv(4096):
            pass


@pytest.mark.parametrize(
    ("name", "format"),
    [("combined", "auto"), ("main", "auto"), ("json", "auto"), *FORMATS.items()],
)
def test_from_requests_to_sessions(logs, name, format):
    log = read_log(logs / f"{name}.log", format=format)
    counts = {reason: count for reason, count in log.counts.items() if count}
    dropped = dict.fromkeys(["robot", "no_request", "asset", "method", "error"], 1)
    assert counts == {"lines": 9, "page_view": 4, **dropped}
    assert abs(log.requests["time"][0] - datetime.now(UTC)) < timedelta(minutes=20)

    sessions = sessionize(log)
    first, second = ["127.0.0.1"] * 2 if name == "combined" else ["192.0.2.1", "2001:db8::2"]
    assert dict(zip(sessions.metadata["user"], sessions, strict=True)) == {
        f"{first} {FIREFOX}": ["/", "/shop"],
        f"{second} {ODD_AGENT}": ["/caf%C3%A9", "/shop"],
    }
