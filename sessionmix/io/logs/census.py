"""What only the whole log shows: unreadable files, quiet robots, a proxy, and the main host."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.cleaning import REASONS
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.pieces import Batch, Summary
from sessionmix.io.logs.result import AccessLog, CodedRequests
from sessionmix.io.logs.tallies import check_readable, list_malformed

_PROXY_SHARE = 0.9
_PROXY_MIN_VIEWS = 100


class Census(NamedTuple):
    """What every piece needs to know of the others."""

    robots: list[str]
    """The visitors to drop because they asked for robots.txt."""
    main_site: str | None
    """The busiest host, if pages of other hosts have to be told from its own."""
    keep_parameters: tuple[str, ...]


def take_census(summaries: Sequence[Summary], options: LogOptions) -> Census:
    """Combine the summaries of all batches, in order. Refuses bad files, and warns of a proxy."""
    _check_keys(summaries, options)
    check_readable([tally for summary in summaries for tally in summary.tallies])
    if options.user_field is None:
        _warn_of_proxy(summaries)
    robots = {robot for summary in summaries for robot in summary.robots if robot}
    sites = _totals(summary.views_by_site for summary in summaries)
    return Census(
        sorted(robots) if "robots.txt" in options.robot_rules else [],
        max(sorted(sites), key=sites.__getitem__) if len(sites) > 1 and not options.hosts else None,
        options.keep_parameters,
    )


def finish_piece(batches: Sequence[Batch], census: Census) -> AccessLog:
    """Return the log that some consecutive batches make, given the whole log's census.

    The page views and counts of a log's pieces add up to the log's own. Malformed lines are
    numbered from the first of these batches.
    """
    requests = pl.concat(batch.requests for batch in batches)
    views = pl.concat(batch.views for batch in batches)
    if census.robots:
        is_robot = requests["visitor"].is_in(census.robots).fill_null(False)
        dropped = requests["dropped"]
        views = views.filter(~is_robot.filter(dropped.is_null()))
        robot = pl.lit("robot", dropped.dtype)
        requests = requests.with_columns(dropped=pl.when(is_robot).then(robot).otherwise(dropped))
    if census.main_site is not None:
        site, page = pl.col("site"), pl.col("page")
        with_site = pl.concat_str(site, page).cast(pl.Categorical)
        views = views.with_columns(
            page=pl.when(site != census.main_site).then(with_site).otherwise(page)
        )

    tallies = [tally for batch in batches for tally in batch.summary.tallies]
    malformed = list_malformed(tallies)
    n_dropped = np.bincount(requests["dropped"].to_physical().drop_nulls(), minlength=len(REASONS))
    counts = {
        "lines": sum(tally.n_lines for tally in tallies),
        "page_view": len(views),
        **dict(zip(REASONS, n_dropped.tolist(), strict=True)),
        "malformed": len(malformed),
        "comment": sum(tally.n_comments for tally in tallies),
        "blank": sum(tally.n_blank for tally in tallies),
    }
    coded = CodedRequests(
        requests.drop("visitor"), [(len(batch.requests), batch.texts) for batch in batches]
    )
    return AccessLog(coded, views.drop("site"), counts, malformed, census.keep_parameters)


def _check_keys(summaries: Sequence[Summary], options: LogOptions) -> None:
    """Refuse a JSON key that the caller named and no line has, which is likely misspelt."""
    absent = [summary.absent_keys for summary in summaries if summary.absent_keys is not None]
    for key in (options.client, options.user_field, *options.json_keys):
        if absent and all(key in keys for keys in absent):
            raise ValueError(
                f"The key {key!r} is in no line of the log. Check its spelling and letter case, "
                "write a nested key with dots, as in 'request.uri', or leave it out."
            )


def _totals(counts: Iterable[dict[str, int]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for count in counts:
        totals.update(count)
    return totals


def _warn_of_proxy(summaries: Sequence[Summary]) -> None:
    n_views = sum(summary.n_views for summary in summaries)
    for address, n_own in _totals(summary.views_by_client for summary in summaries).most_common(1):
        if n_views >= _PROXY_MIN_VIEWS and n_own >= _PROXY_SHARE * n_views:
            warnings.warn(
                f"{address} makes {n_own / n_views:.0%} of the page views, so it looks like a "
                "proxy or load balancer, and different people would count as one user. To read "
                "the real client, have the server log X-Forwarded-For, and pass its format string "
                "as format=; or name the field with client=, choose an address of its list with "
                "hop=, or name a cookie's field with user=.",
                stacklevel=4,
            )
