"""Tell from the start of a sequence file how it is laid out, or that it is something else."""

import re
from typing import NamedTuple

import numpy as np

_COMMENT = r"(?:#+|%+|#\w+:)(?:[ \t].*)?"
COMMENT = re.compile(rf"\n(?=[#%]){_COMMENT}(?=\n)")
"""A comment line with the line feed before it. ``#/cart`` and ``%C3%85land`` are pages."""

_SAMPLE_CHARACTERS = 2**15
_SEPARATORS = ("\t", "→", "->", ">", "|", ";", ",", " ")
_PREAMBLE = re.compile(rf"(?:(?:[ \t,;]*|{_COMMENT}|sep=.|@(?:ITEM=|CONVERTED_FROM).*)\n)*+")
_MSNBC_NAMES = re.compile(r"\s*% Different categories found in input file:\s*\n(.+)\n")
_SPMF_NAME = re.compile(r"^@ITEM=(\d+)=(.*\S)", re.MULTILINE)
_SPMF_END = re.compile(
    r"[ \t]-1[ \t]+-2$|^\d+[ \t]+-1(?:[ \t]+\d+[ \t]+-1)*(?:[ \t]+\d+)?[ \t]+-2$"
)
_MARKUP = re.compile(r"<[!?a-zA-Z][^>]*[ >]|\{\s*\"|\[\s*[\[{\"]|%PDF")
_OTHER_LINES = {
    r"\[\d\d/\w{3}/\d{4}:\d\d:| HTTP/\d": "It looks like an access log. Call read_log.",
    r"(?<![\w/=-])(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T\t])\d\d?:\d\d": (
        "Its lines hold times, as events do. Call read_log on a log, or load a table with pandas "
        "or polars and call sessionize."
    ),
    r"[a-z]{2} [a-z]+[.!?](?: [A-Z]|$)": "It looks like prose.",
}
_EPOCH = re.compile(r"(?:[6-9]|[12]\d)\d{8}(?:\.\d+|(?:\d{3}){0,3})")
_COLUMN_NAME = re.compile(
    r"(?:(?:session|user|visit|visitor)[ _]?)?id|sequences?|sessions?|paths?|time(?:stamp)?",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """Sessions begin at character ``start``; ``names`` maps page numbers to labels, if given."""

    start: int
    sep: str
    names: dict[str, str]
    is_spmf: bool


def find_layout(head: str, sep: str | None, skip_header: bool) -> Layout:
    """Read the layout from the first whole lines of a file."""
    if msnbc := _MSNBC_NAMES.match(head):
        start = _skip_preamble(head, msnbc.end())
        names = {str(number): name for number, name in enumerate(msnbc[1].split(), start=1)}
    else:
        start = _skip_preamble(head, 0)
        names = dict(_SPMF_NAME.findall(head, 0, start))
    if len(set(names.values())) < len(names):
        raise ValueError("Its header gives two pages the same name.")
    if _MARKUP.match(head[start : start + 200].lstrip()):
        raise ValueError("It looks like HTML, XML, JSON or PDF, not one session a line.")
    if skip_header:
        start = _skip_preamble(head, head.find("\n", start) + 1)
    end = head.find("\n", start + _SAMPLE_CHARACTERS) + 1 or len(head)
    sample = COMMENT.sub("", "\n" + head[start:end])
    lines = list(filter(None, map(str.strip, sample.split("\n"))))
    if not lines:
        return Layout(start, sep or " ", names, is_spmf=False)
    if ":" in sample or ". " in sample or ".\n" in sample:
        _refuse_other_formats(lines[:20])
    is_spmf = lines[0].endswith("-2") and bool(_SPMF_END.search(lines[0]))
    return Layout(start, sep or (" " if is_spmf else _find_separator(lines, head)), names, is_spmf)


def _skip_preamble(text: str, start: int) -> int:
    preamble = _PREAMBLE.match(text, start)
    return preamble.end() if preamble else start


def _refuse_other_formats(lines: list[str]) -> None:
    for pattern, message in _OTHER_LINES.items():
        if 2 * sum(bool(re.search(pattern, line[:1000])) for line in lines) >= len(lines):
            raise ValueError(f"{message} Its first line is {lines[0]!r:.100}.")


def _find_separator(lines: list[str], head: str) -> str:
    """Choose the separator under which pages repeat most: a wrong one glues them together."""
    sample = "\n".join(lines)
    found = [sep for sep in _SEPARATORS if sep in sample]
    if "->" in found and sample.count("->") == sample.count(">"):
        found.remove(">")
    if " " in found and any(sample.count(sep) == sample.count(f"{sep} ") for sep in found[:-1]):
        found.remove(" ")  # as in "home, cart" and "home > cart"
    if len(found) <= 1:
        return found[0] if found else next((sep for sep in _SEPARATORS if sep in head), " ")
    sizes = {sep: _vocabulary_size(sample, sep) for sep in found}
    close = [sep for sep in found if sizes[sep] <= 1.5 * min(sizes.values())]
    if len(close) == 1:
        return close[0]
    n_lines = {sep: sum(sep in line for line in lines) for sep in close}
    first, *rivals = (sep for sep in close if 50 * n_lines[sep] > max(n_lines.values()))
    is_usual = 4 * n_lines[first] >= max(n_lines.values())
    if not rivals or (is_usual and (first == "\t" or rivals == [" "])):
        return first
    raise ValueError(f"Both {first!r} and {rivals[0]!r} could separate its pages. Pass sep=.")


def _vocabulary_size(sample: str, sep: str) -> int:
    pages = sample.split() if sep == " " else sample.replace(sep, "\n").split("\n")
    return sum(len(page.strip(' "')) + 1 for page in set(pages))


def looks_like_header(codes: np.ndarray, offsets: np.ndarray, labels: list[str]) -> bool:
    """Whether the first line shares no page with the others, and stands out in a second way.

    ``codes`` number the ``labels`` in order of first appearance.
    """
    n_lines, width = len(offsets) - 1, offsets[1]
    if n_lines < 2 or codes[width - 1] != width - 1 or codes[width:].min() < width:
        return False
    first, others = labels[:width], labels[width:]
    if not any(map(_is_number, first)) and all(map(_is_number, others)):
        return True
    if all(map(_is_number, first)):
        return False
    is_table = width > 1 and bool((np.diff(offsets) == width).all())
    if (is_table or width == 1) and any(map(_COLUMN_NAME.fullmatch, first)):
        return True
    is_shared = np.bincount(codes)[codes] > 1
    n_lines_apart = n_lines - np.logical_or.reduceat(is_shared, offsets[:-1]).sum()
    return bool(
        n_lines >= 10 and (n_lines_apart == 1 or (is_table and n_lines_apart < n_lines / 2))
    )


def looks_like_ids(codes: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether every line starts differently, although the pages that follow are few."""
    n_lines = min(len(offsets) - 1, 1000)
    firsts = codes[offsets[:n_lines]].tolist()
    if n_lines < 5 or len(set(firsts)) < n_lines:
        return False
    others = np.delete(codes[: offsets[n_lines]], offsets[:n_lines])
    pages = set(others.tolist())
    is_apart = pages.isdisjoint(firsts) or (n_lines >= 20 and len(pages) < n_lines)
    return is_apart and 2 * len(pages) < len(others)


def looks_like_events(codes: np.ndarray, offsets: np.ndarray, labels: list[str]) -> bool:
    """Whether the lines form a table in which some columns, but not all, hold epoch times."""
    widths = np.diff(offsets[:21])
    if len(widths) < 3 or (widths != widths[0]).any():
        return False
    columns = codes[offsets[1] : offsets[len(widths)]].reshape(-1, widths[0]).T.tolist()
    are_times = [all(_EPOCH.fullmatch(labels[code]) for code in column) for column in columns]
    return any(are_times) and not all(are_times)


def _is_number(label: str) -> bool:
    return label.removeprefix("-").isdecimal()
