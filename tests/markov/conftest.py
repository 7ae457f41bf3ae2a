import pytest

import sessionmix as sm


@pytest.fixture(scope="package")
def planted():
    """Sessions of three well separated kinds, and their kinds."""
    return sm.datasets.make_markov_sessions(3000, weights=[5, 3, 2], mean_length=8, random_state=0)


@pytest.fixture(scope="package")
def model(planted):
    return sm.MarkovMixture(3, random_state=0).fit(planted[0])
