"""The result of reading a log."""

from __future__ import annotations

from typing import Any, NamedTuple

from sessionmix._support.checks import check_texts
from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.links import followed_links
from sessionmix.profiles.site import Site


class CodedRequests(NamedTuple):
    """Requests whose text columns hold codes, which take a quarter of the memory of strings."""

    frame: pl.DataFrame
    runs: list[tuple[int, dict[str, pl.Series]]]
    """For each run of rows, its length and the values that its codes stand for."""

    def decoded(self) -> pl.DataFrame:
        """Return the frame with strings for codes. Equal strings share their memory."""
        parts, start = [], 0
        for length, texts in self.runs:
            strings = {name: pl.lit(values).gather(pl.col(name)) for name, values in texts.items()}
            parts.append(self.frame.slice(start, length).lazy().with_columns(**strings))
            start += length
        return pl.concat(parts).collect(engine="in-memory")


class AccessLog:
    """The requests of a log, its page views, and an account of every line.

    :func:`read_log` makes one, and :func:`sessionize` takes one.

    Attributes
    ----------
    requests : polars.DataFrame of shape (n_requests, 10)
        Each line that could be read, in the order of the log: ``client``, ``time`` (UTC),
        ``method``, ``url``, ``status``, ``bytes``, ``referrer``, ``user_agent``, ``host``, and
        ``dropped``, which is the reason why it is not a page view, or null.
    page_views : polars.DataFrame of shape (n_page_views, 3)
        The ``user``, ``time`` and ``page`` of each request that was not dropped, in order.
    counts : dict of str to int
        ``lines``, and the parts that sum to it: ``page_view``, each reason to drop a request,
        ``malformed``, ``comment`` and ``blank``.
    malformed : polars.DataFrame of shape (n_malformed, 3)
        The ``file``, ``line`` (from 1) and ``text`` (its first 1,000 bytes) of each line that
        could not be read.
    keep_parameters : tuple of str
        The query parameters that are part of a page's name.
    """

    def __init__(
        self,
        requests: pl.DataFrame | CodedRequests,
        page_views: pl.DataFrame,
        counts: dict[str, int],
        malformed: pl.DataFrame,
        keep_parameters: tuple[str, ...] = (),
    ) -> None:
        self._requests = requests
        self.page_views = page_views
        self.counts = counts
        self.malformed = malformed
        self.keep_parameters = keep_parameters

    @property
    def requests(self) -> pl.DataFrame:
        """Each line that could be read. Its strings are laid out on first use."""
        requests = self._requests
        if isinstance(requests, CodedRequests):
            requests = self._requests = requests.decoded()
        return requests

    def __repr__(self) -> str:
        parts = (
            f"{name}={count}" for name, count in self.counts.items() if count or name == "lines"
        )
        return f"AccessLog({', '.join(parts)})"

    def to_site(self, hosts: Any = None) -> Site:
        """Return the viewed pages, with the links between them that the referrers show.

        Parameters
        ----------
        hosts : str or list of str, optional
            The site's host names. By default they are taken from the log's host field, or else
            from the referrers that name the most pages of the log.

        Returns
        -------
        Site
            It has no content, and no links if the log has no referrers.
        """
        pages = self.page_views["page"]
        if pages.is_empty():
            raise ValueError(f"{self!r} has no page views, so it shows no site.")
        hosts = None if hosts is None else check_texts("hosts", hosts)
        links = followed_links(self.requests, pages, self.keep_parameters, hosts)
        return Site(sorted(pages.unique()), links=links.rows() or None)
