import gzip
import io
import zipfile

import pytest

from sessionmix.datasets import fetch_msnbc
from tests.sites.loopback import serving

PACKED = gzip.compress(
    b"% Different categories found in input file:\n\nfrontpage news\n\n% Sequences:\n\n1 2 \n2 \n"
)


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, PACKED)
    return buffer.getvalue()


@pytest.mark.parametrize("body", [PACKED, zipped("msnbc990928.seq.gz")], ids=["gzip", "zip"])
def test_downloads_once(tmp_path, monkeypatch, body):
    monkeypatch.setenv("SESSIONMIX_DATA", str(tmp_path / "cache"))
    with serving({"/": (200, {}, body)}) as server:
        for _ in range(2):
            assert list(fetch_msnbc(url=server.url)) == [["frontpage", "news"], ["news"]]
    assert len(server.requests) == 1
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["msnbc990928.seq.gz"]


@pytest.mark.parametrize(
    "answer",
    [
        (404, {}, b""),
        "<html>Sign in to this network</html>",
        (200, {}, PACKED[:-6]),
        (200, {"Content-Length": 999}, PACKED[:40]),
        (200, {}, zipped("other.gz")),
        (200, {}, gzip.compress(b"1 2 3\n")),
    ],
    ids=["missing", "page", "cut", "broken off", "other archive", "other data"],
)
def test_a_failed_download_leaves_no_file(tmp_path, answer):
    with serving({"/": answer}) as server, pytest.raises(OSError, match="Could not get the msnbc"):
        fetch_msnbc(data_home=tmp_path, url=server.url)
    assert not list(tmp_path.iterdir())


def test_a_missing_or_damaged_cache_says_what_to_do(tmp_path):
    with pytest.raises(FileNotFoundError, match="download_if_missing=True"):
        fetch_msnbc(data_home=tmp_path, download_if_missing=False)
    (tmp_path / "msnbc990928.seq.gz").write_bytes(PACKED[:30])
    with pytest.raises(ValueError, match="Delete that file"):
        fetch_msnbc(data_home=tmp_path, download_if_missing=False)
