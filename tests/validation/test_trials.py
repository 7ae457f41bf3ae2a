import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.exceptions import ConvergenceWarning

from sessionmix.validation.trials import allowing_fewer_clusters


def test_silences_one_category_in_one_thread_for_a_while():
    before = list(warnings.filters)
    with allowing_fewer_clusters(), ThreadPoolExecutor(1) as pool:
        warnings.warn("mine", ConvergenceWarning, stacklevel=1)
        with pytest.raises(UserWarning):
            warnings.warn("another kind", UserWarning, stacklevel=1)
        with pytest.raises(ConvergenceWarning):
            pool.submit(warnings.warn, "another thread's", ConvergenceWarning).result()
    assert warnings.filters == before
