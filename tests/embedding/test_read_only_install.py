"""With nowhere to keep compiled kernels, a process compiles its own."""

import json
import os
import shutil
from pathlib import Path

import pytest

import sessionmix as sm
from tests.embedding import children


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="other systems find the user's cache otherwise")
def test_fits_where_no_cache_folder_can_be_made(tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    no_caches = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(sm.__file__).parent, tmp_path / "sessionmix", ignore=no_caches)
    shutil.copytree(Path(__file__).parent, tmp_path / "tests" / "embedding", ignore=no_caches)
    (tmp_path / "tests" / "__init__.py").touch()
    for module in list(tmp_path.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    files = set(tmp_path.rglob("*"))

    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    report = json.loads(children.run("first_fits", cwd=tmp_path, env=environment))

    assert Path(report["home"]).parent.samefile(package)
    assert report["cache"] is None
    assert report["labels"] == [[0, 0, 0, 0, 1, 1]] * 2
    assert set(tmp_path.rglob("*")) == files
