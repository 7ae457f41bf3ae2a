"""Decide which requests are page views, and name their users and pages."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sessionmix.io.logs.addresses import site_name
from sessionmix.io.logs.columns import Coded
from sessionmix.io.logs.decoding import MISSING, Requests
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.robots import are_robots
from sessionmix.io.urls import normalize_url

REASONS = (
    *("robot", "no_request", "other_host", "asset", "method", "redirect", "error", "status"),
    *("cgi", "path", "query", "no_user"),
)
"""Why a request is not a page view. Where several hold, the first is given."""
KEPT = len(REASONS)

_CODE = {reason: code for code, reason in enumerate(REASONS)}
_FETCHED_BY_SOFTWARE = ("/robots.txt", "/ads.txt", "/.well-known/", "/_next/image")
_CGI = re.compile(r"/cgi(?:-bin)?/|\.cgi(?:/|$)")
_MAX_REMEMBERED = 1_000_000


class _Answers(dict[str, Any]):
    """Calls a function once for each text."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        self.function = function

    def __missing__(self, text: str) -> Any:
        answer = self.function(text)
        if len(self) < _MAX_REMEMBERED:
            self[text] = answer
        return answer


class Cleaner:
    """Applies the rules, and remembers its answer for each path and each user agent."""

    def __init__(self, options: LogOptions) -> None:
        self.options = options
        self._is_robot: dict[str, bool] = {}
        self._reason_of = _Answers(
            partial(_judge_path, options, frozenset(options.asset_extensions))
        )
        self._page_of = _Answers(partial(normalize_url, keep_parameters=options.keep_parameters))

    def classify(self, requests: Requests) -> tuple[np.ndarray, Coded, np.ndarray]:
        """Return each request's reason or ``KEPT``, the pages of those kept, and robots.txt's rows."""
        path = Coded(requests.url.codes, [url.partition("?")[0] for url in requests.url.values])
        reasons = path.numbers(self._reason_of.__getitem__, np.uint8)
        for reason, applies in self._rules(requests):
            np.minimum(reasons, KEPT - applies.view(np.uint8) * (KEPT - _CODE[reason]), out=reasons)
        source = requests.url if self.options.keep_parameters else path
        pages = source.take(np.flatnonzero(reasons == KEPT)).map(self._page_of.__getitem__)
        return reasons, pages, np.flatnonzero(path.numbers("/robots.txt".__eq__))

    def _rules(self, requests: Requests) -> Iterator[tuple[str, np.ndarray]]:
        options, agent, status = self.options, requests.user_agent, requests.status
        if "user_agent" in options.robot_rules and any(agent.values):
            if new := list(set(agent.values).difference(self._is_robot)):
                self._is_robot.update(zip(new, are_robots(new), strict=True))
            yield "robot", agent.numbers(self._is_robot.__getitem__)
        if options.robot_agents:
            yield "robot", agent.numbers(options.robot_agents.search)
        if options.hosts is not None:
            if len(status) and not any(requests.host.values):
                raise ValueError(
                    f"hosts={list(options.hosts)} cannot be applied, because the log does not say "
                    "which host was asked for. Leave it out, or pass a format= that has the host."
                )
            yield "other_host", ~requests.host.map(site_name).numbers(options.hosts.__contains__)
        if options.methods is not None:
            methods = {"", *options.methods}
            yield "method", ~requests.method.map(str.upper).numbers(methods.__contains__)
        if options.statuses is not None:
            is_unwanted = ~np.isin(status, [MISSING, *options.statuses], kind="table")
            yield "redirect", is_unwanted & (status >= 300) & (status < 400)
            yield "error", is_unwanted & (status >= 400)
            yield "status", is_unwanted
        if options.drop_queries:
            yield "query", requests.url.numbers(lambda url: "?" in url[:-1])
        is_known = requests.client.numbers(bool)
        yield (
            "no_user",
            ~(is_known | requests.user.numbers(bool) if options.user_field else is_known),
        )


def _judge_path(options: LogOptions, extensions: frozenset[str], path: str) -> int:
    if not path.startswith("/"):
        return _CODE["no_request"]
    lower = path.lower()
    _, dot, extension = lower.partition(";")[0].partition("#")[0].rpartition(".")
    is_asset = dot and extension.partition(" ")[0] in extensions
    if is_asset or (extensions and lower.startswith(_FETCHED_BY_SOFTWARE)):
        return _CODE["asset"]
    if options.drop_cgi and "cgi" in lower and _CGI.search(lower):
        return _CODE["cgi"]
    return _CODE["path"] if options.drop_paths and options.drop_paths.search(path) else KEPT


def visitors_of(requests: Requests) -> Coded:
    """Join each request's address and user agent into one name."""
    return requests.client.combine(
        requests.user_agent,
        lambda client, agent: f"{client} {agent}" if client and agent else client,
    )


def users_of(requests: Requests, visitors: Coded, options: LogOptions) -> Coded:
    """Return each request's user. One who lacks the chosen field is known as a visitor."""
    if options.user_field:
        return requests.user.combine(visitors, lambda user, visitor: user or visitor)
    return requests.client if options.user == "address" else visitors
