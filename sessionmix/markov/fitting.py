"""One fit from end to end: cold, warm, from given labels, or one batch at a time."""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sessionmix._compute.partitions import LocalPartitions
from sessionmix._compute.vectors import as_lane_table, lane_table
from sessionmix._support.progress import Task
from sessionmix.markov.counting import GramCounts, count_grams, find_pages, stack_counts
from sessionmix.markov.em import Corpus, Estimate, passes, untilted
from sessionmix.markov.expectation import ABSENT, summarize_posteriors
from sessionmix.markov.grams import (
    ROOT,
    Alphabet,
    Trie,
    build_trie,
    carry_rows,
    make_alphabet,
    translate_keys,
)
from sessionmix.markov.scoring import Chains
from sessionmix.markov.smoothing import Prior, Smoothing, pages_alone
from sessionmix.markov.starting import start_with_additive_prior, start_with_pooled_prior
from sessionmix.markov.search import Search
from sessionmix.markov.tuning import HeldOut, blended
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.partitioned import PartitionedSessions

_HELD_OUT_SHARE = 0.2
_MIN_SESSIONS_TO_HOLD_OUT = 30
_FORGETTING = 0.6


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


class Experience(NamedTuple):
    """What a later fit needs to go on: totals per gram and page, without padding."""

    counts: np.ndarray
    tilt: np.ndarray
    pooled: np.ndarray
    smoothing: Smoothing
    n_batches: int = 1


class Fit(NamedTuple):
    chains: Chains
    experience: Experience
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
) -> Fit:
    """Run EM on all the data, from ``previous`` or else from the best start on a sample."""
    alphabet, corpus = _read_corpus(data, weights, settings)
    n_distinct = corpus.partitions.sum(_count_rows)
    if n_distinct < settings.n_components:
        raise ValueError(
            f"n_components={settings.n_components} is more than the {n_distinct} distinct "
            f"session(s) in X. Pass at most {n_distinct}."
        )
    with task.subtask("start"):
        if previous is None:
            smoothing, estimate, is_by_pages = _cold_start(alphabet, corpus, settings, rng)
        else:
            smoothing, is_by_pages = previous.experience.smoothing, False
            estimate = _carry_over(previous, alphabet, corpus.trie)
    prior = smoothing.prior(corpus.trie, alphabet.end_state, corpus.pooled)

    driving = pages_alone(prior) if is_by_pages else prior
    if is_by_pages:
        estimate = estimate.retilted(driving, 3)
    run, n_iter, change = passes(corpus, driving, estimate), 0, math.inf
    min_change = settings.tol * corpus.n_steps
    with task.subtask("EM", settings.max_iter) as em:
        while n_iter < settings.max_iter and change >= min_change:
            with em.subtask("pass") as step:
                before, estimate = estimate.log_likelihood, next(run)
            n_iter, change = n_iter + 1, abs(estimate.log_likelihood - before)
            if step.should_stop:
                break

    if is_by_pages:
        estimate = estimate._replace(tilt=np.ones_like(estimate.tilt)).retilted(prior, 3)
    fit = _conclude(alphabet, prior, estimate, corpus.pooled, smoothing)
    sizes = corpus.partitions.sum(_count_members, fit.chains.log_table, settings)
    if previous is None:
        fit = _reordered(fit, np.lexsort((-fit.chains.log_table[ROOT], -sizes)))
    return fit._replace(
        n_iter=n_iter, converged=change < min_change, n_empty=int((sizes == 0).sum())
    )


def fit_batch(
    data: PartitionedSessions, weights: np.ndarray | None, settings: Settings, previous: Fit
) -> Fit:
    """Take one step of online EM, in which the counts of older batches fade."""
    old_alphabet, old = previous.chains.alphabet, previous.experience
    alphabet, batch = _read_corpus(data, weights, settings, previous.chains)
    trie = batch.trie
    keys = translate_keys(previous.chains.keys, old_alphabet, alphabet)
    pooled = carry_rows(old.pooled, keys, trie.keys, np.zeros(len(trie.keys)))
    estimate, smoothing = _carry_over(previous, alphabet, trie), old.smoothing
    prior = smoothing.prior(trie, alphabet.end_state, pooled)

    n_seen = pooled[trie.children(trie.boundary)].sum()
    kept = (n_seen / (n_seen + batch.n_sessions)) ** 2
    counts = batch.expect(estimate.log_table(prior)).counts + kept * estimate.counts
    pooled += batch.pooled
    prior = smoothing.prior(trie, alphabet.end_state, pooled)
    return _conclude(alphabet, prior, estimate._replace(counts=counts), pooled, smoothing)


def fit_labels(
    sessions: Sessions, labels: np.ndarray, settings: Settings, rng: np.random.Generator
) -> Fit:
    """Estimate a component from the sessions of each label, numbered from 0."""
    states = sessions.states[find_pages(sessions, None)]
    alphabet = make_alphabet(states.tolist(), settings.order, settings.end_state)
    groups = [
        count_grams(sessions[labels == k], None, alphabet) for k in range(settings.n_components)
    ]
    trie = build_trie(alphabet, [group.keys for group in groups])
    groups = [group.renumbered(trie.keys) for group in groups]

    def estimate_from(
        parts: list[GramCounts], smoothing: Smoothing
    ) -> tuple[Prior, Estimate, np.ndarray]:
        counts = np.column_stack([_local_corpus(part, trie, settings).pooled for part in parts])
        pooled = counts.sum(axis=1)
        prior = smoothing.prior(trie, alphabet.end_state, pooled)
        return prior, untilted(trie, as_lane_table(counts), len(parts)).retilted(prior, 10), pooled

    smoothing = Smoothing(settings.pseudo_count)
    if settings.pseudo_count is None and len(sessions) >= _MIN_SESSIONS_TO_HOLD_OUT:
        train, held = zip(*(_hold_out(group, rng) for group in groups), strict=True)
        held_out = HeldOut(stack_counts(held), settings.n_threads)
        prior, estimate, pooled = estimate_from(list(train), smoothing._replace(strength=20.0))
        smoothing = _tuned_smoothing(held_out, held_out.tuned(prior, estimate), estimate, pooled)
    prior, estimate, pooled = estimate_from(groups, smoothing)
    return _conclude(alphabet, prior, estimate, pooled, smoothing)._replace(converged=True)


def _read_corpus(
    data: PartitionedSessions,
    weights: np.ndarray | None,
    settings: Settings,
    known: Chains | None = None,
) -> tuple[Alphabet, Corpus]:
    """Count the grams where the sessions are, on one trie that also covers ``known``."""
    spread_weights = data.spread(weights)
    states = set(data.states[data.partitions.sum(find_pages, spread_weights)].tolist())
    if known is not None:
        states.update(known.alphabet.states.tolist())
    alphabet = make_alphabet(states, settings.order, settings.end_state)
    counted = data.partitions.map(count_grams, spread_weights, alphabet)
    observed = counted.gather(attrgetter("keys"))
    if known is not None:
        observed.append(translate_keys(known.keys, known.alphabet, alphabet))
    trie = build_trie(alphabet, observed)
    return alphabet, Corpus(counted.map(GramCounts.renumbered, trie.keys), trie, settings.n_threads)


def _local_corpus(rows: GramCounts, trie: Trie, settings: Settings) -> Corpus:
    return Corpus(LocalPartitions([rows]), trie, settings.n_threads)


def _count_rows(rows: GramCounts) -> int:
    return rows.n_rows


def _draw_rows(rows: GramCounts, share: float, seed: int) -> GramCounts:
    return rows.reweighted(rows.drawn_weights(share, np.random.default_rng(seed)))


def _hold_out(rows: GramCounts, rng: np.random.Generator) -> tuple[GramCounts, GramCounts]:
    held = rows.drawn_weights(_HELD_OUT_SHARE, rng)
    return rows.reweighted(rows.weights - held), rows.reweighted(held)


def _cold_start(
    alphabet: Alphabet, corpus: Corpus, settings: Settings, rng: np.random.Generator
) -> tuple[Smoothing, Estimate]:
    wanted_steps = np.clip(30 * len(corpus.trie.keys) * settings.n_components, 100_000, 2_000_000)
    share = min(1.0, wanted_steps / corpus.n_steps)
    seeds = corpus.partitions.alongside(rng.integers(2**63, size=len(corpus.partitions)).tolist())
    sample = stack_counts(corpus.partitions.gather(_draw_rows, share, seeds))
    trie = build_trie(alphabet, [sample.used_keys()])
    sample = sample.renumbered(trie.keys)

    smoothing, held_out = Smoothing(settings.pseudo_count), None
    if settings.pseudo_count is None and corpus.n_sessions >= _MIN_SESSIONS_TO_HOLD_OUT:
        rest, held = _hold_out(sample, rng)
        if held.n_rows and rest.n_rows >= settings.n_components:
            sample, held_out = rest, HeldOut(held, settings.n_threads)
    train = _local_corpus(sample, trie, settings)
    search = Search(
        sample, train, settings.n_components, settings.n_init, settings.split_merge, rng
    )
    prior = smoothing.prior(trie, alphabet.end_state, train.pooled)
    is_by_pages = False
    if settings.n_components == 1:
        estimate = search.one_chain()
        if held_out is not None:
            prior = held_out.tuned(prior._replace(strength=20.0), estimate)
    elif settings.pseudo_count is None:
        prior, estimate, is_by_pages = start_with_pooled_prior(search, prior, held_out)
    else:
        prior, estimate, is_by_pages = start_with_additive_prior(search, prior)
    if held_out is not None:
        smoothing = _tuned_smoothing(held_out, prior, estimate, train.pooled)
    counts = lane_table(len(corpus.trie.keys), settings.n_components)
    carry_rows(estimate.counts, trie.keys, corpus.trie.keys, counts)
    return smoothing, Estimate(counts, estimate.tilt, settings.n_components), is_by_pages


def _tuned_smoothing(
    held_out: HeldOut, prior: Prior, estimate: Estimate, pooled: np.ndarray
) -> Smoothing:
    trust = held_out.trust(prior, estimate)
    n_sessions = pooled[prior.trie.children(prior.trie.boundary)].sum()
    return Smoothing(None, float(prior.strength), float(n_sessions * (1 - trust) / trust))


def _carry_over(previous: Fit, alphabet: Alphabet, trie: Trie) -> Estimate:
    """Restate what an earlier fit learnt in terms of other pages and grams."""
    old, n_components = previous.experience, previous.chains.log_table.shape[1]
    keys = translate_keys(previous.chains.keys, previous.chains.alphabet, alphabet)
    estimate = untilted(trie, lane_table(len(trie.keys), n_components), n_components)
    carry_rows(old.counts, keys, trie.keys, estimate.counts[:, :n_components])
    carry_rows(old.tilt, keys[: len(old.tilt)], trie.keys, estimate.tilt[:, :n_components])
    return estimate


def _conclude(
    alphabet: Alphabet, prior: Prior, estimate: Estimate, pooled: np.ndarray, smoothing: Smoothing
) -> Fit:
    """Take the last M-step."""
    real, trie = slice(estimate.n_components), prior.trie
    n_sessions = pooled[trie.children(trie.boundary)].sum()
    trust = n_sessions / (n_sessions + smoothing.doubt)
    estimate = estimate.retilted(prior, 1)
    log_table = blended(prior, estimate, trust).log_table(prior)
    return Fit(
        Chains(alphabet, trie.keys, log_table[:, real].copy()),
        Experience(
            estimate.counts[:, real].copy(), estimate.tilt[:, real].copy(), pooled, smoothing
        ),
    )


def _count_members(rows: GramCounts, log_table: np.ndarray, settings: Settings) -> np.ndarray:
    log_weights = as_lane_table(log_table[:1] * settings.use_weights, ABSENT)
    labels = summarize_posteriors(
        rows,
        as_lane_table(log_table),
        log_weights,
        lambda p, _: p.argmax(axis=1),
        settings.n_threads,
    )
    return np.bincount(labels, rows.weights, settings.n_components)


def _reordered(fit: Fit, order: np.ndarray) -> Fit:
    chains, experience = fit.chains, fit.experience
    return Fit(
        chains._replace(log_table=chains.log_table[:, order]),
        experience._replace(counts=experience.counts[:, order], tilt=experience.tilt[:, order]),
    )
