"""What only the whole log shows: unreadable files, quiet robots, a proxy, and the main host."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.cleaning import visitor_names
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.pieces import Batch, Summary, Tally

_PROXY_SHARE = 0.9
_PROXY_MIN_VIEWS = 100


class Census(NamedTuple):
    """What every piece needs to know of the others."""

    robots: pl.DataFrame
    """The client and visitor of those who fetched robots.txt."""
    main_site: str | None
    """The busiest host, if pages of other hosts have to be told from its own."""


def take_census(summaries: Sequence[Summary], options: LogOptions) -> Census:
    """Combine the summaries of all batches, in order. Refuses bad files, and warns of a proxy."""
    _check_readable([tally for summary in summaries for tally in summary.tallies])
    if options.user_field is None:
        _warn_of_proxy(_totals(summary.views_by_client for summary in summaries))
    robots = pl.concat(summary.robots for summary in summaries).drop_nulls().unique()
    sites = _totals(summary.views_by_site for summary in summaries)
    return Census(
        robots if "robots.txt" in options.robot_rules else robots.clear(),
        _busiest(sites)[0] if len(sites) > 1 and options.hosts is None else None,
    )


def finish_piece(batches: Sequence[Batch], census: Census) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the final requests and page views of some batches, given the whole log's census."""
    requests = pl.concat(batch.requests for batch in batches)
    views = pl.concat(batch.views for batch in batches)
    if len(census.robots):
        rows = requests["client"].is_in(census.robots["client"].implode()).arg_true()
        visitors = visitor_names(
            requests["client"].gather(rows), requests["user_agent"].gather(rows)
        )
        is_robot = np.zeros(len(requests), dtype=bool)
        is_robot[rows.filter(visitors.is_in(census.robots["visitor"].implode())).to_numpy()] = True
        dropped = requests["dropped"]
        views = views.filter(pl.Series(~is_robot[dropped.is_null().to_numpy()]))
        robot = pl.lit("robot", dropped.dtype)
        requests = requests.with_columns(
            dropped=pl.when(pl.Series(is_robot)).then(robot).otherwise("dropped")
        )
    if census.main_site is not None:
        site, page = pl.col("site"), pl.col("page")
        with_site = pl.concat_str(site, page).cast(pl.Categorical)
        views = views.with_columns(
            page=pl.when(site != census.main_site).then(with_site).otherwise(page)
        )
    return requests, views.drop("site")


def list_malformed(tallies: Iterable[Tally]) -> pl.DataFrame:
    """Return the file, line number and text of each malformed line."""
    frames = [pl.DataFrame(schema={"file": pl.String, "line": pl.Int64, "text": pl.String})]
    lines_before: Counter[str] = Counter()
    for tally in tallies:
        if len(tally.malformed_lines):
            numbers = tally.malformed_lines + lines_before[tally.path] + 1
            frame = pl.DataFrame({"line": numbers, "text": tally.malformed_texts})
            frames.append(frame.select(pl.lit(tally.path).alias("file"), "line", "text"))
        lines_before[tally.path] += tally.n_lines
    return pl.concat(frames)


def _check_readable(tallies: Sequence[Tally]) -> None:
    n_entries: Counter[str] = Counter()
    n_malformed: Counter[str] = Counter()
    for tally in tallies:
        n_entries[tally.path] += tally.n_lines - tally.n_blank - tally.n_comments
        n_malformed[tally.path] += len(tally.malformed_lines)
    for path, n_bad in n_malformed.items():
        # A file that was just started may hold one unfinished line, and nothing else.
        if 2 * n_bad > n_entries[path] and not n_bad == 1 < n_entries.total():
            own = [tally for tally in tallies if tally.path == path]
            _, line, text = list_malformed(own).row(0)
            raise ValueError(
                f"{n_bad:,} of {n_entries[path]:,} lines read from {path} are not in the "
                f"{own[-1].layout_name} format. The first is line {line}: {text[:300]!r}. If this "
                "is an access log, pass its Apache LogFormat or nginx log_format string, or a "
                "dict of its JSON keys, as format=."
            )


def _totals(counts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(counts).drop_nulls().group_by("name").sum()


def _busiest(totals: pl.DataFrame) -> tuple[str, int]:
    return totals.filter(pl.col("views") == pl.col("views").max()).sort("name").row(0)


def _warn_of_proxy(clients: pl.DataFrame) -> None:
    n_views = clients["views"].sum()
    if n_views < _PROXY_MIN_VIEWS:
        return
    address, n_own = _busiest(clients)
    if n_own >= _PROXY_SHARE * n_views:
        warnings.warn(
            f"{address} makes {n_own / n_views:.0%} of the page views, so it looks like a proxy "
            "or load balancer, and different people would count as one user. To read the real "
            "client, have the server log X-Forwarded-For, and pass its format string as format=; "
            "or name the field with client=, choose an address of its list with hop=, or name a "
            "cookie's field with user=.",
            stacklevel=4,
        )
