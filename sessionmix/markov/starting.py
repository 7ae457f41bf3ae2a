"""Find where the final run of EM starts, and how strongly it smooths, on a sample."""

from typing import NamedTuple

import numpy as np

from sessionmix._compute.vectors import lane_table
from sessionmix.markov.contest import Contest
from sessionmix.markov.corpus import Corpus
from sessionmix.markov.em import Estimate
from sessionmix.markov.grams import build_trie, carry_rows
from sessionmix.markov.priors import Smoothing
from sessionmix.markov.search import Effort, Search
from sessionmix.markov.tuning import Judge, can_spare_sessions, hold_out, smoothing_for_few

_SAMPLE_STEPS = 100_000, 2_000_000
_SAMPLE_STEPS_PER_PARAMETER = 30
_MAX_SEARCH_CELLS = 8_000_000
_SEARCH_PSEUDO_COUNT = 0.05


class Start(NamedTuple):
    smoothing: Smoothing
    estimate: Estimate
    is_by_pages: bool = False
    """Whether sessions should go on being grouped by their pages alone."""


def find_start(
    corpus: Corpus, smoothing: Smoothing, effort: Effort, rng: np.random.Generator
) -> Start:
    """Search on a sample, and return the outcome in terms of ``corpus``."""
    n_parameters = len(corpus.trie.keys) * effort.n_components
    n_steps = np.clip(_SAMPLE_STEPS_PER_PARAMETER * n_parameters, *_SAMPLE_STEPS)
    if n_parameters > _MAX_SEARCH_CELLS:  # the search holds a dozen tables; a step is at most a row
        n_steps = min(n_steps, _MAX_SEARCH_CELLS / effort.n_components)
    # However long the sessions are, it takes some hundreds of them to tell kinds apart.
    n_steps = max(n_steps, 100 * effort.n_components * corpus.n_steps / corpus.n_sessions)
    rows, trie, judge = corpus.draw(n_steps, rng), corpus.trie, None
    if n_steps < corpus.n_steps:
        trie = build_trie(corpus.alphabet, [rows.used_keys()])
        rows = rows.renumbered(trie.keys)
    if smoothing.pseudo_count is None and can_spare_sessions(corpus):
        rest, held = hold_out(rows, rng)
        if held.n_rows and rest.n_rows >= effort.n_components:
            rows, judge = rest, Judge(held)
    search = Search(rows, corpus.of_rows(rows, trie), effort, corpus.n_steps, rng)

    if smoothing.pseudo_count is not None:
        start = _start_by_likelihood(search, smoothing)
    elif judge is None:
        start = _start_from_few(search, smoothing_for_few(rows))
    else:
        start = _start_by_judge(search, judge)
    counts = lane_table(len(corpus.trie.keys), effort.n_components)
    carry_rows(start.estimate.counts, trie.keys, corpus.trie.keys, counts)
    return start._replace(estimate=Estimate(counts, start.estimate.tilt, effort.n_components))


def _start_by_likelihood(search: Search, smoothing: Smoothing) -> Start:
    # Without smoothing a probability that reaches zero stays there, which traps EM.
    prior = search.corpus.prior(smoothing)
    prior = prior.with_strength(max(prior.strength, _SEARCH_PSEUDO_COUNT))
    best = search.improved(prior, search.best_start(prior), is_thorough=True)
    # Groups on separate pages fit no better than a blend of them, so they win a tie.
    groups = search.group_by_pages()
    groups = search.settle(prior, groups.moved_to(prior))
    return Start(smoothing, groups if groups.log_likelihood > best.log_likelihood - 1 else best)


def _start_from_few(search: Search, smoothing: Smoothing) -> Start:
    """Group by pages, unless the order of pages explains more than fitting noise would."""
    prior = search.corpus.prior(Smoothing(None))
    groups = search.group_by_pages()
    if not search.separation(groups).is_disjoint:
        free = search.improved(prior, search.best_start(prior))
        n_free = np.count_nonzero(search.corpus.pooled) - prior.trie.boundary
        noise = 1 + n_free * (search.effort.n_components - 1) / 2
        if (
            free.log_likelihood
            > search.settle(prior, groups.moved_to(prior), 1).log_likelihood + noise
        ):
            return Start(smoothing, free)
    return Start(smoothing, groups, is_by_pages=True)


def _start_by_judge(search: Search, judge: Judge) -> Start:
    """Start from groups of pages and from single grams, and let held-out sessions decide."""
    corpus = search.corpus
    smoothing = judge.first_smoothing(corpus, corpus.pooled)
    contest = Contest(search, judge, corpus.prior(smoothing))
    if search.effort.n_components == 1:
        strength = judge.tuned(contest.prior, contest.one_chain).strength
        return Start(smoothing._replace(strength=strength), contest.one_chain)

    groups = search.group_by_pages()
    best = contest.unmixed(contest.likeliest(groups), groups)
    if kept := contest.groups_if_enough(best, groups):
        smoothing = smoothing.with_trust(kept.prior.strength, kept.trust, corpus.n_sessions)
        return Start(smoothing, groups, is_by_pages=True)
    trust, _ = judge.trust(best.prior, best.estimate)
    return Start(smoothing.with_trust(best.prior.strength, trust, corpus.n_sessions), best.estimate)
