"""How far the components keep to pages of their own, which the likelihood barely notices."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from sessionmix.markov.em import Estimate
from sessionmix.markov.grams import Trie

_APART, _DISJOINT = 0.8, 0.95
_TINY = 1e-300


class Separation(NamedTuple):
    """Figures of the table of components against page views."""

    information: float
    """What a page says about the component, in nats."""
    is_apart: bool
    """Whether the pages that say anything say nearly all. Hubs, which all share, do not count."""
    is_disjoint: bool
    """Whether nearly all views fall to the main component of their page."""


def measure_separation(trie: Trie, estimate: Estimate) -> Separation:
    pages = trie.suffix[trie.pairs].astype(np.intp)
    columns = estimate.counts[trie.pairs, : estimate.n_components].T
    views = np.array([np.bincount(pages, column, trie.boundary + 1)[:-1] for column in columns])
    views = views / views.sum()
    by_page, doubt = views.sum(axis=0), entr(views.sum(axis=1)).sum()
    removed = doubt - entr(views / (by_page + _TINY)).sum(axis=0)
    information, told = (by_page * removed).sum(), by_page * removed.clip(min=0)
    purity = (told * removed).sum() / (told.sum() * doubt + _TINY)
    return Separation(
        float(information), bool(purity > _APART), bool(views.max(axis=0).sum() > _DISJOINT)
    )
