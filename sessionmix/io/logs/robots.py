"""Tell the user agents of robots from those of browsers."""

import re
from functools import cache

from sessionmix._support.extras import require
from sessionmix.io.logs import lazy_polars as pl

# Robots that the list lacks mostly say so. Letter case keeps phones such as the CUBOT out.
_SELF_DESCRIBED = r"[bB]ot/\d|[cC]rawler|[sS]pider[/ ;)]|\+https?://"


def are_robots(agents: list[str]) -> list[bool]:
    """Match user agents against the crawler-user-agents list."""
    words, pattern = _crawler_list()
    texts = pl.Series(agents, dtype=pl.String).str
    return (texts.contains_any(words) | texts.contains(pattern)).to_list()


@cache
def _crawler_list() -> tuple[list[str], str]:
    """Return the entries that are plain text, which are far quicker to find, and the others."""
    words, patterns = [], [_SELF_DESCRIBED]
    for crawler in require("crawleruseragents", "logs").CRAWLER_USER_AGENTS_DATA:
        pattern = crawler["pattern"]
        if re.fullmatch(r"(?:[^\\\[\](){}^$*+?|.]|\\\W)+", pattern):
            words.append(re.sub(r"\\(.)", r"\1", pattern))
        else:
            patterns.append(pattern)
    return words, "|".join(patterns)
