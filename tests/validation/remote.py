"""Sessions that behave as if they were on a cluster, without starting one."""

from sessionmix._compute.partitions import LocalPartitions
from sessionmix.sessions.partitioned import PartitionedSessions


class RemoteSessions(PartitionedSessions):
    is_local = False


def as_remote(sessions):
    third = len(sessions) // 3
    parts = [sessions[:third], sessions[third : 2 * third], sessions[2 * third :]]
    return RemoteSessions(LocalPartitions(parts), tuple(map(len, parts)), sessions.states)
