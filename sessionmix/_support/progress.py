"""Progress reports: the only place that touches the experimental ``sklearn.callback``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.callback import CallbackSupportMixin, ProgressBar, with_callbacks

from sessionmix._support.extras import require

reports_progress = with_callbacks
"""Decorates each ``fit`` that opens :meth:`ProgressMixin._fit_task`."""


class Task:
    """One step of a fit, which callbacks see begin and end."""

    def __init__(self, estimator: Any, context: Any) -> None:
        self._estimator = estimator
        self._context = context
        self.should_stop = False
        """Whether a callback asked, as this task ended, to skip the tasks after it."""

    def __enter__(self) -> "Task":
        self._context.call_on_fit_task_begin(estimator=self._estimator)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self.should_stop = self._context.call_on_fit_task_end(estimator=self._estimator)

    def subtask(self, name: str, n_subtasks: int | None = 0) -> "Task":
        """Return the next step of this one, to be used in a ``with`` statement."""
        return Task(self._estimator, self._context.subcontext(name, max_subtasks=n_subtasks))


class ProgressMixin(CallbackSupportMixin):
    """Gives an estimator ``set_callbacks``."""

    @contextmanager
    def _fit_task(self, n_subtasks: int | None) -> Iterator[Task]:
        with Task(self, self._init_callback_context(max_subtasks=n_subtasks)) as task:
            yield task


def progress_bar() -> Any:
    """Return a callback that draws a bar for the outermost estimator."""
    require("rich", "plot")
    return ProgressBar(max_propagation_depth=0)
