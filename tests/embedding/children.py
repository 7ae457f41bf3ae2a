"""Start the scripts of this folder in interpreters of their own."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATIENCE = 600
"""Seconds that a child may take, on a busy machine with nothing compiled yet."""


def command(script):
    return [sys.executable, "-W", "error", "-m", f"tests.embedding.{script}"]


@contextmanager
def started(script):
    """Yield the running script, and end it afterwards."""
    with subprocess.Popen(command(script), cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def run(script, cwd=ROOT, env=None):
    """Return what the script prints. It must succeed, and write nothing to standard error."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    finished = subprocess.run(command(script), cwd=cwd, env=env, **options)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
    return finished.stdout
