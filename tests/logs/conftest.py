from itertools import count

import pytest

from sessionmix import read_log


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Write lines, or bytes, to a new file."""
    folder, numbers = tmp_path_factory.mktemp("logs"), count()

    def write(lines):
        path = folder / f"{next(numbers)}.log"
        is_bytes = isinstance(lines, bytes)
        path.write_bytes(lines if is_bytes else "".join(f"{line}\n" for line in lines).encode())
        return path

    return write


@pytest.fixture(scope="session")
def read(write):
    """Read lines as a log, and check that every one is accounted for."""

    def read(lines, **options):
        path = write(lines)
        log = read_log(path, **options)
        n_lines, *parts = log.counts.values()
        assert n_lines == sum(parts) == len(path.read_bytes().removesuffix(b"\n").split(b"\n"))
        assert log.requests["dropped"].null_count() == len(log.page_views)
        return log

    return read
