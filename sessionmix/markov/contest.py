"""Let held-out sessions choose among the fits that a search finds."""

import math
from typing import NamedTuple

import numpy as np

from sessionmix.markov.em import Estimate, untilted
from sessionmix.markov.priors import Prior
from sessionmix.markov.search import Search
from sessionmix.markov.tuning import Judge

_WEAK_STRENGTH, _STRONG_STRENGTH = 4.0, 200.0
_CRISP = 0.97  # mean top posterior
_MIXED = 0.1  # nats of the pages' information
_MARGIN = 0.003  # nats per step
# Nats per step that each nat of that information is worth.
_TIE_BREAK, _TRIFLE, _PRICE_OF_MIXING = 0.01, 0.03, 0.2


class Candidate(NamedTuple):
    prior: Prior
    estimate: Estimate
    trust: float
    scores: np.ndarray


class Contest:
    """The rounds of that choice. ``groups`` is always the best mixture of page frequencies."""

    def __init__(self, search: Search, judge: Judge, prior: Prior) -> None:
        self.prior = prior
        self.one_chain = untilted(prior.trie, search.corpus.pooled[:, None])
        self._search = search
        self._judge = judge

    def likeliest(self, groups: Estimate) -> Candidate:
        """Start from ``groups`` and at random, and improve the better of the two."""
        search = self._search
        weak, strong = map(self.prior.with_strength, (_WEAK_STRENGTH, _STRONG_STRENGTH))
        best = self._better(
            self._adapted(strong, search.settle(strong, groups.moved_to(self.prior), 12)),
            self._adapted(weak, search.best_start(weak)),
        )
        moved = search.improved(best.prior, best.estimate)
        if moved is best.estimate:
            return best
        return self._better(best, self._adapted(best.prior, moved))

    def unmixed(self, best: Candidate, groups: Estimate) -> Candidate:
        """Search again without mixing ``groups``, if ``best`` mixes them without good cause.

        Groups on separate parts of a site are exactly one chain. Mixing them costs no likelihood
        and frees components for trifles, so it must bring much more to be worth it.
        """
        search, judge = self._search, self._judge
        separation, lost = search.separation(groups), self._lost(best, groups)
        if lost <= _MIXED or (
            not separation.is_apart and self._beats_one_chain(best, _TRIFLE * lost)
        ):
            return best
        apart = search.settle(best.prior, groups.moved_to(self.prior), 12)
        if self._lost(best, apart) <= _MIXED:
            return best
        apart = search.improved(best.prior, apart, is_thorough=True, keeps_apart=True)
        rival = self._adapted(best.prior, apart)
        if not (margin := _PRICE_OF_MIXING * self._lost(best, rival.estimate)):
            return best
        is_worth_it = judge.is_clear_gain(best.scores - rival.scores, margin)
        return best if is_worth_it and not separation.is_disjoint else rival

    def groups_if_enough(self, best: Candidate, groups: Estimate) -> Candidate | None:
        """Return crisp ``groups`` if there is nothing more to find: EM would mix them for noise."""
        search, judge = self._search, self._judge
        if search.crispness(self.prior.by_pages_alone(), groups) <= _CRISP:
            return None
        served = groups.moved_to(self.prior)
        kept = self._judged(judge.tuned(best.prior, served), served)
        lost = self._lost(best, groups) if search.separation(groups).is_disjoint else 0.0
        has_more = self._beats_one_chain(best, _MARGIN + _TRIFLE * lost)
        return None if has_more and self._better(kept, best) is best else kept

    def _beats_one_chain(self, candidate: Candidate, margin: float) -> bool:
        judge = self._judge
        scores = judge.scores(judge.tuned(candidate.prior, self.one_chain), self.one_chain)
        return judge.is_clear_gain(candidate.scores - scores, margin)

    def _lost(self, candidate: Candidate, apart: Estimate) -> float:
        """Return how much less the pages say about ``candidate``'s components."""
        kept, whole = map(self._search.separation, (candidate.estimate, apart))
        return max(0.0, whole.information - kept.information)

    def _judged(self, prior: Prior, estimate: Estimate) -> Candidate:
        return Candidate(prior, estimate, *self._judge.trust(prior, estimate, is_wary=False))

    def _adapted(self, prior: Prior, estimate: Estimate) -> Candidate:
        """Move the strength and the estimate towards each other."""
        for _ in range(4):
            advised = self._judge.tuned(prior, estimate)
            if 0.5 < advised.strength / prior.strength < 2:
                return self._judged(advised, estimate)
            # Half way: sessions fitted under a weak prior ask for a strong one, and the reverse.
            prior = prior.with_strength(math.sqrt(advised.strength * prior.strength))
            estimate = self._search.settle(prior, estimate, 8)
        return self._judged(prior, estimate)

    def _better(self, *candidates: Candidate) -> Candidate:
        """In a near tie, prefer components that keep to their own pages."""

        def merit(candidate: Candidate) -> float:
            information = self._search.separation(candidate.estimate).information
            return round(self._judge.per_step(candidate.scores) + _TIE_BREAK * information, 10)

        return max(candidates, key=merit)
