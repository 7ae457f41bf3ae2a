"""One fit from end to end: cold, warm, one batch at a time, or from given labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sessionmix._compute.threads import thread_map
from sessionmix._support.progress import Task
from sessionmix.markov.corpus import Corpus, read_corpus
from sessionmix.markov.counting import GramCounts, count_grams, stack_counts
from sessionmix.markov.em import Estimate, passes, untilted
from sessionmix.markov.grams import ROOT, carry_rows, check_same_kind, translate_keys
from sessionmix.markov.priors import Prior, Smoothing
from sessionmix.markov.scoring import Chains
from sessionmix.markov.search import Effort
from sessionmix.markov.starting import Start, find_start
from sessionmix.markov.tuning import Judge, can_spare_sessions, hold_out, smoothing_for_few
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.partitioned import PartitionedSessions, as_partitioned

_RECENCY = 8.0  # how many earlier sessions a new one outweighs in sharing out a gram
_JUDGED_STEPS = 500_000


class Settings(NamedTuple):
    """The estimator's parameters, checked."""

    n_components: int
    order: int
    pseudo_count: float | None
    end_state: bool
    use_weights: bool
    n_init: int
    split_merge: bool
    max_iter: int
    tol: float
    n_threads: int | None

    def read(
        self, data: PartitionedSessions, weights: np.ndarray | None, known: Chains | None = None
    ) -> Corpus:
        if weights is not None and not self.pseudo_count:
            # Shares that sum to one are not a single session, which the prior would overwhelm.
            weights = weights / min(1.0, weights[weights > 0].mean())
        return read_corpus(data, weights, self.order, self.end_state, self.n_threads, known)


class Fit(NamedTuple):
    """A fitted mixture, with what a later fit needs to go on from it (without padding)."""

    chains: Chains
    counts: np.ndarray
    tilt: np.ndarray
    smoothing: Smoothing


class Outcome(NamedTuple):
    fit: Fit
    n_iter: int = 1
    converged: bool = False
    n_empty: int = 0


def fit_mixture(
    data: PartitionedSessions,
    weights: np.ndarray | None,
    settings: Settings,
    previous: Fit | None,
    rng: np.random.Generator,
    task: Task,
) -> Outcome:
    """Run EM on all the data, from ``previous`` or else from the best start on a sample."""
    corpus = settings.read(data, weights)
    with task.subtask("start"):
        if previous is None:
            start = _start_cold(corpus, settings, rng)
        else:
            check_same_kind(data.states, previous.chains.alphabet)
            start = Start(previous.smoothing, _carried_over(previous, corpus))

    prior = corpus.prior(start.smoothing)
    run = passes(corpus, prior.by_pages_alone() if start.is_by_pages else prior, start.estimate)
    estimate, n_iter, change = start.estimate, 0, math.inf
    min_change = settings.tol * corpus.n_steps
    with task.subtask("EM", settings.max_iter) as em:
        while n_iter < settings.max_iter and change >= min_change:
            with em.subtask("pass") as step:
                before, estimate = estimate.log_likelihood, next(run)
            n_iter, change = n_iter + 1, abs(estimate.log_likelihood - before)
            if step.should_stop:
                break

    fit = _conclude(
        corpus, prior, estimate.moved_to(prior) if start.is_by_pages else estimate, start.smoothing
    )
    sizes = corpus.count_members(fit.chains, settings.use_weights)
    if previous is None:
        fit = _reordered(fit, np.lexsort((-fit.chains.log_table[ROOT].round(9), -sizes)))
    return Outcome(fit, n_iter, change < min_change, int((sizes == 0).sum()))


def fit_batch(
    data: PartitionedSessions,
    weights: np.ndarray | None,
    settings: Settings,
    previous: Fit,
    rng: np.random.Generator,
) -> Outcome:
    """Take one step of online EM.

    Each gram keeps its whole count, so rare ones are not forgotten. Only the way in which it is
    shared among the components leans towards the new batch.
    """
    batch = settings.read(data, weights, previous.chains)
    estimate, smoothing = _carried_over(previous, batch), previous.smoothing
    pooled = estimate.pooled()
    n_seen = batch.trie.count_sessions(pooled)

    # A repeated batch cannot judge the smoothing where single sessions shape the counts.
    is_dense = np.count_nonzero((pooled > 0) & (pooled < 1.5)) < 0.01 * pooled.sum()
    is_fair = is_dense or len(batch.trie.keys) > len(previous.chains.keys)
    has_doubled = int(n_seen + batch.n_sessions).bit_length() > int(n_seen).bit_length()
    if smoothing.pseudo_count is None and is_fair and has_doubled and can_spare_sessions(batch):
        smoothing = _judged_smoothing(Judge(batch.draw(_JUDGED_STEPS, rng)), batch, estimate)
    prior = batch.prior(smoothing, pooled)

    counts = estimate.counts + _RECENCY * batch.expect(estimate.log_table(prior)).counts
    leaning, pooled = pooled + _RECENCY * batch.pooled, pooled + batch.pooled
    counts *= np.divide(pooled, leaning, out=np.zeros_like(pooled), where=leaning > 0)[:, None]
    prior = batch.prior(smoothing, pooled)
    return Outcome(_conclude(batch, prior, estimate._replace(counts=counts), smoothing))


def fit_from_labels(
    sessions: Sessions, labels: np.ndarray, settings: Settings, rng: np.random.Generator
) -> Outcome:
    """Estimate a component from the sessions of each label, numbered from 0."""
    corpus = settings.read(as_partitioned(sessions, settings.n_threads), None)

    def count_group(label: int) -> GramCounts:
        counted = count_grams(sessions[labels == label], None, corpus.alphabet)
        return counted.renumbered(corpus.trie.keys)

    groups = thread_map(count_group, range(settings.n_components), settings.n_threads)

    def estimate_from(parts: Sequence[GramCounts], smoothing: Smoothing) -> Estimate:
        counts = np.column_stack([corpus.of_rows(part, corpus.trie).pooled for part in parts])
        prior = corpus.prior(smoothing, counts.sum(axis=1))
        return untilted(corpus.trie, counts).retilted(prior, 10)

    def auto_smoothing() -> Smoothing:
        if can_spare_sessions(corpus):
            rests, helds = zip(*(hold_out(group, rng) for group in groups), strict=True)
            if (held := stack_counts(helds)).n_rows:
                rest = estimate_from(rests, Smoothing(None))
                return _judged_smoothing(Judge(held), corpus, rest)
        return smoothing_for_few(stack_counts(groups))

    is_auto = settings.pseudo_count is None
    smoothing = auto_smoothing() if is_auto else Smoothing(settings.pseudo_count)
    fit = _conclude(corpus, corpus.prior(smoothing), estimate_from(groups, smoothing), smoothing)
    return Outcome(fit, converged=True)


def _start_cold(corpus: Corpus, settings: Settings, rng: np.random.Generator) -> Start:
    n_distinct = corpus.count_distinct()
    if n_distinct < settings.n_components:
        raise ValueError(
            f"n_components={settings.n_components} is more than the number of distinct sessions "
            f"in X, which is {n_distinct}. Pass at most {n_distinct}."
        )
    effort = Effort(settings.n_components, settings.n_init, settings.split_merge)
    return find_start(corpus, Smoothing(settings.pseudo_count), effort, rng)


def _judged_smoothing(judge: Judge, corpus: Corpus, estimate: Estimate) -> Smoothing:
    pooled = estimate.pooled()
    smoothing = judge.first_smoothing(corpus, pooled)
    prior = judge.tuned(corpus.prior(smoothing, pooled), estimate)
    trust, _ = judge.trust(prior, estimate)
    return smoothing.with_trust(prior.strength, trust, corpus.trie.count_sessions(pooled))


def _carried_over(previous: Fit, corpus: Corpus) -> Estimate:
    """Restate what an earlier fit learnt in terms of the pages and grams of ``corpus``."""
    trie, n_components = corpus.trie, previous.counts.shape[1]
    keys = translate_keys(previous.chains.keys, previous.chains.alphabet, corpus.alphabet)
    counts = carry_rows(previous.counts, keys, trie.keys, np.zeros((len(trie.keys), n_components)))
    estimate = untilted(trie, counts)
    carry_rows(
        previous.tilt, keys[: len(previous.tilt)], trie.keys, estimate.tilt[:, :n_components]
    )
    return estimate


def _conclude(corpus: Corpus, prior: Prior, estimate: Estimate, smoothing: Smoothing) -> Fit:
    """Take the last M-step."""
    real, n_sessions = slice(estimate.n_components), corpus.trie.count_sessions(estimate.pooled())
    estimate = estimate.retilted(prior, 1)
    served = estimate.blended(prior, n_sessions / (n_sessions + smoothing.doubt))
    chains = Chains(corpus.alphabet, corpus.trie.keys, served.log_table(prior)[:, real].copy())
    return Fit(chains, estimate.counts[:, real].copy(), estimate.tilt[:, real].copy(), smoothing)


def _reordered(fit: Fit, order: np.ndarray) -> Fit:
    chains = fit.chains._replace(log_table=fit.chains.log_table.take(order, axis=1))
    return Fit(chains, fit.counts.take(order, axis=1), fit.tilt.take(order, axis=1), fit.smoothing)
