import os

import pytest
from hypothesis import settings

from benchmarks.real_data import DATA

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets. Tests that need it skip without it, except in CI."""
    if not DATA.is_dir():
        if os.environ.get("SESSIONMIX_REQUIRE_DATA"):
            pytest.fail(f"The test data is missing from {DATA}.")
        pytest.skip("Set SESSIONMIX_TEST_DATA to the folder of public data sets.")
    return DATA
