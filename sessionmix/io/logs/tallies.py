"""Account for the lines that are not requests, and refuse files that are mostly unreadable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.passages import Passage, Reading

_MAX_SHOWN_BYTES = 1000
_HOPELESS_LINES = 10_000


class Tally(NamedTuple):
    """What the lines of a passage were. The malformed ones are numbered from its start."""

    path: str
    layout_name: str
    n_lines: int
    n_blank: int
    n_comments: int
    malformed_lines: np.ndarray
    malformed_texts: list[str]


def tally_group(group: Sequence[Passage], reading: Reading) -> list[Tally]:
    """Return a tally for each passage. Gives up on a file that starts with a mass of bad lines."""
    lines, tallies = reading.lines, []
    for passage, (start, stop) in zip(group, pairwise(reading.edges), strict=True):
        n_blank = int(np.count_nonzero(lines.is_blank[start:stop]))
        n_comments = int(np.count_nonzero(lines.is_comment[start:stop]))
        malformed = np.flatnonzero(reading.is_malformed[start:stop])
        n_entries = stop - start - n_blank - n_comments
        is_hopeless = passage.is_first and len(malformed) >= max(_HOPELESS_LINES, 0.99 * n_entries)
        texts = [
            text[:_MAX_SHOWN_BYTES].decode(errors="ignore")
            for text in lines.pick(start + malformed[: 1 if is_hopeless else None])
        ]
        name = passage.layout.name
        tallies.append(
            Tally(passage.path, name, stop - start, n_blank, n_comments, malformed, texts)
        )
        if is_hopeless:
            raise _unreadable(tallies[-1:], len(malformed), n_entries)
    return tallies


def check_readable(tallies: Sequence[Tally]) -> None:
    """Refuse the first file in which most lines are malformed."""
    n_entries: Counter[str] = Counter()
    n_malformed: Counter[str] = Counter()
    for tally in tallies:
        n_entries[tally.path] += tally.n_lines - tally.n_blank - tally.n_comments
        n_malformed[tally.path] += len(tally.malformed_lines)
    for path, n_bad in n_malformed.items():
        # Among rotated files, the newest may hold one unfinished line and nothing else.
        if 2 * n_bad > n_entries[path] and not n_bad == 1 < n_entries.total():
            own = [tally for tally in tallies if tally.path == path]
            raise _unreadable(own, n_bad, n_entries[path])


def _unreadable(tallies: Sequence[Tally], n_bad: int, n_entries: int) -> ValueError:
    path, line, text = next(_malformed_rows(tallies))
    return ValueError(
        f"{n_bad:,} of {n_entries:,} lines read from {path} are not in the "
        f"{tallies[-1].layout_name} format. The first is line {line}: {text[:300]!r}. If this is "
        "an access log, pass its Apache LogFormat or nginx log_format string, or a dict of its "
        "JSON keys, as format=."
    )


def list_malformed(tallies: Iterable[Tally]) -> pl.DataFrame:
    """Return the file, line number and text of each malformed line."""
    schema = {"file": pl.String, "line": pl.Int64, "text": pl.String}
    return pl.DataFrame(list(_malformed_rows(tallies)), schema=schema, orient="row")


def _malformed_rows(tallies: Iterable[Tally]) -> Iterator[tuple[str, int, str]]:
    lines_before: Counter[str] = Counter()
    for tally in tallies:
        shown = tally.path.encode(errors="backslashreplace").decode()
        for line, text in zip(tally.malformed_lines, tally.malformed_texts, strict=False):
            yield shown, lines_before[tally.path] + int(line) + 1, text
        lines_before[tally.path] += tally.n_lines
