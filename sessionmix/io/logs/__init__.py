"""Read web server access logs.

``reader`` drives three steps, which a cluster can drive as well:

1. ``planning`` cuts the ``files`` into pieces, each with the ``layout`` of its format.
2. ``pieces`` handles one piece alone: ``scanner`` or ``json_lines`` cuts lines into fields,
   ``decoding`` makes requests of them, and ``cleaning`` tells the page views from the rest.
3. ``census`` gathers what only the whole log shows, and finishes the pieces with it.
"""

from sessionmix.io.logs.reader import read_log
from sessionmix.io.logs.result import AccessLog

__all__ = ["AccessLog", "read_log"]
