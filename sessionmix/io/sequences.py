"""Read files that hold one session a line."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from os import PathLike, fspath
from os.path import expanduser
from threading import Lock
from typing import Any, NamedTuple, TextIO

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix._compute.threads import thread_map
from sessionmix._support.checks import check_flag, check_integer
from sessionmix.io.sequence_layout import (
    COMMENT,
    Layout,
    find_layout,
    looks_like_events,
    looks_like_header,
    looks_like_ids,
)
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.encoding import with_sorted_states
from sessionmix.sessions.factorizing import factorize
from sessionmix.sessions.ragged import offsets_of
from sessionmix.sessions.spans import Spans, factorize_spans

MAX_LINE_CHARACTERS = 2**24
_BLOCK_CHARACTERS = 2**20
_BLOCKS_AT_ONCE = 32
_LINE_FEED, _SPACE, _TAB, _UNIT_SEPARATOR = b"\n \t\x1f"
_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,17})\n)*+")


class _Lines(NamedTuple):
    """Line ``i`` has ``lengths[i]`` pages, possibly none; ``codes`` point into ``labels``."""

    codes: np.ndarray
    lengths: np.ndarray
    labels: list[Any]


def read_sequences(
    path: str | PathLike[str],
    *,
    sep: str | None = None,
    header: bool | None = None,
    ids: bool | None = None,
    encoding: str = "utf-8-sig",
    max_characters: int = 2**30,
) -> Sessions:
    """Read a text file, plain or gzip, that holds one session a line.

    Blank lines are skipped, and so are comments, which start with ``#`` or ``%`` and a space.
    The header of the msnbc file and the ``@ITEM`` lines of an SPMF file name the numbered pages,
    and SPMF's ``-1`` and ``-2`` marks are dropped. Otherwise, pages are integers if all are
    written as such, and strings if not.

    Parameters
    ----------
    path : str or path
        The file.
    sep : str, optional
        What stands between pages; ``" "`` is any run of spaces and tabs. By default it is told
        from the file, among whitespace, tab, ``,``, ``;``, ``|``, ``>`` and ``->``.
    header : bool, optional
        Whether the first line is a title or column names, to be skipped. By default it is read
        as a session, unless it looks like a header, which is an error.
    ids : bool, optional
        Whether each line starts with the session's id, which goes to ``metadata["session"]``. By
        default it is read as a page, unless these look like ids, which is an error.
    encoding : str, default="utf-8-sig"
        The text encoding. The default is UTF-8, with or without a byte-order mark.
    max_characters : int, default=2**30
        A file that unpacks to more is refused.

    Returns
    -------
    Sessions

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sessionmix import read_sequences
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "visits.txt")
    ...     _ = path.write_text("home,shop,cart\\nhome,blog\\n")
    ...     list(read_sequences(path))
    [['home', 'shop', 'cart'], ['home', 'blog']]
    """
    if sep is not None and (not isinstance(sep, str) or not sep or "\n" in sep):
        raise ValueError(f'sep={sep!r} cannot stand between pages. Pass a string such as ",".')
    header = None if header is None else check_flag("header", header)
    ids = None if ids is None else check_flag("ids", ids)
    check_integer("max_characters", max_characters)
    name = fspath(path)
    try:
        with open(expanduser(name), "rb") as raw:
            binary: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            with io.TextIOWrapper(binary, encoding) as text:
                return _read(_blocks(text, max_characters), sep, header, ids)
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {name} as sequences. It is not {encoding.removesuffix('-sig')} text. "
            'If it is text, pass encoding=, such as "cp1252" or "utf-16".'
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"Cannot read {name}. The gzip file is cut off or damaged.") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {name} as sequences. {error}") from None


def _blocks(text: TextIO, max_characters: int) -> Iterator[str]:
    """Yield runs of whole lines."""
    n_characters = 0
    while block := text.read(_BLOCK_CHARACTERS):
        rest_of_line = text.readline(MAX_LINE_CHARACTERS)
        block += rest_of_line
        n_characters += len(block)
        if "\0" in block:
            raise ValueError('It holds binary data. If it is UTF-16 text, pass encoding="utf-16".')
        if len(rest_of_line) == MAX_LINE_CHARACTERS:
            raise ValueError(f"It has a line of over {MAX_LINE_CHARACTERS:,} characters.")
        if n_characters > max_characters:
            raise ValueError(f"It is longer than max_characters={max_characters:,}. Raise that.")
        yield block if block.endswith("\n") else block + "\n"


def _read(
    blocks: Iterator[str], sep: str | None, header: bool | None, ids: bool | None
) -> Sessions:
    head = next(blocks, "")
    while head.rfind("\n@ITEM=") == head.rfind("\n", 0, -1) > 0 and (more := next(blocks, "")):
        head += more  # SPMF's list of names may be longer than a block
    layout = find_layout(head, sep, skip_header=bool(header))
    lines = _split_all(
        chain([head[layout.start :]], blocks), layout.sep, len(head) >= _BLOCK_CHARACTERS
    )
    first_line = head.count("\n", 0, layout.start) + 1
    if "" in lines.labels:
        line = first_line + _line_of(lines, lines.codes == lines.labels.index(""))
        raise ValueError(f"Line {line} has an empty page between two others. Name it or drop it.")
    if layout.is_spmf:
        header = False
        lines = _without_spmf_marks(lines, first_line)
    offsets = offsets_of(lines.lengths[lines.lengths > 0])
    if len(offsets) == 1:
        raise ValueError("It holds no sessions.")
    if ids is None and not layout.is_spmf and looks_like_events(lines.codes, offsets, lines.labels):
        raise ValueError(
            "One of its columns holds times, as events do. Load the table with pandas or polars "
            "and call sessionize, or pass ids=False if these numbers are pages."
        )
    if (
        header is None
        and not layout.names
        and looks_like_header(lines.codes, offsets, lines.labels)
    ):
        first = [lines.labels[code] for code in lines.codes[: offsets[1]]]
        raise ValueError(
            f"Line {first_line}, {first!r:.80}, looks like a title or column names. Pass "
            "header=True to skip it, or header=False if it is a session. If a row is one event, "
            "load the table with pandas or polars and call sessionize."
        )
    if ids is None and looks_like_ids(lines.codes, offsets):
        raise ValueError(
            f"Every line starts with another value, such as {lines.labels[0]!r:.80}. Pass ids=True "
            "if these are session ids, or ids=False if they are pages."
        )
    metadata = {}
    if ids:
        if (is_bare := lines.lengths == 1).any():
            raise ValueError(f"Line {first_line + is_bare.argmax()} has an id but no pages.")
        metadata["session"] = np.array(lines.labels, dtype=object)[lines.codes[offsets[:-1]]]
        lines = _without(lines, offsets[:-1])
        offsets = offsets - np.arange(len(offsets))
    encoded = with_sorted_states(lines.codes, offsets, _named(lines, layout, first_line))
    return Sessions._trusted(*encoded, metadata=metadata)


def _split_all(blocks: Iterator[str], sep: str, are_many: bool) -> _Lines:
    """Split blocks on some threads while another unpacks the next."""
    numbered, turn = enumerate(blocks), Lock()
    parts: dict[int, _Lines] = {}

    def split_next(_: int) -> bool:
        with turn:
            index, block = next(numbered, (-1, ""))
        if index >= 0:
            parts[index] = _split(block, sep)
        return index >= 0

    while all(thread_map(split_next, range(_BLOCKS_AT_ONCE if are_many else 1))):
        pass
    return _join([parts[index] for index in range(len(parts))])


def _split(block: str, sep: str) -> _Lines:
    if "#" in block or "%" in block:
        block = COMMENT.sub("\n", "\n" + block)[1:]
    if '"' in block and len(sep) == 1:
        return _split_quoted(block, sep)
    if len(sep.encode()) > 1:
        block, sep = block.replace(sep, chr(_UNIT_SEPARATOR)), chr(_UNIT_SEPARATOR)
    data = np.frombuffer(block.encode(), dtype=np.uint8)
    starts, ends, lengths = np.empty((3, len(data)), dtype=np.int64)
    n_pages, n_lines = _find_pages(data, ord(sep), starts, ends, lengths)
    codes, labels = factorize_spans(Spans(data, starts[:n_pages], ends[:n_pages]))
    return _Lines(codes, lengths[:n_lines].copy(), labels)


@kernel
def _find_pages(
    data: np.ndarray, sep: int, starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray
) -> tuple[int, int]:
    """Find each line's trimmed fields, except the empty ones at either end of the line."""
    other_sep = _TAB if sep == _SPACE else sep
    n_pages = n_lines = line_start = line_end = start = 0
    for position in range(len(data)):
        byte = data[position]
        if byte != sep and byte != other_sep and byte != _LINE_FEED:
            continue
        end = position
        while start < end and (data[start] == _SPACE or data[start] == _TAB):
            start += 1
        while start < end and (data[end - 1] == _SPACE or data[end - 1] == _TAB):
            end -= 1
        if start < end or (sep != _SPACE and n_pages > line_start):
            starts[n_pages] = start
            ends[n_pages] = end
            n_pages += 1
            if start < end:
                line_end = n_pages
        start = position + 1
        if byte == _LINE_FEED:
            lengths[n_lines] = line_end - line_start
            n_lines += 1
            n_pages = line_start = line_end
    return n_pages, n_lines


def _split_quoted(block: str, sep: str) -> _Lines:
    lines = (block.replace("\t", " ") if sep == " " else block).split("\n")[:-1]
    rows = []
    for row in csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True):
        pages = [page.strip(" \t") for page in row]
        filled = [index for index, page in enumerate(pages) if page]
        rows.append(pages[filled[0] : filled[-1] + 1] if filled else [])
    if len(rows) < len(lines):
        raise ValueError("A quote is not closed on the line where it opens.")
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    codes, labels = factorize(chain.from_iterable(rows), lengths.sum())
    return _Lines(codes, lengths, labels)


def _join(parts: list[_Lines]) -> _Lines:
    if len(parts) == 1:
        return parts[0]
    starts = offsets_of(np.array([len(part.labels) for part in parts]))
    shared, labels = factorize([label for part in parts for label in part.labels])
    codes = [shared[start:].take(part.codes) for start, part in zip(starts, parts, strict=False)]
    return _Lines(np.concatenate(codes), np.concatenate([part.lengths for part in parts]), labels)


def _line_of(lines: _Lines, is_flagged: np.ndarray) -> int:
    """Return the index of the line that holds the first flagged page view."""
    return int(np.searchsorted(lines.lengths.cumsum(), is_flagged.argmax(), side="right"))


def _without_spmf_marks(lines: _Lines, first_line: int) -> _Lines:
    is_view = np.array([label not in ("-1", "-2") for label in lines.labels])[lines.codes]
    if (is_paired := is_view[:-1] & is_view[1:]).any():
        raise ValueError(
            f"Line {first_line + _line_of(lines, is_paired)} has an SPMF itemset of several items, "
            "which have no order. Each page must be followed by -1."
        )
    return _without(lines, ~is_view)


def _without(lines: _Lines, dropped: np.ndarray) -> _Lines:
    """Remove the fields that an index array or a mask selects, and the labels left unused."""
    is_kept = np.ones(len(lines.codes), dtype=bool)
    is_kept[dropped] = False
    kept = lines.codes[is_kept]
    codes, used = factorize(kept)
    lengths = np.diff(offsets_of(is_kept)[offsets_of(lines.lengths)])
    return _Lines(codes, lengths, [lines.labels[code] for code in used])


def _named(lines: _Lines, layout: Layout, first_line: int) -> list[Any]:
    if not layout.names:
        are_integers = _INTEGERS.fullmatch("\n".join(lines.labels) + "\n")
        return list(map(int, lines.labels)) if are_integers else lines.labels
    for code, label in enumerate(lines.labels):
        if label not in layout.names:
            raise ValueError(
                f"Line {first_line + _line_of(lines, lines.codes == code)} has the page "
                f"{label!r:.80}, which is not among the {len(layout.names)} that the header names."
            )
    return [layout.names[label] for label in lines.labels]
