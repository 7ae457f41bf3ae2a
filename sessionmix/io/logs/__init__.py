"""Read web server access logs.

``files`` gives chunks of whole lines, ``formats`` says which ``Layout`` they have, ``scanner`` and
``json_lines`` cut them into fields, ``decoding`` makes requests of those, and ``cleaning`` tells
the page views from the rest. ``pieces`` runs all that on one part of the log, ``census`` adds what
only the whole log shows, and ``reader`` drives both.
"""

from sessionmix.io.logs.reader import read_log
from sessionmix.io.logs.result import AccessLog

__all__ = ["AccessLog", "read_log"]
