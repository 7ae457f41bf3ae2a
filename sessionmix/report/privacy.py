"""Take addresses and user ids out of page names, so that a report can be passed around."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import unquote

import numpy as np

from sessionmix.sessions.container import Sessions
from sessionmix.sessions.conversion import relabel
from sessionmix.sessions.encoding import as_states
from sessionmix.sessions.factorizing import factorize, sort_labels

_ADDRESS = re.compile(
    # An e-mail address (but not logo@2x.png), or what may be an IPv4 or IPv6 address.
    r"(?P<mail>(?<![\w.+-])[\w.+-]+(?:@|%40)(?!\dx\.)[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,})"
    r"|(?<!\d)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
    r"|(?<![\w:])(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{1,4}(?![\w:]|\.\d)"
)
_WORD_PATTERNS = tuple(map(re.compile, (r"[\w.+-]+", r"[\w+-]+", r"[^\W_]+")))
_OWNER_SHARE = 0.2


def without_identities(sessions: Sessions) -> Sessions:
    """Mask IP and e-mail addresses and user ids in page names. Pages made alike become one."""
    if sessions.states.dtype != object:
        return sessions
    pages = sessions.states.tolist()
    decoded = list(map(unquote, pages))
    masked = [_ADDRESS.sub(_mask_address, page) for page in decoded]
    if "user" in sessions.metadata:
        masked = _mask_users(masked, sessions)
    if masked == decoded:
        return sessions
    kept = [
        page if after == before else after
        for page, before, after in zip(pages, decoded, masked, strict=True)
    ]
    merged, labels = factorize(kept)
    rank, states = sort_labels(as_states(labels))
    return relabel(sessions, rank[merged], states)


def _mask_address(match: re.Match[str]) -> str:
    try:
        return "[address]" if match["mail"] or ipaddress.ip_address(match[0]) else match[0]
    except ValueError:
        return match[0]


def _mask_users(pages: list[str], sessions: Sessions) -> list[str]:
    """Mask each word of a page name that is a user's id.

    An id of only letters or only digits may be there by chance, as with user 2015 and
    ``/blog/2015``. It counts if that user makes a fair share of the views of such pages.
    """
    user_of, users = factorize(sessions.metadata["user"])
    code_of = dict(zip(map(str, users), range(len(users)), strict=True))
    pairs = [
        (page, word)
        for page, text in enumerate(pages)
        for word in code_of.keys() & _words(text)
        if word != text or not _is_plain(word)
    ]
    if not pairs:
        return pages
    page_codes, user_codes = np.array([(page, code_of[word]) for page, word in pairs]).T
    viewed = np.sort(np.repeat(user_of, sessions.lengths) * np.int64(len(pages)) + sessions.codes)
    keys = user_codes * len(pages) + page_codes
    own_views = np.searchsorted(viewed, keys, side="right") - np.searchsorted(viewed, keys)
    all_views = np.bincount(sessions.codes, minlength=len(pages))[page_codes]
    is_owner = np.bincount(user_codes, own_views - _OWNER_SHARE * all_views) >= 0
    masked = list(pages)
    for page, word in sorted(pairs, key=lambda pair: (-len(pair[1]), pair)):
        if is_owner[code_of[word]] or not _is_plain(word):
            whole_word = rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
            masked[page] = re.sub(whole_word, "[user]", masked[page])
    return masked


def _is_plain(word: str) -> bool:
    return word.isalpha() or word.isdigit()


def _words(text: str) -> Iterable[str]:
    return {word for pattern in _WORD_PATTERNS for word in pattern.findall(text)}
