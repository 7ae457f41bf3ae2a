import pytest

from sessionmix.datasets import make_site_sessions


@pytest.fixture(scope="session")
def study():
    """104 timed sessions in 5 groups, their site, and the groups."""
    return make_site_sessions(random_state=0)


@pytest.fixture(scope="session")
def noisy_study():
    """Enough sessions to be sampled and cut into blocks, with groups that overlap."""
    return make_site_sessions(12_000, noise=0.6, random_state=1)
