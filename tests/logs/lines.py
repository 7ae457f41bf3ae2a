"""Log lines for tests."""

from datetime import UTC, datetime

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
STAMP = "10/Oct/2024:13:55:36 +0200"
TIME = datetime(2024, 10, 10, 11, 55, 36, tzinfo=UTC)


def line(
    url="/",
    *,
    client="192.0.2.1",
    user="-",
    time=STAMP,
    method="GET",
    status=200,
    referrer="-",
    agent=FIREFOX,
):
    request = f"{method} {url} HTTP/1.1"
    return f'{client} - {user} [{time}] "{request}" {status} 512 "{referrer}" "{agent}"'


def column(log, name):
    return (log.page_views if name in ("user", "page") else log.requests)[name].to_list()
