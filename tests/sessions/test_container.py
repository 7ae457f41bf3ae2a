import copy
import pickle

import joblib
import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, cross_val_score, train_test_split
from sklearn.utils import resample, shuffle

import sessionmix as sm
from sessionmix import Sessions
from sessionmix.sessions.conversion import count_views, match_states
from sessionmix.sessions.partitioned import join_parts

VISITS = [["home", "shop", "cart"], ["blog"], ["home", "blog"], ["cart"]]


def annotated(visits=VISITS):
    times = [[float(index)] * len(visit) for index, visit in enumerate(visits)]
    return Sessions(visits, view_times=times, metadata={"user": np.arange(len(visits))})


def assert_selects(sessions, indices, visits=VISITS):
    assert isinstance(sessions, Sessions)
    assert list(sessions) == [visits[index] for index in indices]
    assert sessions.metadata["user"].tolist() == list(indices)
    assert_array_equal(sessions.view_times, np.repeat(indices, sessions.lengths))


def test_layout():
    sessions = Sessions(VISITS)
    assert sessions.states.tolist() == ["blog", "cart", "home", "shop"]
    assert sessions.codes.tolist() == [2, 3, 1, 0, 2, 0, 1]
    assert sessions.offsets.tolist() == [0, 3, 4, 6, 7]
    assert (sessions.shape, sessions[-1], sessions[np.int8(1), ...]) == ((4,), ["cart"], ["blog"])
    assert np.asarray(sessions).tolist() == VISITS
    assert count_views(sessions).tolist() == [2, 2, 2, 1]


@given(
    st.slices(4) | st.lists(st.integers(-4, 3)) | st.lists(st.booleans(), min_size=4, max_size=4)
)
def test_selection_is_as_in_numpy(key):
    assert_selects(annotated()[key], np.arange(4)[key])


def test_large_selection():
    rng = np.random.default_rng(0)
    visits = [rng.integers(50, size=length).tolist() for length in rng.geometric(0.15, 5000)]
    indices = rng.integers(5000, size=6000)
    assert_selects(annotated(visits)[indices], indices, visits)


@pytest.mark.parametrize("key", [4, -5, [4], [True], [0.5], "user", (0, 1), [[0]], None, True])
def test_bad_keys(key):
    with pytest.raises(IndexError):
        Sessions(VISITS)[key]


def test_scikit_learn_splits_without_making_lists():
    sessions, indices = annotated(), np.arange(4)
    train, test, train_indices, test_indices = train_test_split(sessions, indices, random_state=0)
    assert_selects(train, train_indices)
    assert_selects(test, test_indices)
    assert_selects(*shuffle(sessions, indices, random_state=0))
    assert_selects(*resample(sessions, indices, random_state=0))

    class CountsViews(BaseEstimator):
        def fit(self, X, y=None):
            return self

        def score(self, X, y=None):
            return len(X.codes)

    scores = cross_val_score(CountsViews(), sessions, groups=[0, 0, 1, 1], cv=GroupKFold(2))
    assert sorted(scores) == [3, 4]


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, Sessions, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_copies_are_whole_and_read_only(clone):
    sessions = clone(annotated())
    assert_selects(sessions, range(4))
    for array in (
        sessions.codes,
        sessions.offsets,
        sessions.states,
        sessions.view_times,
        sessions.metadata["user"],
    ):
        assert not array.flags.writeable


def test_equality_is_by_content():
    assert annotated() == annotated()
    assert Sessions(VISITS)[1:2] == Sessions([["blog"]])
    assert Sessions(VISITS) != annotated()
    assert Sessions([["a", "b"]]) != Sessions([["b", "a"]])
    assert Sessions([["a", "b"]]) != Sessions([["a"], ["b"]])


def test_later_changes_to_the_input_do_not_reach_it():
    codes, offsets, times = np.array([0, 1], np.int32), np.array([0, 2]), np.array([1.0, 2.0])
    users, locked = np.array([5]), codes.view()
    locked.flags.writeable = False
    sessions = Sessions.from_codes(
        locked, offsets, ["a", "b"], view_times=times, metadata={"user": users}
    )
    codes[0] = offsets[1] = times[0] = users[0] = 1
    assert (list(sessions), sessions.view_times[0], sessions.metadata["user"][0]) == (
        [["a", "b"]],
        1,
        5,
    )


def test_read_only_memory_maps_are_shared(tmp_path):
    np.save(tmp_path / "codes.npy", Sessions(VISITS).codes)
    codes = np.load(tmp_path / "codes.npy", mmap_mode="r")
    sessions = Sessions.from_codes(codes, [0, 3, 4, 6, 7], ["blog", "cart", "home", "shop"])
    assert np.shares_memory(sessions.codes, codes)
    assert list(sessions) == VISITS
    joblib.dump(annotated(), tmp_path / "sessions")
    assert_selects(joblib.load(tmp_path / "sessions", mmap_mode="r")[[2, 0]], [2, 0])


@pytest.mark.parametrize(
    ("codes", "offsets", "states", "message"),
    [
        ([0, 2], [0, 2], "ab", "codes run from 0 to 2"),
        ([-1], [0, 1], "ab", "codes run from -1"),
        ([0.0], [0, 1], "ab", "integers"),
        ([0, 1], [0, 1], "ab", "end at len"),
        ([0, 1], [0, 1, 1, 2], "ab", "Session 1 is empty"),
        ([0], [0, 1], "aa", "repeated"),
        ([0], [0, 1], ["a", None], "None"),
    ],
)
def test_bad_codes(codes, offsets, states, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Sessions.from_codes(codes, offsets, list(states))


@pytest.mark.parametrize(
    "times",
    [
        [[1, None], [3]],
        [1, np.nan, 3],
        np.array([1000, "NaT", 3000], dtype="m8[ms]"),
        pl.Series([[1, None], [3]]),
        pl.Series([[1, None], [3]]).to_arrow(),
        pl.Series([[1, None], [3]]).to_pandas(),
    ],
)
def test_view_times(times):
    assert_array_equal(Sessions([[1, 2], [3]], view_times=times).view_times, [1, np.nan, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view_times": [[1], [2, 3]]}, "as many times"),
        ({"view_times": [1, 2]}, "has 2 values"),
        ({"view_times": [1, 2, -3]}, "Session 1 has the view time -3"),
        ({"view_times": np.array([1, 2, 3], "M8[s]")}, "seconds"),
        ({"metadata": {"user": [1]}}, "one value for each"),
    ],
)
def test_bad_annotations(options, message):
    with pytest.raises(ValueError, match=message):
        Sessions([[1, 2], [3]], **options)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_to_frame(backend):
    frame = annotated()[1:3].to_frame(backend)
    assert nw.from_native(frame).to_dict(as_series=False) == {
        "session": [0, 1, 1],
        "position": [0, 0, 1],
        "page": ["blog", "home", "blog"],
        "view_time": [1, 2, 2],
        "user": [1, 2, 2],
    }
    assert list(sm.sessionize(frame, session="session", time="position")) == VISITS[1:3]


def test_to_events():
    table = pl.DataFrame({"visit": [2, 1, 3, 2], "page": list("abcd")})
    sessions = sm.sessionize(table, session="visit", time=None)
    assert sessions.to_events(["x", "y", "z"]).tolist() == ["y", "x", "z", "y"]
    assert sessions.to_events(np.eye(3)).shape == (4, 3)
    assert sessions[[1]].to_events(np.array([200], np.uint8)).tolist() == [200, -1, -1, 200]
    assert sessions[:1].to_events(["x"]).tolist() == [None, "x", None, None]
    assert sessions[:1].to_events([5], fill_value=0).tolist() == [0, 5, 0, 0]
    starts = np.array(["2025-03-01"], "M8[ns]")
    assert np.isnat(sessions[:1].to_events(starts)).tolist() == [True, False, True, True]
    assert Sessions(VISITS[:2]).to_events([7, 8]).tolist() == [7, 7, 7, 8]
    with pytest.raises(ValueError, match="one value for each"):
        sessions.to_events([1])


def test_joining_and_matching():
    sessions = annotated()
    assert_selects(join_parts([sessions[2:], sessions[:0], sessions[:1]]), [2, 3, 0])
    known = np.array(["shop", "blog"], dtype=object)
    assert match_states(sessions.states, known).tolist() == [1, -1, -1, 0]
