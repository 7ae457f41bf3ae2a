"""Decide which requests are page views, and name their users and pages."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.columns import Coded
from sessionmix.io.logs.decoding import host_names
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.robots import is_robot
from sessionmix.io.urls import normalize_url

REASONS = (
    *("robot", "no_request", "other_host", "asset", "method", "redirect", "error", "status"),
    *("cgi", "path", "query", "no_user"),
)
"""Why a request is not a page view. Where several hold, the first is given."""

_CGI = r"(?i)/cgi(?:-bin)?/|\.cgi(?:/|$)"
_FETCHED_BY_SOFTWARE = r"^/(?:robots\.txt|ads\.txt|\.well-known/.*|_next/image)$"


class Cleaner:
    """Applies the rules, and remembers its answer for each path and each user agent."""

    def __init__(self, options: LogOptions) -> None:
        self.options = options
        self._pages: dict[str | None, str | None] = {None: None}
        self._is_robot: dict[str | None, bool] = {None: False}

    def classify(self, requests: dict[str, Coded]) -> tuple[pl.Series, np.ndarray]:
        """Return each request's reason to be dropped or null, and the rows for robots.txt."""
        path = requests["url"].map(_without_query)
        reasons = np.full(len(path.codes), len(REASONS), np.uint32)
        for reason, applies in self._rules(requests, path):
            reasons[applies & (reasons == len(REASONS))] = REASONS.index(reason)
        dropped = Coded(reasons, pl.Series([*REASONS, None], dtype=pl.Enum(REASONS))).expand()
        return dropped, np.flatnonzero(path.test(lambda paths: paths == "/robots.txt"))

    def _rules(self, requests: dict[str, Coded], path: Coded) -> Iterator[tuple[str, np.ndarray]]:
        options, agent, status = self.options, requests["user_agent"], requests["status"]
        if "user_agent" in options.robot_rules:
            yield "robot", agent.test(partial(_remembered, self._is_robot, is_robot, pl.Boolean))
        if options.robot_agents:
            yield "robot", agent.test(_matches(options.robot_agents))
        yield "no_request", ~path.test(lambda paths: paths.str.starts_with("/"))
        if options.hosts is not None:
            sites = site_names(pl.Series(options.hosts, dtype=pl.String)).to_list()
            yield "other_host", requests["host"].test(lambda h: ~site_names(h).is_in(sites))
        if options.asset_extensions:
            extensions = "|".join(map(pl.escape_regex, options.asset_extensions))
            yield "asset", path.test(_matches(rf"(?i-u)\.(?:{extensions})(?u:[; ].*)?$"))
            yield "asset", path.test(_matches(_FETCHED_BY_SOFTWARE))
        if (methods := options.methods) is not None:
            yield "method", requests["method"].test(lambda m: ~m.str.to_uppercase().is_in(methods))
        if (statuses := options.statuses) is not None:
            is_unwanted = status.test(lambda codes: ~codes.is_in(statuses))
            yield "redirect", is_unwanted & status.test(lambda codes: codes // 100 == 3)
            yield "error", is_unwanted & status.test(lambda codes: codes >= 400)
            yield "status", is_unwanted
        if options.drop_cgi:
            yield "cgi", path.test(_matches(_CGI))
        if options.drop_paths:
            yield "path", path.test(_matches(options.drop_paths))
        if options.drop_queries:
            yield "query", requests["url"].test(_matches(r"\?."))
        is_anonymous = requests["client"].test(pl.Series.is_null)
        if options.user_field:
            is_anonymous &= requests["user"].test(pl.Series.is_null)
        yield "no_user", is_anonymous

    def pages(self, url: Coded) -> Coded:
        """Return the page that each URL names."""
        kept = self.options.keep_parameters

        def normalize(urls: pl.Series) -> list[str]:
            return [normalize_url(text, kept) for text in urls]

        source = url if kept else url.map(_without_query)
        return source.map(partial(_remembered, self._pages, normalize, pl.String))

    def users(self, client: Coded, agent: Coded, field: Coded) -> Coded:
        """Return the user of each request. One who lacks the chosen field is known by address."""
        if self.options.user == "address":
            return client
        visitors = client.combine(agent, visitor_names)
        return field.combine(visitors, pl.Series.fill_null) if self.options.user_field else visitors


def visitor_names(clients: pl.Series, agents: pl.Series) -> pl.Series:
    """Join each address and user agent into one name."""
    return (clients + " " + agents).fill_null(clients)


def site_names(hosts: pl.Series) -> pl.Series:
    """Return one name for the spellings of a host."""
    return host_names(hosts).str.strip_prefix("www.")


def _without_query(urls: pl.Series) -> pl.Series:
    return urls.str.splitn("?", 2).struct[0]


def _matches(pattern: str) -> Callable[[pl.Series], pl.Series]:
    return lambda texts: texts.str.contains(pattern)


def _remembered(
    answers: dict, function: Callable, dtype: pl.DataType, texts: pl.Series
) -> pl.Series:
    """Return ``function(texts)``, calling it only on texts that ``answers`` lacks."""
    keys = texts.to_list()
    if new := list(set(keys).difference(answers)):
        answers.update(zip(new, list(function(pl.Series(new))), strict=True))
    return pl.Series(list(map(answers.__getitem__, keys)), dtype=dtype)
