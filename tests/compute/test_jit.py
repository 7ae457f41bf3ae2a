import errno

from numba.core.caching import FunctionCache

from sessionmix._compute.jit import kernel


def test_a_full_cache_disk_does_not_fail_the_call(monkeypatch):
    attempts = []

    def save_on_a_full_disk(*arguments):
        attempts.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(FunctionCache, "save_overload", save_on_a_full_disk)
    assert kernel(lambda number: number + 1)(1) == 2
    assert len(attempts) == 1
