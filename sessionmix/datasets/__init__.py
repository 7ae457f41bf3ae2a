"""Generated data with planted structure, and the msnbc download."""

from sessionmix.datasets.access_log import make_access_log
from sessionmix.datasets.markov_sessions import make_markov_sessions
from sessionmix.datasets.msnbc import fetch_msnbc
from sessionmix.datasets.site_sessions import make_site_sessions

__all__ = ["fetch_msnbc", "make_access_log", "make_markov_sessions", "make_site_sessions"]
