"""Submit work to a cluster, and remember how to make each value again.

Dask recomputes what a lost worker held, but not data that the client sent, and it cancels all
that was derived from such data. So the client keeps that data, and the steps taken from it.
"""

import threading
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from sessionmix._support.extras import require

_MAX_ATTEMPTS = 10
_PAUSE_SECONDS = 0.1
_WORKER_WAIT_SECONDS = 60


def check_client(client: Any) -> Any:
    """Return a running client; for None, the current one."""
    distributed = require("distributed", "dask")
    if client is None:
        try:
            client = distributed.Client.current()
        except ValueError:
            raise ValueError("No Dask client is running. Pass a distributed.Client.") from None
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client={client!r:.80} is not a Dask client. Pass a distributed.Client.")
    if client.status != "running":
        raise RuntimeError(
            f"The Dask client is {client.status}, so its workers' data is out of reach. Start a "
            "client, and build the sessions on it."
        )
    if client.asynchronous:
        raise ValueError("The Dask client is asynchronous. Pass one with asynchronous=False.")
    return client


def list_threads(client: Any) -> list[str]:
    """Return the address of the worker of each thread, taking the workers in turn."""
    while not (n_threads := client.nthreads()):
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
    turns = range(max(n_threads.values()))
    return [worker for turn in turns for worker in sorted(n_threads) if turn < n_threads[worker]]


class _Slot:
    """Keeps a value in a worker's memory, for as long as something refers to the slot."""

    future: Any = None


def _is_alive(future: Any) -> bool:
    return future is not None and not future.cancelled()


class Step:
    """A value on the cluster: ``function(*args)``, where a step among ``args`` gives its value.

    A step does not keep its value in memory, nor those of the steps before it; ``Held`` does.
    """

    def __init__(self, name: str, function: Callable[..., Any], *args: Any) -> None:
        self.name, self.function, self.args = name, function, args
        self.slot: Callable[[], _Slot | None] = lambda: None


class Sent:
    """A value that the client sends to a worker, and sends again if it is lost."""

    def __init__(self, value: Any, worker: str | None = None) -> None:
        self._value, self._worker, self._future = value, worker, None
        self._lock = threading.Lock()

    def future(self, client: Any) -> Any:
        with self._lock:
            if not _is_alive(self._future):
                worker, self._worker = self._worker, None  # a second try goes elsewhere
                workers = [worker or _emptiest_worker(client)]
                try:
                    [self._future] = client.scatter([self._value], workers, hash=False)
                except (OSError, KeyError) as error:  # the worker has just gone
                    raise CancelledError(f"{workers[0]} did not take the data.") from error
            return self._future


class Deferred:
    """A ``dask.delayed`` value, computed whenever a step needs it and not kept afterwards."""

    def __init__(self, delayed: Any) -> None:
        self._delayed = delayed

    def future(self, client: Any) -> Any:
        return client.compute(self._delayed)


def _emptiest_worker(client: Any) -> str:
    workers, held = list_threads(client), client.has_what()
    return min(workers, key=lambda address: len(held.get(address, ())))


class Held:
    """Steps that have been started, and whose values stay on the workers while this lives."""

    def __init__(
        self, client: Any, steps: Sequence[Step | Sent], worker: str | None = None
    ) -> None:
        self.client, self.steps = client, steps
        self._slots = []
        for step in steps:
            if isinstance(step, Step):
                self._slots.append(slot := step.slot() or _Slot())
                step.slot = weakref.ref(slot)
        self._with_retries(lambda: self._start(worker))

    def futures(self) -> list[Any]:
        """Return a future for each step."""
        return self._with_retries(self._start)

    def fetch(self) -> list[Any]:
        """Wait for the values, and bring them to the client."""
        return self._with_retries(lambda: self.client.gather(self._start()))

    def _with_retries(self, attempt: Callable[[], list[Any]]) -> list[Any]:
        for n_failures in range(1, _MAX_ATTEMPTS + 1):
            check_client(self.client)
            try:
                return attempt()
            except CancelledError as error:
                cause = error
                time.sleep(_PAUSE_SECONDS * n_failures)  # for news of all that was lost
        raise RuntimeError(
            f"Dask cancelled this work {_MAX_ATTEMPTS} times. Either its workers keep dying (see "
            "their logs, and their memory limit), or futures that were passed in are lost."
        ) from cause

    def _start(self, worker: str | None = None) -> list[Any]:
        """Submit whatever the steps need and the cluster lacks, preferably to ``worker``."""
        graph = _Graph(self.client)
        references = list(map(graph.refer, self.steps))
        futures = graph.submit(worker) if graph.tasks else {}
        return [futures.get(reference.key, reference) for reference in references]


class _Graph:
    """The tasks that lead from what the cluster has to some steps."""

    def __init__(self, client: Any) -> None:
        self.tasks: dict[Any, Any] = {}
        self._client, self._token = client, uuid.uuid4().hex
        self._keys: dict[Step, tuple[str, int]] = {}
        self._slots: dict[Any, _Slot] = {}

    def refer(self, step: Any) -> Any:
        """Return what stands for ``step`` among a task's arguments, adding the tasks it needs."""
        if not isinstance(step, Step):
            return step.future(self._client) if isinstance(step, Sent | Deferred) else step
        if (slot := step.slot()) and _is_alive(slot.future):
            return slot.future
        spec = require("dask.task_spec", "dask")
        if step not in self._keys:
            key = self._keys[step] = (f"{step.name}-{self._token}", len(self._keys))
            self.tasks[key] = spec.Task(key, step.function, *map(self.refer, step.args))
            if slot:
                self._slots[key] = slot
        return spec.TaskRef(self._keys[step])

    def submit(self, worker: str | None) -> dict[Any, Any]:
        """Fill the slots of the steps that are held, and return their futures by key."""
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        futures = self._client.get(self.tasks, list(self._slots), sync=False, **where)
        for slot, future in zip(self._slots.values(), futures, strict=True):
            slot.future = future
        return dict(zip(self._slots, futures, strict=True))
