"""Tell the user agents of robots from those of browsers."""

import re
from functools import cache

from sessionmix._support.extras import require
from sessionmix.io.logs import lazy_polars as pl

# Robots that the list lacks mostly say so. Letter case keeps phones such as the CUBOT out.
_SELF_DESCRIBED = r"[bB]ot/\d|[cC]rawler|[sS]pider[/ ;)]|\+https?://"
_HEALTH_CHECKS = r"[hH]ealth[-_ ]?[cC]heck|kube-probe/|GoogleHC/"


def are_robots(agents: list[str]) -> list[bool]:
    """Match user agents against the crawler-user-agents list."""
    words, pattern = _crawler_list()
    texts = pl.Series(agents, dtype=pl.String).str
    return (texts.contains(words) | texts.contains(pattern)).to_list()


@cache
def _crawler_list() -> tuple[str, str]:
    """Return patterns for the plain-text entries and for the others. Apart, they run faster."""
    words: list[str] = []
    patterns = [_SELF_DESCRIBED, _HEALTH_CHECKS]
    for crawler in require("crawleruseragents", "logs").CRAWLER_USER_AGENTS_DATA:
        pattern = crawler["pattern"]
        is_plain = re.fullmatch(r"(?:[^\\\[\](){}^$*+?|.]|\\\W)+", pattern)
        (words if is_plain else patterns).append(pattern)
    return "|".join(words), "|".join(patterns)
