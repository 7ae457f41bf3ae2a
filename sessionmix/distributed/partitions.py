"""The partition protocol on a Dask cluster."""

import sys
import uuid
from collections.abc import Callable, Sequence
from copy import copy
from itertools import cycle, islice
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from sessionmix._compute.partitions import Partitions
from sessionmix._support.extras import require
from sessionmix.distributed import shards
from sessionmix.distributed.lineage import Deferred, Held, Sent, Step, list_threads
from sessionmix.distributed.shards import Call, Shard

MAX_PARTS_PER_SHARD = 8
"""Fewer tasks make a pass cheaper, but a worker spills, moves and loses a shard as a whole."""

_MAX_SUMS_PER_TASK = 8
_MAX_INLINE_BYTES = 2**23  # the scheduler forwards a call that is part of a task once per task


class Layout:
    """Which parts each shard holds. Each of the cluster's threads gets equally many shards."""

    def __init__(self, client: Any, n_parts: int) -> None:
        n_threads = len(list_threads(client))
        n_rounds = -(-n_parts // (n_threads * MAX_PARTS_PER_SHARD))
        n_shards = min(n_parts, n_rounds * n_threads)
        self.client, self.n_parts = client, n_parts
        self.ranges = _divide(0, n_parts, n_shards)

    def find_workers(self) -> list[str]:
        """Deal the shards out among the threads that the cluster has now."""
        return list(islice(cycle(list_threads(self.client)), len(self.ranges)))

    def send(self, values: Sequence[Any]) -> "DaskPartitions":
        """Send one value per part from the client."""
        places = zip(self.ranges, self.find_workers(), strict=True)
        return self.hold([Sent(Shard(*values[slice(*own)]), worker) for own, worker in places])

    def adopt(self, values: Sequence[Any]) -> "DaskPartitions":
        """Take one future or delayed value per part."""
        bundle = require("dask", "dask").delayed(Shard)
        bundles = (Deferred(bundle(*values[slice(*own)])) for own in self.ranges)
        return self.hold([Step("adopt", copy, deferred) for deferred in bundles])

    def hold(self, steps: Sequence[Step | Sent]) -> "DaskPartitions":
        """Start one step per shard."""
        return DaskPartitions(self, Held(self.client, steps))


def _divide(start: int, stop: int, n_ranges: int) -> list[tuple[int, int]]:
    """Cut in the middle where possible, as sums do, so that a shard adds up to a single term."""
    if n_ranges == 1:
        return [(start, stop)]
    n_left = n_ranges // 2
    cut = start + (stop - start) * n_left // n_ranges
    return _divide(start, cut, n_left) + _divide(cut, stop, n_ranges - n_left)


class DaskPartitions(Partitions):
    """Parts on the workers of a cluster. Each call is one task per shard."""

    def __init__(self, layout: Layout, held: Held) -> None:
        self.layout, self.client, self._held = layout, layout.client, held

    def __len__(self) -> int:
        return self.layout.n_parts

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "Data on a Dask cluster cannot be copied or pickled. Call sample(n) or collect() on "
            "the sessions for a local copy."
        )

    def alongside(self, values: Sequence[Any]) -> "DaskPartitions":
        return self.layout.send(values)

    def map(self, function: Callable[..., Any], *args: Any) -> "DaskPartitions":
        name = _name_of(function)
        return self.layout.hold(
            [Step(name, shards.apply, *inputs) for inputs in self._inputs(function, args)]
        )

    def gather(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [part for shard in self.map(function, *args)._held.fetch() for part in shard.parts]

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        name, n_parts = _name_of(function), len(self)
        steps = [
            Step(name, shards.apply_and_add, first, n_parts, *inputs)
            for (first, _), inputs in zip(
                self.layout.ranges, self._inputs(function, args), strict=True
            )
        ]
        while len(steps) > _MAX_SUMS_PER_TASK:
            steps = [
                Step("add", shards.add_sums, n_parts, *steps[first : first + _MAX_SUMS_PER_TASK])
                for first in range(0, len(steps), _MAX_SUMS_PER_TASK)
            ]
        return shards.add_sums(n_parts, *Held(self.client, steps).fetch()).parts[0].total

    def concatenate(self, function: Callable[..., Any], *args: Any) -> Any:
        """Compute the results, leave them on the workers, and return a Dask array of them."""
        array, spec = require("dask.array", "dask"), require("dask.task_spec", "dask")
        results = self.map(function, *args)
        shapes, dtypes = zip(*results.gather(attrgetter("shape", "dtype")), strict=True)
        name, corner = f"{_name_of(function)}-{uuid.uuid4().hex}", (0,) * len(shapes[0][1:])
        tasks = [
            spec.Task((name, index, *corner), shards.part_at, future, index - first)
            for (first, stop), future in zip(
                self.layout.ranges, results._held.futures(), strict=True
            )
            for index in range(first, stop)
        ]
        chunks = (tuple(shape[0] for shape in shapes), *((size,) for size in shapes[0][1:]))
        meta = np.empty((0, *corner), np.result_type(*set(dtypes)))
        return array.Array({task.key: task for task in tasks}, name, chunks, meta=meta)

    def exchange(self, n_parts: int) -> "DaskPartitions":
        """Deliver pieces from worker to worker.

        Each part is a dict from the number of a new part to a piece for it. Each new part is the
        list of its pieces, of which there must be one at least, in the order of the old parts.
        """
        client, layout, senders = self.client, Layout(self.client, n_parts), self._held.steps
        listed = Held(client, [Step("list_targets", shards.list_targets, s) for s in senders])
        targets = [set(shard.parts) for shard in listed.fetch()]
        deliveries = []
        for bounds, worker in zip(layout.ranges, layout.find_workers(), strict=True):
            picks = [
                Step("pick_pieces", shards.pick_pieces, sender, *bounds)
                for sender, own in zip(senders, targets, strict=True)
                if not own.isdisjoint(range(*bounds))
            ]
            picked = Held(client, picks)  # apart, so that each runs beside its sender
            delivery = Step("chain_pieces", shards.chain_pieces, *picked.steps)
            deliveries.append(Held(client, [delivery], worker))
        return layout.hold([held.steps[0] for held in deliveries])

    def _inputs(self, function: Callable[..., Any], args: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Return for each shard the call, the shard, and those of the partitioned arguments."""
        others = {at: arg for at, arg in enumerate(args) if isinstance(arg, DaskPartitions)}
        call = Call(function, args, list(others))
        is_small = sys.getsizeof(call) * len(self.layout.ranges) <= _MAX_INLINE_BYTES
        shared = call if is_small else Sent(call)
        columns = (partitions._held.steps for partitions in (self, *others.values()))
        return [(shared, *steps) for steps in zip(*columns, strict=True)]


def _name_of(function: Callable[..., Any]) -> str:
    """Dask shows tasks, and learns how long they take, by this name."""
    return getattr(function, "__name__", type(function).__name__).strip("_<>")
