"""Kill workers of the tests' own cluster, which their nannies then replace."""

import os
import shutil

import psutil
import pytest
from numpy.testing import assert_array_equal

import sessionmix as sm
from sessionmix.distributed.partitions import DaskPartitions
from sessionmix.io.logs import files


def kill_workers(client, n_workers=1):
    """Kill the workers that hold the most, without notice."""
    client.wait_for_workers(2, timeout=60)
    held, pids = client.has_what(), client.run(os.getpid)
    for address in sorted(held, key=lambda address: -len(held[address]))[:n_workers]:
        assert held[address]
        psutil.Process(pids[address]).kill()


@pytest.fixture(autouse=True)
def whole_cluster(client):
    client.wait_for_workers(2, timeout=60)
    yield
    client.wait_for_workers(2, timeout=60)


def kill_before_sum(monkeypatch, client, number):
    """Have a worker die just before the given sum. Returns a list of the sums made."""
    made, add = [], DaskPartitions.sum

    def sum_after_loss(self, *args):
        made.append(args[0])
        if len(made) == number:
            kill_workers(client)
        return add(self, *args)

    monkeypatch.setattr(DaskPartitions, "sum", sum_after_loss)
    return made


def test_a_mixture_on_scattered_sessions_survives(client, sessions, remote, monkeypatch):
    model = sm.MarkovMixture(3, n_init=1, max_iter=12, tol=0, random_state=0)
    weights = 1.0 + sessions.lengths % 3
    expected = model.fit(sessions, sample_weight=weights).predict_proba(sessions)
    sums = kill_before_sum(monkeypatch, client, 8)
    model.fit(remote, sample_weight=weights)
    assert len(sums) > 8
    assert_array_equal(model.predict_proba(remote).compute(), expected)


def test_a_tree_on_sessions_from_a_growing_log_survives(client, log_path, tmp_path, monkeypatch):
    path = shutil.copy(log_path, tmp_path)
    model = sm.MultiModalBisectingKMeans(5, random_state=0)
    expected = model.fit(sm.sessionize(sm.read_log(path))).cluster_centers_
    monkeypatch.setattr(files, "CHUNK_BYTES", 2**19)
    remote = sm.distributed.sessionize(sm.distributed.read_log(path))
    with open(path, "ab") as file:
        file.write(log_path.read_bytes())
    sums = kill_before_sum(monkeypatch, client, 5)
    assert_array_equal(model.fit(remote).cluster_centers_, expected)
    assert len(sums) > 5


def test_losing_every_worker_loses_nothing_but_a_replaced_log(client, sessions, remote, tmp_path):
    path = tmp_path / "access.log"
    sm.datasets.make_access_log(path, 20, random_state=0)
    log = sm.distributed.read_log(path)
    log.partitions.gather(len)
    sm.datasets.make_access_log(path, 10, random_state=1)
    kill_workers(client, 2)
    assert remote.collect() == sessions
    with pytest.raises(RuntimeError, match="has changed since it was first read"):
        sm.distributed.sessionize(log)
