"""Import optional dependencies, naming the extra that provides a missing one."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import ``module``, which the ``extra`` of sessionmix installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with sessionmix's [{extra}] "
            f'extra. In a clone of sessionmix, run: pip install ".[{extra}]"'
        ) from error
