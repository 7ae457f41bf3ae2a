import itertools

import numpy as np
import pytest

from sessionmix.datasets import make_markov_sessions


def test_sessions_have_the_asked_shape():
    sessions, labels = make_markov_sessions(
        20_000, weights=[6, 3, 1], mean_length=4, random_state=0
    )
    assert sessions.lengths.mean() == pytest.approx(4, rel=0.03)
    assert np.bincount(labels) / 20_000 == pytest.approx([0.6, 0.3, 0.1], abs=0.01)


def test_a_page_of_a_large_site_has_few_successors():
    sessions, _ = make_markov_sessions(3000, n_pages=100, max_successors=4, random_state=0)
    pairs = {pair for session in sessions for pair in itertools.pairwise(session)}
    assert np.unique([source for source, _ in pairs], return_counts=True)[1].max() == 4


def test_the_seed_decides_the_sessions():
    first, again, other = (list(make_markov_sessions(50, random_state=s)[0]) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "params", [{"weights": [1, 2]}, {"mean_length": 0.5}, {"concentration": 0}]
)
def test_a_wrong_argument_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        make_markov_sessions(**params)
