"""Find where the final run of EM starts, and how strongly it smooths."""

import math
from typing import NamedTuple

import numpy as np

from sessionmix.markov.em import Estimate
from sessionmix.markov.search import Search
from sessionmix.markov.smoothing import Prior, pages_alone
from sessionmix.markov.tuning import HeldOut, blended

_WEAK_STRENGTH, _STRONG_STRENGTH = 4.0, 200.0
_SEARCH_PSEUDO_COUNT = 0.05
_APART = 0.95
_MARGIN_IF_APART = 0.05  # nats per step
_CRISP = 0.97  # mean top posterior
_STEPS_PER_PARAMETER = 2  # with fewer, further starts on single grams only fit noise


class Start(NamedTuple):
    prior: Prior
    estimate: Estimate
    is_by_pages: bool = False
    """Whether sessions should go on being grouped by their pages alone."""


def start_with_additive_prior(search: Search, prior: Prior) -> Start:
    """Take the best optimum that the search finds."""
    # Without smoothing a probability that reaches zero stays there, which traps EM.
    soft = prior._replace(strength=max(prior.strength, _SEARCH_PSEUDO_COUNT))
    best = search.best_start(soft, search.n_init)
    return Start(prior, search.improved(soft, best, search.affordable_patience()))


def start_with_pooled_prior(search: Search, prior: Prior, held_out: HeldOut | None) -> Start:
    """Group the sessions by their pages, and depart from that only on clear evidence.

    The training likelihood cannot be the judge. Groups on separate parts of a site are exactly
    one chain, so an estimate that mixes them up and fits noise would always beat the true one.
    """
    n_components, patience = search.n_components, 2 + search.n_components // 4
    by_pages = pages_alone(prior)
    grouped = search.best_start(by_pages, search.n_init)
    grouped = search.improved(by_pages, grouped, patience)
    groups = grouped._replace(tilt=np.ones_like(grouped.tilt)).retilted(prior, 3)

    n_parameters = np.count_nonzero(search.corpus.pooled) * n_components
    n_starts = search.n_init if search.corpus.n_steps > _STEPS_PER_PARAMETER * n_parameters else 1
    are_apart = _exclusive_share(grouped, prior) > _APART
    if held_out is None:
        if not are_apart:
            free = search.improved(prior, search.best_start(prior, search.n_init), patience)
            noise = (n_parameters / n_components - prior.trie.boundary) * (n_components - 1) / 2
            if free.log_likelihood > search.settle(prior, groups, 1).log_likelihood + noise + 1:
                return Start(prior, free)
        return Start(prior, groups, is_by_pages=True)

    strong = prior._replace(strength=_STRONG_STRENGTH)
    best = _adapted(search, held_out, strong, search.settle(strong, groups, 15))
    weak = prior._replace(strength=_WEAK_STRENGTH)
    free = search.best_start(weak, n_starts)
    best = _better(held_out, best, _adapted(search, held_out, weak, free))
    moved = search.improved(best.prior, best.estimate, patience)
    if moved is not best.estimate:
        best = _better(held_out, best, _adapted(search, held_out, best.prior, moved))
    if search.crispness(by_pages, grouped) > _CRISP:
        one_chain = search.one_chain()
        scores = (
            _scores(held_out, best),
            held_out.scores(held_out.tuned(best.prior, one_chain), one_chain),
        )
        if not held_out.is_clearly_better(*scores, _MARGIN_IF_APART * are_apart):
            return Start(held_out.tuned(best.prior, groups), groups, is_by_pages=True)
    return best


def _exclusive_share(estimate: Estimate, prior: Prior) -> float:
    """Return the share of page views that fall to the main component of their page."""
    starts = prior.trie.first_child[1 : prior.trie.boundary + 1]
    is_used = np.diff(starts) > 0
    views = np.add.reduceat(estimate.counts[: starts[-1]], starts[:-1][is_used])
    return float(views.max(axis=1).sum() / views.sum()) if is_used.any() else 1.0


def _adapted(search: Search, held_out: HeldOut, prior: Prior, estimate: Estimate) -> Start:
    """Move the strength and the estimate towards each other."""
    for _ in range(4):
        advised = held_out.tuned(prior, estimate).strength
        if 0.5 < advised / prior.strength < 2:
            return Start(prior._replace(strength=advised), estimate)
        # Half way only: sessions fitted under a weak prior ask for a strong one, and the reverse.
        prior = prior._replace(strength=math.sqrt(advised * prior.strength))
        estimate = search.settle(prior, estimate, 8)
    return Start(prior, estimate)


def _better(held_out: HeldOut, *starts: Start) -> Start:
    return max(starts, key=lambda start: (held_out.rows.weights * _scores(held_out, start)).sum())


def _scores(held_out: HeldOut, start: Start) -> np.ndarray:
    prior, estimate, _ = start
    return held_out.scores(prior, blended(prior, estimate, held_out.trust(prior, estimate)))
