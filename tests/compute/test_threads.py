import threading
from typing import NamedTuple

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config

from sessionmix._compute.partitions import LocalPartitions, balanced_ranges
from sessionmix._compute.threads import effective_threads, thread_map


class Pair(NamedTuple):
    total: np.ndarray
    count: int


def test_items_run_at_once_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=30)

    def square_together(number):
        meeting.wait()
        return number**2

    assert thread_map(square_together, range(6), n_threads=3) == [0, 1, 4, 9, 16, 25]


def test_a_failure_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        thread_map(lambda number: 1 / (number - 17), range(40), n_threads=3)


def test_nested_calls_start_no_more_threads():
    def threads_used(_):
        return set(thread_map(lambda _: threading.get_ident(), range(50), n_threads=4))

    assert all(len(used) == 1 for used in thread_map(threads_used, range(4), n_threads=2))


@pytest.mark.slow
def test_the_cap_that_joblib_sets_in_workers_is_respected():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(effective_threads)(n) for n in (None, 3)) == [1, 3]


def test_the_cap_that_dask_leaves_in_its_client_is_ignored(monkeypatch):
    before = effective_threads(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert effective_threads(None) == before


def test_partitions_sum_named_tuples_and_zip_partitioned_arguments():
    parts = LocalPartitions([np.array([1.0]), np.array([2.0])])
    total = parts.sum(lambda part, factor: Pair(part * factor, 1), parts.alongside([10, 100]))
    assert total == Pair(np.array([210.0]), 2)


@pytest.mark.parametrize("n_ranges", [1, 2, 3, 50])
def test_ranges_cover_every_row_once(n_ranges):
    ranges = balanced_ranges(np.array([0, 1, 2, 90, 91, 100]), n_ranges)
    assert [row for start, stop in ranges for row in range(start, stop)] == list(range(5))
    assert all(start < stop for start, stop in ranges)
