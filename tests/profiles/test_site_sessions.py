import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sessionmix import ProfileVectorizer
from sessionmix.datasets import make_site_sessions


def test_the_defaults_have_the_shape_of_the_study(study):
    sessions, site, groups = study
    assert sorted(np.bincount(groups)) == [20, 21, 21, 21, 21]
    assert len(set(sessions.metadata["task"])) == 15
    assert_array_equal(np.flatnonzero(np.isnan(sessions.view_times)), sessions.offsets[1:] - 1)
    assert {group for group, pages in zip(groups, sessions, strict=True) if "/" in pages} == set(
        groups
    )
    assert set(site.links[:, 1]) == set(site.pages)


def test_a_seed_fixes_everything(study):
    sessions, site, _ = make_site_sessions(random_state=0)
    assert list(sessions) == list(study[0])
    assert site.content == study[1].content
    assert list(make_site_sessions(random_state=1)[0]) != list(sessions)


def test_nested_groups_plant_shares_and_a_tree():
    sessions, site, groups = make_site_sessions(400, groups=[4, [2, [1, 1]]], random_state=0)
    assert np.bincount(groups).tolist() == [200, 100, 50, 50]
    profiles = ProfileVectorizer(site).fit_transform(sessions)
    means = np.array([profiles[groups == group].mean(axis=0) for group in range(4)])
    assert (np.diff(means @ means[3]) > 0.01).all()


@pytest.mark.parametrize(
    "arguments",
    [{"groups": 0}, {"groups": [1, []]}, {"groups": [1, -1]}, {"noise": 2}, {"mean_length": 1}],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        make_site_sessions(**arguments)
