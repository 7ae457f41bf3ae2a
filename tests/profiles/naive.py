"""A slow, plain restatement of the method, on dense arrays, that the library must equal."""

import itertools
import math
import statistics
from collections import Counter

import numpy as np


def tfidf(documents):
    """Each word's ``log(1 + tf) * log(N / df)`` in each list of words."""
    with_word = Counter(word for document in documents for word in set(document))
    return [
        {
            word: math.log(1 + count) * math.log(len(documents) / with_word[word])
            for word, count in Counter(document).items()
        }
        for document in documents
    ]


def path_weights(sessions, times, pages, factors):
    """The matrix of sessions by pages. ``times`` has a list per session, NaN where unknown."""
    known = {page: [] for page in pages}
    for session, seconds in zip(sessions, times, strict=True):
        for page, second in zip(session, seconds, strict=True):
            if page in known and not math.isnan(second):
                known[page].append(second)
    medians = {page: statistics.median(values) for page, values in known.items() if values}
    typical = statistics.median([medians[page] for page in medians for _ in known[page]] or [0])

    matrix = np.zeros((len(sessions), len(pages)))
    for row, session, seconds, rarity in zip(matrix, sessions, times, tfidf(sessions), strict=True):
        for position, (page, second) in enumerate(zip(session, seconds, strict=True), 1):
            values = {
                "uniform": 1,
                "position": position,
                "view_time": medians.get(page, typical) if math.isnan(second) else second,
                "tfidf": rarity[page] / session.count(page),
            }
            if page in known:
                row[pages.index(page)] += math.prod(values[name] for name in factors)
        if not row.any():
            row[:] = [session.count(page) for page in pages]
    return matrix


def unit(matrix):
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1)


def profiles(paths, site, modalities):
    """The unit profiles in each modality."""
    return {name: unit(paths @ site.vectors(name).toarray()) for name in modalities}


def similarity(left, right, weights):
    return sum(weight * left[name] @ right[name].T for name, weight in weights.items())


def centroids(profiles, labels, sample_weight=1):
    members = (labels == np.arange(labels.max() + 1)[:, None]) * sample_weight
    return {name: unit(members @ rows) for name, rows in profiles.items()}


def mean_similarity(profiles, labels, weights):
    table = similarity(profiles, centroids(profiles, labels), weights)
    return table[np.arange(len(labels)), labels].mean()


def best_bisection(profiles, weights):
    """The highest mean similarity of all splits in two."""
    n = len(next(iter(profiles.values())))
    splits = (np.array((0, *rest)) for rest in itertools.product((0, 1), repeat=n - 1))
    return max(mean_similarity(profiles, labels, weights) for labels in splits)
