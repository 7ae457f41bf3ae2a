"""Find log files, and read them as chunks of whole lines."""

import codecs
import errno
import glob
import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

CHUNK_BYTES = 16 * 2**20
MAX_LINE_BYTES = 2**20
MAX_EXPANSION = 200
FREELY_EXPANDED_BYTES = 64 * 2**20

_HEAD_BYTES = 2**15
_GZIP = b"\x1f\x8b"
_UNREADABLE = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 or UTF-32 text. Save it as UTF-8",
    (b"PK\x03\x04",): "is a zip archive. Unpack it",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed, but not by gzip. Unpack it",
}


class Span(NamedTuple):
    """The lines of a file that begin at a byte from ``start`` up to ``stop`` (None: the end)."""

    path: str
    start: int = 0
    stop: int | None = None


def find_files(paths: Any) -> list[str]:
    """Return the files that a path, a glob or a list of them names, each once."""
    patterns = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    if not isinstance(patterns, Iterable) or hasattr(patterns, "read"):
        raise TypeError(f"paths={paths!r:.80} is not a path, a glob or a list of them.")
    found: dict[str, str] = {}
    for pattern in patterns:
        for path in _expand(os.path.expanduser(os.fsdecode(pattern))):
            found.setdefault(os.path.realpath(path), path)
    if not found:
        raise ValueError("paths is empty. Pass at least one log file.")
    return sorted(path for real, path in found.items() if not _is_packed_copy(real, found))


def _expand(pattern: str) -> list[str]:
    if os.path.isfile(pattern):
        return [pattern]
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "access.log*")
        raise IsADirectoryError(f"{pattern!r} is a folder. Pass a glob such as {example!r}.")
    matches = sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No regular file has this name", pattern)
    return matches


def _is_packed_copy(path: str, paths: dict[str, str]) -> bool:
    """Tell whether ``gzip --keep``, or a rotation under way, left the original beside it."""
    original = path.removesuffix(".gz")
    return original != path and original in paths and read_head(path) == read_head(original)


def is_gzip(path: str) -> bool:
    """Tell whether the file is compressed, whatever its name. Refuse what cannot be read."""
    with open(path, "rb") as file:
        magic = file.read(8)
    for prefixes, problem in _UNREADABLE.items():
        if magic.startswith(prefixes):
            raise ValueError(f"{path} {problem} first.")
    return magic.startswith(_GZIP)


def read_head(path: str) -> bytes:
    """Return the first lines of a file."""
    return next(read_chunks(Span(path), _HEAD_BYTES), b"")


def read_chunks(span: Span, n_bytes: int | None = None) -> Iterator[bytes]:
    """Yield the text of ``span``, in chunks of whole lines. The last may lack its newline."""
    is_packed = is_gzip(span.path)
    with open(span.path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if is_packed else raw
        try:
            for chunk in _whole_lines(file, span, n_bytes or CHUNK_BYTES):
                if file.tell() > max(FREELY_EXPANDED_BYTES, MAX_EXPANSION * raw.tell()):
                    raise ValueError(
                        f"{span.path} unpacks to more than {MAX_EXPANSION} times its size, as a "
                        "gzip bomb does. If you trust it, unpack it and pass the plain file."
                    )
                yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{span.path} is a damaged or unfinished gzip file ({error}). Copy it again, or "
                "save what gzip -dc recovers and pass that."
            ) from error


def _whole_lines(file: Any, span: Span, n_bytes: int) -> Iterator[bytes]:
    start = _next_line(file, span.path, span.start) if span.start else 0
    while span.stop is None or start < span.stop:
        if isinstance(file, gzip.GzipFile):
            chunk = file.read(n_bytes) + _rest_of_line(file, span.path)
        else:  # finding the end first saves a copy
            stop = _next_line(file, span.path, min(start + n_bytes, span.stop or start + n_bytes))
            file.seek(start)
            chunk = file.read(stop - start)
        if not chunk:
            return
        _check_line_lengths(chunk, span.path)
        if b"\n" not in chunk and b"\r" in chunk.strip():
            raise ValueError(f"{span.path} ends its lines with CR alone. Save it with LF or CRLF.")
        yield chunk.removeprefix(codecs.BOM_UTF8)
        if not chunk.endswith(b"\n"):  # the server may have written the rest of the line by now
            return
        start += len(chunk)


def _next_line(file: Any, path: str, position: int) -> int:
    """Return where the first line from ``position`` on starts, or the end of the file."""
    file.seek(position - 1)
    if _rest_of_line(file, path):
        return file.tell()
    return min(position, file.seek(0, os.SEEK_END))


def _rest_of_line(file: Any, path: str) -> bytes:
    rest = file.readline(MAX_LINE_BYTES + 1)
    _check_line_lengths(rest, path)
    return rest


def _check_line_lengths(text: bytes, path: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        newline = text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if newline < 0:
            raise ValueError(
                f"{path} has a line of more than {MAX_LINE_BYTES:,} bytes, which begins "
                f"{text[start : start + 60]!r}. No web server logs such a line: remove it, or "
                "check that this is the right file."
            )
        start = newline + 1
